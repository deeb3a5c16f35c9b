"""A gymnasium space as plain data, for a config that holds one."""

from typing import Any

import gymnasium as gym


def as_data(space: object) -> list[Any] | None:
    """Its kind and its arguments, which may be spaces in turn. None for anything else."""
    match space:
        case gym.spaces.Box():
            return ["Box", {"low": space.low, "high": space.high, "dtype": space.low.dtype.name}]
        case gym.spaces.Discrete():
            return ["Discrete", {"n": int(space.n), "start": int(space.start)}]
        case gym.spaces.MultiDiscrete():
            dtype = space.nvec.dtype.name
            return ["MultiDiscrete", {"nvec": space.nvec, "start": space.start, "dtype": dtype}]
        case gym.spaces.MultiBinary():
            return ["MultiBinary", {"n": space.n}]
        case gym.spaces.Dict():
            return ["Dict", {"spaces": list(space.spaces.items())}]
        case gym.spaces.Tuple():
            return ["Tuple", {"spaces": space.spaces}]
    return None


def from_data(kind: str, arguments: dict[str, Any]) -> gym.Space[Any]:
    if kind not in ("Box", "Discrete", "MultiDiscrete", "MultiBinary", "Dict", "Tuple"):
        raise ValueError(f"unknown kind of space {kind!r}")
    space: gym.Space[Any] = getattr(gym.spaces, kind)(**arguments)
    return space
