"""A2C, A3C and the two Ape-X trainers, on each runtime."""

import os
import threading
import time

import numpy as np
import pytest

import rl
from tests.rl.toys import BoxIdentity, Counter, Identity, Recorder, flat, greedy_return, pid_of

pytestmark = pytest.mark.usefixtures("toys_travel_by_value")

ON_POLICY = {"num_workers": 1, "seed": 0, "gamma": 0.1, "lr": 5e-3, "sample_batch_size": 10}
APEX = {
    "num_workers": 1,
    "sample_batch_size": 10,
    "train_batch_size": 32,
    "learning_starts": 200,
    "timesteps_per_iteration": 400,
    "optimizer": {"num_replay_buffer_shards": 1, "max_weight_sync_delay": 40},
}
OFF_POLICY = {**APEX, "seed": 0, "gamma": 0.1, "n_step": 1, "training_intensity": 4}


TOY_TASKS = pytest.mark.parametrize(
    ("name", "env", "config"),
    [
        ("A2CTrainer", Identity, {**ON_POLICY, "timesteps_per_iteration": 800}),
        pytest.param(
            "A3CTrainer",
            Identity,
            {**ON_POLICY, "optimizer": {"grads_per_step": 10}},
            marks=pytest.mark.slow_on_ray,
        ),
        ("ApexTrainer", Identity, OFF_POLICY),
        pytest.param(
            "ApexDDPGTrainer",
            BoxIdentity,
            {**OFF_POLICY, "pure_exploration_steps": 200},
            marks=pytest.mark.slow_on_ray,
        ),
    ],
    ids=["A2C", "A3C", "APEX", "APEX_DDPG"],
)


def solves(trainer, env):
    """The best return is 10. Exploring with an epsilon of 0.4 costs 2.7 of it."""
    return any(
        trainer.train()["episode_reward_mean"] > 6 and greedy_return(trainer, env()) > 9
        for _ in range(40)
    )


@TOY_TASKS
def test_it_solves_a_toy_task_and_leaves_nothing_behind(name, env, config, ray, eventually, alive):
    with getattr(rl, name)(config, env) as trainer:
        assert greedy_return(trainer, env()) < 8
        assert solves(trainer, env)
        shards = getattr(trainer.optimizer, "replay_actors", [])
        pids = trainer.workers.foreach_worker(pid_of)[1:]
        pids += ray.get([shard.__ray_call__.remote(lambda _: os.getpid()) for shard in shards])
        assert len(pids) == 1 + name.startswith("Apex")
    assert "rl-learner" not in [thread.name for thread in threading.enumerate()]
    eventually(lambda: not any(map(alive, pids)))


@pytest.mark.slow
@TOY_TASKS
def test_it_fails_the_toy_task_with_its_loss_negated(name, env, config):
    class Negated(getattr(rl, name).default_policy):
        def loss(self, weights, batch):
            total, stats = super().loss(weights, batch)
            return -total, stats

    with getattr(rl, name).with_updates(default_policy=Negated)(config, env) as trainer:
        assert not solves(trainer, env)


@pytest.mark.slow_on_ray
def test_apex_workers_explore_at_their_own_levels_and_the_greediest_third_is_reported(stopping):
    def env(config):
        config["reward"] = config.worker_index
        return Counter(config)

    def levels():
        return trainer.workers.foreach_worker(lambda w: w.get_policy().epsilon)[1:]

    config = {**APEX, "num_envs_per_worker": 1}
    trainer = stopping(rl.ApexTrainer.with_updates(default_policy=Recorder)(config, env))
    assert levels() == [0.4]
    trainer.workers.add_workers(3)
    trainer.workers.wait_until_ready()
    result = trainer.train()
    assert levels() == pytest.approx([0.4, 0.4 ** (10 / 3), 0.4 ** (17 / 3), 0.4**8])
    assert (result["episode_reward_min"], result["episode_reward_max"]) == (5 * 3, 5 * 4)
    info = result["info"]
    assert (info["min_exploration"], info["max_exploration"]) == pytest.approx((0.4**8, 0.4))


@pytest.mark.slow_on_ray
def test_apex_counts_trained_steps_between_target_updates_and_rests_between_iterations(stopping):
    class Marking(Recorder):
        def update_target(self):
            self.learned.append("target")

    config = {**APEX, "target_network_update_freq": 3 * 32}
    trainer = stopping(rl.ApexTrainer.with_updates(default_policy=Marking)(config, Counter))
    info = trainer.train()["info"]
    time.sleep(0.05)
    events = trainer.get_policy().learned
    targets = [place for place, event in enumerate(events) if event == "target"]
    assert targets == list(range(3, len(events), 4))
    assert info["num_target_updates"] == len(targets) > 5
    assert info["num_steps_trained"] == 32 * (len(events) - len(targets))


@pytest.mark.slow_on_ray
def test_apex_ddpg_moves_its_targets_after_every_batch(stopping):
    config = {**APEX, "training_intensity": 4, "worker_side_prioritization": False}
    trainer = stopping(rl.ApexDDPGTrainer(config, BoxIdentity))
    initial = flat(trainer.get_weights())
    info = trainer.train()["info"]
    assert info["num_target_updates"] == info["num_steps_trained"] / 32 > 0
    target = flat({"default_policy": trainer.get_policy().get_state()["target"]})
    moved, learned = (np.linalg.norm(w - initial) for w in (target, flat(trainer.get_weights())))
    assert 0.02 * learned < moved < learned


@pytest.mark.parametrize(
    ("name", "config", "message"),
    [
        ("A2CTrainer", {"entropy_coeff": -0.1}, "entropy_coeff must be"),
        ("A3CTrainer", {"entropy_coeff": -0.1}, "entropy_coeff must be"),
        ("A3CTrainer", {"num_workers": 0}, "A3C needs a remote worker"),
        ("A3CTrainer", {"optimizer": {"grads_per_stp": 1}}, "optimizer.grads_per_step"),
        ("ApexTrainer", {"num_workers": 0}, "APEX needs a remote worker"),
        ("ApexTrainer", {"training_intensity": 0}, "training_intensity must be"),
        ("ApexTrainer", {"optimizer": {"num_replay_buffer_shards": 0}}, "shards must be"),
        ("ApexTrainer", {"num_workers": 1, "buffer_size": 1}, "cannot be split among 2 shards"),
        ("ApexDDPGTrainer", {"tau": 2}, "tau must be"),
        ("ApexDDPGTrainer", {}, "needs a Box action space"),
    ],
)
@pytest.mark.slow_on_ray
def test_bad_settings_are_named(name, config, message):
    with pytest.raises(rl.ConfigError, match=message):
        getattr(rl, name)(config, "CartPole-v1")


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    ("name", "env", "mark", "steps"),
    [
        ("A2CTrainer", "CartPole-v1", 400, 500_000),
        ("A3CTrainer", "CartPole-v1", 300, 500_000),
        ("ApexTrainer", "CartPole-v1", 300, 1_000_000),
        ("ApexDDPGTrainer", "Pendulum-v1", -300, 1_000_000),
    ],
)
def test_the_defaults_reach_the_mark(name, env, mark, steps):
    with getattr(rl, name)({"seed": 0}, env) as trainer:
        while True:
            result = trainer.train()
            assert result["timesteps_total"] <= steps
            if result["episodes_total"] >= 100 and result["episode_reward_mean"] >= mark:
                break
