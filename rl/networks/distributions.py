"""Action distributions: sampled in numpy by a head, and differentiated in torch.

`torch.distributions` is not used: its objects cost more than a small network's forward pass.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np

from rl import observations
from rl.errors import ConfigError

if TYPE_CHECKING:
    from torch import Tensor

HALF_LOG_2PI = 0.5 * math.log(2 * math.pi)
# The logit of a choice that cannot be made. It is finite, so that 0 times its log is 0.
IMPOSSIBLE = -1e9

_MOST_INTEGER_VALUES = 1000
_LEAST_FOR_ARRAY_LOGS = 256
# A Box that is wider than this has bounds only in name, such as the largest float.
_WIDEST_RANGE = 1e9


class Categorical:
    def __init__(self, logits: Tensor, first_action: int = 0) -> None:
        self._log_probs = logits.log_softmax(1)
        self._first_action = first_action

    def log_prob(self, actions: Tensor) -> Tensor:
        indices = actions.long() - self._first_action if self._first_action else actions.long()
        return self._log_probs.gather(1, indices.reshape(-1, 1)).squeeze(1)

    def entropy(self) -> Tensor:
        return -(self._log_probs.exp() * self._log_probs).sum(1)

    def kl(self, other: Categorical) -> Tensor:
        return (self._log_probs.exp() * (self._log_probs - other._log_probs)).sum(1)


class MultiCategorical:
    """Independent choices. `logits` is [row, choice, value], and actions count from `firsts`."""

    def __init__(self, logits: Tensor, firsts: np.ndarray) -> None:
        self._log_probs, self._firsts = logits.log_softmax(2), firsts

    def log_prob(self, actions: Tensor) -> Tensor:
        indices = actions.long().reshape(-1, len(self._firsts))
        indices = indices - indices.new_tensor(self._firsts)
        return self._log_probs.gather(2, indices.unsqueeze(2)).sum((1, 2))

    def entropy(self) -> Tensor:
        return -(self._log_probs.exp() * self._log_probs).sum((1, 2))

    def kl(self, other: MultiCategorical) -> Tensor:
        return (self._log_probs.exp() * (self._log_probs - other._log_probs)).sum((1, 2))


class DiagonalGaussian:
    def __init__(self, mean: Tensor, log_std: Tensor) -> None:
        self._mean, self._log_std = mean, log_std.expand_as(mean)
        self._inverse_std = (-log_std).exp()

    def log_prob(self, actions: Tensor) -> Tensor:
        z = (actions.reshape(self._mean.shape) - self._mean) * self._inverse_std
        return (-0.5 * z.square() - self._log_std - HALF_LOG_2PI).sum(1)

    def entropy(self) -> Tensor:
        return (self._log_std + (0.5 + HALF_LOG_2PI)).sum(1)

    def kl(self, other: DiagonalGaussian) -> Tensor:
        log_ratio = self._log_std - other._log_std
        z = (self._mean - other._mean) * other._inverse_std
        return (0.5 * ((2 * log_ratio).exp() + z.square() - 1) - log_ratio).sum(1)


class Joint:
    """The independent parts of a Tuple or Dict action, which the loss gets as one flat row."""

    def __init__(self, parts: Sequence[tuple[Any, slice]]) -> None:
        self._parts = parts

    def log_prob(self, actions: Tensor) -> Any:
        return sum(part.log_prob(actions[:, columns]) for part, columns in self._parts)

    def entropy(self) -> Any:
        return sum(part.entropy() for part, _ in self._parts)

    def kl(self, other: Joint) -> Any:
        pairs = zip(self._parts, other._parts, strict=True)
        return sum(ours.kl(theirs) for (ours, _), (theirs, _) in pairs)


class Head:
    """Reads a network's `size` outputs as a distribution, recorded in `record_size` numbers."""

    size: int
    record_size: int

    def initial_weights(self) -> dict[str, np.ndarray]:
        return {}

    def frame(self) -> tuple[np.ndarray, np.ndarray]:
        """For each output, the value to begin at and the unit to move in."""
        return np.zeros(self.size), np.ones(self.size)

    def act(
        self,
        weights: Mapping[str, np.ndarray],
        outputs: np.ndarray,
        rng: np.random.Generator | None,
        /,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Actions, greedy without `rng`, and the record of their distribution."""
        raise NotImplementedError

    def greedy(self, outputs: Tensor) -> Any:
        raise NotImplementedError

    def distribution(self, weights: Mapping[str, Tensor], outputs: Tensor, /) -> Any:
        return self.recorded(outputs)

    def recorded(self, record: Tensor) -> Any:
        raise NotImplementedError

    def for_loss(self, actions: np.ndarray) -> np.ndarray:
        return actions


class CategoricalHead(Head):
    """The outputs are the logits of a Discrete space."""

    def __init__(self, space: gym.spaces.Discrete[Any]) -> None:
        self.size = self.record_size = int(space.n)
        self._first_action = int(space.start)

    def act(
        self, weights: Mapping[str, np.ndarray], logits: np.ndarray, rng: np.random.Generator | None
    ) -> tuple[np.ndarray, np.ndarray]:
        scores = logits if rng is None else logits + _gumbel(rng, logits.shape)
        return scores.argmax(1) + self._first_action, logits

    def greedy(self, outputs: Tensor) -> Tensor:
        return outputs.argmax(1) + self._first_action

    def distribution(self, weights: Mapping[str, Tensor], logits: Tensor) -> Categorical:
        return self.recorded(logits)

    def recorded(self, record: Tensor) -> Categorical:
        return Categorical(record, self._first_action)


class MultiCategoricalHead(Head):
    """The outputs are the logits of one choice after another. Each has `counts` values."""

    def __init__(self, counts: np.ndarray, firsts: np.ndarray) -> None:
        self._shape, self._firsts = counts.shape, firsts.astype(np.int64).ravel()
        counts = counts.astype(np.int64).ravel()
        self.size = self.record_size = int(counts.sum())
        values = np.arange(counts.max())
        # Padded to [choice, value], so that one operation serves all the choices.
        self._is_padding = values >= counts[:, None]
        self._columns = np.where(self._is_padding, 0, (counts.cumsum() - counts)[:, None] + values)

    def act(
        self, weights: Mapping[str, np.ndarray], logits: np.ndarray, rng: np.random.Generator | None
    ) -> tuple[np.ndarray, np.ndarray]:
        scores = logits if rng is None else logits + _gumbel(rng, logits.shape)
        chosen = np.where(self._is_padding, -np.inf, scores[:, self._columns]).argmax(2)
        return (chosen + self._firsts).reshape(-1, *self._shape), logits

    def greedy(self, outputs: Tensor) -> Tensor:
        chosen = self._padded(outputs).argmax(2)
        return (chosen + chosen.new_tensor(self._firsts)).reshape(-1, *self._shape)

    def recorded(self, record: Tensor) -> MultiCategorical:
        return MultiCategorical(self._padded(record), self._firsts)

    def _padded(self, logits: Tensor) -> Tensor:
        import torch

        columns, is_padding = (
            torch.tensor(each, device=logits.device) for each in (self._columns, self._is_padding)
        )
        padded = logits.index_select(1, columns.flatten()).reshape(-1, *columns.shape)
        return padded.masked_fill(is_padding, IMPOSSIBLE)


class GaussianHead(Head):
    """The outputs are the mean over a Box. The spread is a weight, at first half of the range."""

    def __init__(self, space: gym.spaces.Box, weight: str = "log_std") -> None:
        self.size, self._shape, self._weight = math.prod(space.shape), space.shape, weight
        self.record_size = 2 * self.size
        low, high = (bound.astype(float).ravel() for bound in (space.low, space.high))
        is_bounded = high / 2 - low / 2 < _WIDEST_RANGE / 2
        self._middle, self._half_range = np.clip(0, low, high), np.ones(self.size)
        low, high = low[is_bounded], high[is_bounded]
        self._middle[is_bounded] = (low + high) / 2
        self._half_range[is_bounded] = np.where(high > low, (high - low) / 2, 1)

    def initial_weights(self) -> dict[str, np.ndarray]:
        return {self._weight: np.log(self._half_range)}

    def frame(self) -> tuple[np.ndarray, np.ndarray]:
        return self._middle, self._half_range

    def act(
        self, weights: Mapping[str, np.ndarray], mean: np.ndarray, rng: np.random.Generator | None
    ) -> tuple[np.ndarray, np.ndarray]:
        log_std, record = weights[self._weight], np.empty((len(mean), 2 * self.size), np.float32)
        record[:, : self.size], record[:, self.size :] = mean, log_std
        if rng is not None:
            mean = mean + np.exp(log_std) * rng.standard_normal(mean.shape, np.float32)
        return mean.reshape(len(mean), *self._shape), record

    def greedy(self, outputs: Tensor) -> Tensor:
        return outputs

    def distribution(self, weights: Mapping[str, Tensor], mean: Tensor) -> DiagonalGaussian:
        return DiagonalGaussian(mean, weights[self._weight])

    def recorded(self, record: Tensor) -> DiagonalGaussian:
        return DiagonalGaussian(record[:, : self.size], record[:, self.size :])


class JointHead(Head):
    """A head for each part of a Tuple or Dict, side by side. `outputs` says where, by path."""

    def __init__(self, space: gym.Space[Any]) -> None:
        self._space, leaves = space, dict(observations.leaves(space))
        if not leaves:
            raise ConfigError(f"unsupported action space {space}: it is empty")
        self._heads = {
            path: _leaf_head(leaf, ".".join(("log_std", *path))) for path, leaf in leaves.items()
        }
        self.outputs, self.size = _side_by_side({p: h.size for p, h in self._heads.items()})
        sizes = {path: head.record_size for path, head in self._heads.items()}
        self._records, self.record_size = _side_by_side(sizes)
        self._actions, _ = _side_by_side({p: math.prod(s.shape or ()) for p, s in leaves.items()})

    def initial_weights(self) -> dict[str, np.ndarray]:
        return {k: v for head in self._heads.values() for k, v in head.initial_weights().items()}

    def frame(self) -> tuple[np.ndarray, np.ndarray]:
        middles, units = zip(*(head.frame() for head in self._heads.values()), strict=True)
        return np.concatenate(middles), np.concatenate(units)

    def act(
        self,
        weights: Mapping[str, np.ndarray],
        outputs: np.ndarray,
        rng: np.random.Generator | None,
    ) -> tuple[np.ndarray, np.ndarray]:
        actions, records = observations.zeros(self._space, len(outputs)), []
        for path, head in self._heads.items():
            chosen, record = head.act(weights, outputs[:, self.outputs[path]], rng)
            observations.field(actions, path)[...] = chosen
            records.append(record)
        return actions, np.concatenate(records, 1)

    def greedy(self, outputs: Tensor) -> Any:
        return observations.in_structure(
            self._space, lambda path: self._heads[path].greedy(outputs[:, self.outputs[path]])
        )

    def distribution(self, weights: Mapping[str, Tensor], outputs: Tensor) -> Joint:
        return Joint(
            [
                (head.distribution(weights, outputs[:, self.outputs[path]]), self._actions[path])
                for path, head in self._heads.items()
            ]
        )

    def recorded(self, record: Tensor) -> Joint:
        return Joint(
            [
                (head.recorded(record[:, self._records[path]]), self._actions[path])
                for path, head in self._heads.items()
            ]
        )

    def for_loss(self, actions: np.ndarray) -> np.ndarray:
        parts = (observations.field(actions, path) for path in self._heads)
        return np.concatenate([part.reshape(len(part), -1) for part in parts], 1, dtype=np.float32)


def action_head(space: gym.Space[Any]) -> Head:
    return _leaf_head(space, "log_std") if observations.parts(space) is None else JointHead(space)


def _leaf_head(space: gym.Space[Any], log_std_name: str) -> Head:
    if isinstance(space, gym.spaces.Discrete):
        return CategoricalHead(space)
    if isinstance(space, gym.spaces.MultiDiscrete):
        return MultiCategoricalHead(space.nvec, space.start)
    if isinstance(space, gym.spaces.MultiBinary):
        return MultiCategoricalHead(np.full(space.shape, 2), np.zeros(space.shape))
    if not isinstance(space, gym.spaces.Box):
        raise ConfigError(
            f"unsupported action space {space}: use Box, Discrete, MultiDiscrete or "
            "MultiBinary, or a Dict or Tuple of those"
        )
    if np.issubdtype(space.dtype, np.floating):
        return GaussianHead(space, log_std_name)
    counts = space.high.astype(float) - space.low + 1
    if counts.max() > _MOST_INTEGER_VALUES:
        raise ConfigError(
            f"unsupported action space {space}: a Box of integers may have at most "
            f"{_MOST_INTEGER_VALUES} values in each place; use a Box of floats"
        )
    return MultiCategoricalHead(counts, space.low)


def _gumbel(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    if math.prod(shape) < _LEAST_FOR_ARRAY_LOGS:
        return rng.gumbel(size=shape)
    # These are the same draws, but `rng.gumbel` is slow: it takes its logs one at a time.
    return np.asarray(-np.log(1e-300 - np.log(1 - rng.random(shape))))


def _side_by_side(sizes: Mapping[Any, int]) -> tuple[dict[Any, slice], int]:
    slices, end = {}, 0
    for key, size in sizes.items():
        slices[key], end = slice(end, end + size), end + size
    return slices, end
