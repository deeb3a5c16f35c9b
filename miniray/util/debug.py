"""Keeping a message from being logged again and again."""

from __future__ import annotations

import time

__all__ = ["disable_log_once_globally", "enable_periodic_logging", "log_once", "reset_log_once"]

_PERIOD = 60.0

_logged: dict[str, float] = {}
_disabled = False
_periodic = False


def log_once(key: str) -> bool:
    """True the first time that this process asks about `key`."""
    now, last = time.monotonic(), _logged.get(key)
    due = not _disabled and (last is None or (_periodic and now - last > _PERIOD))
    if due:
        _logged[key] = now
    return due


def disable_log_once_globally() -> None:
    """Make `log_once` always false."""
    global _disabled
    _disabled = True


def enable_periodic_logging() -> None:
    """Make `log_once` true again for a key after a minute."""
    global _periodic
    _periodic = True


def reset_log_once(key: str | None = None) -> None:
    """Forget one key, or all."""
    if key is None:
        _logged.clear()
    else:
        _logged.pop(key, None)
