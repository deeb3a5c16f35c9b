"""Sequences: runs of a batch's rows that are consecutive steps of one episode."""

from collections.abc import Iterator

import numpy as np

from rl.sample_batch import SampleBatch


def goes_on(batch: SampleBatch) -> np.ndarray:
    """For each row, whether the next is the following step of its episode."""
    follows = np.append(np.diff(batch["t"]) == 1, False)
    follows[batch.last_rows()] = False
    return follows


def begins(batch: SampleBatch) -> np.ndarray:
    """For each row, whether it is the first of a sequence."""
    return ~np.roll(goes_on(batch), 1)


def shuffled(
    batch: SampleBatch, is_first: np.ndarray, size: int, rng: np.random.Generator
) -> Iterator[SampleBatch]:
    """Minibatches of `size` rows, with the sequences in a random order and each in its own order.

    `is_first` marks each sequence's first row. One that straddles two minibatches becomes two.
    """
    sequence_of_row = np.cumsum(is_first) - 1
    new_place = rng.permutation(sequence_of_row[-1] + 1)
    order = np.argsort(new_place[sequence_of_row], kind="stable")
    for start in range(0, batch.count, size):
        rows = order[start : start + size]
        yield SampleBatch({name: column[rows] for name, column in batch.items()})
