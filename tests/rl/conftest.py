import contextlib
import sys

import pytest

import rl
from tests.rl import toys
from tests.support.pickling import sent_by_value
from tests.support.runtimes import DEFAULT_INIT


@pytest.fixture(scope="session")
def rl_on(shared_ray):
    """`with rl_on(name) as api` runs rl on that runtime, for a test that changes between them."""

    @contextlib.contextmanager
    def running(name):
        if name == "ray":
            shared_ray.join()
        api = rl.init(name, **({} if name == "ray" else DEFAULT_INIT))
        try:
            yield api
        finally:
            rl.shutdown()
            api.shutdown()

    return running


@pytest.fixture(scope="module")
def on_miniray():
    rl.init("miniray")
    yield
    rl.shutdown()


@pytest.fixture
def in_scratch(tmp_path, monkeypatch):
    """Work in an empty folder. Loading a user's file adds its folder to `sys.path`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.fixture
def stopping():
    """stopping(thing) returns it, and calls its `stop` when the test ends."""
    with contextlib.ExitStack() as stack:

        def keep(thing):
            stack.callback(thing.stop)
            return thing

        yield keep


@pytest.fixture(scope="module")
def toys_travel_by_value(ray):
    with sent_by_value(toys, ray):
        yield
