"""Exceptions, crashes, retries and cancellation."""

import asyncio
import os
import signal
import sys
import threading
import time

import pytest


@pytest.fixture
def error_of(ray):
    def catch(ref):
        with pytest.raises(Exception) as caught:
            ray.get(ref)
        return caught.value

    return catch


def test_exception_hierarchy(sub):
    e = sub("exceptions")
    for name in (
        "RayTaskError", "RayActorError", "WorkerCrashedError", "TaskCancelledError",
        "GetTimeoutError", "ObjectLostError", "RaySystemError", "ObjectStoreFullError",
    ):  # fmt: skip
        assert issubclass(getattr(e, name), e.RayError), name
    assert issubclass(e.RayError, Exception)
    assert issubclass(e.ActorDiedError, e.RayActorError)
    assert issubclass(e.ActorUnavailableError, e.RayActorError)
    assert issubclass(e.OwnerDiedError, e.ObjectLostError)
    assert not issubclass(e.RayActorError, e.RayTaskError)


def test_task_error_is_both_kinds_and_carries_the_remote_traceback(ray, sub, error_of):
    @ray.remote
    def outer_frame():
        def inner_frame():
            raise ValueError("bad value", 2)

        inner_frame()

    ref = outer_frame.remote()
    for error in (error_of(ref), error_of(ref)):
        assert isinstance(error, sub("exceptions").RayTaskError) and isinstance(error, ValueError)
        assert type(error).__name__ == "RayTaskError(ValueError)"
        assert type(error.cause) is ValueError and error.cause.args == ("bad value", 2)
        assert all(word in str(error) for word in ("outer_frame", "inner_frame", "bad value"))
        assert isinstance(error.as_instanceof_cause(), ValueError)


def test_custom_exception_keeps_class_and_attributes(ray, error_of):
    class Refused(LookupError):
        def __init__(self, code, detail):
            super().__init__(code, detail)
            self.code = code

        def explain(self):
            return f"code {self.code}"

    @ray.remote
    def f():
        raise Refused(404, "gone")

    error = error_of(f.remote())
    assert isinstance(error, Refused)
    assert (error.code, error.explain(), error.cause.args) == (404, "code 404", (404, "gone"))


def test_builtin_exceptions_with_special_constructors(ray, error_of, tmp_path):
    missing = str(tmp_path / "missing")
    error = error_of(ray.remote(lambda: open(missing)).remote())  # noqa: SIM115
    assert isinstance(error, FileNotFoundError)
    assert (error.cause.errno, error.cause.filename) == (2, missing)
    error = error_of(ray.remote(lambda: b"\xff".decode()).remote())
    assert isinstance(error, UnicodeDecodeError) and error.cause.object == b"\xff"
    assert isinstance(error_of(ray.remote(lambda: next(iter([]))).remote()), StopIteration)


def test_exception_that_cannot_be_rebuilt_still_reports_its_text(ray, sub, error_of):
    class Odd(Exception):
        def __init__(self, left, right):
            super().__init__(f"{left}+{right}")

    @ray.remote
    def f():
        raise Odd("odd", "init")

    error = error_of(f.remote())
    assert isinstance(error, sub("exceptions").RayError) and "odd+init" in str(error)


def test_unpicklable_exception_still_reports_its_text(ray, sub, error_of):
    @ray.remote
    def f():
        error = ValueError("holds a lock")
        error.lock = threading.Lock()
        raise error

    error = error_of(f.remote())
    assert isinstance(error, sub("exceptions").RayTaskError) and "holds a lock" in str(error)


def test_unpicklable_result_is_a_task_error(ray, sub, error_of):
    error = error_of(ray.remote(lambda: threading.Lock()).remote())
    assert isinstance(error, sub("exceptions").RayTaskError) and isinstance(error, TypeError)


def test_value_that_fails_to_unpickle_is_reported_in_both_directions(ray, sub, error_of):
    class Poison:
        def __reduce__(self):
            return int, ("not-a-number",)

    for ref in (ray.remote(lambda: Poison()).remote(), ray.remote(lambda x: 1).remote(Poison())):
        error = error_of(ref)
        assert isinstance(error, sub("exceptions").RayError) and "not-a-number" in str(error)
    assert ray.get(ray.remote(lambda: "still fine").remote()) == "still fine"


def test_base_exception_is_a_task_error_not_a_crash(ray, sub, error_of):
    class Abort(BaseException):
        pass

    @ray.remote
    def f():
        raise Abort("stop")

    error = error_of(f.remote())
    assert isinstance(error, sub("exceptions").RayTaskError) and isinstance(error.cause, Abort)


def test_returned_exception_is_an_ordinary_value(ray):
    value = ray.get(ray.remote(lambda: KeyError("k")).remote())
    assert type(value) is KeyError and value.args == ("k",)


def test_error_skips_dependent_tasks(ray, board, error_of):
    follow = ray.remote(lambda x: board.mark("ran"))
    error = error_of(follow.remote(follow.remote(x=ray.remote(lambda: 1 / 0).remote())))
    assert isinstance(error, ZeroDivisionError) and type(error.cause) is ZeroDivisionError
    assert board.count("ran") == 0


def test_error_through_nested_get_keeps_the_original_cause(ray, error_of):
    inner = ray.remote(lambda: {}["key"])
    outer = ray.remote(lambda: ray.get(inner.remote()))
    error = error_of(outer.remote())
    assert isinstance(error, KeyError) and type(error.cause) is KeyError


def test_get_of_a_list_raises_the_first_error_in_list_order(ray, error_of):
    refs = [ray.put(1), ray.remote(lambda: {}["k"]).remote(), ray.remote(lambda: 1 / 0).remote()]
    ray.wait(refs, num_returns=3)
    assert isinstance(error_of(refs), KeyError)
    assert isinstance(error_of(refs[::-1]), ZeroDivisionError)


def test_get_of_a_list_raises_without_waiting_for_the_rest(ray, board, error_of):
    held = ray.remote(lambda: board.wait("go")).remote()
    assert isinstance(error_of([held, ray.remote(lambda: 1 / 0).remote()]), ZeroDivisionError)
    assert ray.wait([held], timeout=0) == ([], [held])


@pytest.mark.slow_on_ray
def test_exceptions_are_retried_only_on_request(ray, board, error_of):
    @ray.remote
    def fail(name):
        raise KeyError(board.mark(name))

    for name, options, attempts in (
        ("default", {"max_retries": 5}, 1),
        ("any", {"retry_exceptions": True}, 4),
        ("base-listed", {"retry_exceptions": [LookupError], "max_retries": 1}, 2),
        ("unlisted", {"retry_exceptions": [ValueError]}, 1),
    ):
        assert error_of(fail.options(**options).remote(name)).cause.args == (attempts,), name


@pytest.mark.slow_on_ray
def test_unlimited_retries_see_the_original_arguments(ray, board):
    @ray.remote(retry_exceptions=True, max_retries=-1)
    def flaky(items, value):
        items.append(value)
        if board.mark("attempt") < 6:
            raise RuntimeError
        return items

    assert ray.get(flaky.remote([], ray.put("x"))) == ["x"]


@pytest.mark.needs_own("process exit")
@pytest.mark.slow_on_ray
def test_crash_is_retried_three_times_by_default(ray, sub, board, error_of):
    @ray.remote
    def crash():
        board.mark("attempt")
        os._exit(1)

    assert isinstance(error_of(crash.remote()), sub("exceptions").WorkerCrashedError)
    assert board.count("attempt") == 4


@pytest.mark.slow_on_ray
def test_sys_exit_in_a_task_is_a_crash_that_reaches_dependents(ray, sub, error_of):
    crashed = sub("exceptions").WorkerCrashedError
    ref = ray.remote(max_retries=0)(lambda: sys.exit(0)).remote()
    assert isinstance(error_of(ref), crashed)
    assert isinstance(error_of(ray.remote(lambda x: x).remote(ref)), crashed)


@pytest.mark.needs_own("signal")
def test_task_is_rerun_after_its_worker_is_killed(ray, board, tmp_path):
    pid_file = tmp_path / "pid"

    @ray.remote
    def work():
        if board.count("started") == 0:
            pid_file.write_text(str(os.getpid()))
            board.mark("started")
            board.wait("never")
        return os.getpid()

    ref = work.remote()
    board.wait("started")
    pid = int(pid_file.read_text())
    assert pid != os.getpid()
    os.kill(pid, signal.SIGKILL)
    assert ray.get(ref) != pid


@pytest.mark.needs_own("process exit")
@pytest.mark.slow_on_ray
def test_crash_does_not_fail_other_queued_tasks(ray, sub, error_of):
    @ray.remote(max_retries=0)
    def step(i):
        return os._exit(1) if i == 20 else i

    refs = [step.remote(i) for i in range(100)]
    assert isinstance(error_of(refs.pop(20)), sub("exceptions").WorkerCrashedError)
    assert ray.get(refs) == [i for i in range(100) if i != 20]


@pytest.mark.needs_own("pid")
def test_max_calls_retires_the_worker(ray, alive, eventually):
    pid = ray.remote(max_calls=1)(lambda: os.getpid())
    pids = [ray.get(pid.remote()) for _ in range(3)]
    assert len(set(pids)) == 3
    eventually(lambda: not any(map(alive, pids)))


def test_cancel_queued_task_and_its_dependent(ray, sub, board, error_of):
    @ray.remote(num_cpus=4)
    def hog(name):
        board.mark(name)
        board.wait("go")

    running = hog.remote("first")
    board.wait("first")
    queued = hog.remote("second")
    dependent = ray.remote(lambda x: x).remote(queued)
    time.sleep(0.5)
    ray.cancel(queued)
    cancelled = sub("exceptions").TaskCancelledError
    assert isinstance(error_of(queued), cancelled)
    board.mark("go")
    assert isinstance(error_of(dependent), cancelled)
    assert ray.get(running) is None and board.count("second") == 0


def test_cancel_task_waiting_on_an_argument_spares_the_argument(ray, sub, board, error_of):
    argument = ray.remote(lambda: board.wait("go") or "spared").remote()
    waiting = ray.remote(lambda x: x).remote(argument)
    time.sleep(0.5)  # cancelling straight after submitting can abort a Ray driver
    ray.cancel(waiting)
    assert isinstance(error_of(waiting), sub("exceptions").TaskCancelledError)
    board.mark("go")
    assert ray.get(argument) == "spared"


def test_cancel_running_task_interrupts_it_and_does_not_retry(ray, sub, board, error_of):
    @ray.remote(retry_exceptions=True)
    def work():
        try:
            board.mark("started")
            board.wait("never")
        except KeyboardInterrupt:
            board.mark("interrupted")
            raise

    ref = work.remote()
    board.wait("started")
    ray.cancel(ref)
    assert isinstance(error_of(ref), sub("exceptions").TaskCancelledError)
    board.wait("interrupted")
    assert board.count("started") == 1


@pytest.mark.needs_own("pid")
def test_force_cancel_kills_the_worker(ray, sub, board, error_of, alive, eventually, tmp_path):
    pid_file = tmp_path / "pid"

    @ray.remote
    def stubborn():
        pid_file.write_text(str(os.getpid()))
        board.mark("started")
        time.sleep(40)

    ref = stubborn.remote()
    board.wait("started")
    ray.cancel(ref, force=True)
    e = sub("exceptions")
    assert isinstance(error_of(ref), (e.TaskCancelledError, e.WorkerCrashedError))
    eventually(lambda: not alive(int(pid_file.read_text())))
    assert board.count("started") == 1


@pytest.mark.parametrize("options, fate", [({}, "interrupted"), ({"recursive": False}, "finished")])
@pytest.mark.slow_on_ray
def test_cancel_reaches_children_by_default(ray, sub, board, error_of, eventually, options, fate):
    @ray.remote
    def child():
        try:
            board.mark("started")
            board.wait("go")
        except KeyboardInterrupt:
            board.mark("interrupted")
            raise
        board.mark("finished")

    ref = ray.remote(lambda: ray.get(child.remote())).remote()
    board.wait("started")
    ray.cancel(ref, **options)
    assert isinstance(error_of(ref), sub("exceptions").TaskCancelledError)
    if fate == "finished":
        time.sleep(0.5)
        board.mark("go")
    eventually(lambda: board.count(fate) == 1)


def test_cancel_of_finished_work_changes_nothing(ray):
    refs = [ray.remote(lambda: 1).remote(), ray.put(2)]
    ray.get(refs)
    # Ray shows a result just before it has filed the task, and a cancel then aborts its driver.
    ray.get(ray.remote(lambda: 3).remote())
    assert [ray.cancel(ref) for ref in refs] == [None, None]
    assert ray.get(refs) == [1, 2]
    with pytest.raises(TypeError):
        ray.cancel("ref")


def test_cancel_stops_a_generator(ray, sub, board):
    @ray.remote
    def stream():
        yield 1
        board.mark("resumed")
        board.wait("never")
        yield 2

    items = stream.remote()
    assert ray.get(next(items)) == 1
    board.wait("resumed")  # an earlier cancel has been seen to abort Ray's driver
    ray.cancel(items)
    with pytest.raises(sub("exceptions").TaskCancelledError):
        ray.get(next(items))


def test_cancel_queued_actor_call(ray, sub, own, board, error_of):
    @ray.remote
    class Worker:
        def run(self, name):
            board.mark(name)
            board.wait("go")
            return name

    worker = own(Worker.remote())
    first, second, third = (worker.run.remote(name) for name in ("first", "second", "third"))
    board.wait("first")
    time.sleep(0.3)
    with pytest.raises(ValueError):
        ray.cancel(second, force=True)
    ray.cancel(second)
    time.sleep(0.7)
    board.mark("go")
    # Ray reports the call as cancelled, but often runs its body all the same.
    assert isinstance(error_of(second), sub("exceptions").TaskCancelledError)
    assert ray.get([first, third]) == ["first", "third"]


def test_cancel_running_async_actor_call(ray, sub, own, board, error_of):
    @ray.remote
    class Sleeper:
        async def sleep(self, seconds):
            try:
                board.mark("started")
                return await asyncio.sleep(seconds, "woke")
            except asyncio.CancelledError:
                board.mark("cancelled")
                raise

    sleeper = own(Sleeper.remote())
    ref = sleeper.sleep.remote(40)
    board.wait("started")
    ray.cancel(ref)
    assert isinstance(error_of(ref), sub("exceptions").TaskCancelledError)
    board.wait("cancelled")
    assert ray.get(sleeper.sleep.remote(0)) == "woke"
