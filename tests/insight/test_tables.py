"""The state API's other tables, and its filters."""

import importlib
import os
import pickle

import pytest

import miniray
from miniray.cluster_utils import Cluster
from miniray.util import state
from miniray.util.state.exception import RayStateApiException


def actor_class(ray):
    @ray.remote
    class Shard:
        def __init__(self, *inputs):
            pass

        def __repr__(self):
            return "Shard-7"

        def pid(self):
            return os.getpid()

    return Shard


def test_an_actors_life(ray, eventually):
    shard = actor_class(ray).options(name="s", max_restarts=1, num_cpus=1).remote()
    pid, id_ = ray.get(shard.pid.remote()), shard._actor_id.hex()
    [brief], full = state.list_actors(), state.get_actor(id_)
    assert (brief.actor_id, brief["state"], brief.name, brief.pid) == (id_, "ALIVE", "s", pid)
    assert brief.class_name == "actor_class.<locals>.Shard"
    assert brief.ray_namespace == ray.get_runtime_context().namespace
    assert (brief.repr_name, full.repr_name, full.required_resources) == (
        None,
        "Shard-7",
        {"CPU": 1.0},
    )
    assert state.list_tasks(filters=[("type", "=", "ACTOR_TASK")])[0].name == "Shard-7.pid"
    ray.kill(shard, no_restart=False)
    eventually(lambda: state.get_actor(id_).state == "ALIVE")
    pid = ray.get(shard.pid.remote())
    ray.kill(shard)
    del shard
    ray.available_resources()  # it releases the handle
    dead = state.get_actor(id_)
    assert (dead.state, dead.num_restarts, dead.pid) == ("DEAD", 1, pid)
    assert "ray.kill" in dead.death_cause["actor_died_error_context"]["error_message"]


def test_actors_that_cannot_start_yet(ray):
    never = ray.remote(num_gpus=1)(lambda: 1).remote()
    actors = actor_class(ray).options(num_gpus=1).remote(), actor_class(ray).remote(never)
    rows = [state.get_actor(actor._actor_id.hex()) for actor in actors]
    assert [(row.state, row.node_id, row.pid) for row in rows] == [
        ("PENDING_CREATION", None, 0),
        ("DEPENDENCIES_UNREADY", None, 0),
    ]
    [counted] = state.summarize_actors()["cluster"]["summary"].values()
    assert counted["state_counts"] == {"PENDING_CREATION": 1, "DEPENDENCIES_UNREADY": 1}


def test_objects(ray, eventually):
    large, small, shard = ray.put(bytes(1 << 20)), ray.put(1), actor_class(ray).remote()
    pending = ray.remote(num_gpus=1)(lambda _: 1).remote(small)
    rows = {row.object_id: row for row in state.list_objects()}
    assert rows[large.hex()].object_size > 1 << 20
    assert (rows[large.hex()].pid, rows[large.hex()].type) == (os.getpid(), "DRIVER")
    assert state.get_objects(small.hex())[0].reference_type == "USED_BY_PENDING_TASK"
    assert rows[pending.hex()].task_status == "PENDING_NODE_ASSIGNMENT"
    assert len(state.list_objects(filters=[("reference_type", "=", "ACTOR_HANDLE")])) == 1
    summary = state.summarize_objects()["cluster"]
    assert (summary["total_objects"], round(summary["total_size_mb"])) == (4, 1)
    gone = large.hex()
    del large, shard
    assert state.get_objects(gone) is None


def test_workers_and_how_they_ended(start):
    ray = start()
    killed, crashed = actor_class(ray).remote(), actor_class(ray).remote()
    pids = ray.get([killed.pid.remote(), crashed.pid.remote()])
    ray.kill(killed)
    with pytest.raises(ray.exceptions.RayActorError):
        ray.get(crashed.__ray_call__.remote(lambda _: os._exit(3)))
    [driver] = state.list_workers(filters=[("is_alive", "=", True)])
    assert (driver.worker_type, driver.pid) == ("DRIVER", os.getpid())
    assert driver.worker_id == ray.get_runtime_context().get_worker_id()
    dead = state.list_workers(filters=[("is_alive", "=", "False")], detail=True)
    assert [(each.pid, each.exit_type) for each in dead] == [
        (pids[0], "INTENDED_SYSTEM_EXIT"),
        (pids[1], "SYSTEM_ERROR"),
    ]
    assert "code 3" in state.get_worker(dead[1].worker_id).exit_detail


@pytest.fixture
def cluster():
    made = Cluster(initialize_head=True, head_node_args={"num_cpus": 0})
    yield made
    miniray.shutdown()
    made.shutdown()


def test_nodes_and_groups_in_a_cluster(cluster):
    node = cluster.add_node(node_name="far", labels={"zone": "b"})
    miniray.init(cluster.address)
    group = miniray.util.placement_group([{"CPU": 1}], name="g")
    miniray.get(group.ready())
    [row] = state.list_placement_groups(detail=True)
    assert (row.placement_group_id, row.state, row.name) == (group.id.hex(), "CREATED", "g")
    assert [(each["node_id"], each["unit_resources"]) for each in row.bundles] == [
        (node.node_id, {"CPU": 1.0})
    ]
    picky = actor_class(miniray).options(label_selector={"zone": "!in(a,c)"}).remote()
    assert state.get_actor(picky._actor_id.hex()).label_selector == {"zone": "!in(a,c)"}
    cluster.remove_node(node)
    assert state.get_placement_group(group.id.hex()).state == "RESCHEDULING"
    [head] = state.list_nodes(filters=[("state", "=", "ALIVE")])
    far = state.get_node(node.node_id)
    assert head.is_head_node and not far.is_head_node
    assert (far.state, far.node_name, far.labels["zone"]) == ("DEAD", "far", "b")
    assert far.start_time_ms <= far.end_time_ms


def test_a_rebuilt_result_is_a_second_attempt(cluster):
    first = cluster.add_node()
    miniray.init(cluster.address)
    ref = miniray.remote(lambda: bytes(1 << 20)).remote()
    miniray.wait([ref], fetch_local=False)
    second = cluster.add_node()
    cluster.remove_node(first)
    miniray.get(ref)
    again, once = state.get_task(ref)
    assert (again.attempt_number, again.state, again.node_id) == (1, "FINISHED", second.node_id)
    assert (once.attempt_number, once.state) == (0, "FINISHED")


def test_a_job_and_its_tasks_are_seen_from_outside_after_it_has_ended(cluster, eventually):
    miniray.init(cluster.address)
    id_ = miniray.get_runtime_context().get_job_id()
    miniray.remote(lambda: 1).options(name="stranded").remote()
    assert state.get_job(id_).driver_info.pid == str(os.getpid())
    miniray.shutdown()
    eventually(lambda: state.get_job(id_, cluster.address).status == "SUCCEEDED")
    [task] = state.list_tasks(cluster.address)
    assert (task.name, task.state, task.job_id) == ("stranded", "FAILED", id_)
    assert len(state.list_jobs(cluster.address)) == 1
    assert not miniray.is_initialized()
    address = cluster.address
    cluster.shutdown()
    with pytest.raises(ConnectionError, match="Could not find"):
        state.list_jobs(address)


def test_filters_and_limits(start):
    ray = start()
    ray.get([ray.remote(lambda: 1).options(name=name).remote() for name in ("a", "B", "c")])

    def names(*filters, **options):
        return [task.name for task in state.list_tasks(filters=list(filters), **options)]

    assert names(("NAME", "=", "b")) == ["B"]
    assert names(("name", "!=", "a"), ("attempt_number", "=", "0"), limit=1) == ["B"]
    assert names(("actor_id", "!=", "f" * 32), ("language", "=", "python")) == list("aBc")
    assert names(("error_type", "!=", "ACTOR_DIED")) == []
    with pytest.warns(UserWarning, match="multiple '=' filters"):
        assert names(("name", "=", "a"), ("name", "=", "c")) == []
    for mistake in ("name", ">", "a"), ("name", "a"):
        with pytest.raises(ValueError, match="predicate"):
            names(mistake)
    for mistake in ("events", "=", "a"), ("worker_pid", "=", "a"):
        with pytest.raises(RayStateApiException, match=mistake[0]):
            names(mistake)
    with pytest.raises(RayStateApiException, match="exceeds the supported limit"):
        names(limit=10_001)
    assert state.get_actor("f" * 32) is None


def test_what_needs_rays_dashboard_says_so(start):
    start()
    for absent in state.list_logs, state.list_cluster_events, state.list_runtime_envs:
        with pytest.raises(RayStateApiException, match="Use real Ray"):
            absent()


def test_the_old_path_and_pickling():
    old = importlib.import_module("miniray.experimental.state.api")
    assert pickle.loads(pickle.dumps(old.get_actor)) is state.get_actor
