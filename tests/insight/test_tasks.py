"""The record of calls, as `list_tasks` and `timeline` give it."""

import asyncio
import collections
import ctypes
import json
import os
import signal

import pytest

import miniray
from miniray._insight import view
from miniray.exceptions import RayError
from miniray.util import state


def states(**equal):
    filters = [(column, "=", value) for column, value in equal.items()]
    tasks = state.list_tasks(filters=filters, limit=10_000)
    return collections.Counter((task.name, task.state) for task in tasks)


def settle(ray, *refs):
    for ref in refs:
        with pytest.raises(RayError):
            ray.get(ref)


def test_a_task_goes_through_its_states(ray, board, eventually):
    @ray.remote
    def hold(*inputs):
        board.wait("go")

    running = [hold.remote() for _ in range(2)]
    queued, dependent = hold.options(name="queued").remote(), hold.remote(running[0])
    expected = {
        ("hold", "RUNNING"): 2,
        ("queued", "PENDING_NODE_ASSIGNMENT"): 1,
        ("hold", "PENDING_ARGS_AVAIL"): 1,
    }
    eventually(lambda: states() == expected)
    context = ray.get_runtime_context()
    assert state.get_task(running[0]).node_id == context.get_node_id()
    assert state.get_task(queued).node_id is None
    board.mark("go")
    ray.get([*running, queued, dependent])
    assert states() == {("hold", "FINISHED"): 3, ("queued", "FINISHED"): 1}
    task = state.get_task(queued)
    assert task == state.list_tasks(filters=[("name", "=", "queued")], detail=True)[0]
    assert (task["func_or_class_name"], task.get("type")) == ("hold", "NORMAL_TASK")
    assert (task.job_id, task.required_resources) == (context.get_job_id(), {"CPU": 1.0})
    assert task.creation_time_ms <= task.start_time_ms <= task.end_time_ms


def test_a_task_knows_its_parent_and_its_worker(ray):
    @ray.remote
    def inner():
        return os.getpid(), ray.get_runtime_context().get_worker_id()

    @ray.remote
    def outer():
        return ray.get(inner.remote()), [task.name for task in state.list_tasks()]

    ref = outer.remote()
    place, seen_from_inside = ray.get(ref)
    parent, child = state.list_tasks()
    assert seen_from_inside == ["outer", "inner"]
    assert child.parent_task_id == parent.task_id == ref.task_id().hex()
    assert parent.parent_task_id.startswith(state.common.DRIVER_TASK_ID_PREFIX)
    assert (child.worker_pid, child.worker_id) == place


def test_each_attempt_is_a_row_and_the_latest_comes_first(ray, board):
    @ray.remote(retry_exceptions=True)
    def flaky():
        if (count := board.mark("tries")) < 3:
            raise ValueError(f"try {count}")

    ray.get(ref := flaky.remote())
    last, *failed = state.get_task(ref)
    assert (last.attempt_number, last.state, last.error_type) == (2, "FINISHED", None)
    assert [(each.attempt_number, each.error_message[-6:]) for each in failed] == [
        (1, "try 2\n"),
        (0, "try 1\n"),
    ]
    assert {each.error_type for each in failed} == {"TASK_EXECUTION_EXCEPTION"}


def test_a_failure_has_its_type(start):
    ray = start()

    @ray.remote
    class Doomed:
        def __init__(self, fails):
            assert not fails

        def call(self):
            pass

    cancelled = ray.remote(lambda: 1).options(name="cancelled", num_gpus=1).remote()
    ray.cancel(cancelled)
    crash = ray.remote(lambda: os._exit(7)).options(name="crash", max_retries=1).remote()
    settle(ray, cancelled, crash, Doomed.remote(True).call.remote())
    assert sorted((task.name, task.error_type) for task in state.list_tasks()) == [
        ("Doomed.__init__", "TASK_EXECUTION_EXCEPTION"),
        ("Doomed.call", "ACTOR_DIED"),
        ("cancelled", "TASK_CANCELLED"),
        ("crash", "WORKER_DIED"),
        ("crash", "WORKER_DIED"),
    ]
    assert "exited with code 7" in state.get_task(crash)[0].error_message


@pytest.mark.parametrize(
    ("width", "waiting"),
    [(1, "SUBMITTED_TO_WORKER"), (2, "PENDING_ACTOR_TASK_ORDERING_OR_CONCURRENCY")],
)
def test_an_actors_calls_wait_their_turn(ray, board, eventually, width, waiting):
    @ray.remote(max_concurrency=width)
    class Busy:
        def call(self):
            board.wait("go")

    actor = Busy.options(name="b").remote()
    refs = [actor.call.remote() for _ in range(5)]
    expected = {
        ("b:Busy.__init__", "FINISHED"): 1,
        ("Busy.call", "RUNNING"): width,
        ("Busy.call", waiting): 5 - width,
    }
    eventually(lambda: states(actor_id=actor._actor_id.hex()) == expected)
    board.mark("go")
    ray.get(refs)
    summary = state.summarize_tasks()["cluster"]
    assert (summary["total_actor_tasks"], summary["total_actor_scheduled"]) == (5, 1)
    assert summary["summary"]["Busy.call"]["state_counts"] == {"FINISHED": 5}


def test_calls_outlive_a_killed_worker_and_a_killed_caller(start, board, eventually):
    ray = start()

    @ray.remote
    def child(waits):
        if waits:
            board.wait("never")

    @ray.remote
    class Parent:
        def spawn(self, waits):
            self.ref = child.remote(waits)
            return waits or ray.get(self.ref)

    unseen = Parent.remote()
    ray.get(unseen.spawn.remote(False))
    ray.kill(unseen)
    assert states(name="Parent.spawn") == {("Parent.spawn", "FINISHED"): 1}
    seen = Parent.remote()
    ray.get(seen.spawn.options(name="again").remote(True))
    eventually(lambda: states(name="child")["child", "RUNNING"])
    ray.kill(seen)
    eventually(lambda: states(name="child")["child", "FAILED"] == 1)


def test_a_worker_that_retires_leaves_its_record(start, eventually):
    ray = start()

    @ray.remote(max_calls=1)
    def outer():
        ray.get(ray.remote(max_calls=1)(lambda: 1).options(name="inner").remote())

    ray.get(outer.remote())
    eventually(lambda: sum(worker.is_alive for worker in state.list_workers()) == 1)
    tasks = state.list_tasks(detail=True)
    assert [(task.name, task.state) for task in tasks] == [
        ("outer", "FINISHED"),
        ("inner", "FINISHED"),
    ]
    assert all(task.end_time_ms for task in tasks)


def test_a_worker_that_holds_its_gil_does_not_hold_up_the_answer(start, board, monkeypatch):
    ray = start()
    monkeypatch.setattr(view, "_PATIENCE_SECONDS", 0.1)

    @ray.remote
    class Stuck:
        def pid(self):
            return os.getpid()

        def stop(self):
            board.mark("began")
            ctypes.PyDLL(None).sleep(60)

    actor = Stuck.remote()
    pid = ray.get(actor.pid.remote())
    refs = actor.stop.remote(), actor.pid.remote()
    board.wait("began")
    os.kill(pid, signal.SIGSTOP)  # it may not have reached the sleep yet
    assert [state.get_task(ref).state for ref in refs] == ["RUNNING", "SUBMITTED_TO_WORKER"]
    with pytest.raises(state.exception.RayStateApiException, match="did not answer"):
        state.list_objects()
    assert state.list_objects(raise_on_missing_output=False)


def test_the_record_is_bounded_but_keeps_what_still_runs(start, board):
    ray = start(_system_config={"task_events_max_num_task_in_gcs": 10})

    @ray.remote
    class Server:
        async def forever(self):
            await asyncio.Event().wait()

        async def ping(self):
            pass

    server = Server.remote()
    server.forever.remote()
    for _ in range(30):
        ray.get(server.ping.remote())
    assert states(type="ACTOR_TASK") == {
        ("Server.forever", "RUNNING"): 1,
        ("Server.ping", "FINISHED"): 10,
    }


def test_the_record_keeps_no_actor_and_no_value_alive(ray, eventually):
    @ray.remote
    class Echo:
        def echo(self, value):
            return value

    free = ray.available_resources()["object_store_memory"]
    ray.get(Echo.remote().echo.remote(bytes(1 << 20)))
    eventually(lambda: state.list_actors()[0].state == "DEAD")
    eventually(lambda: ray.available_resources()["object_store_memory"] == free)


def test_recording_can_be_turned_off(start, monkeypatch):
    monkeypatch.setenv("RAY_task_events_report_interval_ms", "0")
    ray = start()
    assert ray.get(ray.remote(lambda: 1).remote()) == 1
    assert state.list_tasks() == ray.timeline() == []


def test_enable_task_events_hides_a_task_or_an_actors_calls(ray):
    @ray.remote(enable_task_events=False)
    class Quiet:
        def hidden(self):
            pass

        @ray.method(enable_task_events=True)
        def shown(self):
            pass

    actor, task = Quiet.remote(), ray.remote(enable_task_events=False)(lambda: 1)
    ray.get([task.remote(), actor.hidden.remote(), actor.shown.remote()])
    assert states() == {("Quiet.shown", "FINISHED"): 1}


def test_the_timeline_is_a_chrome_trace_whose_tracks_do_not_overlap(ray, tmp_path):
    @ray.remote
    class Meeting:
        def __init__(self):
            self.arrived = asyncio.Event()

        async def wait(self):
            await self.arrived.wait()

        async def arrive(self):
            self.arrived.set()

    actor = Meeting.remote()
    refs = [actor.wait.remote(), actor.arrive.remote()]
    ray.get(refs)
    assert ray.timeline(tmp_path / "trace.json") is None
    made, wait, arrive = events = json.loads((tmp_path / "trace.json").read_text())
    assert events == ray.timeline()
    assert [each["cat"] for each in events] == [
        f"task::Meeting.{name}" for name in ("__init__", "wait", "arrive")
    ]
    assert {each["ph"] for each in events} == {"X"}
    assert wait["args"]["task_id"] == refs[0].task_id().hex()
    assert wait["ts"] <= arrive["ts"] <= wait["ts"] + wait["dur"]
    assert made["tid"] == wait["tid"] != arrive["tid"]


def test_the_timeline_starts_no_runtime():
    with pytest.raises(RuntimeError, match="has not been started"):
        miniray.timeline()
