"""The private corners of Ray that libraries reach into. miniray itself uses none of them."""

import logging
from typing import Any

from miniray._dropin import lazy as _lazy
from miniray._private import services, state, worker

__all__ = ["logger", "services", "state", "worker"]

logger = logging.getLogger("ray")


def __getattr__(name: str) -> Any:
    return _lazy.attribute(__name__, name, ("test_utils", "utils"))
