"""Names for the option `accelerator_type`."""

from miniray.exceptions import _warnings
from miniray.util.accelerators import accelerators
from miniray.util.accelerators.accelerators import *  # noqa: F403


def __getattr__(name: str) -> str:
    if name == "NVIDIA_TESLA_A100":
        _warnings.warn(f"{name} is deprecated. Use NVIDIA_A100.", _warnings.RayDeprecationWarning)
        return accelerators.NVIDIA_A100
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
