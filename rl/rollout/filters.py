"""Observation filters: what stands between an env's observations and the policy."""

import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from rl import observations

State = dict[str, Any]

_VARIANCE_FLOOR = 1e-16


class NoFilter:
    """Passes observations on as they are. `space` is the space of what a filter gives."""

    def __init__(self, space: gym.Space[Any]) -> None:
        self.space = space

    def __call__(self, rows: np.ndarray, update: bool = False) -> np.ndarray:
        return rows

    def scaling(self) -> dict[observations.Path, tuple[np.ndarray, np.ndarray]]:
        """The mean and standard deviation of each normalised part, in that part's shape."""
        return {}

    def freeze(self) -> None:
        """From now on, learn nothing from observations, even when called with `update`."""

    def get_state(self) -> State:
        return {}

    def set_state(self, state: Mapping[str, Any]) -> None:
        if state:
            raise ValueError("the state is a MeanStdFilter's, but observation_filter is NoFilter")


class _Moments(NamedTuple):
    rows: int
    mean: np.ndarray
    squares: np.ndarray  # The sum of squared distances from the mean.

    def joined(self, other: "_Moments") -> "_Moments":
        """The moments of both sets of rows (Chan, Golub and LeVeque, 1979)."""
        if not (self.rows and other.rows):
            return self if self.rows else other
        rows, gap = self.rows + other.rows, other.mean - self.mean
        shift = gap * (other.rows / rows)
        squares = self.squares + other.squares + gap * shift * self.rows
        return _Moments(rows, self.mean + shift, squares)

    def as_state(self) -> State:
        return {"count": self.rows, "mean": self.mean.copy(), "squares": self.squares.copy()}


class MeanStdFilter(NoFilter):
    """Gives `(x - mean) / std` as float32, within ±`clip`, for each Box but those of pixels.

    It keeps apart what it has seen since `take_news`, so that the filters of several workers can
    be pooled with each observation counted once. With `keeps_mask`, an action mask stays as it is.
    """

    clip = 10.0
    _is_frozen = False

    def __init__(self, space: gym.Space[Any], keeps_mask: bool = False) -> None:
        mask = observations.mask_path(space) if keeps_mask else None
        super().__init__(_normalised_space(space, mask))
        self._parts: list[tuple[observations.Path, tuple[int, ...], slice]] = []
        self._kept: list[observations.Path] = []
        size = 0
        for path, leaf in observations.leaves(space):
            if isinstance(leaf, gym.spaces.Box) and _is_normalised(leaf) and path[:1] != mask:
                self._parts.append((path, leaf.shape, slice(size, size + leaf.low.size)))
                size += leaf.low.size
            else:
                self._kept.append(path)
        self._row = observations.zeros(self.space, 1)
        self._nothing = self._all = self._news = _Moments(0, np.zeros(size), np.zeros(size))

    @property
    def count(self) -> int:
        return self._all.rows

    @property
    def mean(self) -> np.ndarray:
        """For the numbers of the normalised parts, flattened and side by side."""
        return self._all.mean

    @property
    def std(self) -> np.ndarray:
        if self.count < 2:
            return np.ones_like(self.mean)
        return np.asarray(np.sqrt(np.maximum(self._all.squares / self.count, _VARIANCE_FLOOR)))

    def __call__(self, rows: np.ndarray, update: bool = False) -> np.ndarray:
        """A column of observations, filtered. With `update` they first join the statistics."""
        count = len(rows)
        numbers = np.empty((count, len(self.mean)))
        for path, _, columns in self._parts:
            numbers[:, columns] = observations.field(rows, path).reshape(count, -1)
        # The sampler reports a NaN; here it would spoil the statistics for good.
        if update and not self._is_frozen and np.isfinite(numbers).all():
            mean = numbers.sum(0) / count
            seen = _Moments(count, mean, np.square(numbers - mean).sum(0))
            self._all, self._news = self._all.joined(seen), self._news.joined(seen)
        numbers = np.minimum(np.maximum((numbers - self.mean) / self.std, -self.clip), self.clip)
        filtered = np.zeros((count, *self._row.shape[1:]), self._row.dtype)
        for path, shape, columns in self._parts:
            observations.field(filtered, path)[...] = numbers[:, columns].reshape(count, *shape)
        for path in self._kept:
            observations.field(filtered, path)[...] = observations.field(rows, path)
        return filtered

    def scaling(self) -> dict[observations.Path, tuple[np.ndarray, np.ndarray]]:
        mean, std = self.mean.copy(), self.std
        return {
            path: (mean[columns].reshape(shape), std[columns].reshape(shape))
            for path, shape, columns in self._parts
        }

    def freeze(self) -> None:
        self._is_frozen = True

    def get_state(self) -> State:
        return self._all.as_state()

    def set_state(self, state: Mapping[str, Any]) -> None:
        """Replace all that this filter has seen."""
        self._all, self._news = self._read(state), self._nothing

    def take_news(self) -> State:
        """The statistics of what has been seen since the last call."""
        news, self._news = self._news, self._nothing
        return news.as_state()

    def add_news(self, news: Mapping[str, Any]) -> None:
        self._all = self._all.joined(self._read(news))

    def catch_up(self, pooled: Mapping[str, Any]) -> None:
        """Take on pooled statistics, and keep what has been seen since `take_news`."""
        self._all = self._read(pooled).joined(self._news)

    def _read(self, state: Mapping[str, Any]) -> _Moments:
        if state.keys() != {"count", "mean", "squares"}:
            raise ValueError("observation_filter is MeanStdFilter, but the state is not one's")
        mean, squares = (np.array(state[key], np.float64) for key in ("mean", "squares"))
        if not mean.shape == squares.shape == self.mean.shape:
            raise ValueError(f"the filter's state is for {mean.size} numbers, not {self.mean.size}")
        return _Moments(int(state["count"]), mean, squares)


def make_filter(name: str, space: gym.Space[Any], keeps_mask: bool = False) -> NoFilter:
    if name == "NoFilter":
        return NoFilter(space)
    made = MeanStdFilter(space, keeps_mask)
    if not made.scaling():
        warnings.warn(
            f"observation_filter {name} changes nothing: {space} has only categories or pixels",
            stacklevel=1,
        )
    return made


def _is_normalised(box: gym.spaces.Box) -> bool:
    return not (box.dtype == np.uint8 and len(box.shape) > 1)


def _normalised_space(
    space: gym.Space[Any], kept: observations.Path | None = None
) -> gym.Space[Any]:
    if isinstance(space, gym.spaces.Dict):
        parts = space.items()
        return gym.spaces.Dict([(k, p if (k,) == kept else _normalised_space(p)) for k, p in parts])
    if isinstance(space, gym.spaces.Tuple):
        return gym.spaces.Tuple(map(_normalised_space, space.spaces))
    if isinstance(space, gym.spaces.Box) and _is_normalised(space):
        # Unbounded, because a CNN divides its input by a finite bound.
        return gym.spaces.Box(-np.inf, np.inf, space.shape, np.float32)
    return space
