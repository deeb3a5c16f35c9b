"""Independent random streams, all derived from one seed."""

import random
import sys
from enum import IntEnum

import numpy as np


class Stream(IntEnum):
    WEIGHTS = 0
    ACTIONS = 1
    ENVS = 2
    MINIBATCHES = 3
    GLOBALS = 4


def generator(seed: int | None, stream: Stream, *indices: int) -> np.random.Generator:
    """The generator for `stream` of the worker, or worker and env, that `indices` name."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(int(stream), *indices)))


def seed_globals(seed: int, worker_index: int) -> None:
    """Seed the process-wide generators, which a user's env or policy may draw from."""
    value = int(generator(seed, Stream.GLOBALS, worker_index).integers(2**32))
    random.seed(value)
    np.random.seed(value)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(value)
