"""The core cases run a third time, in miniray's local mode."""

import pytest

from tests.support.runtimes import WITH_LOCAL_MODE, require_real_ray, selected_runtimes

_WHAT_A_THREAD_LACKS = ("pid", "signal", "process exit", "main thread", "environment")


@pytest.fixture(scope="module", params=selected_runtimes(WITH_LOCAL_MODE))
def runtime_name(request):
    if request.param == "ray":
        require_real_ray()
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "local":
            patch.setenv("MINIRAY_LOCAL", "1")
        yield "miniray" if request.param == "local" else request.param


def pytest_runtest_setup(item):
    marker = item.get_closest_marker("needs_own")
    if marker and item.callspec.params["runtime_name"] == "local":
        [need] = marker.args
        assert need in _WHAT_A_THREAD_LACKS
        pytest.skip(f"in local mode a worker has no {need} of its own")
