"""Private names of Ray that libraries and their tests use."""

import asyncio
import importlib
import logging
import os
import subprocess

import pytest


@pytest.fixture
def helpers(ray):
    return importlib.import_module(f"{ray.__name__}._common.test_utils")


def test_the_logger_is_named_ray(ray):
    assert ray.logger is logging.getLogger("ray")


@pytest.mark.slow_on_ray
def test_the_worker_object_agrees_with_the_context(ray):
    def describe(self=None):
        context, worker = ray.get_runtime_context(), ray._private.worker.global_worker
        assert worker.connected and worker.namespace == context.namespace
        assert worker.worker_id.hex() == context.get_worker_id()
        assert worker.current_job_id.hex() == context.get_job_id()
        assert worker.current_node_id.hex() == worker.node.node_id == context.get_node_id()
        assert context.worker.mode == worker.mode == ray._private.worker._mode()
        return worker.mode, worker.actor_id.is_nil()

    actor = ray.remote(type("Host", (), {"describe": describe})).remote()
    assert describe() == (ray.SCRIPT_MODE, True)
    assert ray.get(ray.remote(describe).remote()) == (ray.WORKER_MODE, True)
    assert ray.get(actor.describe.remote()) == (ray.WORKER_MODE, False)


def test_resources_per_node(ray):
    state, node = ray._private.state, ray.get_runtime_context().get_node_id()
    assert state.total_resources_per_node() == {node: ray.cluster_resources()}
    assert state.available_resources_per_node()[node]["memory"] > 0
    assert state.node_ids() == [ray.state.current_node_id()]
    assert state.current_node_id() in ray.cluster_resources()


@pytest.mark.slow_on_ray
def test_the_table_of_actors(ray):
    actor = ray.remote(type("Listed", (), {"pid": lambda self: os.getpid()})).remote()
    pid, id_ = ray.get(actor.pid.remote()), actor._actor_id.hex()
    entry = ray._private.state.actors(id_)
    assert (entry["State"], entry["Pid"], entry["NumRestarts"]) == ("ALIVE", pid, 0)
    assert entry["Address"]["NodeID"] == ray.get_runtime_context().get_node_id()
    assert id_ in ray._private.state.actors(actor_state_name="ALIVE")
    assert id_ not in ray._private.state.actors(actor_state_name="DEAD")


def test_the_state_object(ray):
    state, group = ray._private.state.state, ray.util.placement_group([{"CPU": 1}])
    ray.get(group.ready())
    [node] = state.node_table()
    assert state.placement_group_table(group.id)["bundles_to_node_id"] == {0: node["NodeID"]}
    assert group.id.hex() in state.placement_group_table()
    ray.util.remove_placement_group(group)


def test_small_helpers(ray):
    utils = ray._common.utils

    async def is_the_running_loop():
        return utils.get_or_create_event_loop() is asyncio.get_running_loop()

    assert asyncio.run(is_the_running_loop())
    assert utils.hex_to_binary(utils.binary_to_hex(b"id")) == b"id"
    with pytest.warns(DeprecationWarning, match="get_accelerator_ids"):
        assert ray.get_runtime_context().get_resource_ids()["GPU"] == []


@pytest.mark.slow_on_ray
def test_an_actor_pool_keeps_its_books_under_rays_names(ray):
    actor = ray.remote(type("Echo", (), {"echo": lambda self, value: value})).remote()
    pool = ray.util.ActorPool([actor])
    for value in "ab":
        pool.submit(lambda actor, value: actor.echo.remote(value), value)
    assert pool._future_to_actor == {pool._index_to_future[0]: (0, actor)}
    assert (pool._next_task_index, len(pool._pending_submits), pool._idle_actors) == (1, 1, [])
    assert pool.get_next() == "a"
    assert (pool._next_task_index, pool._next_return_index, pool._pending_submits) == (2, 1, [])


@pytest.mark.slow_on_ray
def test_a_signal_actor_holds_callers_until_it_is_sent(ray, helpers):
    signal = helpers.SignalActor.remote()
    waiting = signal.wait.remote()
    helpers.wait_for_condition(lambda: ray.get(signal.cur_num_waiters.remote()) == 1, timeout=60)
    assert ray.wait([waiting], timeout=0)[0] == []
    signal.send.remote()
    assert ray.get([waiting, signal.wait.remote()]) == [None, None]


@pytest.mark.slow_on_ray
def test_a_semaphore_actor(ray, helpers):
    semaphore = helpers.Semaphore.remote(value=1)
    ray.get(semaphore.acquire.remote())
    assert ray.get(semaphore.locked.remote())
    ray.get(semaphore.release.remote())
    assert not ray.get(semaphore.locked.remote())


def test_a_condition_that_is_never_met_gives_the_last_error(helpers):
    async def divide(by):
        return 1 / by

    brief = {"timeout": 0.05, "retry_interval_ms": 1}
    with pytest.raises(RuntimeError, match=r"(?s)wasn't met.*division by zero"):
        helpers.wait_for_condition(lambda by: 1 / by, by=0, **brief)
    with pytest.raises(ZeroDivisionError):
        helpers.wait_for_condition(lambda: 1 / 0, raise_exceptions=True)
    with pytest.raises(RuntimeError, match="division by zero"):
        asyncio.run(helpers.async_wait_for_condition(divide, by=0, **brief))
    asyncio.run(helpers.async_wait_for_condition(divide, by=1))


def test_a_string_runs_as_a_program(helpers):
    assert helpers.run_string_as_driver("import sys; print('a', file=sys.stderr)") == "a\n"
    with pytest.raises(subprocess.CalledProcessError):
        helpers.run_string_as_driver("1 / 0")
