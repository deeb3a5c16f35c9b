"""Asking every process to collect garbage, whose handles and refs may hold scarce resources."""

from __future__ import annotations

from miniray._head.effects import Effects
from miniray._wire.messages import CollectGarbage

# A collection pauses each process, so they are spaced out for as long as the shortage lasts.
_FIRST_PAUSE_SECONDS = 2.0
_LONGEST_PAUSE_SECONDS = 16.0


class Garbage:
    def __init__(self, effects: Effects, clients: set[int]) -> None:
        self._effects = effects
        self._clients = clients
        self._pausing = False
        self._wanted = False

    def request_collection(self) -> None:
        if self._pausing:
            self._wanted = True
        else:
            self._collect(_FIRST_PAUSE_SECONDS)

    def _collect(self, pause: float) -> None:
        self._pausing, self._wanted = True, False
        for client in sorted(self._clients):
            self._effects.send(client, CollectGarbage())
        self._effects.call_later(pause, lambda: self._end_pause(pause))

    def _end_pause(self, pause: float) -> None:
        self._pausing = False
        if self._wanted:
            self._collect(min(2 * pause, _LONGEST_PAUSE_SECONDS))
