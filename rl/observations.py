"""Observations as one array: a Dict or Tuple space is a structured dtype, a field for each part."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from rl.errors import ConfigError

Path = tuple[str, ...]


def parts(space: gym.Space[Any]) -> list[tuple[Any, gym.Space[Any]]] | None:
    """The keys and subspaces of a Dict or Tuple space; None for any other."""
    if isinstance(space, gym.spaces.Dict):
        return list(space.spaces.items())
    if isinstance(space, gym.spaces.Tuple):
        return list(enumerate(space.spaces))
    return None


def leaves(space: gym.Space[Any], path: Path = ()) -> Iterator[tuple[Path, gym.Space[Any]]]:
    """Each space that has no parts, with the field names that lead to it."""
    if (children := parts(space)) is None:
        yield path, space
    else:
        for key, child in children:
            yield from leaves(child, (*path, str(key)))


def field(column: np.ndarray, path: Path) -> np.ndarray:
    for name in path:
        column = column[name]
    return column


def zeros(space: gym.Space[Any], rows: int) -> np.ndarray:
    return np.zeros(rows, _row_dtype(space))


def as_row(space: gym.Space[Any], observation: Any) -> Any:
    """The observation in the form that numpy assigns to a row. It is not checked."""
    if (children := parts(space)) is None:
        return observation
    return tuple(as_row(child, observation[key]) for key, child in children)


def as_column(space: gym.Space[Any], observations: Iterable[Any]) -> np.ndarray:
    """A row for each observation, whether as an env gave it or from another column."""
    observations = list(observations)
    column = zeros(space, len(observations))
    for index, observation in enumerate(observations):
        if isinstance(observation, np.void) and observation.dtype == column.dtype:
            column[index] = observation
        elif problem := mismatch(space, observation):
            raise ValueError(f"the observation {problem}")
        else:
            column[index] = as_row(space, observation)
    return column


def mismatch(space: gym.Space[Any], observation: Any, at: str = "") -> str | None:
    """How the observation's structure differs from the space's, as the rest of a sentence."""
    where = f" at {at}" if at else ""
    if (children := parts(space)) is None:
        if np.shape(observation) == space.shape:
            return None
        return f"has shape {np.shape(observation)}{where}, but its space is {space}"
    if isinstance(space, gym.spaces.Dict):
        if not isinstance(observation, Mapping):
            return f"is a {type(observation).__name__}{where}, but its space is {space}"
        if observation.keys() != space.spaces.keys():
            return f"has the keys {list(observation)}{where}, but its space is {space}"
    elif not isinstance(observation, Sequence | np.ndarray) or len(observation) != len(children):
        return f"is not a tuple of {len(children)}{where}, but its space is {space}"
    problems = (mismatch(child, observation[key], f"{at}[{key!r}]") for key, child in children)
    return next(filter(None, problems), None)


def finite_rows(column: np.ndarray, axes: int = 1) -> np.ndarray:
    """For each index into the first `axes` axes, whether all that lies there is finite."""
    if column.dtype.kind == "f":
        return np.asarray(np.isfinite(column).all(tuple(range(axes, column.ndim))))
    finite = np.ones(column.shape[:axes], bool)
    for name in column.dtype.names or ():
        finite &= finite_rows(column[name], axes)
    return finite


def _row_dtype(space: gym.Space[Any]) -> np.dtype[Any]:
    if children := parts(space):
        return np.dtype([(str(key), _row_dtype(child)) for key, child in children], align=True)
    if space.shape is None or space.dtype is None:
        raise ConfigError(f"unsupported observation space {space}: it has no fixed shape")
    return np.dtype((space.dtype, space.shape))
