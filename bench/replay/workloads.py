"""What is measured, on each of the two stores."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from bench.compare import Row
from rl.replay.buffer import ReplayBuffer
from rl.replay.memories import ApexMemory

_ALPHA, _BETA = 0.6, 0.4
_SMALL, _LARGE = 50, 512
_FILL_BATCH = 10_000
# So many batches of indexes take turns that their leaves cannot stay in the cache.
_PREPARED_INDEXES = 1_000_000

ROWS = {
    row.name: row
    for row in (
        Row("insert_50", "Insert 50 rows with priorities", "rows/s"),
        Row("insert_512", "Insert 512 rows with priorities", "rows/s"),
        Row("sample_50", "Sample 50 rows with weights", "rows/s", target=1),
        Row("sample_512", "Sample 512 rows with weights", "rows/s", target=2),
        Row("records_50", "ApexMemory.get_records(50), beside sample(50)", "rows/s", target=1.5),
        Row("update_50", "Update 50 priorities", "rows/s"),
        Row("update_512", "Update 512 priorities", "rows/s"),
        Row("cycle", "Insert 50, sample 512, update those 512", "cycles/s", target=1.5),
    )
}


def _transitions(count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Rows of CartPole's shapes."""
    return {
        "obs": rng.random((count, 4), np.float32),
        "new_obs": rng.random((count, 4), np.float32),
        "actions": rng.integers(2, size=count),
        "rewards": rng.random(count, np.float32),
        "terminateds": rng.random(count) < 0.01,
    }


def _priorities(shape: int | tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    return np.abs(rng.standard_normal(shape)) + 1e-6


class _Ours:
    index_dtype: type = np.intp

    def __init__(self, capacity: int) -> None:
        self._buffer = ReplayBuffer(capacity, alpha=_ALPHA, rng=np.random.default_rng(0))

    def insert(self, rows: dict[str, np.ndarray], priorities: np.ndarray) -> None:
        self._buffer.add(rows, priorities)

    def sample(self, count: int) -> Any:
        return self._buffer.sample(count, _BETA)

    def update(self, indexes: np.ndarray, priorities: np.ndarray) -> None:
        self._buffer.update_priorities(indexes, priorities)

    def update_sampled(self, batch: Any, priorities: np.ndarray) -> None:
        self._buffer.update_priorities(batch["batch_indexes"], priorities, batch["stamps"])


class _OurMemory:
    """The same store, behind the interface of records."""

    def __init__(self, capacity: int) -> None:
        self._memory = ApexMemory(capacity=capacity, alpha=_ALPHA, beta=_BETA, seed=0)

    def insert(self, rows: dict[str, np.ndarray], priorities: np.ndarray) -> None:
        names = {"obs": "states", "new_obs": "next_states", "terminateds": "terminals"}
        self._memory.insert_batch({names.get(k, k): v for k, v in rows.items()}, priorities)

    def sample(self, count: int) -> Any:
        return self._memory.get_records(count)


class _Cpprb:
    index_dtype: type = np.uint64

    def __init__(self, capacity: int) -> None:
        from cpprb import PrioritizedReplayBuffer

        columns = {
            name: {"shape": column.shape[1:] or 1, "dtype": column.dtype}
            for name, column in _transitions(1, np.random.default_rng(0)).items()
        }
        self._buffer = PrioritizedReplayBuffer(capacity, columns, alpha=_ALPHA, eps=0)

    def insert(self, rows: dict[str, np.ndarray], priorities: np.ndarray) -> None:
        self._buffer.add(**rows, priorities=priorities)

    def sample(self, count: int) -> Any:
        return self._buffer.sample(count, _BETA)

    def update(self, indexes: np.ndarray, priorities: np.ndarray) -> None:
        self._buffer.update_priorities(indexes, priorities)

    def update_sampled(self, batch: Any, priorities: np.ndarray) -> None:
        self._buffer.update_priorities(batch["indexes"], priorities)


CONTENDERS = ("rl", "cpprb")


def _filled(row: str, contender: str, capacity: int) -> Any:
    """A store whose ring has wrapped."""
    ours = _OurMemory if row.startswith("records") else _Ours
    store, rng = (ours if contender == "rl" else _Cpprb)(capacity), np.random.default_rng(0)
    count = min(_FILL_BATCH, capacity)
    for _ in range(capacity // count + 1):
        store.insert(_transitions(count, rng), _priorities(count, rng))
    return store


def workload(row: str, contender: str, capacity: int) -> tuple[Callable[[], object], int]:
    """One step of a row, and how many of the row's units it counts for."""
    store = _filled(row, contender, capacity)
    kind, _, size = row.partition("_")
    count, rng = int(size or _LARGE), np.random.default_rng(1)
    shape = (_PREPARED_INDEXES // count, count)
    priorities = itertools.cycle(list(_priorities(shape, rng)))
    if kind in ("sample", "records"):
        return lambda: store.sample(count), count
    if kind == "update":
        indexes = itertools.cycle(
            list(rng.integers(capacity, size=shape).astype(store.index_dtype))
        )
        return lambda: store.update(next(indexes), next(priorities)), count
    rows = _transitions(count if kind == "insert" else _SMALL, rng)
    if kind == "insert":
        return lambda: store.insert(rows, next(priorities)), count

    def cycle() -> None:
        store.insert(rows, next(priorities)[:_SMALL])
        store.update_sampled(store.sample(count), next(priorities))

    return cycle, 1
