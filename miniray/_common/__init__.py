"""Where newer Ray keeps the private helpers that other projects borrow."""

from typing import Any

from miniray._dropin import lazy as _lazy


def __getattr__(name: str) -> Any:
    return _lazy.attribute(__name__, name, ("test_utils", "utils"))
