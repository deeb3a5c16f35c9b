"""DQNTrainer, DDPGTrainer and their optimizer. tests/rl/test_parity.py runs them on real Ray."""

import json
import threading

import numpy as np
import pytest

import rl
from rl.cli import main
from rl.training.off_policy import per_worker_epsilons
from tests.rl.toys import BoxIdentity, Constant, Counter, Identity, flat, greedy_return

QUICK = {"seed": 0, "timesteps_per_iteration": 40, "learning_starts": 20, "sample_batch_size": 4}
TOYS = {"DQN": (rl.DQNTrainer, Identity), "DDPG": (rl.DDPGTrainer, BoxIdentity)}
BOTH = pytest.mark.parametrize(("cls", "env"), TOYS.values(), ids=TOYS)


class Recorder(Constant):
    """A user's policy. A row's TD error is minus its observation."""

    def __init__(self, *args):
        super().__init__(*args)
        self.epsilon, self.uniform, self.target_updates = None, None, 0
        self.acted_with = []

    def compute_actions(self, obs_batch, state_batches, **kwargs):
        self.acted_with.append((self.epsilon, self.uniform))
        return super().compute_actions(obs_batch, state_batches)

    def learn_on_batch(self, batch):
        return {**super().learn_on_batch(batch), "td_error": -batch["obs"]}

    def set_epsilon(self, epsilon):
        self.epsilon = epsilon

    def set_pure_exploration_phase(self, uniform):
        self.uniform = uniform

    def update_target(self):
        self.target_updates += 1


@pytest.fixture
def recording(stopping):
    def make(cls, env=Counter, **config):
        return stopping(cls.with_updates(default_policy=Recorder)({**QUICK, **config}, env))

    return make


@pytest.fixture(scope="module")
def runtime():
    yield rl.init("miniray", num_cpus=2)
    rl.shutdown()


def test_stats_are_zeros_before_the_first_step(stopping):
    optimizer = rl.SyncReplayOptimizer(stopping(rl.WorkerSet(Counter, Recorder)))
    times = [f"{phase}_time_ms" for phase in ("sample", "replay", "grad", "update")]
    counts = ["num_steps_sampled", "num_steps_trained", "opt_peak_throughput", "opt_samples"]
    assert optimizer.stats() == {"learner": {}, **dict.fromkeys(times + counts, 0)}


def test_a_step_learns_once_after_warm_up_even_from_a_smaller_buffer(stopping):
    workers = stopping(rl.WorkerSet(Counter, Recorder, {"sample_batch_size": 5}))
    optimizer = rl.SyncReplayOptimizer(workers, 15, buffer_size=10, train_batch_size=7)
    assert [optimizer.step() for _ in range(4)] == [{}, {}, {"rows": 7}, {"rows": 7}]
    stats = optimizer.stats()
    assert (stats["num_steps_sampled"], stats["num_steps_trained"]) == (20, 14)
    assert stats["opt_samples"] == 7
    assert len(optimizer.replay_buffer) == 10


@pytest.mark.parametrize("prioritized", [True, False])
def test_rows_are_replayed_by_their_td_errors(prioritized, stopping):
    workers = stopping(rl.WorkerSet(Counter, Recorder, {"sample_batch_size": 5, "seed": 0}))
    optimizer = rl.SyncReplayOptimizer(workers, 0, 100, 500, prioritized, 0.5, 0.8, 2)
    optimizer.step()
    batch = optimizer.replay_buffer.sample(20_000, beta=0.8)
    seen = batch["obs"].ravel().astype(int)
    leaves = (np.arange(5) + 2) ** 0.5 if prioritized else np.ones(5)
    assert np.bincount(seen) / len(seen) == pytest.approx(leaves / leaves.sum(), abs=0.01)

    optimizer.step()
    batch = workers.local_worker().get_policy().learned[-1]
    expected = (np.r_[leaves, [leaves.max()] * 5] / leaves.min()) ** -0.8
    assert batch["weights"] == pytest.approx(expected[batch["batch_indexes"]])


def test_a_weights_column_gives_the_first_priorities(stopping):
    class Prioritizing(Recorder):
        def postprocess_trajectory(self, batch):
            batch["weights"] = batch["t"] == 3
            return batch

    workers = stopping(rl.WorkerSet(Counter, Prioritizing, {"sample_batch_size": 5, "seed": 0}))
    rl.SyncReplayOptimizer(workers, learning_starts=0).step()
    assert set(workers.local_worker().get_policy().learned[0]["t"]) == {3}


@pytest.mark.parametrize("cls", [rl.DQNTrainer, rl.DDPGTrainer])
def test_a_policy_needs_no_off_policy_method_but_is_told_of_a_missing_td_error(cls, stopping):
    trainer = stopping(cls.with_updates(default_policy=Constant)(QUICK, Counter))
    with pytest.warns(UserWarning, match="no 'td_error'"):
        trainer.train()
    assert trainer.get_policy().weight == 6


def test_epsilon_follows_the_steps_sampled_within_one_iteration(recording):
    schedule = {"schedule_max_timesteps": 32, "exploration_fraction": 0.5}
    trainer = recording(rl.DQNTrainer, **schedule, exploration_final_eps=0.2)
    info = trainer.train()["info"]
    epsilons = [epsilon for epsilon, _ in trainer.get_policy().acted_with[::4]]
    assert epsilons == pytest.approx([1, 0.8, 0.6, 0.4] + [0.2] * 6)
    assert info["min_exploration"] == info["max_exploration"] == 0.2


def test_ddpg_acts_uniformly_for_its_first_steps(recording):
    trainer = recording(rl.DDPGTrainer, pure_exploration_steps=12)
    trainer.train()
    assert trainer.get_policy().acted_with == [(1, True)] * 12 + [(1, False)] * 28


@pytest.mark.parametrize("cls", [rl.DQNTrainer, rl.DDPGTrainer])
@pytest.mark.parametrize(("every", "updates"), [(0, 10), (8, 5), (41, 0)])
def test_target_updates_count_the_steps_sampled(cls, every, updates, recording):
    trainer = recording(cls, target_network_update_freq=every)
    info = trainer.train()["info"]
    assert info["num_target_updates"] == trainer.get_policy().target_updates == updates


def test_remote_workers_follow_the_schedule_and_the_weights(recording, runtime):
    schedule = {"schedule_max_timesteps": 400, "exploration_final_eps": 0}
    trainer = recording(rl.DQNTrainer, num_workers=2, **schedule)
    trainer.train()
    trainer.workers.add_workers(1)
    trainer.train()
    _, first, second, added = trainer.workers.foreach_worker(lambda w: vars(w.get_policy()))
    assert first["acted_with"] == second["acted_with"]
    assert [e for e, _ in first["acted_with"][:24:4]] == pytest.approx([1, 0.8, 0.6, 0.4, 0.2, 0])
    assert set(added["acted_with"]) == {(0, None)}
    assert first["weight"] == added["weight"] == trainer.get_policy().weight - 1 > 0


def test_levels_of_exploration_for_each_worker():
    assert per_worker_epsilons(1) == [0.4]
    assert per_worker_epsilons(3) == pytest.approx([0.4, 0.4**4.5, 0.4**8])


def test_per_worker_exploration_reports_the_least_exploring_third(recording, runtime):
    def env(config):
        config["reward"] = config.worker_index
        return Counter(config)

    trainer = recording(
        rl.DQNTrainer, env, num_workers=4, per_worker_exploration=True, sample_batch_size=5
    )
    result = trainer.train()
    _, *used = trainer.workers.foreach_worker(lambda w: set(w.get_policy().acted_with))
    assert used == [{(epsilon, None)} for epsilon in per_worker_epsilons(4)]
    assert (result["episode_reward_min"], result["episode_reward_max"]) == (15, 20)
    assert (result["info"]["min_exploration"], result["info"]["max_exploration"]) == (0.4**8, 0.4)
    assert trainer.workers.foreach_worker(lambda w: w.get_metrics()) == [[]] * 5


@BOTH
@pytest.mark.parametrize("sign", [1, -1])
def test_the_toy_task_is_solved_only_with_the_right_sign(cls, env, sign):
    class Signed(cls.default_policy):
        def loss(self, weights, batch):
            loss, stats = super().loss(weights, batch)
            return sign * loss, stats

    config = {**QUICK, "timesteps_per_iteration": 800, "gamma": 0, "lr": 0.01}
    if cls is rl.DDPGTrainer:
        config["actor_lr"] = 5e-4
    threads = threading.enumerate()
    with cls.with_updates(default_policy=Signed)(config, env) as trainer:
        trainer.train()
    assert set(threading.enumerate()) <= set(threads)
    score = greedy_return(trainer, env())
    assert score > 8 if sign == 1 else score < 5


@pytest.mark.parametrize(("truncate", "values"), [(False, [1.75, 1.5, 1]), (True, None)])
def test_values_flow_back_through_the_target_and_past_a_time_limit(truncate, values):
    class Loop(Counter):
        def step(self, action):
            obs, *rest = super().step(action)
            return obs % 3, *rest

    config = {**QUICK, "timesteps_per_iteration": 1000, "gamma": 0.5, "n_step": 1, "tau": 0.2}
    config["env_config"] = {"length": 3, "truncate": truncate}
    with rl.DDPGTrainer(config, Loop) as trainer:
        trainer.train()
    # With no reward and no future, a TD error is the Q-value itself.
    obs, zeros = np.float32([[0], [1], [2]]), np.zeros(3)
    batch = rl.SampleBatch(obs=obs, new_obs=obs, actions=zeros, rewards=zeros, dones=[True] * 3)
    assert trainer.get_policy().compute_td_error(batch) == pytest.approx(values or [2] * 3, abs=0.1)


@BOTH
def test_a_seed_fixes_the_weights(cls, env):
    def weights(seed):
        with cls({**QUICK, "seed": seed}, env) as trainer:
            trainer.train()
        return flat(trainer.get_weights()).tobytes()

    assert weights(0) == weights(0) != weights(1)


@BOTH
def test_the_optimizer_section_overrides_the_other_keys(cls, env):
    with cls({**QUICK, "buffer_size": 9, "optimizer": {"train_batch_size": 3}}, env) as trainer:
        assert trainer.train()["info"]["num_steps_trained"] == 18
        assert len(trainer.optimizer.replay_buffer) == 9


@pytest.mark.parametrize(
    ("name", "config", "message"),
    [
        ("DQN", {"n_step": 0}, "n_step must be an integer of at least 1"),
        ("DQN", {"dueling": "no"}, "dueling must be true or false"),
        ("DQN", {"exploration_final_eps": 2}, "exploration_final_eps must be a number from 0 to 1"),
        ("DQN", {"per_worker_exploration": True}, "needs num_workers of at least 1"),
        ("DQN", {"optimizer": {"bufer_size": 1}}, "did you mean 'optimizer.buffer_size'"),
        ("DDPG", {"buffer_size": 0}, "buffer_size must be an integer of at least 1"),
        ("DDPG", {"tau": 1.5}, "tau must be a number from 0 to 1"),
        ("DDPG", {"double_q": True}, "unknown config key 'double_q'"),
    ],
)
def test_bad_settings_are_named(name, config, message):
    cls, env = TOYS[name]
    with pytest.raises(rl.ConfigError, match=message):
        cls(config, env)


@pytest.mark.parametrize(
    ("name", "env", "other"),
    [("DQN", "CartPole-v1", "Pendulum-v1"), ("DDPG", "Pendulum-v1", "CartPole-v1")],
)
def test_the_command_line(name, env, other, tmp_path, capsys):
    options = ["--iterations", "1", "--out", str(tmp_path)]
    assert main(["train", name, "--env", other, *options]) == 2
    assert f"{name} needs a" in capsys.readouterr().err
    assert main(["train", name, "--env", env, *options]) == 0
    assert json.loads((tmp_path / "results.jsonl").read_text())["info"]["num_steps_trained"] > 0
