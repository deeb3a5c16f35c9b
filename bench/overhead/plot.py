"""A picture of the ratios against Ray."""

from collections.abc import Sequence
from typing import Any

from matplotlib.figure import Figure


def save(summaries: Sequence[dict[str, Any]], path: str) -> None:
    rows = [s for s in summaries if "ray" in s["ratios"]][::-1]
    ratios, places = [row["ratios"]["ray"] for row in rows], range(len(rows))
    figure = Figure(figsize=(8, 1.2 + 0.3 * len(rows)), layout="constrained")
    axes = figure.subplots()
    axes.barh(places, ratios, color=["C0" if ratio >= 1 else "C1" for ratio in ratios], log=True)
    axes.axvline(1, color="black", linewidth=0.8)
    for place, ratio in enumerate(ratios):
        label = f"{ratio:.0f}x" if ratio >= 10 else f"{ratio:.1f}x"
        axes.text(1.1 * max(ratio, 1), place, label, va="center")
    axes.set_yticks(places, [row["title"] for row in rows])
    axes.set_xlim(0.5, 3 * max(ratios, default=1))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_xlabel("times better than Ray")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=100)
