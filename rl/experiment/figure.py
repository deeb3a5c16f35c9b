"""Learning curves as a picture, with a panel for each env. Needs the `plot` extra."""

import math
from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from rl.experiment.curves import Seeds

_COLOURS = 10
_DASHES = ("solid", "dashed", "dotted", "dashdot")


def draw(groups: Sequence[Seeds], x_label: str, y_label: str) -> Figure:
    envs = list(dict.fromkeys(group.env for group in groups))
    columns = min(len(envs), 2)
    rows = math.ceil(len(envs) / columns)
    figure = Figure(figsize=(6.4 * columns, 3.8 * rows), dpi=120, layout="constrained")
    for number, env in enumerate(envs, 1):
        axes = figure.add_subplot(rows, columns, number)
        for index, group in enumerate(group for group in groups if group.env == env):
            _draw_seeds(axes, group, index)
        axes.set_title(env.rpartition("/")[2] if ".py:" in env else env, loc="left")
        axes.set(xlabel=x_label, ylabel=y_label)
        axes.set_xlim(left=0)
        if axes.get_xlim()[1] >= 10_000:
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
        axes.legend(frameon=False, fontsize="small")
    return figure


def _draw_seeds(axes: Axes, group: Seeds, index: int) -> None:
    colour, dashes = f"C{index % _COLOURS}", _DASHES[index // _COLOURS % len(_DASHES)]
    x, values = group.shared()
    label = group.label
    if len(group.curves) > 1:
        label += f" (mean and range of {len(group.curves)} runs)"
        axes.fill_between(x, values.min(0), values.max(0), color=colour, alpha=0.2, linewidth=0)
        for curve in group.curves:  # these also show a run that outlasts the others
            axes.plot(curve.x, curve.y, color=colour, alpha=0.45, linewidth=0.6)
    marker = "o" if len(x) == 1 else ""
    axes.plot(x, values.mean(0), color=colour, ls=dashes, lw=2, marker=marker, label=label)
