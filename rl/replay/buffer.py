"""The replay store."""

import math
import operator
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rl.replay.columns import Columns
from rl.replay.room import LEAST_CHECKED_BYTES, require_room
from rl.replay.tree import PriorityTree
from rl.sample_batch import SampleBatch

_SAMPLE_COLUMNS = frozenset({"weights", "batch_indexes", "stamps"})
_PRIORITY_FLOOR = 1e-8
# Leaves stay within this factor of 1, so that neither their sums nor their ratios overflow.
_LEAF_RANGE = 1e150


class ReplayBuffer:
    """A ring of rows, sampled with replacement: uniformly, or in proportion to priority**alpha.

    A row's stamp is the number of rows added before it, so stamps need no storage. A call that
    raises ValueError has changed nothing.
    """

    def __init__(
        self, capacity: int, *, alpha: float | None = None, rng: np.random.Generator | None = None
    ) -> None:
        if not (1 <= capacity < math.inf and capacity == int(capacity)):
            raise ValueError(f"capacity must be a whole number of at least 1, not {capacity!r}")
        if alpha is not None:
            check_exponent("alpha", alpha)
        self.capacity, self.alpha = int(capacity), alpha
        self.added_count = self.sampled_count = 0
        self._rows_checked = self._rows_cut = 0
        self.max_priority = 1.0
        self.tree = None if alpha is None else PriorityTree(self.capacity)
        self._columns = Columns(self.capacity)
        self._rng = np.random.default_rng(rng)
        self._ceiling = _LEAF_RANGE ** (1 / max(alpha or 0, 1))
        self._floor = max(_PRIORITY_FLOOR, 1 / self._ceiling)

    def __len__(self) -> int:
        return min(self.added_count, self.capacity)

    @property
    def nbytes(self) -> int:
        """About the size of the rows held, plus the tree's."""
        pixels = self._columns.pool.new_bytes * len(self) // max(self._rows_cut, len(self), 1)
        columns = sum(array[: len(self)].nbytes for array in self._columns.arrays.values())
        return columns + pixels + (self.tree.nbytes if self.tree else 0)

    def add(
        self, columns: Mapping[str, Any] | SampleBatch, priorities: ArrayLike | None = None
    ) -> None:
        """Copy rows in, over the oldest. Without `priorities` they get the highest yet seen.

        The three columns that `sample` adds are not stored.
        """
        rows = {
            name: np.asarray(column)
            for name, column in columns.items()
            if name not in _SAMPLE_COLUMNS
        }
        count = _row_count(rows)
        leaves: Any = self.max_priority ** (self.alpha or 0)
        highest = self.max_priority
        if priorities is not None:
            leaves, highest = self._leaves(priorities, count)
        if not count:
            return
        self._columns.admit(rows)
        if self.added_count < self.capacity and self.added_count + count > self._rows_checked:
            self._check_room(rows, count)
        self._append(self._columns.as_stored(rows), count, leaves)
        self.max_priority = highest
        self._rows_cut += count

    def _check_room(self, rows: Mapping[str, np.ndarray], count: int) -> None:
        """For these rows and the next few megabytes, as if they shared no frames."""
        row_bytes = sum(column.nbytes for column in rows.values()) // count + 1
        ahead = min(count + LEAST_CHECKED_BYTES // row_bytes, self.capacity - self.added_count)
        if (self.added_count + count) * row_bytes > LEAST_CHECKED_BYTES:
            require_room(ahead * row_bytes, len(self), self.capacity)
        self._rows_checked = self.added_count + ahead

    def _append(self, rows: Mapping[str, np.ndarray], count: int, leaves: Any) -> None:
        start = self.added_count % self.capacity
        self.added_count += count
        if start + count <= self.capacity:
            self._write(start, start + count, rows, leaves)
            return
        done = max(0, count - self.capacity)
        while done < count:
            slot = (start + done) % self.capacity
            part = slice(done, min(count, done + self.capacity - slot))
            self._write(
                slot,
                slot + part.stop - done,
                {name: column[part] for name, column in rows.items()},
                leaves[part] if isinstance(leaves, np.ndarray) else leaves,
            )
            done = part.stop

    def sample(self, n: int, beta: float = 0.0) -> SampleBatch:
        """`n` rows, with their `batch_indexes`, `stamps` and importance `weights` in (0, 1]."""
        batch, slots, stamps, weights = self.draw(n, beta)
        batch["weights"] = weights.astype(np.float32)
        batch["batch_indexes"] = slots
        batch["stamps"] = stamps
        return SampleBatch._unchecked(batch)

    def draw(
        self, n: int, beta: float
    ) -> tuple[dict[str, np.ndarray], np.ndarray, np.ndarray, np.ndarray]:
        """The parts of a sample: its columns, slots, stamps and weights, the last as float64."""
        if operator.index(n) < 0:
            raise ValueError(f"cannot sample {n} rows")
        check_exponent("beta", beta)
        if not self.added_count:
            raise ValueError("cannot sample from an empty memory")
        tree = self.tree
        if tree is None:
            slots = (self._rng.random(n) * len(self)).astype(np.intp)
        else:
            slots = tree.draw(n, self._rng)
        columns, weights = self._columns.take(slots), self.importance_weights(slots, beta)
        self.sampled_count += n
        return columns, slots, self._stamps(slots), weights

    def importance_weights(self, slots: np.ndarray, beta: float) -> np.ndarray:
        if self.tree is None or not beta:
            return np.ones(len(slots))
        return (self.tree.least() / self.tree.leaves.take(slots)) ** beta

    def update_priorities(
        self, indexes: ArrayLike, priorities: ArrayLike, stamps: ArrayLike | None = None
    ) -> None:
        """Given the batch's `stamps`, rows that have been overwritten since are skipped.

        A uniform buffer checks the arguments, and has no use for them.
        """
        slots = self._filled_slots(indexes)
        leaves, highest = self._leaves(priorities, len(slots))
        if stamps is not None:
            stamps = np.asarray(stamps).ravel()
            if len(stamps) != len(slots):
                raise ValueError(f"{len(stamps)} stamps were given for {len(slots)} indexes")
            fresh = stamps == self._stamps(slots)
            if np.count_nonzero(fresh) < len(slots):
                slots = slots[fresh]
                leaves, highest = self._leaves(np.ravel(priorities)[fresh], len(slots))
        if self.tree is not None and len(slots):
            self.tree.set(slots, leaves)
            self.max_priority = highest

    def get_state(self) -> dict[str, Any]:
        """A copy of everything, as nested dicts of arrays, numbers and strings."""
        size = len(self)
        state = {
            "capacity": self.capacity,
            "added_count": self.added_count,
            "sampled_count": self.sampled_count,
            "max_priority": self.max_priority,
            **self._columns.get_state(size),
            "rng": self._rng.bit_generator.state,
        }
        if self.tree is not None:
            state |= {"alpha": self.alpha, "leaves": self.tree.leaves[:size].copy()}
        return state

    def set_state(self, state: Mapping[str, Any]) -> None:
        """Take over the state of a buffer with the same capacity and alpha."""
        for key, ours in ("capacity", self.capacity), ("alpha", self.alpha):
            if state.get(key) != ours:
                raise ValueError(f"the state's {key} is {state.get(key)}, this memory's {ours}")
        added, sampled = int(state["added_count"]), int(state["sampled_count"])
        highest, size = float(state["max_priority"]), min(added, self.capacity)
        columns, tree = Columns(self.capacity), self.tree and PriorityTree(self.capacity)
        if size:
            if _row_count(state["columns"]) != size or (tree and len(state["leaves"]) != size):
                raise ValueError(f"the state should hold {size} rows")
            columns.write(0, size, columns.load(state))
            if tree:
                tree.set_range(0, size, np.asarray(state["leaves"]))
        self._rng.bit_generator.state = state["rng"]
        self._columns, self.tree, self._rows_checked, self._rows_cut = columns, tree, 0, size
        self.added_count, self.sampled_count, self.max_priority = added, sampled, highest

    def _write(
        self, start: int, stop: int, rows: Mapping[str, np.ndarray], leaves: np.ndarray | float
    ) -> None:
        self._columns.write(start, stop, rows)
        if self.tree is not None:
            self.tree.set_range(start, stop, leaves)

    def _stamps(self, slots: np.ndarray) -> np.ndarray:
        oldest = self.added_count - self.capacity
        if oldest <= 0:
            return slots.copy()
        return (slots - oldest) % self.capacity + oldest

    def _filled_slots(self, indexes: ArrayLike) -> np.ndarray:
        slots = np.asarray(indexes).ravel()
        if len(slots):
            if slots.dtype.kind not in "iu":
                raise ValueError(f"indexes must be integers, not {slots.dtype}")
            slots = slots.astype(np.intp, copy=False)
            unsigned = slots.view(np.uintp)  # a negative index becomes the largest
            if unsigned[worst := unsigned.argmax()] >= len(self):
                raise ValueError(f"index {slots[worst]} is not among the {len(self)} filled slots")
        return slots

    def _leaves(self, priorities: ArrayLike, count: int) -> tuple[np.ndarray, float]:
        """The leaves for these priorities, and what `max_priority` would be after them."""
        values = np.asarray(priorities, np.float64).ravel()
        if len(values) != count:
            raise ValueError(f"{len(values)} priorities were given for {count} rows")
        if not count:
            return values, self.max_priority
        # Quicker than `min` and `max`, and like them they find a NaN.
        lowest, highest = values.item(values.argmin()), values.item(values.argmax())
        if not (lowest >= 0 and highest <= self._ceiling):
            raise ValueError(
                f"priorities must be finite (at most {self._ceiling:.0e}) and not negative, "
                f"but one is {highest if lowest >= 0 else lowest}"
            )
        if lowest < self._floor:
            values = np.maximum(values, self._floor)
        return values ** (self.alpha or 0), max(highest, self.max_priority)


def check_exponent(name: str, value: float) -> None:
    if not 0 <= value < math.inf:
        raise ValueError(f"{name} must be finite and not negative, not {value!r}")


def _row_count(rows: Mapping[str, np.ndarray]) -> int:
    try:
        (count,) = set(map(len, rows.values()))
    except (TypeError, ValueError):
        shapes = {name: np.shape(column) for name, column in rows.items()}
        raise ValueError(f"expected columns of one length, not the shapes {shapes}") from None
    return count
