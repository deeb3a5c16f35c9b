"""The progress display of a terminal or a notebook."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from importlib import import_module
from time import monotonic
from typing import Any

from rich.console import Group, RenderableType
from rich.live import Live
from rich.padding import Padding
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from rl.experiment.limits import REWARD, Limits
from rl.experiment.progress import STOPPING, Progress, format_reward

_DRAWS_A_SECOND = 4
_WIDTH = 40
_BLOCKS = "▁▂▃▄▅▆▇█"
_SHOW_CURSOR = b"\n\x1b[?25h"


class _Table(Progress):
    """Notes what there is to show, and renders it."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._result: Mapping[str, Any] | None = None
        self._rewards: list[float] = []
        self._evaluation: float | None = None
        self._saved: int | None = None
        self._stopping = False

    def show(self, result: Mapping[str, Any]) -> None:
        self._result = result
        if result.get(REWARD) is not None:
            self._rewards.append(result[REWARD])
        self._evaluation = result.get("evaluation", {}).get(REWARD, self._evaluation)

    def saved(self, iteration: int) -> None:
        self._saved = iteration

    def stopping(self) -> None:
        self._stopping = True

    def _render(self) -> RenderableType:
        body = self._table(self._result) if self._result else Text("Iterating...", "dim")
        return Group(body, Text(STOPPING, "yellow")) if self._stopping else body

    def _table(self, result: Mapping[str, Any]) -> Table:
        table = Table.grid(padding=(0, 2))
        table.add_column(style="dim", no_wrap=True)
        table.add_column(style="bold", justify="right", no_wrap=True, min_width=9)
        table.add_column(no_wrap=True)
        table.add_column(style="dim", no_wrap=True)

        def add(label: str, key: str, text: str, note: str = "") -> None:
            if limit := self._limits.get(key):
                bar = ProgressBar(limit, result[key], width=_WIDTH)
                table.add_row(label, text, bar, f"of {limit:,}")
            else:
                table.add_row(label, text, Text(note, "dim"))

        goal = f"goal {self._limits[REWARD]:g}" if REWARD in self._limits else ""
        curve = Text(_sparkline(self._rewards), "green")
        table.add_row("mean reward", format_reward(result.get(REWARD)), curve, goal)
        if self._evaluation is not None:
            table.add_row("evaluation", format_reward(self._evaluation))
        steps, seconds = result["timesteps_total"], result["time_total_s"]
        add("iteration", "training_iteration", f"{result['training_iteration']:,}")
        add("steps", "timesteps_total", f"{steps:,}")
        add("episodes", "episodes_total", f"{result['episodes_total']:,}")
        clock = str(timedelta(seconds=round(seconds)))
        add("time", "time_total_s", clock, f"{steps / seconds:,.0f} steps/s")
        if self._saved is not None:
            table.add_row("checkpoint", f"{self._saved:,}")
        return table


class LiveProgress(_Table):
    """Drawn by rich's own thread."""

    def __init__(self, limits: Limits) -> None:
        super().__init__(limits)
        self._live = Live(get_renderable=self._render, refresh_per_second=_DRAWS_A_SECOND)
        self._live.start()

    def abandon(self) -> None:
        with suppress(OSError):
            os.write(1, _SHOW_CURSOR)

    def close(self) -> None:
        self._stopping = False
        with suppress(OSError):  # the terminal may have closed
            self._live.stop()


class NotebookProgress(_Table):
    """One output that is replaced. Rich's own live display would need ipywidgets."""

    def __init__(self, limits: Limits) -> None:
        super().__init__(limits)
        self._output = import_module("IPython.display").display(Text(), display_id=True)
        self._draw()

    def show(self, result: Mapping[str, Any]) -> None:
        super().show(result)
        if monotonic() - self._drawn_at >= 1 / _DRAWS_A_SECOND:
            self._draw()

    def close(self) -> None:
        self._stopping = False
        self._draw()

    def _draw(self) -> None:
        self._output.update(Padding(self._render(), 0, expand=False))  # a Group has no HTML
        self._drawn_at = monotonic()


def _sparkline(values: Sequence[float]) -> str:
    count = len(values)
    if count > _WIDTH:
        values = [values[(count - 1) * column // (_WIDTH - 1)] for column in range(_WIDTH)]
    low, high = min(values, default=0), max(values, default=0)
    scale = (len(_BLOCKS) - 1) / (high - low or 1)
    return "".join(_BLOCKS[round((value - low) * scale)] for value in values)
