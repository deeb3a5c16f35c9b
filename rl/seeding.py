"""Independent random streams, all derived from one seed."""

import random
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from enum import IntEnum
from typing import Any

import numpy as np

_owed_to_torch: list[int] = []


class Stream(IntEnum):
    """The numbers decide what a seed gives, so a new stream goes at the end."""

    WEIGHTS = 0
    ACTIONS = 1
    ENVS = 2
    MINIBATCHES = 3
    GLOBALS = 4
    EVALUATION = 5
    POLICIES = 6


def generator(seed: int | None, stream: Stream, *indices: int) -> np.random.Generator:
    """The generator for `stream` of the worker, or worker and env, that `indices` name."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(int(stream), *indices)))


class EnvSeeds:
    """The generators that seed a worker's envs."""

    def __init__(self, seed: int | None, worker_index: int, count: int) -> None:
        self.rngs = [generator(seed, Stream.ENVS, worker_index, index) for index in range(count)]
        self.set_state([])

    def get_state(self) -> list[Any]:
        return [rng.bit_generator.state for rng in self.rngs]

    def set_state(self, state: Sequence[Any]) -> None:
        for rng, saved in zip(self.rngs, state, strict=False):
            rng.bit_generator.state = saved
        # A random first id keeps the episodes of different workers apart.
        self.first_episode_id = int(self.rngs[0].integers(2**62))


def policy_seed(seed: int | None, index: int) -> int | None:
    """The seed of one of several policies, so that they neither start nor explore alike."""
    if seed is None or not index:
        return seed
    return int(generator(seed, Stream.POLICIES, index).integers(2**32))


def restart_seed(seed: int | None, restarts: int) -> int | None:
    """A replacement's seed. With the same one it would play its forerunner's episodes again."""
    if seed is None or not restarts:
        return seed
    return int(np.random.SeedSequence([seed, restarts]).generate_state(1)[0])


def seed_globals(seed: int, worker_index: int) -> None:
    """Seed the process-wide generators, which a user's env or policy may draw from."""
    value = int(generator(seed, Stream.GLOBALS, worker_index).integers(2**32))
    random.seed(value)
    np.random.seed(value)
    _owed_to_torch[:] = [value]
    seed_torch_if_owed()


def seed_torch_if_owed() -> None:
    """torch is imported late, if at all, and is seeded only then."""
    if _owed_to_torch and (torch := sys.modules.get("torch")):
        torch.manual_seed(_owed_to_torch.pop())


@contextmanager
def globals_preserved() -> Iterator[None]:
    """On the way out, put the process-wide generators back as they were."""
    torch, state = sys.modules.get("torch"), get_global_state()
    on_gpus = torch.cuda.get_rng_state_all() if torch and torch.cuda.is_initialized() else None
    try:
        yield
    finally:
        set_global_state(state)
        if torch and on_gpus:
            torch.cuda.set_rng_state_all(on_gpus)


def get_global_state() -> dict[str, Any]:
    """The state of the generators that `seed_globals` seeds."""
    version, words, spare = random.getstate()
    torch = sys.modules.get("torch")
    return {
        "random": [version, np.array(words, np.uint32), spare],
        "numpy": np.random.get_state(legacy=False),
        "torch": torch.get_rng_state().numpy() if torch else None,
    }


def set_global_state(state: Mapping[str, Any]) -> None:
    version, words, spare = state["random"]
    random.setstate((version, tuple(words.tolist()), spare))
    np.random.set_state(state["numpy"])
    if (torch := sys.modules.get("torch")) and state["torch"] is not None:
        torch.set_rng_state(torch.tensor(state["torch"]))
        _owed_to_torch.clear()
