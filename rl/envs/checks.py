"""What an env returns, held to its spaces at every step. The usual case costs little."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from rl import observations
from rl.errors import ConfigError


class BadResult(TypeError, ValueError):
    """An env has returned something that it must not."""


class Breach(ValueError):
    """What is wrong with an observation, as the rest of a sentence."""

    def by(self, source: str) -> ValueError:
        return ValueError(f"{source} gave an observation {self}")


def row_maker(space: gym.Space[Any], rows: tuple[int, ...] = ()) -> Callable[[Any], Any]:
    """A function from an observation to what numpy assigns to a row. It may raise `Breach`.

    With `rows`, it takes a vector env's batch of so many observations, and gives their column.
    """
    if observations.parts(space) is None:
        return _leaf_maker(space, rows, "")
    make_parts = _parts_maker(space, rows, "")
    if not rows:
        return make_parts

    def make_column(batch: Any) -> np.ndarray:
        column = observations.zeros(space, rows[0])
        _write_fields(column, make_parts(batch))
        return column

    return make_column


def check_spaces(envs: Sequence[Any]) -> None:
    """The envs of one worker must be separate objects, whose rows fit the same columns."""
    for name in ("observation_space", "action_space"):
        for env in envs:
            space = getattr(env, name, None)
            if not isinstance(space, gym.Space):
                raise ConfigError(
                    f"env {type(env).__name__} must have a gymnasium space as {name}, not {space!r}"
                )
            if observations.outline(space) != observations.outline(getattr(envs[0], name)):
                raise ConfigError(
                    f"the envs of a worker differ in {name}: {getattr(envs[0], name)} and {space}"
                )
    refuse_shared(envs)


def refuse_shared(envs: Sequence[Any]) -> None:
    if len({id(getattr(env, "unwrapped", env)) for env in envs}) < len(envs):
        raise ConfigError(
            f"the env factory gave the same {type(envs[0]).__name__} object for several of "
            f"{len(envs)} envs; make a new one at each call, or set num_envs_per_worker to 1"
        )


def reset_result(env: object, result: Any) -> tuple[Any, Any]:
    if not (isinstance(result, tuple) and len(result) == 2):
        raise BadResult(f"{env}.reset() must return (observation, info), as in gymnasium")
    return result


def bad_step(env: object, result: Any) -> BadResult:
    given = f"{len(result)} values" if isinstance(result, Sequence) else repr(result)
    return BadResult(
        f"{env}.step() gave {given}, but must return the five of gymnasium: "
        "(observation, reward, terminated, truncated, info)"
    )


def one_number(env: object, name: str, value: Any) -> float:
    """A reward or a flag, which may come as an array or a tensor of one element."""
    array = np.asarray(value.item() if getattr(value, "shape", None) == () else value)
    if array.size != 1 or array.dtype.kind not in "biuf":
        raise BadResult(f"{env}.step() gave {value!r} as {name}, which must be one number")
    return float(array.item())


def numbers(env: object, name: str, values: Any, count: int, dtype: type) -> np.ndarray:
    """A copy of a vector env's rewards or flags."""
    array = np.asarray(values)
    if array.size != count or array.dtype.kind not in "biuf":
        raise BadResult(
            f"{env} gave {name} of shape {array.shape} and dtype {array.dtype}, "
            f"but must give one number for each of its {count} envs"
        )
    return array.astype(dtype).reshape(count)


def _parts_maker(space: gym.Space[Any], rows: tuple[int, ...], at: str) -> Callable[[Any], Any]:
    if (children := observations.parts(space)) is None:
        return _leaf_maker(space, rows, at)
    makers = [(key, _parts_maker(child, rows, f"{at}[{key!r}]")) for key, child in children]
    keys = {key for key, _ in children} if isinstance(space, gym.spaces.Dict) else None

    def make(value: Any) -> tuple[Any, ...]:
        if keys is None:
            fits = isinstance(value, tuple | list | np.ndarray) and len(value) == len(makers)
        else:
            fits = isinstance(value, Mapping) and value.keys() == keys
        if not fits:
            raise Breach(f"that {observations.mismatch(space, value, at)}")
        return tuple([make_part(value[key]) for key, make_part in makers])

    return make


def _leaf_maker(space: gym.Space[Any], rows: tuple[int, ...], at: str) -> Callable[[Any], Any]:
    blank = observations.zeros(space, 1)
    shape, dtype = (*rows, *blank.shape[1:]), blank.dtype
    sides = tuple(side for side in shape if side != 1)
    takes_int = not shape and dtype == np.int64
    where = f" at {at}" if at else ""
    wanted = f"its space is {space}" + "".join(f" for each of {count} envs" for count in rows)

    def make(value: Any) -> Any:
        kind = type(value)
        if kind is np.ndarray and value.shape == shape and value.dtype == dtype:
            return value
        if takes_int and kind in (int, np.int64):
            return value
        try:
            array = np.asarray(value)
        except ValueError:
            raise Breach(f"with rows of unequal length{where}, but {wanted}") from None
        if array.dtype.kind not in "biuf":
            raise Breach(f"that is not numbers{where}, but {value!r:.80}; {wanted}")
        if array.squeeze().shape != sides:
            raise Breach(f"of shape {array.shape}{where}, but {wanted}")
        if dtype.kind == "f":
            return array.astype(dtype).reshape(shape)
        with np.errstate(invalid="ignore"):
            cast = array.astype(dtype)
        if (lost := cast != array).any():
            raise Breach(
                f"with the value {array[lost][0]}{where}, which {dtype} cannot hold; {wanted}"
            )
        return cast.reshape(shape)

    return make


def _write_fields(column: np.ndarray, values: Any) -> None:
    if column.dtype.names is None:
        column[...] = values
    for name, part in zip(column.dtype.names or (), values, strict=False):
        _write_fields(column[name], part)
