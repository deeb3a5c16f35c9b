"""How the two asynchronous optimizers move data, and the stats of all five."""

import os
import threading
import time
from collections import Counter as Tally

import numpy as np
import pytest

import rl
from tests.rl.stepping import step_until
from tests.rl.toys import Counter, Recorder

pytestmark = [pytest.mark.slow_on_ray, pytest.mark.usefixtures("toys_travel_by_value")]

ROWS = 10


@pytest.fixture(scope="module")
def workers(toys_travel_by_value):
    workers = rl.WorkerSet(Counter, Recorder, {"sample_batch_size": ROWS}, num_workers=2)
    yield workers
    workers.stop()


@pytest.fixture
def policy(workers):
    policy = workers.local_worker().get_policy()
    policy.weight, policy.learned = 0, []
    return policy


@pytest.fixture
def apex(workers, stopping):
    def make(**options):
        options = {"learning_starts": 40, "train_batch_size": 20, "debug": True, **options}
        return stopping(rl.AsyncReplayOptimizer(options.pop("workers", workers), **options))

    return make


def leaves(stats, prefix=""):
    found = {}
    for name, value in stats.items():
        nested = isinstance(value, dict) and name != "learner"
        found |= leaves(value, f"{prefix}{name}.") if nested else {prefix + name: value}
    return found


def times(phases, prefix=""):
    return {f"{prefix}{phase}_time_ms" for phase in phases.split()}


def window(prefix):
    return {f"{prefix}_{figure}" for figure in ("count", "mean", "std", "quantiles")}


STATS = {
    "SyncSamplesOptimizer": times("sample grad update")
    | {"opt_peak_throughput", "sample_peak_throughput", "opt_samples"},
    "MinibatchSGDOptimizer": times("sample load grad update"),
    "AsyncGradientsOptimizer": times("wait apply dispatch"),
    "SyncReplayOptimizer": times("sample replay grad update")
    | {"opt_peak_throughput", "opt_samples"},
    "AsyncReplayOptimizer": {
        *("sample_throughput", "train_throughput", "num_weight_syncs", "num_samples_dropped"),
        *("pending_sample_tasks", "pending_replay_tasks"),
        *window("learner_queue.size"),
        *times("add_batch replay update_priorities", "replay_shard_0."),
        *[
            f"replay_shard_0.policy_default_policy.{name}"
            for name in ("added_count", "sampled_count", "est_size_bytes", "num_entries")
        ],
        *times(
            "put_weights get_samples sample_processing replay_processing update_priorities "
            "train sample learner_grad learner_dequeue enqueue",
            "timing_breakdown.",
        ),
        *[
            key
            for name in ("samples", "replays", "reprios", "reweights")
            for key in window(f"{name}.{name}_per_loop")
        ],
    },
}


@pytest.mark.parametrize("name", STATS)
def test_every_optimizer_has_its_stats_from_before_the_first_step_to_after_stop(
    name, workers, stopping
):
    keys = STATS[name] | {"num_steps_sampled", "num_steps_trained", "learner"}
    options = {"debug": True} if name == "AsyncReplayOptimizer" else {}
    optimizer = stopping(getattr(rl, name)(workers, **options))
    before = leaves(optimizer.stats())
    assert before.keys() == keys
    assert [key for key, value in before.items() if np.any(value)] == []

    step_until(optimizer, lambda: optimizer.num_steps_trained)
    trained = optimizer.num_steps_trained
    step_until(optimizer, lambda: optimizer.num_steps_trained > trained)
    after = leaves(optimizer.stats())
    assert after.keys() == keys
    assert after["learner"]["rows"] > 0
    assert [key for key in keys if key.endswith("throughput") and not after[key] > 0] == []
    optimizer.stop()
    assert leaves(optimizer.stats()).keys() == keys


@pytest.mark.parametrize("name", ["AsyncGradientsOptimizer", "AsyncReplayOptimizer"])
def test_a_remote_worker_is_needed(name):
    with pytest.raises(rl.ConfigError, match="num_workers must be at least 1"):
        getattr(rl, name)(rl.WorkerSet(Counter, Recorder))


@pytest.mark.parametrize("name", ["AsyncGradientsOptimizer", "AsyncReplayOptimizer"])
def test_an_envs_error_or_a_dead_worker_stops_the_step(name, ray, stopping):
    workers = stopping(rl.WorkerSet(Counter, Recorder, {"env_config": {"reward": "much"}}, 1))
    with pytest.raises(ValueError, match="much"):
        stopping(getattr(rl, name)(workers)).step()
    with pytest.raises(ray.exceptions.RayActorError):
        ray.get(workers.remote_workers()[0].apply.remote(lambda w: os._exit(1)))
    with pytest.raises(ray.exceptions.RayActorError):
        stopping(getattr(rl, name)(workers)).step()


def test_a_worker_gets_the_weights_that_its_last_gradient_led_to(workers, policy):
    optimizer = rl.AsyncGradientsOptimizer(workers, grads_per_step=9)
    assert optimizer.step() == {"rows": ROWS}
    assert len(policy.learned) == 9
    assert optimizer.num_steps_sampled == optimizer.num_steps_trained == 9 * ROWS
    sent = {1: 0, 2: 0}
    for applied, gradient in enumerate(policy.learned, 1):
        assert gradient["weight"] == sent[gradient["worker"]]
        sent[gradient["worker"]] = applied


def test_a_slow_worker_does_not_hold_up_the_gradients_of_another(
    workers, policy, tmp_path, monkeypatch
):
    def wait_for_the_gate(worker):
        while not (tmp_path / "open").exists():
            time.sleep(0.01)

    def apply(gradient):
        Recorder.apply_gradients(policy, gradient)
        if len(policy.learned) == 4:
            (tmp_path / "open").touch()

    monkeypatch.setattr(policy, "apply_gradients", apply)
    workers.remote_workers()[0].apply.remote(wait_for_the_gate)
    rl.AsyncGradientsOptimizer(workers, grads_per_step=5).step()
    assert [gradient["worker"] for gradient in policy.learned] == [2, 2, 2, 2, 1]


def test_workers_take_turns_when_a_step_has_too_few_gradients_for_all(workers, policy):
    optimizer = rl.AsyncGradientsOptimizer(workers, grads_per_step=1, train_batch_size=ROWS + 1)
    assert [optimizer.step() for _ in range(3)] == [{"rows": 2 * ROWS}] * 3
    assert [gradient["worker"] for gradient in policy.learned] == [1, 2, 1]


def test_shards_split_warm_up_and_capacity_and_the_driver_fetches_no_sample(
    ray, apex, policy, monkeypatch
):
    fetched, get = [], ray.get
    monkeypatch.setattr(ray, "get", lambda refs: (fetched.append(get(refs)), fetched[-1])[1])
    optimizer = apex(num_replay_buffer_shards=2, learning_starts=400, buffer_size=101)
    step_until(optimizer, lambda: optimizer.num_steps_sampled >= 350)
    stats = optimizer.stats()
    assert (stats["pending_sample_tasks"], stats["pending_replay_tasks"]) == (2 * 2, 2 * 4)
    assert policy.learned == []

    step_until(optimizer, lambda: optimizer.num_steps_trained)
    assert all(batch.count == 20 and "infos" not in batch for batch in policy.learned[:])
    batches = [x for got in fetched for x in got if isinstance(x, rl.SampleBatch)]
    assert batches
    assert all("batch_indexes" in batch for batch in batches)
    shards = get([shard.stats.remote() for shard in optimizer.replay_actors])
    counts = [shard["policy_default_policy"] for shard in shards]
    assert [count["num_entries"] for count in counts] == [51, 50]
    assert min(count["added_count"] for count in counts) >= 200
    assert sum(count["added_count"] for count in counts) == optimizer.num_steps_sampled


def test_td_errors_become_priorities_unless_prioritized_replay_is_off(apex, policy):
    def share_of_first_steps(**options):
        # The learner is always behind, so no new rows come with the highest priority.
        optimizer = apex(training_intensity=1e9, **options)
        step_until(optimizer, lambda: optimizer.num_steps_trained > 100 * 20)
        optimizer.stop()
        latest = rl.SampleBatch.concat_samples(policy.learned[-40:])
        return np.mean(latest["t"] == 0), latest["weights"]

    share, weights = share_of_first_steps()
    assert share > 0.9
    assert weights.min() < 0.1
    share, weights = share_of_first_steps(prioritized_replay=False)
    assert share == pytest.approx(0.2, abs=0.1)
    assert (weights == 1).all()


def test_a_workers_priorities_count_and_late_ones_skip_overwritten_rows(ray, apex):
    [shard] = apex(buffer_size=2, learning_starts=0).replay_actors
    assert ray.get(shard.replay.remote()) is None
    shard.add_batch.remote(rl.SampleBatch(t=[0, 1], weights=[0, 1e12]))
    early = ray.get(shard.replay.remote())
    assert set(early["t"]) == {1}
    shard.add_batch.remote(rl.SampleBatch(t=[2, 3], weights=[1e12, 0]))
    shard.update_priorities.remote(early["batch_indexes"], np.full(20, 1e24), early["stamps"])
    assert set(ray.get(shard.replay.remote())["t"]) == {2}


def test_the_learners_priorities_travel_with_their_stamps(apex, policy, monkeypatch):
    optimizer, sent = apex(buffer_size=20), []
    [shard] = optimizer.replay_actors
    update = shard.update_priorities.remote

    class Spy:
        def remote(self, *args):
            sent.append(args)
            return update(*args)

    monkeypatch.setattr(shard, "update_priorities", Spy())
    step_until(optimizer, lambda: sent)
    indexes, priorities, stamps = sent[0]
    batch = policy.learned[0]
    assert (indexes == batch["batch_indexes"]).all()
    assert (stamps == batch["stamps"]).all()
    assert priorities == pytest.approx(np.where(batch["t"] == 0, 1e6, 0) + 1e-6)


def test_a_worker_gets_weights_after_so_many_of_its_own_steps(ray, apex, workers):
    def received():
        return np.array(workers.foreach_worker(lambda w: w.get_policy().updates_received)[1:])

    before = received()
    optimizer = apex(max_weight_sync_delay=50, learning_starts=10**6, prioritized_replay=False)
    step_until(optimizer, lambda: optimizer.num_steps_sampled >= 600)
    memory = ray.get(optimizer.replay_actors[0].__ray_call__.remote(lambda s: s._buffer))
    steps = Tally(memory.get_state()["columns"]["worker"].tolist())
    syncs = received() - before - 1
    assert syncs.sum() == optimizer.stats()["num_weight_syncs"]
    for index, count in enumerate(syncs, 1):
        # Two of a worker's batches can arrive together, and so carry it past the delay.
        assert steps[index] // (50 + ROWS) <= count <= steps[index] // 50


@pytest.fixture
def gate(policy, monkeypatch, stopping):
    """The learner waits for this before each update."""
    gate = threading.Event()

    def learn(batch):
        gate.wait(30)
        return Recorder.learn_on_batch(policy, batch)

    monkeypatch.setattr(policy, "learn_on_batch", learn)
    yield gate
    gate.set()


def test_a_full_queue_drops_batches_and_sampling_goes_on(apex, policy, gate, eventually):
    optimizer = apex(max_weight_sync_delay=10**9)
    step_until(optimizer, lambda: optimizer.stats()["learner_queue"]["size_count"])
    dropped = optimizer.num_samples_dropped
    step_until(optimizer, lambda: optimizer.num_samples_dropped >= dropped + 3 * 20)
    sampled = optimizer.num_steps_sampled
    step_until(optimizer, lambda: optimizer.num_steps_sampled > sampled + 100)
    gate.set()
    eventually(lambda: len(policy.learned) == 1 + 16)
    assert optimizer.stats()["learner_queue"]["size_quantiles"][-1] == 15


def test_sampling_waits_while_the_learner_is_behind_the_training_intensity(apex, gate):
    optimizer = apex(training_intensity=5, max_weight_sync_delay=10**9)
    step_until(optimizer, lambda: optimizer.num_samples_dropped >= 5 * 20)
    step_until(optimizer, lambda: not optimizer.stats()["pending_sample_tasks"])
    paused_at, in_flight = optimizer.num_steps_sampled, 4 * ROWS
    assert 40 <= paused_at <= 40 + in_flight
    gate.set()
    while optimizer.num_steps_sampled < 500:
        optimizer.step()
        allowed = optimizer.num_steps_trained / 5 + in_flight
        assert optimizer.num_steps_sampled <= max(paused_at, allowed)


def test_weights_are_never_read_in_mid_update_and_stay_still_while_paused(
    apex, policy, monkeypatch
):
    def learn(batch):
        weight, policy.weight = policy.weight, np.nan
        time.sleep(0.002)
        policy.weight = weight
        return Recorder.learn_on_batch(policy, batch)

    monkeypatch.setattr(policy, "learn_on_batch", learn)
    optimizer = apex(max_weight_sync_delay=1)
    published = 0
    while published < 30:
        optimizer.step()
        published = optimizer.parameter_server.get_param()["default_policy"]
        assert not np.isnan(published)
        assert not np.isnan(optimizer.workers.foreach_worker(lambda w: w.get_policy().weight)[0])
    optimizer.pause()
    time.sleep(0.02)
    assert policy.weight == optimizer.num_steps_trained / 20


@pytest.mark.parametrize("error", [FloatingPointError("the loss"), SystemExit("the loss")])
def test_the_learners_error_is_raised_by_every_later_step(error, apex, policy, monkeypatch):
    def fail(batch):
        raise error

    monkeypatch.setattr(policy, "learn_on_batch", fail)
    optimizer = apex(training_intensity=1, max_weight_sync_delay=1)
    for _ in range(2):
        with pytest.raises(type(error), match="the loss") as caught:
            step_until(optimizer, lambda: False)
    assert caught.traceback[-1].name == "fail"


def test_a_shards_error_or_death_stops_the_step(ray, apex, policy, monkeypatch):
    monkeypatch.setattr(policy, "learn_on_batch", lambda batch: {"td_error": [1.0]})
    optimizer = apex()
    with pytest.raises(ValueError, match="1 priorities were given for 20 rows"):
        step_until(optimizer, lambda: False)
    optimizer.stop()

    optimizer = apex(learning_starts=10**9)
    ray.kill(optimizer.replay_actors[0])
    with pytest.raises(ray.exceptions.RayActorError):
        step_until(optimizer, lambda: False)
    assert optimizer.stats()["num_steps_trained"] == 0


def test_stop_joins_a_learner_that_is_waiting_for_a_batch(apex):
    threads = set(threading.enumerate())
    optimizer = apex(learning_starts=10**9)
    optimizer.step()
    [learner] = [t for t in set(threading.enumerate()) - threads if t.name == "rl-learner"]
    optimizer.stop()
    assert not learner.is_alive()
    with pytest.raises(RuntimeError, match="stopped"):
        optimizer.step()


def test_a_worker_added_later_samples_too(apex, stopping):
    workers = stopping(rl.WorkerSet(Counter, Recorder, {"sample_batch_size": ROWS}, 1))
    optimizer = apex(workers=workers, buffer_size=100, prioritized_replay=False)
    optimizer.step()
    workers.add_workers(1)
    learned = workers.local_worker().get_policy().learned
    step_until(optimizer, lambda: learned and 2 in learned[-1]["worker"])
