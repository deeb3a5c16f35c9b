"""Why a worker died, who is told, and what is tried again."""

import os
import signal
import time

import pytest

import miniray
from miniray._io import machine
from miniray._wire import messages
from miniray._wire.deaths import Cause
from miniray.exceptions import ActorUnavailableError, OutOfMemoryError, WorkerCrashedError
from tests.engine.head import QuietHead, shape

GB = 10**9


@miniray.remote(num_cpus=0)
class Actor:
    def __init__(self, setup=int):
        setup()

    def run(self, function, *args):
        return function(*args)


@pytest.fixture
def reported(capfd, eventually):
    seen = []
    return lambda text: eventually(
        lambda: seen.append(capfd.readouterr().err) or text in "".join(seen)
    )


def test_a_kill_is_not_blamed_on_memory(start, board):
    ray = start(num_cpus=1)
    actor = Actor.options(max_restarts=1).remote()
    ref = actor.run.remote(lambda: (board.mark("began"), board.wait("never")))
    board.wait("began")
    ray.kill(actor, no_restart=False)
    with pytest.raises(ActorUnavailableError, match=r"because it was killed by `ray.kill`\."):
        ray.get(ref)
    with pytest.raises(WorkerCrashedError, match=r"signal 9 \(Killed[^)]*\)\.$"):
        ray.get(ray.remote(max_retries=0)(lambda: os.kill(os.getpid(), signal.SIGKILL)).remote())


def test_retries_restarts_and_failed_constructors_are_reported(start, board, reported):
    ray = start(num_cpus=1)

    @ray.remote(retry_exceptions=True)
    def flaky():
        return 1 / (board.mark("flaky") - 1)

    @ray.remote
    def fragile():
        return board.mark("fragile") > 1 or os._exit(3)

    assert ray.get([flaky.remote(), fragile.remote()]) == [1, True]
    reported("Task flaky failed. There are 3 retries remaining")
    reported("ZeroDivisionError")
    reported("A worker died while it ran task fragile")
    reported("exited with code 3")
    actor = Actor.options(max_restarts=1).remote()
    actor.run.remote(os._exit, 1)
    reported("The actor will be restarted")
    unused = Actor.remote(lambda: {}["the port is taken"])  # noqa: F841
    reported("the port is taken")


@pytest.mark.parametrize("strict", ["0", "1"])
def test_the_last_retry_comes_no_sooner_than_on_ray(start, monkeypatch, tmp_path, strict):
    monkeypatch.setenv("MINIRAY_STRICT", strict)
    ray = start(num_cpus=1, _system_config={"task_retry_delay_ms": 100})

    @ray.remote(max_retries=4, retry_exceptions=True)
    def outage():
        (tmp_path / "first").exists() or (tmp_path / "first").write_text(str(time.time()))
        return 1 / (time.time() >= float((tmp_path / "first").read_text()) + 0.4)

    assert ray.get(outage.remote()) == 1


def test_a_call_that_waits_to_be_retried_can_be_cancelled(start, reported):
    ray = start(num_cpus=1, _system_config={"task_retry_delay_ms": 600_000})
    ref = ray.remote(max_retries=1, retry_exceptions=True)(lambda: 1 / 0).remote()
    reported("will be retried")
    ray.cancel(ref)
    with pytest.raises(ray.exceptions.TaskCancelledError):
        ray.get(ref, timeout=20)


def test_a_call_during_a_restart_warns_and_in_strict_mode_fails(start, board, monkeypatch):
    monkeypatch.delenv("MINIRAY_STRICT", raising=False)
    ray = start(num_cpus=1)
    actor = Actor.options(max_restarts=1).remote(
        lambda: board.mark("life") > 1 and board.wait("up")
    )
    with pytest.raises(ActorUnavailableError):
        ray.get(actor.run.remote(os._exit, 1))
    with pytest.warns(UserWarning, match="ActorUnavailableError"):
        patient = actor.run.remote(int)
    monkeypatch.setenv("MINIRAY_STRICT", "1")
    with pytest.raises(ActorUnavailableError):
        ray.get(actor.run.remote(int))
    retried = actor.run.options(max_task_retries=-1).remote(int)
    board.mark("up")
    assert ray.get([patient, retried]) == [0, 0]


def test_the_newest_retriable_worker_goes_first_when_memory_is_short():
    head, reasons = QuietHead(CPU=4), []
    for queue, (label, retriable) in enumerate([("old", True), ("new", True), ("last", False)]):
        head.tell(messages.RequestLease(queue, shape(CPU=1), 0, label, retriable))

    def observe(used):
        head.head.memory.observe(used, 100 * GB, lambda pid: pid % 1000 * GB, {"the driver": GB})
        head.head.memory.observe(used, 100 * GB, lambda pid: 0, {})  # before the exit is known
        head.catch_up()
        gone = head.take(messages.WorkerGone)
        reasons.extend(each.death.reason for each in gone)
        return [(each.worker, each.death.cause) for each in gone]

    assert observe(95 * GB) == []
    assert observe(96 * GB) == [(2, Cause.MEMORY_WAS_SHARED)]
    assert "96.00 GB of 100.00 GB" in reasons[0]
    assert "last (pid 1003) 3.00 GB, a worker hired for new (pid 1002) 2.00 GB" in reasons[0]
    assert observe(96 * GB) == [(1, Cause.MEMORY_WAS_SHARED)]
    assert observe(96 * GB) == [(3, Cause.OUT_OF_MEMORY)]
    assert observe(96 * GB) == []


@pytest.mark.skipif(machine.memory_in_use() is None, reason="this system has no meter")
def test_rays_variables_set_the_limit(start, board, monkeypatch):
    monkeypatch.setenv("RAY_memory_usage_threshold", "0")
    monkeypatch.setenv("RAY_memory_monitor_refresh_ms", "20")
    ray = start(num_cpus=1)
    with pytest.raises(OutOfMemoryError, match=r"(?s)low on memory.*the driver \(pid"):
        ray.get(ray.remote(lambda: board.wait("never")).remote())
    with pytest.raises(OutOfMemoryError, match="actor Actor"):
        ray.get(Actor.remote().run.remote(board.wait, "never"))
    ray.shutdown()
    for name, value in ("min_memory_free_bytes", 1), ("memory_monitor_refresh_ms", 0):
        with ray.init(num_cpus=1, _system_config={name: value}):
            ray.get(ray.remote(lambda: time.sleep(0.2)).remote())
    monkeypatch.setenv("RAY_memory_usage_threshold", "95%")
    with pytest.raises(ValueError, match="RAY_memory_usage_threshold must be a number from 0 to 1"):
        ray.init()


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, (3 * 1024, 8 * 1024)),
        ({"memory.max": "max", "memory.current": "10"}, (3 * 1024, 8 * 1024)),
        (
            {"memory.max": "1000", "memory.current": "990", "memory.stat": "inactive_file 90"},
            (900, 1000),
        ),
        (
            {
                "memory/memory.limit_in_bytes": "1000",
                "memory/memory.usage_in_bytes": "990",
                "memory/memory.stat": "inactive_file 1 total_inactive_file 40 total_active_file 50",
            },
            (900, 1000),
        ),
    ],
)
def test_the_meter_reads_the_tightest_limit_and_leaves_out_cached_files(tmp_path, files, expected):
    (tmp_path / "memory").mkdir()
    for name, text in {"meminfo": "MemTotal: 8 kB\nMemAvailable: 5 kB", **files}.items():
        (tmp_path / name).write_text(text)
    assert machine.memory_in_use(tmp_path, tmp_path) == expected
