"""Finding the part of a value that cannot be pickled."""

from __future__ import annotations

from typing import Any, TextIO

from miniray._wire.inspection import FailureTuple
from miniray._wire.inspection import examine as _examine

__all__ = ["FailureTuple", "inspect_serializability"]


def inspect_serializability(
    base_obj: Any, name: str | None = None, depth: int = 3, print_file: TextIO | None = None
) -> tuple[bool, set[FailureTuple]]:
    """Whether the value can be pickled, and the parts at fault, up to `depth` levels down.

    It looks into closures, globals, attributes and containers, and prints what it finds.
    """
    failures, report = _examine(base_obj, name, depth)
    print(report, file=print_file)
    return not failures, failures
