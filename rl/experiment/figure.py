"""Learning curves as a picture, with a panel for each env. Needs the `plot` extra."""

import math
import textwrap
from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from rl.experiment.curves import Seeds

_COLOURS = ("C0", "C1", "C2", "C3", "C4", "C5", "C6", "C9", "C8", "black")
# Of more configs than `_MOST_NAMED`, only `_HIGHLIGHTED` get a colour and a name.
_MOST_NAMED, _HIGHLIGHTED = 16, 8
_GREY = "0.75"
_PANEL_INCHES, _MARGIN_INCHES = (6.4, 3.8), 0.9
_LABEL_WIDTH = 60


def draw(groups: Sequence[Seeds], x_label: str, y_label: str) -> Figure:
    envs = list(dict.fromkeys(group.env for group in groups))
    columns = min(len(envs), 2)
    rows = math.ceil(len(envs) / columns)
    figure, legends = Figure(dpi=120, layout="constrained"), []
    for number, env in enumerate(envs, 1):
        axes = figure.add_subplot(rows, columns, number)
        legends.append(_draw_panel(axes, [group for group in groups if group.env == env]))
        title = env.rpartition("/")[2] if ".py:" in env else env
        axes.set_title(textwrap.fill(title, _LABEL_WIDTH), loc="left", parse_math=False)
        axes.set_xlabel(x_label)
        axes.set_ylabel(y_label, parse_math=False)
        axes.set_xlim(left=0)
        if axes.get_xlim()[1] >= 10_000:
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
    boxes = [legend.get_window_extent() for legend in legends]
    width = _PANEL_INCHES[0] + max(box.width for box in boxes) / figure.dpi
    height = max(_PANEL_INCHES[1], *(box.height / figure.dpi + _MARGIN_INCHES for box in boxes))
    figure.set_size_inches(width * columns, height * rows)
    return figure


def _draw_panel(axes: Axes, groups: list[Seeds]) -> Legend:
    """The legend stands to the right, where it hides no curve."""
    others: list[Seeds] = []
    worse = "higher" if groups[0].less_is_better else "lower"
    if len(groups) > _MOST_NAMED:
        ranked = sorted(groups, key=_last_value, reverse=not groups[0].less_is_better)
        groups, others = ranked[:_HIGHLIGHTED], ranked[_HIGHLIGHTED:]
    lines = [_draw_seeds(axes, group, index) for index, group in enumerate(groups)]
    for curve in (curve for group in others for curve in group.curves):
        marker = "." if len(curve.x) == 1 else ""
        axes.plot(curve.x, curve.y, color=_GREY, linewidth=0.8, marker=marker, zorder=0.9)
    if others:
        lines.append(Line2D([], [], color=_GREY, label=f"{len(others)} others that end {worse}"))
    # Given at once, a label that begins with "_" would be left out.
    legend = axes.legend(
        lines,
        ["?"] * len(lines),
        frameon=False,
        fontsize="small",
        loc="upper left",
        bbox_to_anchor=(1, 1),
    )
    for text, line in zip(legend.get_texts(), lines, strict=True):
        label = textwrap.fill(str(line.get_label()), _LABEL_WIDTH, break_on_hyphens=False)
        text.set(text=label, parse_math=False)
    return legend


def _last_value(group: Seeds) -> float:
    return float(sum(curve.y[-1] for curve in group.curves) / len(group.curves))


def _draw_seeds(axes: Axes, group: Seeds, index: int) -> Line2D:
    colour, dashes = _COLOURS[index % len(_COLOURS)], "solid" if index < len(_COLOURS) else "dashed"
    x, values = group.shared()
    label = group.label
    if len(group.curves) > 1:
        label += f" (mean and range of {len(group.curves)} runs)"
        axes.fill_between(x, values.min(0), values.max(0), color=colour, alpha=0.2, linewidth=0)
        for curve in group.curves:  # these also show a run that outlasts the others
            axes.plot(curve.x, curve.y, color=colour, alpha=0.45, linewidth=0.6)
    marker = "o" if len(x) == 1 else ""
    [line] = axes.plot(x, values.mean(0), color=colour, ls=dashes, lw=2, marker=marker, label=label)
    return line
