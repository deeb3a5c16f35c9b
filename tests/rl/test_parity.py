"""The synchronous algorithms with remote workers. The cases of a group share a runtime's start."""

import functools
import os
from typing import NamedTuple

import psutil
import pytest

import rl
from tests.rl import toys
from tests.support.pickling import sent_by_value

_TOY = {
    "num_workers": 2,
    "sample_batch_size": 3,
    "timesteps_per_iteration": 400,
    "learning_starts": 100,
    "lr": 0.01,
    "gamma": 0.5,
}

# Trainer, env and settings. A toy's best return is 10.
CASES = {
    "PPO": ("PPO", "CartPole-v1", {"num_workers": 2}),
    "PPO-box": ("PPO", "Pendulum-v1", {"num_workers": 2}),
    "A2C": ("A2C", "CartPole-v1", {"num_workers": 2, "timesteps_per_iteration": 480}),
    "DQN": ("DQN", toys.Identity, {**_TOY, "schedule_max_timesteps": 3000}),
    "DDPG": ("DDPG", toys.BoxIdentity, {**_TOY, "gamma": 0.1, "actor_lr": 5e-4}),
}
QUICK = ("PPO", "DQN")
GROUPS = (QUICK, ("A2C", "DDPG"), ("PPO-box",))


class Run(NamedTuple):
    weights: bytes
    greedy_return: float | None
    torch_in_workers: list[bool]
    left_running: list[psutil.Process]


def train(case, runtime, seed=0):
    algorithm, env, config = CASES[case]
    with getattr(rl, f"{algorithm}Trainer")({**config, "seed": seed}, env) as trainer:
        initial = toys.flat(trainer.get_weights())
        for _ in range(3):
            trainer.train()
        weights = toys.flat(trainer.get_weights())
        assert (weights != initial).any()
        assert type(trainer.workers.remote_workers()[0]).__module__.split(".")[0] == runtime
        _, *has_torch = trainer.workers.foreach_worker(toys.has_torch)
        pids = set(trainer.workers.foreach_worker(toys.pid_of)) - {os.getpid()}
        processes = [psutil.Process(pid) for pid in pids]
    _, left_running = psutil.wait_procs(processes, timeout=15)
    score = None if isinstance(env, str) else toys.greedy_return(trainer, env())
    return Run(weights.tobytes(), score, has_torch, left_running)


@pytest.fixture(scope="session")
def run_of(rl_on):
    @functools.cache
    def runs(runtime, cases):
        with rl_on(runtime) as api, sent_by_value(toys, api):
            return {case: train(case, runtime) for case in cases}

    return lambda case, runtime: runs(runtime, next(g for g in GROUPS if case in g))[case]


def each_case(cases, mark_of_the_others):
    marked = [pytest.param(c, marks=() if c in QUICK else mark_of_the_others) for c in cases]
    return pytest.mark.parametrize("case", marked)


@pytest.mark.timeout(180)
@each_case(["DQN", "DDPG"], pytest.mark.slow_on_ray)
def test_the_toy_task_is_solved_with_remote_workers(case, runtime_name, run_of):
    assert run_of(case, runtime_name).greedy_return > 8


@pytest.mark.timeout(180)
@each_case(["PPO", "A2C", "DQN", "DDPG"], pytest.mark.slow_on_ray)
def test_workers_load_no_torch_and_end_with_the_trainer(case, runtime_name, run_of):
    assert run_of(case, runtime_name).torch_in_workers == [False, False]
    assert run_of(case, runtime_name).left_running == []


@pytest.mark.timeout(180)
@each_case(CASES, pytest.mark.slow)
def test_the_weights_have_the_same_bits_on_both_runtimes(case, both_runtimes, run_of):
    ours, theirs = (run_of(case, name).weights for name in both_runtimes)
    assert ours == theirs


def test_another_seed_gives_other_weights(run_of):
    first = run_of("PPO", "miniray")
    rl.init("miniray", num_cpus=2)
    try:
        assert train("PPO", "miniray", seed=1).weights != first.weights
    finally:
        rl.shutdown()
