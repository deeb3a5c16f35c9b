"""Warnings, and the rules of Ray that are enforced only on request."""

from __future__ import annotations

import os
import sys
import types
import warnings

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


class RayDeprecationWarning(DeprecationWarning):
    """Given by the use of something marked `Deprecated(warning=True)`."""


class RayWouldDifferWarning(UserWarning):
    """The call works here, and would not on Ray."""


def is_strict() -> bool:
    return os.environ.get("MINIRAY_STRICT") == "1"


def warn(text: str, category: type[Warning]) -> None:
    """The warning points at the line that called miniray."""
    frame: types.FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(text, category, stacklevel=level)


def follows_ray(on_ray: str) -> bool:
    """Whether to behave as Ray does, which `on_ray` describes. If not, this warns."""
    if is_strict():
        return True
    warn(f"{on_ray} miniray lets it pass, unless MINIRAY_STRICT=1 is set.", RayWouldDifferWarning)
    return False


def refuse_as_ray(error: Exception) -> None:
    """Raise what Ray raises, or warn of it."""
    if follows_ray(f"Ray would raise {type(error).__name__}: {str(error).rstrip('.')}."):
        raise error
