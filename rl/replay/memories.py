"""Prioritised memories of records, as fronts on the replay store."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rl.replay.buffer import ReplayBuffer, check_exponent
from rl.replay.records import RecordForm, field_of, leaf_spaces
from rl.replay.segment_tree import MinSumSegmentTree, live_views
from rl.replay.tree import PriorityTree

Records = tuple[dict[str, Any], np.ndarray, np.ndarray]


class _Memory:
    def __init__(self, capacity: int, alpha: float, beta: float, seed: int | None) -> None:
        check_exponent("beta", beta)
        self._buffer = ReplayBuffer(capacity, alpha=float(alpha), rng=np.random.default_rng(seed))
        self.beta = beta
        self._form = RecordForm({})
        self._views: MinSumSegmentTree | None = None

    @property
    def capacity(self) -> int:
        return self._buffer.capacity

    @property
    def alpha(self) -> float | None:
        return self._buffer.alpha

    @property
    def size(self) -> int:
        return len(self._buffer)

    @property
    def index(self) -> int:
        """The slot that the next record takes."""
        return self._buffer.added_count % self.capacity

    @property
    def max_priority(self) -> float:
        """The highest priority yet seen, before `alpha` is applied."""
        return self._buffer.max_priority

    @property
    def merged_segment_tree(self) -> MinSumSegmentTree:
        """A live view of the priorities, after `alpha`."""
        if self._views is None:
            self._views = live_views(self._tree)
        return self._views

    @property
    def _tree(self) -> PriorityTree:
        assert self._buffer.tree is not None
        return self._buffer.tree

    def get_records(self, num_records: int = 1) -> Records:
        """(batch, indices, importance weights), drawn by priority and with replacement."""
        if self._views is not None and self._tree.sum(self.size, self._tree.size):
            raise ValueError("merged_segment_tree gave a priority to a slot that holds no record")
        columns, indices, stamps, weights = self._buffer.draw(num_records, self.beta)
        batch = self._form.from_columns(columns)
        batch["stamps"] = stamps
        return batch, indices, weights

    def update_records(
        self, indices: ArrayLike, update: ArrayLike, stamps: ArrayLike | None = None
    ) -> None:
        """Set priorities. Given the batch's `stamps`, records overwritten since are skipped."""
        priorities, count = np.asarray(update).ravel(), np.size(indices)
        if len(priorities) > count:
            warnings.warn(
                f"{len(priorities)} priorities were given for {count} indices; "
                f"using the first {count}",
                stacklevel=2,
            )
        self._buffer.update_priorities(indices, priorities[:count], stamps)

    def _insert(self, fields: Mapping[str, Any], priorities: ArrayLike | None = None) -> None:
        columns, form = self._form.to_columns(fields)
        self._buffer.add(columns, priorities)
        if self.size:
            self._form = form


class ApexMemory(_Memory):
    """A ring of transitions. Its first record fixes their shapes, where the spaces do not."""

    def __init__(
        self,
        state_space: Any = None,
        action_space: Any = None,
        capacity: int = 1000,
        alpha: float = 1.0,
        beta: float = 1.0,
        *,
        seed: int | None = None,
    ) -> None:
        super().__init__(capacity, alpha, beta, seed)
        self.state_space, self.action_space = state_space, action_space

    def insert_records(self, record: Sequence[Any]) -> None:
        """Add (state, action, reward, terminal, next_state, weight), or that without next_state.

        States may come from `ray_compress`. A weight of None means `max_priority`.
        """
        if isinstance(record, Mapping) or len(record) not in (5, 6):
            raise ValueError(
                "a record is (state, action, reward, terminal, next_state, weight), or five fields "
                f"without next_state; this is a {type(record).__name__} of {len(record)}"
            )
        *values, weight = record
        names = ("states", "actions", "rewards", "terminals", "next_states")
        self.insert_batch({name: [v] for name, v in zip(names, values, strict=False)}, weight)

    def insert_batch(self, columns: Mapping[str, Any], weights: ArrayLike | None = None) -> None:
        """Add many records at once, as columns named like those of a batch."""
        if missing := {"states", "actions", "rewards", "terminals"} - columns.keys():
            raise ValueError(f"the batch lacks the columns {sorted(missing)}")
        if not self.size:
            spaces = {"states": self.state_space, "actions": self.action_space}
            if "next_states" in columns:
                spaces["next_states"] = self.state_space
            shapes = {path: space.shape for path, space in leaf_spaces(spaces)}
            self._form = RecordForm({**shapes, "/rewards": (), "/terminals": ()})
        rewards = np.asarray(columns["rewards"], np.float64)
        terminals = np.asarray(columns["terminals"], bool)
        self._insert({**columns, "rewards": rewards, "terminals": terminals}, weights)


class MemPrioritizedReplay(_Memory):
    """A ring of records from any Dict space. New ones get `max_priority`.

    With `next_states`, the records may bring that column even if their space lacks it; it is
    never guessed from the following slot. Without, it is not stored.
    """

    def __init__(
        self,
        capacity: int = 1000,
        next_states: bool = True,
        alpha: float = 1.0,
        beta: float = 0.0,
        *,
        seed: int | None = None,
    ) -> None:
        super().__init__(capacity, alpha, beta, seed)
        self.next_states = next_states
        self.record_space: Any = None
        self.record_space_flat: Any = None

    def create_variables(self, input_spaces: Mapping[str, Any], action_space: Any = None) -> None:
        """Take the records' Dict space from `input_spaces["records"]`; nothing else is needed."""
        from gymnasium.spaces import Dict

        from rl.replay.record_space import RecordSpace

        space = input_spaces.get("records")
        if not isinstance(space, Dict) or not space.spaces:
            raise ValueError(f'input_spaces["records"] must be a gymnasium Dict, not {space!r}')
        if "stamps" in space.spaces:
            raise ValueError("a record cannot have a field named 'stamps', which batches carry")
        if self.size:
            raise ValueError("the record space cannot change once the memory holds records")
        self.record_space_flat = RecordSpace({path[1:]: leaf for path, leaf in leaf_spaces(space)})
        self.record_space = space

    def insert_records(self, records: Mapping[str, Any]) -> None:
        """Add a dict of columns, nested or flat. Batches are nested as the first one was."""
        if self.record_space is None:
            raise RuntimeError("call create_variables({'records': space}) before insert_records")
        if not isinstance(records, Mapping):
            raise ValueError(f"records must be a dict of columns, not a {type(records).__name__}")
        records = self._wanted(records)
        if not self.size:
            spaces = self._wanted(self.record_space.spaces)
            if any(map(_is_next_states, records)):
                spaces.setdefault("next_states", spaces.get("states"))
            self._form = RecordForm({path: leaf.shape for path, leaf in leaf_spaces(spaces)})
            known = {field_of(key) for key in spaces}
            if extra := [key for key in records if field_of(key) not in known]:
                raise ValueError(f"the record space has no {extra}")
        self._insert(records)

    def get_records(self, num_records: int = 1) -> Records:
        """As for `ApexMemory`, but no more rows than the memory holds."""
        return super().get_records(min(num_records, self.size))

    def _wanted(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        return {k: v for k, v in fields.items() if self.next_states or not _is_next_states(k)}


def _is_next_states(key: str) -> bool:
    return field_of(key) == "next_states"
