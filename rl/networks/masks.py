"""Which of a network's outputs an observation's `action_mask` rules out."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np

from rl import observations
from rl.errors import ConfigError
from rl.networks.distributions import IMPOSSIBLE, JointHead
from rl.networks.encoding import FlatEncoder, Leaf

if TYPE_CHECKING:
    from torch import Tensor


class ActionMask:
    """`sources` gives the column of an encoded row that allows each output, or -1 for none.

    `starts` gives the first output of each choice.
    """

    def __init__(self, sources: np.ndarray, starts: np.ndarray) -> None:
        self._is_free, self._sources, self._starts = sources < 0, np.maximum(sources, 0), starts

    def in_numpy(self, outputs: np.ndarray, encoded: np.ndarray) -> np.ndarray:
        return np.where(self._legal(encoded), outputs, np.float32(IMPOSSIBLE))

    def in_torch(self, outputs: Tensor, encoded: Tensor) -> Tensor:
        import torch

        sources, is_free = (
            torch.tensor(each, device=encoded.device) for each in (self._sources, self._is_free)
        )
        return outputs.masked_fill(~((encoded.index_select(1, sources) > 0) | is_free), IMPOSSIBLE)

    def to_act(self, outputs: np.ndarray, encoded: np.ndarray) -> np.ndarray:
        """As `in_numpy`, where something must be chosen."""
        if not np.logical_or.reduceat(self._legal(encoded), self._starts, 1).all():
            raise ValueError(
                f"an observation's {observations.MASK_KEY} allows no action, but the episode goes "
                "on; allow at least one value of each choice, such as one that does nothing"
            )
        return self.in_numpy(outputs, encoded)

    def _legal(self, encoded: np.ndarray) -> np.ndarray:
        return np.asarray((encoded[:, self._sources] > 0) | self._is_free)


def action_mask(
    encoder: FlatEncoder, space: gym.Space[Any], config: Mapping[str, Any]
) -> ActionMask | None:
    """None if there is no mask, or nothing but floats to choose."""
    path = observations.mask_path(encoder.space) if config.get("mask_actions", True) else None
    leaves = dict(observations.leaves(space))
    if path is None or all(isinstance(leaf, gym.spaces.Box) for leaf in leaves.values()):
        return None
    layout = JointHead(space)
    counts = {at: _counts(leaf) for at, leaf in leaves.items() if len(_counts(leaf))}
    flags = {leaf.path[1:]: _flags(leaf) for leaf in encoder.leaves if leaf.path[:1] == path}
    # A mask with the action's own keys may leave parts out. Any other covers them all, in order.
    masked = list(flags) if flags.keys() <= counts.keys() else list(counts)
    outputs = [i for at in masked for i in range(layout.size)[layout.outputs[at]]]
    given = [column for columns in flags.values() for column in columns]
    if len(given) != len(outputs):
        raise ConfigError(
            f"{observations.MASK_KEY} has {len(given)} flags, but the action space {space} has "
            f"{len(outputs)} Discrete and MultiDiscrete values; if it is no mask, set "
            "mask_actions to false"
        )
    sources = np.full(layout.size, -1)
    sources[outputs] = given
    starts = [
        layout.outputs[at].start + (counts[at].cumsum() - counts[at] if at in counts else np.r_[0])
        for at in leaves
    ]
    return ActionMask(sources, np.concatenate(starts).astype(np.intp))


def _counts(space: gym.Space[Any]) -> np.ndarray:
    if isinstance(space, gym.spaces.Discrete):
        return np.array([space.n])
    return space.nvec.ravel() if isinstance(space, gym.spaces.MultiDiscrete) else np.zeros(0)


def _flags(leaf: Leaf) -> range:
    columns = range(leaf.columns.start, leaf.columns.stop)
    if not len(counts := _counts(leaf.space)):
        return columns
    if (counts != 2).any():
        raise ConfigError(f"{observations.MASK_KEY} must hold zeros and ones, not {leaf.space}")
    return columns[1::2]  # each flag is encoded as a pair, for 0 and for 1
