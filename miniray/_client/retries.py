"""When a failed call runs again. All of this is the steward's.

Ray waits a fixed time before each retry, so a program's retries outlast an outage of a certain
length. Here the first ones come sooner, and the last one no earlier than it would on Ray.
"""

from __future__ import annotations

import functools
from time import monotonic
from typing import TYPE_CHECKING

from miniray._client.call import Call
from miniray._wire import messages
from miniray.exceptions._warnings import is_strict

if TYPE_CHECKING:
    from miniray._client.client import Client

_QUICK_RETRIES = 6  # each waits twice as long as the one before


class Retries:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._spacing = client.settings.tuning["task_retry_delay_ms"] / 1000

    def schedule(self, call: Call, why: str) -> None:
        """For a call that has been granted another attempt."""
        name, most = call.target.routine.name, call.target.max_retries
        left = "infinite" if most < 0 else most - max(call.retries, 1) + 1
        text = f"Task {name} failed. There are {left} retries remaining, so it will be retried."
        self._client.tell(messages.Report(f"retry of {name}", f"{text} Error: {why}"))
        self._client.deferred.add(call)
        self._client.steward.later(self._delay(call), functools.partial(self._resume, call))

    def _delay(self, call: Call) -> float:
        call.first_failed = call.first_failed or monotonic()
        if is_strict():
            return self._spacing
        if call.retries == call.target.max_retries:
            return call.first_failed + call.retries * self._spacing - monotonic()
        return self._spacing / (1 << max(0, _QUICK_RETRIES + 1 - max(call.retries, 1)))

    def _resume(self, call: Call) -> None:
        self._client.deferred.discard(call)
        if not call.done:
            call.target.route.retry(call)
