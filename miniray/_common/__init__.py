"""Where newer Ray keeps the private helpers that other projects borrow."""

import importlib
from typing import Any

from miniray._dropin import absent as _absent


def __getattr__(name: str) -> Any:
    if name in ("test_utils", "utils"):
        return importlib.import_module(f"{__name__}.{name}")
    raise _absent.attribute(__name__, name)
