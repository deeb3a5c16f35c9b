"""The driver may be a process in any state."""

import signal
import sys
import textwrap

import pytest

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

ACTOR = """
import os, resource, signal, sys, threading, time

@ray.remote(num_cpus=0)
class Actor:
    def run(self, function, *args):
        return function(*args)
"""


@pytest.fixture
def run(driver):
    return lambda source, status=0: driver(ACTOR + textwrap.dedent(source)).finish(status)


@linux_only
def test_a_python_without_memfd_create_still_keeps_objects_in_memory(run):
    run("""
        vars(os).pop("memfd_create", None)
        os.environ.pop("MINIRAY_PORTABLE", None)
        ray.init(num_cpus=1)
        assert ray.get(ray.put(bytes(200_000))) == bytes(200_000)
        assert "memfd:miniray" in open("/proc/self/maps").read()
    """)


def test_a_dead_peer_raises_no_sigpipe(run):
    run("""
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        ray.init(num_cpus=1)
        for _ in range(10):
            actor = Actor.remote()
            ray.get(actor.run.remote(len, b""))
            refs = [actor.run.remote(os._exit, 1)]
            refs += [actor.run.remote(len, bytes(50_000)) for _ in range(200)]
            ray.wait(refs, num_returns=len(refs))
    """)


def test_workers_inherit_neither_blocked_nor_ignored_signals(run):
    run("""
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        for number in signal.SIGCHLD, signal.SIGHUP, signal.SIGINT:
            signal.signal(number, signal.SIG_IGN)
        ray.init(num_cpus=1)
        actor = Actor.remote()
        state = lambda: (signal.pthread_sigmask(0, ()), signal.getsignal(signal.SIGHUP))
        assert ray.get(actor.run.remote(state)) == (set(), signal.SIG_DFL)
        assert ray.wait([actor.run.remote(os._exit, 1)], timeout=30)[0]
    """)


def test_a_signal_that_is_blocked_after_init_can_be_waited_for(run):
    run("""
        ray.init(num_cpus=1)
        ray.get(Actor.remote().run.remote(print))
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
        os.kill(os.getpid(), signal.SIGUSR1)
        assert signal.sigwait([signal.SIGUSR1]) == signal.SIGUSR1
    """)


def test_closed_standard_streams(run):
    run("""
        os.closerange(0, 3)
        sys.stdin = sys.stdout = sys.stderr = None
        ray.init(num_cpus=1)
        ref = ray.put(bytes(200_000))
        for fd in 0, 1, 2:
            os.write(fd, b"stray" * 2000)
        assert ray.get(Actor.remote().run.remote(lambda x: print(1) or x, ref)) == bytes(200_000)
    """)


@linux_only
def test_a_limit_on_address_space(run):
    run("""
        resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
        try:
            ray.init(num_cpus=1, object_store_memory=2 << 30)
        except OSError as error:
            assert "ulimit -v" in str(error)
        for store in None, 1 << 20:  # with the second, the value goes to disk
            with ray.init(num_cpus=1, object_store_memory=store):
                assert ray.get(Actor.remote().run.remote(len, bytes(5 << 20))) == 5 << 20
    """)


@linux_only
def test_the_store_stays_out_of_core_dumps(run):
    run("""
        import re

        def flags(_):
            maps = open("/proc/self/smaps").read()
            return re.findall(r"(?s)rw-s [^\\n]*miniray.*?VmFlags:([^\\n]*)", maps)

        ray.init(num_cpus=1, object_store_memory=1 << 20)
        import numpy
        spilled = ray.put(numpy.zeros(1 << 20))
        for found in flags(ray.get(spilled)), ray.get(Actor.remote().run.remote(flags, spilled)):
            assert len(found) >= 2 and all("dd" in each.split() for each in found), found
    """)


def test_sigterm_runs_exit_handlers_which_can_still_call(run):
    program = run(
        """
        import atexit
        atexit.register(lambda: print("RESULT", ray.get(actor.run.remote(len, "abc"))))
        ray.init(num_cpus=1)
        actor = Actor.remote()
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(30)
        """,
        status=signal.SIGTERM,
    )
    assert program.results == ["3"]


def test_sigterm_is_left_to_the_program_and_given_back(run):
    run("""
        for handler in print, signal.SIG_IGN, signal.SIG_DFL:
            signal.signal(signal.SIGTERM, handler)
            with ray.init(num_cpus=1):
                assert (signal.getsignal(signal.SIGTERM) == handler) == (handler != signal.SIG_DFL)
            assert signal.getsignal(signal.SIGTERM) == handler
    """)


def test_hundreds_of_threads_need_no_descriptors_of_their_own(run):
    run("""
        from concurrent.futures import ThreadPoolExecutor

        resource.setrlimit(resource.RLIMIT_NOFILE, (128, 1024))
        ray.init(num_cpus=1)
        actor, together = Actor.remote(), threading.Barrier(400)
        slow = actor.run.remote(time.sleep, 0.5)

        def work(n):
            together.wait()
            stored = ray.put(bytes(120_000 + n))
            ray.wait([slow])
            return ray.get(actor.run.remote(len, stored))

        with ThreadPoolExecutor(400) as pool:
            assert list(pool.map(work, range(400))) == list(range(120_000, 120_400))
    """)


def test_a_deleted_working_directory_and_a_frozen_clock(run):
    run("""
        os.mkdir("gone")
        ray.init(num_cpus=1)
        os.chdir("gone")
        os.rmdir("../gone")
        sys.path.append("")
        time.monotonic = lambda: 0.0
        failing = ray.remote(retry_exceptions=True)(lambda: 1 / 0)
        assert ray.wait([failing.remote()])[0]
    """)


def test_a_forked_child_is_told_why_it_cannot_call(run):
    program = run("""
        ray.init(num_cpus=1)
        used, unused = Actor.remote(), Actor.remote()
        ref = used.run.remote(int)
        ray.get(ref)
        if os.fork() == 0:
            assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
            for attempt in (
                lambda: used.run.remote(int),
                lambda: unused.run.remote(int),
                lambda: ray.get(ref),
                lambda: ray.kill(used),
                lambda: ray.cancel(ref),
                lambda: ray.get([ref]),
                lambda: ray.wait([ref]),
                lambda: ray.remote(lambda x: x).remote(ref),
            ):
                try:
                    attempt()
                except Exception as error:
                    print("RESULT", error)
            os._exit(0)
        os.wait()
        assert ray.get(used.run.remote(int)) == 0
    """)
    assert ["A forked process" in line for line in program.results] == [True] * 8
