import pytest

import miniray
from tests.support.runtimes import selected_runtimes


@pytest.fixture(scope="module", params=selected_runtimes(("miniray", "local")))
def mode(request):
    return request.param


@pytest.fixture
def start():
    """start(**options) starts miniray for this test alone, and returns it."""

    def init(**options):
        miniray.init(**{"num_cpus": 2, **options})
        return miniray

    yield init
    miniray.shutdown()


@pytest.fixture
def ray(start, mode):
    """A fresh miniray, on processes and in local mode. Ray's state API needs its dashboard."""
    return start(local_mode=mode == "local")
