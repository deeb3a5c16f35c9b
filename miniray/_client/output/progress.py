"""The progress bars of every process, drawn by the driver.

A worker prints a bar's state as a marked line, which the driver takes out of its output.
"""

from __future__ import annotations

import contextlib
import importlib
import json
import os
import re
import sys
import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

from miniray._client.output.outlet import PROGRESS_MARK, write_to

_MARKED_LINE = re.compile(
    rf"(?m)(?:^\([^\n]*? pid=\d+\) (?={PROGRESS_MARK}))?{PROGRESS_MARK}(.*)\n"
)


class State(NamedTuple):
    pid: int
    uuid: str
    desc: str
    n: float
    total: float | None
    unit: str
    position: int
    closed: bool

    def as_line(self) -> str:
        return f"{PROGRESS_MARK}{json.dumps(self, default=float)}\n"


class _PlainBar:
    """What stands in for tqdm where that is not installed: a line for each change."""

    def __init__(self, desc: str, total: float | None, unit: str, **_: object) -> None:
        self.desc, self.total, self.unit = desc, total, unit
        self.n = 0.0
        self._shown = ""

    def refresh(self) -> None:
        of_total = "" if self.total is None else f"/{self.total}"
        line = f"{self.desc}: {self.n}{of_total} {self.unit}\n".removeprefix(": ")
        if line != self._shown:
            self._shown = line
            write_to(sys.stderr, line)

    def clear(self) -> None:
        """A whole line is in nothing's way."""

    close = clear


class _Bar:
    def __init__(self, state: State, row: int) -> None:
        try:
            make = importlib.import_module("tqdm.auto").tqdm
        except ImportError:
            make = _PlainBar
        self.row = row
        self.bar = make(
            desc=state.desc, total=state.total, unit=state.unit, position=row, dynamic_ncols=True
        )

    def show(self, state: State) -> None:
        self.bar.desc, self.bar.total, self.bar.n = state.desc, state.total, state.n
        self.bar.refresh()


class _BarGroup:
    """The bars of one process."""

    def __init__(self) -> None:
        self.bars_by_uuid: dict[str, _Bar] = {}


class Display:
    """Its attributes have Ray's names."""

    def __init__(self) -> None:
        self.bar_groups: dict[int, _BarGroup] = {}
        self.in_hidden_state = False
        self.num_hides = 0
        self.lock = threading.RLock()

    def show(self, state: State) -> None:
        if state.pid != os.getpid():
            state = state._replace(desc=f"(pid={state.pid}) {state.desc}")
        with self.lock:
            bars = self.bar_groups.setdefault(state.pid, _BarGroup()).bars_by_uuid
            if state.uuid not in bars:
                taken = {bar.row for bar in self._bars()}
                rows = range(state.position, state.position + len(taken) + 1)
                bars[state.uuid] = _Bar(state, min(set(rows) - taken))
            bars[state.uuid].show(state)
            if state.closed:
                bars.pop(state.uuid).bar.close()

    def hide_bars(self) -> None:
        with self.lock:
            if not self.in_hidden_state:
                self.in_hidden_state = True
                self.num_hides += 1
                for each in self._bars():
                    each.bar.clear()

    def unhide_bars(self) -> None:
        with self.lock:
            if self.in_hidden_state:
                self.in_hidden_state = False
                for each in self._bars():
                    each.bar.refresh()

    @contextlib.contextmanager
    def hidden(self) -> Iterator[None]:
        with self.lock:
            self.hide_bars()
            try:
                yield
            finally:
                self.unhide_bars()

    def _bars(self) -> list[_Bar]:
        return [bar for group in self.bar_groups.values() for bar in group.bars_by_uuid.values()]


display = Display()
os.register_at_fork(after_in_child=lambda: setattr(display, "lock", threading.RLock()))


def write_around_bars(stream: Any, output: str) -> None:
    """Draw the states that are in workers' output, and write the rest of it above the bars."""
    for index, part in enumerate(_MARKED_LINE.split(output)):
        if index % 2:
            with contextlib.suppress(Exception):  # a faulty bar must not cost the text after it
                display.show(State(*json.loads(part)))
        elif part and display.bar_groups:
            with display.hidden():
                write_to(stream, part)
        elif part:
            write_to(stream, part)
