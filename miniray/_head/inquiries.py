"""Asking every process for an account of itself. The head passes them on unread.

The head keeps the latest account that each process gave of its calls. That is used when the process
has ended, or does not answer because it is stopped or holds its GIL.
"""

from __future__ import annotations

import collections
import itertools
from collections.abc import Callable
from typing import NamedTuple

from miniray._head.effects import Effects
from miniray._wire import messages
from miniray._wire.records import CALLS, REFS, STACKS

_MOST_DEPARTED = 1000
_MOST_DEPARTED_BYTES = 4 << 20


class _Inquiry(NamedTuple):
    topic: str
    asked: set[int]
    accounts: dict[int, bytes]
    answer: Callable[[object], None]


class Inquiries:
    def __init__(self, effects: Effects) -> None:
        self._effects = effects
        self._numbers = itertools.count(1)
        self._open: dict[int, _Inquiry] = {}
        self._overdue: set[int] = set()  # nobody waits for these again until they have answered
        self._latest: dict[int, bytes] = {}
        self._departed: collections.deque[tuple[int, bytes]] = collections.deque()
        self._departed_bytes = 0

    def begin(
        self, message: messages.Inquire, clients: set[int], answer: Callable[[object], None]
    ) -> None:
        if message.topic not in (CALLS, REFS, STACKS):
            raise ValueError(f"there is no account of {message.topic!r}")
        number = next(self._numbers)
        self._open[number] = _Inquiry(message.topic, clients, {}, answer)
        for client in sorted(clients - self._overdue):
            self._effects.send(client, messages.AccountWanted(number, message.topic))
        self._effects.call_later(message.seconds, lambda: self._finish(number))
        self._finish_if_complete(number)

    def take(self, client: int, message: messages.Account) -> None:
        self._overdue.discard(client)
        inquiry = self._open.get(message.inquiry)
        if message.topic == CALLS:
            self._latest[client] = message.account
        if inquiry and client in inquiry.asked:
            inquiry.accounts[client] = message.account
            self._finish_if_complete(message.inquiry)

    def drop_client(self, client: int) -> None:
        self._overdue.discard(client)
        if 0 < len(account := self._latest.pop(client, b"")) <= _MOST_DEPARTED_BYTES:
            self._departed.append((client, account))
            self._departed_bytes += len(account)
        while len(self._departed) > _MOST_DEPARTED or self._departed_bytes > _MOST_DEPARTED_BYTES:
            self._departed_bytes -= len(self._departed.popleft()[1])
        for number, inquiry in list(self._open.items()):
            inquiry.asked.discard(client)
            inquiry.accounts.pop(client, None)
            self._finish_if_complete(number)

    def _finish_if_complete(self, number: int) -> None:
        inquiry = self._open[number]
        if inquiry.asked <= inquiry.accounts.keys() | self._overdue:
            self._finish(number)

    def _finish(self, number: int) -> None:
        if inquiry := self._open.pop(number, None):
            silent = sorted(inquiry.asked - inquiry.accounts.keys())
            self._overdue.update(silent)
            older = {}
            if inquiry.topic == CALLS:
                older = {client: self._latest[client] for client in self._latest.keys() & silent}
                older.update(self._departed)
            inquiry.answer((inquiry.accounts, silent, older))
