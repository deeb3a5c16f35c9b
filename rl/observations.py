"""Observations or actions as one array. Each part of a Dict or a Tuple is a field of it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from rl.errors import ConfigError

Path = tuple[str, ...]

MASK_KEY = "action_mask"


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


def zeros(space: gym.Space[Any], rows: int, what: str = "observation") -> np.ndarray:
    return np.zeros(rows, _row_dtype(space, what))


def as_row(space: gym.Space[Any], observation: Any) -> Any:
    """The observation in the form that numpy assigns to a row. It is not checked."""
    if (children := parts(space)) is None:
        return observation
    return tuple(as_row(child, observation[key]) for key, child in children)


def in_structure(space: gym.Space[Any], leaf_at: Callable[[Path], Any], path: Path = ()) -> Any:
    """Dicts and tuples like those of `space`, with `leaf_at(path)` for each leaf."""
    if (children := parts(space)) is None:
        return leaf_at(path)
    values = {key: in_structure(child, leaf_at, (*path, str(key))) for key, child in children}
    return values if isinstance(space, gym.spaces.Dict) else tuple(values.values())


def as_value(space: gym.Space[Any], rows: Any) -> Any:
    """A row as an env gives or takes it, or a column as a vector env does."""
    if parts(space) is None:
        return rows
    return in_structure(space, lambda path: field(rows, path).copy())


def as_column(
    space: gym.Space[Any], observations: Iterable[Any], what: str = "observation"
) -> np.ndarray:
    """A row for each observation, whether as an env gave it or from another column."""
    observations = list(observations)
    column = zeros(space, len(observations))
    for index, observation in enumerate(observations):
        if isinstance(observation, np.void) and observation.dtype == column.dtype:
            column[index] = observation
        elif problem := mismatch(space, observation):
            raise ValueError(f"the {what} {problem}")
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


def is_finite(column: np.ndarray) -> bool:
    if column.dtype.kind == "f":
        return bool(np.count_nonzero(np.isfinite(column)) == column.size)  # quicker than `all`
    return bool(finite_rows(column, 0))


def finite_rows(column: np.ndarray, axes: int = 1) -> np.ndarray:
    """For each index into the first `axes` axes, whether all that lies there is finite."""
    if column.dtype.kind == "f":
        return np.asarray(np.isfinite(column).all(tuple(range(axes, column.ndim))))
    finite = np.ones(column.shape[:axes], bool)
    for name in column.dtype.names or ():
        finite &= finite_rows(column[name], axes)
    return finite


def outline(space: gym.Space[Any]) -> str:
    """The kinds and sizes in a space. Without bounds, so that weights also fit a similar env."""
    kinds = ("Box", "Discrete", "MultiBinary", "MultiDiscrete")
    described = []
    for path, leaf in leaves(space):
        kind = next((k for k in kinds if isinstance(leaf, getattr(gym.spaces, k))), "Space")
        size: Any = getattr(leaf, "nvec", getattr(leaf, "n", leaf.shape))
        where = f"{'.'.join(path)}: " if path else ""
        described.append(f"{where}{kind}({np.ravel(size).tolist()})")
    return ", ".join(described)


def mask_path(space: gym.Space[Any]) -> Path | None:
    """Where the observations of `space` say which actions are legal."""
    has_mask = isinstance(space, gym.spaces.Dict) and MASK_KEY in space.spaces
    return (MASK_KEY,) if has_mask else None


def _row_dtype(space: gym.Space[Any], what: str) -> np.dtype[Any]:
    if children := parts(space):
        return np.dtype(
            [(str(key), _row_dtype(child, what)) for key, child in children], align=True
        )
    if space.shape is None or space.dtype is None:
        raise ConfigError(f"unsupported {what} space {space}: it has no fixed shape")
    return np.dtype((space.dtype, space.shape))
