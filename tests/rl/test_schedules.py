"""Each optimizer under many orders of its calls, and with an actor that dies at any moment."""

import contextlib

import numpy as np
import pytest

import miniray
import rl
from miniray.testing import explore
from tests.rl.toys import Identity, flat
from tests.support.marks import slow

pytestmark = [
    pytest.mark.filterwarnings("ignore:It starts threads"),
    pytest.mark.filterwarnings("ignore:.*(is replaced|has failed|did not give their state)"),
    pytest.mark.timeout(600),
    pytest.mark.parametrize("schedules", [4, slow(50)]),
]

COMMON = {"num_workers": 2, "seed": 0, "sample_batch_size": 10, "model": {"fcnet_hiddens": [8]}}
REPLAY = {"learning_starts": 20, "timesteps_per_iteration": 40, "train_batch_size": 8}
SYNCHRONOUS = {
    "PPO": {"train_batch_size": 40, "sgd_minibatch_size": 20, "num_sgd_iter": 1},
    "A2C": {"timesteps_per_iteration": 40},
    "DQN": REPLAY,
}
ASYNCHRONOUS = {
    "A3C": {"timesteps_per_iteration": 40, "optimizer": {"grads_per_step": 4}},
    "Apex": {**REPLAY, "optimizer": {"num_replay_buffer_shards": 2, "max_weight_sync_delay": 20}},
    "Impala": {"train_batch_size": 20, "timesteps_per_iteration": 40},
}
EVERY = {**SYNCHRONOUS, **ASYNCHRONOUS}


@contextlib.contextmanager
def trainer_of(name, **config):
    rl.init("miniray", num_cpus=8)
    trainer = getattr(rl, f"{name}Trainer")(env=Identity, config=COMMON | EVERY[name] | config)
    try:
        yield trainer
    finally:
        trainer.stop()
        rl.shutdown()


@pytest.mark.parametrize("name", SYNCHRONOUS)
def test_a_synchronous_optimizer_gives_the_same_weights_in_any_order(name, schedules):
    weights = []

    def train():
        with trainer_of(name) as trainer:
            trainer.train()
            trainer.train()
            weights.append(flat(trainer.get_weights()))
        assert np.array_equal(weights[-1], weights[0])

    assert explore(train, schedules).schedules == schedules


@pytest.mark.parametrize("name", ASYNCHRONOUS)
def test_an_asynchronous_optimizer_saves_what_it_has_counted(name, schedules, tmp_path_factory):
    def train():
        with trainer_of(name) as trainer:
            first, second = trainer.train(), trainer.train()
            assert second["timesteps_total"] >= first["timesteps_total"] + 40
            weights, trained = flat(trainer.get_weights()), trainer.optimizer.num_steps_trained
            checkpoint = trainer.save(str(tmp_path_factory.mktemp("run")))
            trainer.train()
            trainer.restore(checkpoint)
            assert np.array_equal(flat(trainer.get_weights()), weights)
            assert trainer.optimizer.num_steps_trained == trained
            assert trainer.train()["training_iteration"] == 3

    assert explore(train, schedules).schedules == schedules


@pytest.mark.parametrize("name, victim", [*((n, "worker") for n in EVERY), ("Apex", "shard")])
def test_training_survives_a_death_at_any_moment(name, victim, schedules, tmp_path_factory):
    @miniray.remote(num_cpus=0)
    def assassin(actor, patience):
        for _ in range(patience):
            miniray.get(actor.__ray_ready__.remote())
        miniray.kill(actor)

    def train():
        with trainer_of(name, ignore_worker_failures=True) as trainer:
            actors = trainer.workers.remote_workers()
            actors = trainer.optimizer.replay_actors if victim == "shard" else actors
            assassin.remote(actors[0], np.random.randint(12))
            trainer.train()
            trainer.restore(trainer.save(str(tmp_path_factory.mktemp("run"))))
            assert trainer.train()["timesteps_total"] >= 80

    assert explore(train, schedules).schedules == schedules
