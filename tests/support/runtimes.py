"""The runtimes that tests of the shared API run on."""

import importlib.metadata
import os

import pytest

RUNTIMES = ("miniray", "ray")
WITH_LOCAL_MODE = ("miniray", "local", "ray")
DEFAULT_INIT = {"num_cpus": 4, "include_dashboard": False}


def selected_runtimes(offered=RUNTIMES):
    """All that are offered, or those that the variable RUNTIME names, with commas between."""
    chosen = os.environ["RUNTIME"].split(",") if os.environ.get("RUNTIME") else WITH_LOCAL_MODE
    for name in chosen:
        if name not in WITH_LOCAL_MODE:
            known = ", ".join(WITH_LOCAL_MODE)
            raise pytest.UsageError(f"RUNTIME must be among {known}, not {name!r}")
    return tuple(name for name in offered if name in chosen)


def require_real_ray():
    """Skip the running test if Ray is missing. In CI, where parity must be checked, fail it."""
    if "ray" not in selected_runtimes():
        pytest.skip("RUNTIME leaves out real Ray")
    try:
        importlib.metadata.version("ray")
    except importlib.metadata.PackageNotFoundError:
        reason = "real Ray is not installed: pip install -e '.[ray]'"
        if os.environ.get("CI", "").lower() == "true":
            pytest.fail(reason, pytrace=False)
        pytest.skip(reason)
