"""What a handle knows of its actor. Plain data, so that holding a handle imports nothing."""

from __future__ import annotations

import functools
import pickle
from typing import Any, NamedTuple

# (name, kind, its default as an error shows it or "") for each parameter.
Parameters = tuple[tuple[str, int, str], ...]


class Method(NamedTuple):
    parameters: Parameters
    is_generator: bool
    options: dict[str, Any]
    decorator: Any = None  # its __ray_invocation_decorator__


class Interface(NamedTuple):
    class_name: str
    module: str
    methods: dict[str, Method]
    is_async: bool
    max_concurrency: int
    concurrency_groups: dict[str, int]
    ordered: bool
    max_task_retries: int
    max_pending_calls: int
    recorded: bool = True

    @property
    def lane_widths(self) -> dict[str | None, int]:
        """How many calls each concurrency group runs at once. Empty for a plain sync actor."""
        if not (self.is_async or self.max_concurrency > 1 or self.concurrency_groups):
            return {}
        return dict([(None, self.max_concurrency), *self.concurrency_groups.items()])


@functools.lru_cache(maxsize=256)
def load_interface(pickled: bytes) -> Interface:
    interface: Interface = pickle.loads(pickled)
    return interface
