"""The runtimes that tests of the shared API run on."""

import importlib.metadata
import os

import pytest

RUNTIMES = ("miniray", "ray")
DEFAULT_INIT = {"num_cpus": 4, "include_dashboard": False}


def selected_runtimes():
    """All of RUNTIMES, or the one that the variable RUNTIME names."""
    chosen = os.environ.get("RUNTIME")
    if not chosen:
        return RUNTIMES
    if chosen not in RUNTIMES:
        raise pytest.UsageError(f"RUNTIME must be one of {', '.join(RUNTIMES)}, not {chosen!r}")
    return (chosen,)


def require_real_ray():
    """Skip the running test if Ray is missing. In CI, where parity must be checked, fail it."""
    try:
        importlib.metadata.version("ray")
    except importlib.metadata.PackageNotFoundError:
        reason = "real Ray is not installed: pip install -e '.[ray]'"
        if os.environ.get("CI", "").lower() == "true":
            pytest.fail(reason, pytrace=False)
        pytest.skip(reason)
