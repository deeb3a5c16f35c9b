import pytest

from tests.support.fresh import start  # noqa: F401
from tests.support.runtimes import selected_runtimes


@pytest.fixture(scope="module", params=selected_runtimes(("miniray", "local")))
def mode(request):
    return request.param


@pytest.fixture
def ray(start, mode):  # noqa: F811
    """A fresh miniray, on processes and in local mode. Ray's state API needs its dashboard."""
    return start(local_mode=mode == "local")
