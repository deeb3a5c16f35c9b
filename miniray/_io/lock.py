"""A re-entrant lock that an interrupt cannot leave held."""

from __future__ import annotations

import _thread
import sys
from typing import Any

Lock: Any = _thread.RLock

if sys.version_info >= (3, 14):

    class _Lock(Lock):
        """From 3.14 a signal handler can run between a built-in `__enter__` and its block.

        None runs after an attribute is read, nor as a Python function returns.
        """

        _acquired = property(Lock.acquire)

        def __enter__(self) -> None:
            self._acquired  # noqa: B018

    Lock = _Lock
