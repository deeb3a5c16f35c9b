"""Spares a loop that passes `wait` its own last result from checking those refs again."""

from __future__ import annotations

from typing import Any

from miniray._client.steward import Steward

_KEPT_SECONDS = 0.01


class WaitCache:
    def __init__(self, steward: Steward) -> None:
        self._steward = steward
        self.checked: list[Any] = []

    def remember(self, refs: list[Any]) -> None:
        """They are soon forgotten, so that they keep no object alive."""
        if refs and not self.checked:
            self._steward.post(self._forget_later)
        self.checked = refs[:]

    def _forget_later(self) -> None:
        self._steward.later(_KEPT_SECONDS, self.forget)

    def forget(self) -> None:
        self.checked = []
