"""rl with actors, on each runtime. Tests share workers, which are slow to start on real Ray."""

import os

import gymnasium as gym
import numpy as np
import pytest

import rl
from tests.rl.toys import Constant, Counter, Identity, flat, has_torch, pid_of

pytestmark = pytest.mark.usefixtures("toys_travel_by_value")


@pytest.fixture(scope="module")
def workers(ray, toys_travel_by_value):
    workers = rl.WorkerSet(Counter, Constant, {"sample_batch_size": 5}, num_workers=2)
    yield workers
    workers.stop()


def test_a_runtime_that_the_user_started_is_used_and_left_running(ray):
    assert rl.init() is ray
    with pytest.warns(UserWarning, match="num_cpus"):
        assert rl.init(ray.__name__, num_cpus=1) is ray
    rl.shutdown()
    assert ray.is_initialized()


def test_code_in_an_actor_uses_the_runtime_that_hosts_it(ray, workers):
    assert workers.foreach_worker(lambda w: rl.init().__name__) == [ray.__name__] * 3
    rl.shutdown()


def test_the_parameter_server_as_an_actor(ray, own):
    server = own(rl.ParameterServer.as_remote().remote(1))
    server.set_param.remote(ray.put(2))
    assert ray.get([server.get_param.remote(), server.get_version.remote()]) == [2, 1]


def test_bare_workers_need_no_trainer(ray, workers):
    remote = workers.remote_workers()
    rl.collect_metrics(remote_workers=remote)
    for worker in remote:
        batch, count = worker.sample_with_count.remote()
        assert ray.get(batch).count == ray.get(count) == 5
    metrics = rl.collect_metrics(remote_workers=remote)
    assert (metrics["episodes_this_iter"], metrics["episode_reward_mean"]) == (2, 5)


@pytest.mark.parametrize("index", [-1, 0, 3])
def test_only_a_remote_worker_can_be_configured(workers, index):
    with pytest.raises(ValueError, match=f"no remote worker has index {index}"):
        workers.configure(index, "mark", lambda worker: setattr(worker, "mark", True))
    assert workers.foreach_worker(lambda worker: hasattr(worker, "mark")) == [False] * 3


def test_a_step_samples_with_the_latest_weights_in_worker_order(workers):
    policy = workers.local_worker().get_policy()
    policy.weight = 10
    optimizer = rl.SyncSamplesOptimizer(workers, train_batch_size=11)
    for weight in (10, 11):
        optimizer.step()
        assert set(policy.learned[-1]["actions"].ravel()) == {weight}
        assert policy.learned[-1]["worker"][::5].tolist() == [1, 2, 1, 2]
    server = optimizer.parameter_server
    assert (server.get_version(), server.get_param()) == (2, {"default_policy": 11})


def test_a_version_is_put_once_and_reaches_a_worker_once(ray, workers, monkeypatch):
    def received():
        return np.array(workers.foreach_worker(lambda w: w.get_policy().updates_received))

    puts, put, before = [], ray.put, received()
    monkeypatch.setattr(ray, "put", lambda value: (puts.append(value), put(value))[1])
    optimizer, remote = rl.SyncSamplesOptimizer(workers), workers.remote_workers()
    optimizer.publish_weights()
    for some in (remote[:1], remote, remote):
        ray.get(optimizer.send_weights(some))
    assert (received() - before).tolist() == [0, 1, 1]
    assert len(puts) == 1


def test_added_workers_get_new_indices_and_the_weights_and_stop_ends_them(
    stopping, tmp_path, eventually, alive
):
    workers = stopping(rl.WorkerSet(Counter, Constant, {"env_config": {"closed_in": tmp_path}}, 1))
    workers.local_worker().set_weights({"default_policy": 7})
    workers.add_workers(1)
    seen = workers.foreach_worker_with_index(lambda w, i: (i, w.get_policy().weight))
    assert seen == [(0, 7), (1, 0), (2, 7)]
    pids = workers.foreach_worker(pid_of)[1:]
    workers.stop()
    assert {path.name for path in tmp_path.iterdir()} == {"0", "1", "2"}
    eventually(lambda: not any(map(alive, pids)))


def test_more_cpus_than_the_runtime_has_is_an_error_not_a_hang():
    with pytest.raises(rl.ConfigError, match="need 6 CPUs, but the runtime has 4"):
        rl.WorkerSet(Counter, Constant, {"num_cpus_per_worker": 2}, num_workers=3)


def test_an_env_that_cannot_start_in_a_worker_fails_the_constructor(ray):
    def make(config):
        if config.worker_index:
            raise OSError("no licence for the simulator")
        return Counter(config)

    with pytest.raises(ray.exceptions.RayActorError, match="no licence"):
        rl.PPOTrainer({"num_workers": 1}, make)


def test_ppo_learns_an_env_registered_in_the_driver_with_no_torch_in_its_workers(
    stopping, monkeypatch
):
    spec = gym.envs.registration.EnvSpec("Identity-v0", Identity)
    monkeypatch.setitem(gym.registry, spec.id, spec)
    trainer = stopping(rl.PPOTrainer({"seed": 0, "gamma": 0.1}, spec.id))
    assert any(trainer.train()["episode_reward_mean"] > 9 for _ in range(40))
    assert trainer.workers.foreach_worker(has_torch) == [True, False, False]

    zeros = {name: 0 * w for name, w in trainer.get_policy().get_weights().items()}
    trainer.set_weights({"default_policy": zeros})
    assert trainer.workers.foreach_worker(lambda w: flat(w.get_weights()).any()) == [False] * 3


def test_an_envs_error_or_a_dead_worker_stops_the_step(ray, stopping):
    workers = stopping(rl.WorkerSet(Counter, Constant, {"env_config": {"reward": "much"}}, 1))
    optimizer = rl.SyncSamplesOptimizer(workers)
    with pytest.raises(ValueError, match="much"):
        optimizer.step()
    worker = workers.remote_workers()[0]
    with pytest.raises(ray.exceptions.RayActorError):
        ray.get(worker.apply.remote(lambda w: os._exit(1)))
    with pytest.raises(ray.exceptions.RayActorError):
        optimizer.step()
