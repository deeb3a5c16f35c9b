"""The private corners of Ray that libraries reach into. miniray itself uses none of them."""

import importlib
import logging
from typing import Any

from miniray._dropin import absent as _absent
from miniray._private import services, state, worker

__all__ = ["logger", "services", "state", "worker"]

logger = logging.getLogger("ray")


def __getattr__(name: str) -> Any:
    if name in ("test_utils", "utils"):
        return importlib.import_module(f"{__name__}.{name}")
    raise _absent.attribute(__name__, name)
