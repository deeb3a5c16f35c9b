"""Saved replay memories, dealt out to memories of another number, size or alpha."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rl.replay.buffer import ReplayBuffer
from rl.replay.columns import Columns

_ROWS_AT_ONCE = 256


def reshard(
    states: Sequence[Mapping[str, Any]], capacities: Sequence[int], alpha: float | None
) -> list[Mapping[str, Any]]:
    """A `ReplayBuffer` state for each capacity. If the rows are too many, the oldest go."""
    if [(s["capacity"], s.get("alpha")) for s in states] == [(c, alpha) for c in capacities]:
        return list(states)
    filled = [state for state in states if state["added_count"]]
    order: np.ndarray = np.zeros(0, np.intp)
    priorities: np.ndarray = np.zeros(0)
    if filled:
        order = np.argsort(-np.concatenate([_ages(state) for state in filled]), kind="stable")
        order = order[-sum(capacities) :]
        priorities = np.concatenate([_priorities(state) for state in filled])
    sources = [_Source(state) for state in filled]
    # Rows that have left the memory still count towards its warm-up.
    gone = sum(state["added_count"] for state in states) - len(order)
    resharded: list[Mapping[str, Any]] = []
    for index, capacity in enumerate(capacities):
        origin = states[index % len(states)]["rng"]["state"]["state"]
        buffer = ReplayBuffer(capacity, alpha=alpha, rng=np.random.default_rng([origin, index]))
        if len(rows := order[index :: len(capacities)]):
            if len(rows) == capacity:
                buffer.added_count = -(-gone // len(capacities))
            for start in range(0, len(rows), _ROWS_AT_ONCE):
                part = rows[start : start + _ROWS_AT_ONCE]
                buffer.add(_gathered(sources, part), priorities[part])
        resharded.append(buffer.get_state())
    return resharded


class _Source:
    """A saved memory's rows, read where they lie."""

    def __init__(self, state: Mapping[str, Any]) -> None:
        self.size, self.columns = min(state["added_count"], state["capacity"]), Columns(0)
        is_cut = "frames" in state
        self.columns.arrays = dict(self.columns.load(state) if is_cut else state["columns"])


def _gathered(sources: Sequence[_Source], rows: np.ndarray) -> dict[str, np.ndarray]:
    """These rows, of all the sources end to end."""
    starts = np.cumsum([0, *(source.size for source in sources)])
    owners = starts.searchsorted(rows, "right") - 1
    parts = [each.columns.take(rows[owners == i] - starts[i]) for i, each in enumerate(sources)]
    places = owners.argsort(kind="stable").argsort()
    return {name: np.concatenate([part[name] for part in parts])[places] for name in parts[0]}


def _ages(state: Mapping[str, Any]) -> np.ndarray:
    """For each slot, the share of the memory's rows that are newer."""
    size = min(state["added_count"], state["capacity"])
    ages: np.ndarray = (state["added_count"] - 1 - np.arange(size)) % state["capacity"] / size
    return ages


def _priorities(state: Mapping[str, Any]) -> np.ndarray:
    if state.get("alpha"):
        return np.asarray(state["leaves"] ** (1 / state["alpha"]))
    return np.ones(min(state["added_count"], state["capacity"]))
