"""Experience, as named columns of equal length."""

from __future__ import annotations

from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from copy import deepcopy
from itertools import pairwise
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike

DEFAULT_POLICY_ID = "default_policy"


class SampleBatch:
    """Named arrays with one row for each environment step.

    It is built like a dict. Arrays are taken as they are, not copied. Given `terminateds` and
    `truncateds`, it adds `dones`, which is true for either.
    """

    def __init__(self, columns: Mapping[str, Any] | SampleBatch | None = None, **more: Any) -> None:
        given = {**dict(() if columns is None else columns.items()), **more}
        self.data = {name: _as_column(name, values) for name, values in given.items()}
        lengths = {name: len(column) for name, column in self.data.items()}
        if len(set(lengths.values())) > 1:
            raise ValueError(f"columns differ in length: {lengths}")
        if "dones" not in self and "terminateds" in self and "truncateds" in self:
            self.data["dones"] = np.logical_or(self["terminateds"], self["truncateds"])

    @classmethod
    def _unchecked(cls, data: dict[str, np.ndarray]) -> SampleBatch:
        batch = cls.__new__(cls)
        batch.data = data
        return batch

    @property
    def count(self) -> int:
        """The number of rows."""
        return len(next(iter(self.data.values()), ()))

    @staticmethod
    def concat_samples(samples: Iterable[AnyBatch]) -> AnyBatch:
        """The rows of all the batches, in order, in new arrays."""
        batches: list[Any] = list(samples)
        if any(isinstance(batch, MultiAgentBatch) for batch in batches):
            return cast(AnyBatch, MultiAgentBatch.concat_samples(batches))
        return cast(AnyBatch, SampleBatch._joined(batches))

    @staticmethod
    def _joined(samples: list[SampleBatch]) -> SampleBatch:
        parts = [batch.data for batch in samples if batch.data]
        if not parts:
            return SampleBatch()
        for part in parts:
            if odd := part.keys() ^ parts[0].keys():
                raise ValueError(f"only some of the batches have the columns {sorted(odd)}")
        return SampleBatch._unchecked(
            {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        )

    def concat(self, other: SampleBatch) -> SampleBatch:
        return self.concat_samples([self, other])

    def rows(self) -> Iterator[dict[str, Any]]:
        for index in range(self.count):
            yield {name: column[index] for name, column in self.items()}

    def columns(self, keys: Iterable[str]) -> list[np.ndarray]:
        return [self[key] for key in keys]

    def slice(self, start: int, end: int) -> SampleBatch:
        """Rows `start` to `end`, the latter excluded, as views of this batch's arrays."""
        return self._unchecked({name: column[start:end] for name, column in self.data.items()})

    def shuffle(self, rng: np.random.Generator | None = None) -> None:
        """Reorder the rows. Arrays that the batch was built from are left as they were."""
        order = (rng or np.random).permutation(self.count)
        self.data = {name: column.take(order, axis=0) for name, column in self.items()}

    def copy(self) -> SampleBatch:
        return self._unchecked(deepcopy(self.data))

    def split_by_episode(self) -> list[SampleBatch]:
        """One batch for each run of rows of one agent and `eps_id`, or else up to each `dones`."""
        bounds = [0, *(self.last_rows() + 1).tolist()]
        return [self.slice(start, end) for start, end in pairwise(bounds)]

    def last_rows(self) -> np.ndarray:
        """The index of the last row of each batch that `split_by_episode` would give."""
        if not self.count:
            return np.zeros(0, np.int64)
        ends = self["eps_id"][1:] != self["eps_id"][:-1] if "eps_id" in self else self["dones"][:-1]
        if "agent_index" in self:
            ends = ends | (self["agent_index"][1:] != self["agent_index"][:-1])
        return np.append(np.flatnonzero(ends), self.count - 1)

    def keys(self) -> KeysView[str]:
        return self.data.keys()

    def values(self) -> ValuesView[np.ndarray]:
        return self.data.values()

    def items(self) -> ItemsView[str, np.ndarray]:
        return self.data.items()

    def get(self, name: str, default: Any = None) -> Any:
        return self.data.get(name, default)

    def __getitem__(self, name: str) -> np.ndarray:
        try:
            return self.data[name]
        except KeyError:
            raise KeyError(f"no column {name!r}; the batch has {', '.join(self)}") from None

    def __setitem__(self, name: str, values: ArrayLike) -> None:
        column = _as_column(name, values)
        if self.data and len(column) != self.count:
            raise ValueError(f"column {name!r} has {len(column)} rows, the batch {self.count}")
        self.data[name] = column

    def __delitem__(self, name: str) -> None:
        del self.data[name]

    def __contains__(self, name: object) -> bool:
        return name in self.data

    def __iter__(self) -> Iterator[str]:
        return iter(self.data)

    def __len__(self) -> int:
        return self.count

    def __repr__(self) -> str:
        return f"SampleBatch({self.count} rows: {', '.join(self)})"


class MultiAgentBatch:
    """A `SampleBatch` for each policy that has rows. `count` is the number of env steps."""

    def __init__(self, policy_batches: Mapping[str, SampleBatch], count: int) -> None:
        self.policy_batches, self.count = dict(policy_batches), count

    @staticmethod
    def wrap_as_needed(batches: Mapping[str, SampleBatch], count: int) -> Batch:
        """The default policy's batch itself, if there is no other."""
        if batches.keys() == {DEFAULT_POLICY_ID}:
            return batches[DEFAULT_POLICY_ID]
        return MultiAgentBatch(batches, count)

    @staticmethod
    def concat_samples(samples: Iterable[Batch]) -> MultiAgentBatch:
        parts: dict[str, list[SampleBatch]] = {}
        count = 0
        for batch in samples:
            count += batch.count
            for policy_id, rows in by_policy(batch).items():
                parts.setdefault(policy_id, []).append(rows)
        joined = {policy_id: SampleBatch._joined(each) for policy_id, each in parts.items()}
        return MultiAgentBatch(joined, count)

    def copy(self) -> MultiAgentBatch:
        return deepcopy(self)

    def total(self) -> int:
        """The number of rows of all policies together."""
        return sum(batch.count for batch in self.policy_batches.values())

    def __repr__(self) -> str:
        return f"MultiAgentBatch({self.count} steps: {self.policy_batches})"


Batch = SampleBatch | MultiAgentBatch
AnyBatch = TypeVar("AnyBatch", bound=Batch)


def by_policy(batch: Batch) -> dict[str, SampleBatch]:
    if isinstance(batch, MultiAgentBatch):
        return batch.policy_batches
    return {DEFAULT_POLICY_ID: batch}


def _as_column(name: str, values: Any) -> np.ndarray:
    column = np.asarray(values)
    if column.ndim == 0:
        raise ValueError(f"column {name!r} must hold one value for each row, not {values!r}")
    return column
