"""Custom ways to send a class's instances. They apply in the process that registers them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from miniray._wire.serialization import custom_reducers


def register_serializer(
    cls: type, *, serializer: Callable[[Any], Any], deserializer: Callable[[Any], Any]
) -> None:
    """Send `serializer(instance)` in place of each instance; `deserializer` rebuilds it."""
    custom_reducers[cls] = lambda instance: (deserializer, (serializer(instance),))


def deregister_serializer(cls: type) -> None:
    """Pickle the class's instances in the ordinary way again."""
    custom_reducers.pop(cls, None)
