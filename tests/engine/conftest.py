import pytest

import miniray
from tests.support.runtimes import selected_runtimes


@pytest.fixture(scope="module")
def runtime_name():
    if "miniray" not in selected_runtimes():
        pytest.skip("RUNTIME leaves out miniray")
    return "miniray"


@pytest.fixture
def start(runtime_name):
    """start(**options) gives miniray, running for this test alone."""

    def init(**options):
        miniray.init(**options)
        return miniray

    yield init
    miniray.shutdown()
