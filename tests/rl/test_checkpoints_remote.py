"""Checkpoints across processes, runtimes, and numbers of workers and shards."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import rl
from rl import checkpoints, naming
from rl.algorithms.registry import ALGORITHMS, trainer_class
from tests.rl import toys

SMALL = {"seed": 1, "num_workers": 1, "train_batch_size": 32, "sample_batch_size": 8}
REPLAY = {**SMALL, "learning_starts": 32, "timesteps_per_iteration": 200}


def behaviour(trainer, batch):
    """Greedy and exploring actions, and the whole state after one more update."""
    trainer.optimizer.pause()
    actions = [trainer.compute_action(o, explore) for o in batch["obs"] for explore in (0, 1)]
    trainer.get_policy().learn_on_batch(batch)
    return actions, trainer.get_policy().get_state(), trainer.optimizer.save(), trainer.state


IN_A_NEW_PROCESS = """
import pickle, sys
from pathlib import Path
import rl
from tests.rl.test_checkpoints_remote import behaviour
for run in Path(sys.argv[1]).iterdir():
    with rl.load_trainer(run) as trainer:
        seen = behaviour(trainer, pickle.loads((run / "batch").read_bytes()))
    (run / "seen").write_bytes(pickle.dumps(seen))
"""


@pytest.fixture
def own_runtime():
    yield
    rl.shutdown()


QUICK = ["PPO", "DQN", "APEX_DDPG"]
OTHERS = pytest.param([name for name in ALGORITHMS if name not in QUICK], marks=pytest.mark.slow)


@pytest.mark.parametrize("names", [QUICK, OTHERS], ids="-".join)
def test_every_algorithm_acts_and_updates_alike_in_a_new_process(names, tmp_path, own_runtime):
    expected = {}
    for name in names:
        cls = trainer_class(name)
        config = REPLAY if "buffer_size" in cls.default_config else SMALL
        config = {**config, "min_iter_time_s": 0, "observation_filter": "MeanStdFilter"}
        config["timesteps_per_iteration"] = 200
        config["num_workers"] = int(name in ("A3C", "APEX", "APEX_DDPG", "APPO", "IMPALA"))
        continuous = "pure_exploration_steps" in cls.default_config
        if continuous:
            config["pure_exploration_steps"] = 50
        with cls(config, "Pendulum-v1" if continuous else "CartPole-v1") as trainer:
            while not trainer.train()["info"]["num_steps_trained"]:
                pass
            batch = trainer.workers.local_worker().sample()
            trainer.save(tmp_path / name)
            (tmp_path / name / "batch").write_bytes(pickle.dumps(batch))
            expected[name] = behaviour(trainer, batch)
    command = [sys.executable, "-c", IN_A_NEW_PROCESS, tmp_path]
    subprocess.run(command, cwd=Path(__file__).parents[2], check=True)
    for name in names:
        seen = pickle.loads((tmp_path / name / "seen").read_bytes())
        np.testing.assert_equal(seen, expected[name], err_msg=name)


def test_a_run_goes_on_alike_on_either_runtime(both_runtimes, rl_on, tmp_path):
    """Its env is in a file, beside a module, that no worker can import."""
    (tmp_path / "pole_parts.py").write_text("def make(gym):\n    return gym.make('CartPole-v1')")
    source = "import gymnasium, pole_parts\ndef env(config):\n    return pole_parts.make(gymnasium)"
    (tmp_path / "pole.py").write_text(source)
    with rl_on("miniray"), rl.PPOTrainer(SMALL, naming.load(f"{tmp_path}/pole.py:env")) as trainer:
        trainer.train()
        trainer.save(tmp_path / "first")
    sys.path.remove(str(tmp_path))
    weights = []
    for name in both_runtimes:
        with rl_on(name), rl.load_trainer(tmp_path / "first", trust_code=True) as trainer:
            trainer.train()
            trainer.save(tmp_path / name)
        overrides = {"num_workers": 0}
        with rl.load_trainer(tmp_path / name, trust_code=True, config_overrides=overrides) as back:
            assert back.iteration == 2
            weights.append(toys.flat(back.get_weights()))
    np.testing.assert_array_equal(*weights)


def test_workers_get_the_weights_their_own_streams_and_their_levels(tmp_path, own_runtime):
    def states(trainer):
        return trainer.workers.foreach_worker(lambda worker: worker.get_policy().get_state())[1:]

    with rl.DQNTrainer({**REPLAY, "seed": 2}, "CartPole-v1") as first:
        first.train()
        path, [saved] = first.save(tmp_path), states(first)
    with rl.DQNTrainer({**REPLAY, "num_workers": 2}, "CartPole-v1") as second:
        second.restore(path)
        one, two = states(second)
        assert one["rng"] == saved["rng"] != two["rng"]
        for state in (one, two):
            np.testing.assert_equal(state["weights"], first.get_policy().get_weights())
        second.train()
        assert {state["epsilon"] for state in states(second)} == {second.get_policy().cur_epsilon}


def test_a_dead_worker_does_not_stop_a_save(tmp_path, own_runtime):
    api = rl.init("miniray")
    with rl.PPOTrainer(SMALL, "CartPole-v1") as trainer:
        trainer.train()
        api.kill(trainer.workers.remote_workers()[0])
        with pytest.warns(RuntimeWarning, match="1 of 1 workers"):
            path = trainer.save(tmp_path)
    with rl.load_trainer(path) as restored:
        np.testing.assert_equal(restored.get_weights(), trainer.get_weights())
        assert restored.train()["training_iteration"] == 2


def test_a_dead_shard_does_not_stop_a_save(tmp_path, own_runtime):
    api = rl.init("miniray")
    with rl.ApexTrainer({**REPLAY, "worker_side_prioritization": False}, "CartPole-v1") as trainer:
        trainer.train()
        api.kill(trainer.optimizer.replay_actors[0])
        with pytest.warns(RuntimeWarning, match="replay memory is not saved"):
            saved = checkpoints.describe(trainer.save(tmp_path, replay=True))
    assert (saved.iteration, saved.has_replay) == (1, False)


def test_apex_memory_moves_to_other_shards_and_into_a_running_trainer(tmp_path, own_runtime):
    def rows(states):
        return sorted(row.tobytes() for state in states for row in state["columns"]["obs"])

    with rl.ApexTrainer(REPLAY, "CartPole-v1") as first:
        first.train()
        path, saved = first.save(tmp_path, replay=True), rows(first.optimizer.save_replay())
        first.train()
        first.train()
        first.restore(path)
        assert rows(first.optimizer.save_replay()) == saved
        assert first.train()["training_iteration"] == 2
    overrides = {"num_workers": 2, "optimizer": {"num_replay_buffer_shards": 3}}
    overrides["worker_side_prioritization"] = False  # spares the new workers importing torch
    with rl.load_trainer(path, config_overrides=overrides) as second:
        states = second.optimizer.save_replay()
        assert (len(states), rows(states)) == (3, saved)
        trained = second.optimizer.num_steps_trained
        # An iteration ends on steps sampled, which may be before the learner's first update.
        assert any(second.train()["info"]["num_steps_trained"] > trained for _ in range(50))
