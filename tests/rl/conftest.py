import contextlib

import cloudpickle
import pytest

from tests.rl import toys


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
    """Real Ray's workers may be unable to import the tests."""
    pickler = getattr(ray, "cloudpickle", cloudpickle)
    pickler.register_pickle_by_value(toys)
    yield
    pickler.unregister_pickle_by_value(toys)
