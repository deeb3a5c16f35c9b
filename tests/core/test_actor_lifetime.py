"""How actors end, and how they come back."""

import gc
import os
import signal
import sys
import time

import pytest


@pytest.fixture
def Probe(ray, board):
    @ray.remote
    class Probe:
        def __init__(self, base=0):
            self.n = base
            board.mark("constructed")

        def pid(self):
            return os.getpid()

        def bump(self):
            self.n += 1
            return self.n

        def run(self, function, *args):
            return function(*args)

        def crash(self, times):
            if board.mark("attempt") <= times:
                os._exit(1)
            return self.n

    return Probe


@pytest.fixture
def assert_dead(ray, sub):
    def check(*refs):
        for ref in refs:
            with pytest.raises(sub("exceptions").RayActorError):
                ray.get(ref)

    return check


@pytest.fixture
def once_back(ray, sub):
    """Call a method until the actor has restarted and answers."""

    def call(method):
        while True:
            try:
                return ray.get(method.remote())
            except sub("exceptions").RayActorError:
                time.sleep(0.1)

    return call


@pytest.mark.slow_on_ray
def test_constructor_failure_is_reported_by_every_call_and_not_retried(ray, sub, own, board):
    @ray.remote(max_restarts=2)
    class Broken:
        def __init__(self):
            board.mark("constructed")
            raise KeyError("no config")

        def ping(self):
            pass

    broken = own(Broken.remote())
    for _ in range(2):
        with pytest.raises(sub("exceptions").ActorDiedError, match="no config") as caught:
            ray.get(broken.ping.remote())
        assert not isinstance(caught.value, KeyError)
    assert board.count("constructed") == 1


@pytest.mark.slow_on_ray
def test_failed_constructor_argument_kills_the_actor(ray, own, Probe, assert_dead):
    assert_dead(own(Probe.remote(ray.remote(lambda: 1 / 0).remote())).pid.remote())


@pytest.mark.needs_own("pid")
@pytest.mark.slow_on_ray
def test_kill_fails_running_queued_and_later_calls(
    ray, sub, own, board, Probe, assert_dead, alive, eventually
):
    probe = own(Probe.options(max_restarts=-1).remote())
    done = probe.pid.remote()
    pid = ray.get(done)
    running = probe.run.remote(lambda: (board.mark("started"), board.wait("never")))
    queued = probe.bump.remote()
    board.wait("started")
    ray.kill(probe)
    assert_dead(running, queued)
    eventually(lambda: not alive(pid))
    with pytest.raises(sub("exceptions").ActorDiedError):
        ray.get(probe.bump.remote())
    assert ray.kill(probe) is None and ray.get(done) == pid


def test_kill_of_an_actor_that_never_started(ray, own, board, Probe, assert_dead):
    probe = own(Probe.options(resources={"absent": 1}).remote())
    ref = probe.pid.remote()
    ray.kill(probe)
    assert_dead(ref)
    assert board.count("constructed") == 0


@pytest.mark.slow_on_ray
@pytest.mark.needs_own("pid")
def test_kill_can_allow_a_restart(ray, own, Probe, once_back, alive, eventually):
    probe = own(Probe.options(max_restarts=1).remote(10))
    pid, _ = ray.get([probe.pid.remote(), probe.bump.remote()])
    ray.kill(probe, no_restart=False)
    eventually(lambda: not alive(pid))
    assert once_back(probe.bump) == 11


@pytest.mark.needs_own("process exit")
def test_crash_is_final_by_default(ray, own, board, Probe, assert_dead):
    probe = own(Probe.remote())
    crash, queued = probe.crash.remote(1), probe.bump.remote()
    assert_dead(crash, queued, ray.remote(lambda x: x).remote(queued), probe.bump.remote())
    assert board.count("constructed") == 1


@pytest.mark.needs_own("process exit")
@pytest.mark.slow_on_ray
def test_restart_reruns_the_constructor_but_not_the_call(
    ray, own, board, Probe, assert_dead, once_back
):
    base = ray.put(10)
    probe = own(Probe.options(max_restarts=1).remote(base))
    if ray.__name__ == "miniray":
        del base  # Ray may free a constructor's argument before the restart needs it
    assert ray.get(probe.bump.remote()) == 11
    assert_dead(probe.crash.remote(9))
    assert once_back(probe.bump) == 11
    assert board.count("attempt") == 1
    assert_dead(probe.crash.remote(9), probe.bump.remote())
    assert board.count("constructed") == 2


@pytest.mark.needs_own("process exit")
@pytest.mark.slow_on_ray
def test_max_task_retries_replays_unfinished_calls(ray, own, board, Probe):
    probe = own(Probe.options(max_restarts=-1, max_task_retries=-1).remote(10))
    assert ray.get(probe.bump.remote()) == 11
    refs = [probe.crash.remote(1)] + [probe.bump.remote() for _ in range(3)]
    assert sorted(ray.get(refs[1:])) == [11, 12, 13]  # Ray sometimes replays them out of order
    assert ray.get(refs[0]) in (10, 11, 12, 13)
    assert board.count("attempt") == 2


@pytest.mark.needs_own("signal")
@pytest.mark.slow_on_ray
def test_named_actor_restarts_after_sigkill(ray, own, Probe, alive, eventually):
    probe = own(Probe.options(name="phoenix", max_restarts=1, max_task_retries=-1).remote())
    pid = ray.get(probe.pid.remote())
    assert pid != os.getpid()
    os.kill(pid, signal.SIGKILL)
    eventually(lambda: not alive(pid))
    assert ray.get(probe.pid.remote()) != pid
    restarted = lambda: ray.get_runtime_context().was_current_actor_reconstructed  # noqa: E731
    assert ray.get(ray.get_actor("phoenix").run.remote(restarted)) is True


@pytest.mark.slow_on_ray
def test_method_level_retry_exceptions_keeps_the_instance(ray, own):
    @ray.remote
    class Flaky:
        calls = 0

        @ray.method(max_task_retries=2, retry_exceptions=True)
        def third_time(self):
            self.calls += 1
            if self.calls < 3:
                raise OSError
            return self.calls

    assert ray.get(own(Flaky.remote()).third_time.remote()) == 3


def test_exit_actor_is_final_even_with_restarts(ray, sub, own, board, Probe, assert_dead):
    exit_actor = sub("actor").exit_actor
    probe = own(Probe.options(max_restarts=-1).remote())
    before, leaving, after = probe.bump.remote(), probe.run.remote(exit_actor), probe.bump.remote()
    assert ray.get(before) == 1
    assert_dead(leaving, after, probe.bump.remote())
    assert board.count("constructed") == 1
    with pytest.raises(TypeError):
        exit_actor()


@pytest.mark.needs_own("pid")
@pytest.mark.slow_on_ray
def test_exit_actor_in_an_async_actor(ray, sub, own, assert_dead, alive, eventually):
    exit_actor = sub("actor").exit_actor

    @ray.remote
    class Async:
        async def pid(self):
            return os.getpid()

        async def leave(self):
            exit_actor()

    actor = own(Async.remote())
    pid = ray.get(actor.pid.remote())
    assert_dead(actor.leave.remote())
    eventually(lambda: not alive(pid))


def test_sys_exit_in_a_method_ends_the_actor(ray, own, Probe, assert_dead):
    probe = own(Probe.remote())
    assert_dead(probe.run.remote(sys.exit, 0), probe.bump.remote())


@pytest.mark.needs_own("process exit")
def test_ray_terminate_finishes_earlier_calls_and_runs_atexit(ray, own, board, Probe, assert_dead):
    def register():
        import atexit

        atexit.register(board.mark, "atexit")

    probe = own(Probe.remote())
    probe.run.remote(register)
    last = probe.bump.remote()
    assert_dead(probe.__ray_terminate__.remote())
    assert ray.get(last) == 1
    board.wait("atexit")


@pytest.mark.needs_own("pid")
def test_actor_ends_with_its_last_handle_but_after_queued_calls(
    ray, board, Probe, alive, eventually
):
    probe = Probe.remote()
    refs = [probe.run.remote(board.wait, "go"), probe.bump.remote(), probe.pid.remote()]
    del probe
    gc.collect()
    time.sleep(0.3)
    board.mark("go")
    _, n, pid = ray.get(refs)
    assert n == 1
    eventually(lambda: not alive(pid))


def test_call_on_a_temporary_handle(ray, Probe):
    ref = Probe.remote(4).bump.remote()
    assert ray.get(ref) == 5


def test_shutdown_hook_runs_when_the_last_handle_goes(ray, board, eventually):
    @ray.remote
    class Tidy:
        def __ray_shutdown__(self):
            board.mark("tidied")

    tidy = Tidy.remote()
    ray.get(tidy.__ray_ready__.remote())
    del tidy
    eventually(lambda: board.count("tidied") == 1)


@pytest.mark.needs_own("pid")
def test_handle_inside_an_object_keeps_the_actor_alive(ray, Probe, alive, eventually):
    box = ray.put([Probe.remote()])
    gc.collect()
    time.sleep(0.3)
    [probe] = ray.get(box)
    pid = ray.get(probe.pid.remote())
    del box, probe
    gc.collect()
    eventually(lambda: not alive(pid))


def test_handle_returned_by_a_task_outlives_the_task(ray, own, Probe):
    probe = own(ray.get(ray.remote(lambda: Probe.remote(7)).remote()))
    time.sleep(0.5)
    assert ray.get(probe.bump.remote()) == 8


@pytest.mark.needs_own("pid")
@pytest.mark.slow_on_ray
def test_a_name_does_not_keep_an_actor_alive_but_detached_does(
    ray, sub, own, Probe, alive, eventually
):
    named = Probe.options(name="named").remote()
    detached = Probe.options(name="detached", lifetime="detached").remote()
    pids = ray.get([named.pid.remote(), detached.pid.remote()])
    del named, detached
    gc.collect()
    eventually(lambda: not alive(pids[0]))
    assert ray.get(own(ray.get_actor("detached")).pid.remote()) == pids[1]
    eventually(lambda: "named" not in sub("util").list_named_actors())


@pytest.mark.needs_own("pid")
@pytest.mark.slow_on_ray
def test_children_die_with_their_creator_unless_detached(
    ray, own, Probe, assert_dead, alive, eventually
):
    parent = own(Probe.remote())
    make = lambda: [Probe.remote(), Probe.options(lifetime="detached").remote()]  # noqa: E731
    child, detached = map(own, ray.get(parent.run.remote(make)))
    pids = ray.get([child.pid.remote(), detached.pid.remote()])
    ray.kill(parent)
    eventually(lambda: not alive(pids[0]))
    assert_dead(child.pid.remote())
    assert ray.get(detached.pid.remote()) == pids[1]
