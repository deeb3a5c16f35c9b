"""Interleaved rounds, and the medians, spreads and ratios that come of them."""

import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any


def interleaved(contenders: Sequence[str], rounds: int) -> Iterator[tuple[int, str]]:
    """Yield (round, contender). Each round starts one further on, so none is always first."""
    for number in range(rounds):
        first = number % len(contenders)
        for contender in (*contenders[first:], *contenders[:first]):
            yield number, contender


@dataclass(frozen=True)
class Row:
    """One thing that is measured. `target` is a ratio to `peer`, or to the main peer.

    `other_targets` gives the ratios to further peers, by name.
    """

    name: str
    title: str
    unit: str
    target: float | None = None
    lower_is_better: bool = False
    peer: str | None = None
    other_targets: Mapping[str, float] = field(default_factory=dict, hash=False)


def summarise(row: Row, samples: dict[str, list[float]], subject: str) -> dict[str, Any]:
    """The row as JSON. A ratio says how many times better than that peer `subject` is."""
    medians = {name: statistics.median(values) for name, values in samples.items()}
    ratios = {}
    if subject in medians:
        ours = medians[subject]
        ratios = {
            name: theirs / ours if row.lower_is_better else ours / theirs
            for name, theirs in medians.items()
            if name != subject and ours and theirs
        }
    results = {
        name: {
            "median": medians[name],
            "spread": (max(values) - min(values)) / 2 / (medians[name] or 1),
            "samples": values,
        }
        for name, values in samples.items()
    }
    return {**asdict(row), "results": results, "ratios": ratios}


def table(summaries: Sequence[dict[str, Any]], contenders: Sequence[str], main_peer: str) -> str:
    """A Markdown table that also reads well in a terminal."""
    columns = [["row", *(s["name"] for s in summaries)], ["unit", *(s["unit"] for s in summaries)]]
    for name in contenders:
        columns.append([name, *(_result_cell(s["results"].get(name)) for s in summaries)])
        ratios = [s["ratios"].get(name) for s in summaries]
        if any(ratios):
            columns.append(["ratio", *(f"{_figure(r)}x" if r else "" for r in ratios)])
            targets = [
                _target_cell(_targets(summary, main_peer).get(name), ratio)
                for summary, ratio in zip(summaries, ratios, strict=True)
            ]
            if any(targets):
                columns.append(["target", *targets])
    padded = []
    for index, (heading, *cells) in enumerate(columns):
        width = max(map(len, (heading, *cells)))
        pad, rule = (str.ljust, "-" * width) if index < 2 else (str.rjust, "-" * (width - 1) + ":")
        padded.append([pad(cell, width) for cell in (heading, rule, *cells)])
    return "\n".join(f"| {' | '.join(line)} |" for line in zip(*padded, strict=True))


def _result_cell(result: dict[str, Any] | None) -> str:
    if result is None:
        return ""
    spread = f" ±{result['spread']:.0%}" if len(result["samples"]) > 1 else ""
    return _figure(result["median"]) + spread


def _targets(summary: dict[str, Any], main_peer: str) -> dict[str, float | None]:
    return {summary["peer"] or main_peer: summary["target"], **summary["other_targets"]}


def _target_cell(target: float | None, ratio: float | None) -> str:
    if target is None or ratio is None:
        return ""
    return f"{target:g}x" if ratio >= target else f"short of {target:g}x"


def _figure(value: float) -> str:
    """Three significant digits, and no exponent."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:g}"
