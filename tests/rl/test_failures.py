"""Workers and shards that die, raise or hang, with and without `ignore_worker_failures`."""

import os
import signal
import threading
import time

import pytest

import rl
from tests.rl import toys
from tests.rl.stepping import step_until
from tests.support.marks import slow

pytestmark = pytest.mark.usefixtures("toys_travel_by_value")
slow_on_ray = pytest.mark.slow_on_ray

TOLERANT = {"ignore_worker_failures": True}
OPTIMIZERS = [
    "SyncSamplesOptimizer",
    "MinibatchSGDOptimizer",
    "AsyncGradientsOptimizer",
    "SyncReplayOptimizer",
    "AsyncReplayOptimizer",
]
_REPLAY = {"timesteps_per_iteration": 400, "learning_starts": 100, "lr": 0.01, "gamma": 0.5}
# One algorithm for each optimizer.
LEARNERS = {
    "PPO": {"gamma": 0.1},
    "A2C": {"gamma": 0.1, "lr": 0.01, "timesteps_per_iteration": 500},
    "A3C": {"gamma": 0.1, "lr": 0.01, "num_envs_per_worker": 2, "sample_batch_size": 10},
    "DQN": {**_REPLAY, "sample_batch_size": 4},
    "Apex": {**_REPLAY, "train_batch_size": 32, "target_network_update_freq": 500},
}


def faulty(board, fault, times=1, worker=1):
    """An env whose `worker` fails at its 15th step, the first `times` times it gets there."""

    class Faulty(toys.Counter):
        steps = 0

        def step(self, action):
            self.steps += 1
            is_due = self.config.worker_index == worker and self.steps == 15
            if is_due and board.mark("faults") <= times:
                if fault == "exit":
                    os._exit(1)
                if fault == "raise":
                    raise OSError("the simulator crashed")
                board.wait("never")
            return super().step(action)

        def close(self):
            board.mark(f"closed-{self.config.worker_index}")

    return Faulty


@pytest.fixture
def optimizing(stopping):
    def make(name, env, num_workers=2, **config):
        config = {"sample_batch_size": 10, **config}
        workers = stopping(rl.WorkerSet(env, toys.Recorder, config, num_workers))
        options = {"grads_per_step": 4} if name == "AsyncGradientsOptimizer" else {}
        return stopping(getattr(rl, name)(workers, **options))

    return make


def train_until_solved(trainer):
    results = []
    while len(results) < 3 or toys.greedy_return(trainer, toys.Identity()) < 10:
        results.append(trainer.train())
        assert len(results) < 60
    return results


def replaced(caught):
    """Who was replaced. `pytest.warns` also records others' warnings, such as the collector's."""
    messages = [str(warning.message) for warning in caught if warning.category is RuntimeWarning]
    return [message.partition(" failed and is")[0] for message in messages]


def kill(ray, actor, signum=signal.SIGKILL):
    os.kill(ray.get(actor.__ray_call__.remote(toys.pid_of)), signum)


@pytest.mark.timeout(120)
@pytest.mark.parametrize(
    "name", [name if name == "PPO" else pytest.param(name, marks=slow_on_ray) for name in LEARNERS]
)
def test_the_toy_task_is_solved_though_a_worker_is_killed(name, ray, stopping):
    config = {**LEARNERS[name], **TOLERANT, "num_workers": 2, "seed": 0}
    trainer = stopping(getattr(rl, f"{name}Trainer")(config, toys.Identity))
    victims = [
        trainer.workers.remote_workers()[1],
        *getattr(trainer.optimizer, "replay_actors", [])[:1],
    ]
    trainer.optimizer.step()
    for victim in victims:
        kill(ray, victim)
    with pytest.warns(RuntimeWarning) as caught:
        results = train_until_solved(trainer)
    assert sorted(replaced(caught)) == ["replay shard 0", "worker 2"][-len(victims) :]
    assert {result["num_healthy_workers"] for result in results} == {2}
    assert results[-1]["info"]["num_steps_trained"] > results[0]["info"]["num_steps_trained"]
    assert sum(result["episodes_this_iter"] for result in results[1:]) > 0


@slow_on_ray
@pytest.mark.parametrize(
    ("name", "fault"),
    [
        pytest.param(name, fault, marks=() if row % 3 == column else pytest.mark.slow)
        for row, name in enumerate(OPTIMIZERS)
        for column, fault in enumerate(["exit", "hang", "raise"])
    ],
)
def test_a_fault_in_the_middle_of_a_batch_costs_only_that_worker(name, fault, optimizing, board):
    timeout = 1 if fault == "hang" else None
    optimizer = optimizing(name, faulty(board, fault), sample_timeout_s=timeout, **TOLERANT)
    workers = optimizer.workers
    first, second = workers.remote_workers()
    cause = {"exit": "died", "hang": "sample_timeout_s=1 ", "raise": "simulator crashed"}[fault]
    with pytest.warns(RuntimeWarning, match=f"(?s)worker 1 failed and is replaced.*{cause}"):
        step_until(optimizer, lambda: first not in workers.remote_workers(), seconds=40)
    assert workers.remote_workers()[1] == second
    assert board.count("closed-1") == (fault == "raise")
    step_until(optimizer, lambda: board.count("faults") == 2, seconds=40)


@slow_on_ray
@pytest.mark.parametrize("name", OPTIMIZERS[2:])
def test_by_default_a_hang_is_an_error_that_names_the_worker(name, optimizing, board):
    optimizer = optimizing(name, faulty(board, "hang", worker=2), sample_timeout_s=1)
    with pytest.raises(TimeoutError, match=r"worker 2 timed out.*sample_timeout_s=1 "):
        step_until(optimizer, lambda: False, seconds=40)


@slow_on_ray
def test_by_default_the_envs_traceback_stops_the_run_though_another_worker_is_busy(
    optimizing, board
):
    optimizer = optimizing("SyncSamplesOptimizer", faulty(board, "raise", worker=2))
    optimizer.step()
    optimizer.workers.remote_workers()[0].apply.remote(lambda worker: board.wait("reported"))
    with pytest.raises(OSError, match=r"(?s)test_failures.py.*in step.*simulator crashed"):
        optimizer.step()
    board.mark("reported")


@slow_on_ray
@pytest.mark.parametrize(
    ("name", "stage"),
    [
        ("SyncSamplesOptimizer", "start"),
        ("AsyncReplayOptimizer", "sample"),
        slow("SyncSamplesOptimizer", "sample"),
        slow("AsyncGradientsOptimizer", "sample"),
    ],
)
def test_three_failed_replacements_in_a_row_stop_the_run(name, stage, optimizing, board):
    def make(config):
        if config.worker_index == 1 and board.mark("made") and stage == "start":
            raise OSError("much too much")
        return toys.Counter(config)

    settings = {"env_config": {"reward": "much"}, **TOLERANT}
    optimizer = optimizing(name, make, num_workers=1, **settings)
    with (
        pytest.warns(RuntimeWarning) as caught,
        pytest.raises(RuntimeError, match=r"(?s)worker 1 .* 3 replacements in a row.*much"),
    ):
        step_until(optimizer, lambda: False, seconds=40)
    assert (len(replaced(caught)), board.count("made")) == (3, 4)


@slow_on_ray
@pytest.mark.filterwarnings("ignore:worker 1 failed")
def test_failures_with_work_between_them_never_add_up_and_no_episode_is_replayed(optimizing, board):
    env = faulty(board, "raise", times=4)
    optimizer = optimizing("SyncSamplesOptimizer", env, num_workers=1, seed=0, **TOLERANT)
    step_until(optimizer, lambda: board.count("faults") == 5, seconds=40)
    batches = optimizer.workers.local_worker().get_policy().learned
    assert len({batch["eps_id"][0] for batch in batches}) == len(batches) == 6
    assert [batch["actions"][0, 0] for batch in batches] == list(range(6))


@slow_on_ray
@pytest.mark.filterwarnings("ignore:worker . failed")
def test_a_worker_is_replaced_between_steps_too_with_its_weights_and_exploration(ray, stopping):
    trainer_class = rl.DQNTrainer.with_updates(default_policy=toys.Recorder)
    config = {"num_workers": 2, "per_worker_exploration": True, "timesteps_per_iteration": 40}
    trainer = stopping(trainer_class({**config, **TOLERANT}, toys.Counter))
    trainer.train()
    trainer.get_policy().weight = 7
    workers = trainer.workers

    def describe(worker):
        return worker.worker_index, worker.get_policy().weight, worker.get_policy().epsilon

    kill(ray, workers.remote_workers()[0])
    assert workers.foreach_worker(describe)[1] == (1, 7, 0.4)
    kill(ray, selected := workers.remote_workers()[1])
    assert trainer.collect_metrics([selected])["episodes_this_iter"] == 0
    assert ray.get(workers.remote_workers()[1].apply.remote(describe)) == (2, 7, 0.4**8)


@slow_on_ray
@pytest.mark.filterwarnings("ignore:worker 1 failed")
def test_a_replacement_after_a_restore_has_the_restored_exploration_and_filter(
    ray, stopping, tmp_path
):
    def describe(worker):
        state = worker.get_filters()["default_policy"]
        return worker.get_policy().epsilon, str(state)

    trainer_class = rl.DQNTrainer.with_updates(default_policy=toys.Recorder)
    config = {"num_workers": 1, "observation_filter": "MeanStdFilter", **TOLERANT}
    config |= {"schedule_max_timesteps": 100, "timesteps_per_iteration": 40}
    trainer = stopping(trainer_class(config, toys.Counter))
    trainer.train()
    restored = stopping(trainer_class(config, toys.Counter))
    restored.restore(trainer.save(tmp_path))
    restored.train()
    kill(ray, restored.workers.remote_workers()[0])
    local, remote = restored.workers.foreach_worker(describe)
    assert local == remote
    assert remote[0] == pytest.approx(0.02)


@slow_on_ray
def test_a_hang_in_an_evaluation_is_reported(stopping, board):
    config = {"num_workers": 0, "sample_timeout_s": 0.1}
    env = faulty(board, "hang", worker=0)
    trainer = stopping(rl.build_trainer("Toy", toys.Constant)(config, env))
    with pytest.raises(TimeoutError, match="worker 0"):
        trainer.evaluate(4)


@slow_on_ray
def test_a_result_never_counts_a_dead_worker_as_healthy(ray, stopping):
    def collect_metrics(trainer):
        kill(ray, trainer.workers.remote_workers()[0])
        return {}

    trainer_class = rl.build_trainer("Toy", toys.Constant, collect_metrics_fn=collect_metrics)
    with pytest.raises(ray.exceptions.RayActorError):
        stopping(trainer_class({"num_workers": 1}, toys.Counter)).train()


@slow_on_ray
def test_a_frozen_shard_is_replaced_and_warms_up_again(ray, optimizing):
    optimizer = optimizing("AsyncReplayOptimizer", toys.Counter, 1, sample_timeout_s=1, **TOLERANT)
    step_until(optimizer, lambda: optimizer.num_steps_trained, seconds=40)
    [shard] = optimizer.replay_actors
    kill(ray, shard, signal.SIGSTOP)
    with pytest.warns(RuntimeWarning, match="replay shard 0 timed out"):
        step_until(optimizer, lambda: optimizer.replay_actors != [shard], seconds=40)

    def memory():
        return optimizer.stats()["replay_shard_0"]["policy_default_policy"]

    step_until(optimizer, lambda: memory()["sampled_count"], seconds=40)
    assert memory()["added_count"] >= optimizer.learning_starts


@slow_on_ray
@pytest.mark.parametrize("name", ["SyncSamplesOptimizer", "SyncReplayOptimizer"])
def test_a_hang_in_the_driver_is_interrupted_where_it_is(name, optimizing, board):
    env = faulty(board, "hang", worker=0)
    optimizer = optimizing(name, env, num_workers=0, sample_timeout_s=0.3)
    optimizer.step()
    time.sleep(0.4)  # Time between samples does not count.
    with pytest.raises(TimeoutError, match=r"worker 0 .*sample_timeout_s=0.3 ") as caught:
        optimizer.step()
    assert ("test_failures.py", "step") in [(at.path.name, at.name) for at in caught.traceback]
    optimizer.workers.stop()
    assert "rl-watchdog" not in [thread.name for thread in threading.enumerate()]


@slow_on_ray
def test_off_the_main_thread_a_hang_in_the_driver_is_a_warning(
    optimizing, board, recwarn, eventually
):
    env = faulty(board, "hang", worker=0)
    optimizer = optimizing("MinibatchSGDOptimizer", env, num_workers=0, sample_timeout_s=0.1)
    thread = threading.Thread(target=optimizer.step)
    thread.start()
    eventually(lambda: any("worker 0" in str(warning.message) for warning in recwarn))
    board.mark("never")
    thread.join()
    assert optimizer.num_steps_trained
