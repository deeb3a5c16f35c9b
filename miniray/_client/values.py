"""What a resolved ref holds: plain pickled bytes, a `Parcel` or a `Failure`."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Sequence
from typing import Any

from miniray._wire.payloads import Payload, failure_payload
from miniray.exceptions import RayError, RayTaskError


class Parcel:
    """A value with buffers or refs inside, or one that lies in the arena."""

    __slots__ = ("__weakref__", "keeps", "payload", "unshared")

    def __init__(
        self, payload: tuple[Any, ...], keeps: object, unshared: Sequence[Any] = ()
    ) -> None:
        """`keeps` holds the payload's ids; the head may not know of the `unshared` refs yet."""
        self.payload = payload
        self.keeps = keeps
        self.unshared = unshared


class Failure:
    __slots__ = ("__weakref__", "on_unseen", "payload")

    def __init__(
        self, payload: Payload, on_unseen: Callable[[Payload], None] | None = None
    ) -> None:
        self.payload = payload
        self.on_unseen = on_unseen

    @classmethod
    def of(cls, error: RayError) -> Failure:
        return cls(failure_payload(error))

    def error(self) -> BaseException:
        """A fresh exception, as `get` raises it."""
        self.on_unseen = None
        error: BaseException = pickle.loads(self.payload[0])  # type: ignore[arg-type]
        return error.as_instanceof_cause() if isinstance(error, RayTaskError) else error

    def __del__(self) -> None:
        if getattr(self, "on_unseen", None):
            self.on_unseen(self.payload)  # type: ignore[misc]


Value = bytes | Parcel | Failure


def received(payload: Payload, keeps: object) -> Value:
    if isinstance(payload, bytes):
        return payload
    return Failure(payload) if len(payload) == 1 else Parcel(payload, keeps)


def payload_of(value: Value) -> Payload:
    """For another process, which from then on answers for reporting a failure."""
    if isinstance(value, bytes):
        return value
    if isinstance(value, Failure):
        value.on_unseen = None
    return value.payload
