"""Errors that nobody has fetched. One is printed when its last ref goes, or at shutdown."""

from __future__ import annotations

import functools
import os
import pickle
import weakref
from typing import TYPE_CHECKING, Any

from miniray._client import output
from miniray._client.values import Failure
from miniray._wire.payloads import Payload
from miniray.exceptions import RayTaskError, TaskCancelledError

if TYPE_CHECKING:
    from miniray._client.client import Client


class UnseenErrors:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._failures: weakref.WeakSet[Failure] = weakref.WeakSet()

    def track(self, payload: Payload) -> Failure:
        failure = Failure(payload, self._report)
        self._failures.add(failure)
        return failure

    def remaining(self) -> list[Payload]:
        return [failure.payload for failure in self._failures if failure.on_unseen]

    def forget(self) -> None:
        for failure in self._failures:
            failure.on_unseen = None

    def _report(self, payload: Payload) -> None:
        """Runs in a finalizer."""
        client = self._client
        if not client.closed:
            report = functools.partial(print_unseen, payload)
            client.steward.post(functools.partial(client.callbacks.run, report))


def print_unseen(payload: Any) -> None:
    if os.environ.get("RAY_IGNORE_UNHANDLED_ERRORS") == "1":
        return
    error = pickle.loads(payload[0])
    if isinstance(error, RayTaskError) and not isinstance(error.cause, TaskCancelledError):
        notice = "Unhandled error (suppress with 'RAY_IGNORE_UNHANDLED_ERRORS=1')"
        output.report(f"{notice}: {error}\n")
