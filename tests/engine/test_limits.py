"""Running out of something gives an error that names it, and a runtime that still works."""

import textwrap

import pytest

PRELUDE = """
import contextlib, os, resource, time
import numpy as np

@ray.remote
class Actor:
    def ping(self):
        return True

@ray.remote
def ones(size):
    return np.ones(size, "u1")

def error_of(step):
    try:
        step()
    except ray.exceptions.GetTimeoutError:
        raise
    except ray.exceptions.RayError as error:
        return error

def ping(actor):
    return ray.get(actor.ping.remote(), timeout=20)

def soon(step):
    deadline = time.monotonic() + 15
    while error := error_of(step):
        assert time.monotonic() < deadline, error
        time.sleep(0.02)
"""


@pytest.fixture
def run(driver):
    return lambda source: driver(PRELUDE + textwrap.dedent(source)).finish()


def test_a_driver_without_descriptors(run):
    run("""
        ray.init(num_cpus=1)
        old = Actor.remote()
        ping(old)
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
        hoard = []
        with contextlib.suppress(OSError):
            while True:
                hoard.append(os.dup(0))
        new = Actor.remote()
        assert "too many open files" in str(error_of(lambda: ping(new)))
        assert "too many open files" in str(error_of(lambda: ray.get(ones.remote(1), timeout=20)))
        assert ping(old)
        for fd in hoard:
            os.close(fd)
        assert ping(new)
        assert ray.get(ones.remote(3), timeout=20).sum() == 3
    """)


def test_init_without_descriptors_can_be_tried_again(run):
    run("""
        ray.init(num_cpus=1)  # imports all that it needs
        ray.shutdown()
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
        hoard, errors = [], []
        with contextlib.suppress(OSError):
            while True:
                hoard.append(os.dup(0))
        while not ray.is_initialized():
            os.close(hoard.pop())
            try:
                ray.init(num_cpus=1)
            except OSError as error:
                errors.append(str(error))
        assert errors and all("Too many open files" in error for error in errors), errors
        assert len(errors) < 30, "the failed attempts leaked"
        for fd in hoard:
            os.close(fd)
        assert ping(Actor.remote())
    """)


@pytest.mark.parametrize(
    "limit", [48, *(pytest.param(n, marks=pytest.mark.slow) for n in (49, 50, 51, 128))]
)
def test_a_low_hard_limit_on_descriptors(run, limit):
    run(f"""
        resource.setrlimit(resource.RLIMIT_NOFILE, ({limit}, {limit}))
        ray.init(num_cpus=1)
        actors = [Actor.remote()]
        while not (error := error_of(lambda: ping(actors[-1]))):
            actors.append(Actor.remote())
        assert "too many open files" in str(error).lower(), error
        error = error_of(lambda: ray.get(ones.remote(1), timeout=20))
        assert error is None or "too many open files" in str(error).lower(), error
        assert len(actors) > 3 and all(map(ping, actors[:-1]))
        for actor in actors:
            ray.kill(actor)
        assert ping(Actor.remote())
        assert ray.get(ones.remote(3), timeout=20).sum() == 3
    """)


def test_a_full_store_and_a_full_disk(run):
    run("""
        MB = 2**20
        resource.setrlimit(resource.RLIMIT_FSIZE, (8 * MB, 8 * MB))  # the room on disk
        ray.init(num_cpus=1, object_store_memory=4 * MB)
        kept, full = [], ray.exceptions.ObjectStoreFullError
        while not (error := error_of(lambda: kept.append(ray.put(np.full(MB, len(kept), "u1"))))):
            pass
        assert isinstance(error, full) and "object_store_memory" in str(error), error
        assert len(kept) > 4, "nothing went to disk"
        assert isinstance(error_of(lambda: ray.get(ones.remote(MB))), full)
        assert isinstance(error_of(lambda: ones.remote(bytes(MB))), full)
        assert ray.get(ones.remote(3)).sum() == 3
        assert [set(ray.get(ref)[::4096]) for ref in kept] == [{n} for n in range(len(kept))]
        kept.clear()
        soon(lambda: ray.get(ones.remote(6 * MB)))
    """)


def test_a_disk_that_fills_while_running(run):
    run("""
        MB = 2**20
        ray.init(num_cpus=1, object_store_memory=MB)
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (2 * MB, limits[1]))  # a write fails half way
        error = error_of(lambda: ray.put(bytes(4 * MB)))
        assert isinstance(error, ray.exceptions.ObjectStoreFullError), error
        assert "File too large" in str(error)
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert ray.get(ray.put(np.ones(4 * MB, "u1"))).all()
    """)
