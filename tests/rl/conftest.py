import contextlib

import pytest


@pytest.fixture
def stopping():
    """stopping(thing) returns it, and calls its `stop` when the test ends."""
    with contextlib.ExitStack() as stack:

        def keep(thing):
            stack.callback(thing.stop)
            return thing

        yield keep
