"""The arrays that a sampler fills, each indexed by [env, step]."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from rl import observations
from rl.envs.creation import Env
from rl.rollout.filters import MeanStdFilter
from rl.sample_batch import SampleBatch

Columns = dict[str, np.ndarray]

# The `t` of a place that holds no row: a vector env spent that step on a reset.
NO_ROW = -1
_MANY_ENVS = 128


def empty_columns(obs: np.ndarray, actions: np.ndarray, steps: int) -> Columns:
    """Room for `steps` steps, given one step's observations and actions."""
    shape = (len(obs), steps)
    return {
        "obs": over_time(obs, steps),
        "new_obs": over_time(obs, steps),
        "actions": over_time(actions, steps),
        "rewards": _zeros(shape, np.float32),
        "terminateds": _zeros(shape, bool),
        "truncateds": _zeros(shape, bool),
        "dones": _zeros(shape, bool),
        "infos": _zeros(shape, object),
        "eps_id": _zeros(shape, np.int64),
        "t": _zeros(shape, np.int64),
    }


def over_time(rows: np.ndarray, steps: int) -> np.ndarray:
    """Room for `steps` steps of a column, given one step's rows."""
    return _zeros((len(rows), steps, *rows.shape[1:]), rows.dtype)


def _zeros(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """With many envs, a step's rows lie together in memory, which makes writing them faster."""
    if shape[0] < _MANY_ENVS:
        return np.zeros(shape, dtype)
    return np.zeros((shape[1], shape[0], *shape[2:]), dtype).swapaxes(0, 1)


def refuse_non_finite(columns: Columns, envs: Sequence[Env], worker_index: int) -> None:
    """Raise for the earliest NaN or infinity. One pass serves a whole call."""
    # An `obs` that is not finite came from reset(), or else is an earlier `new_obs`.
    names = ("obs", "actions", "new_obs", "rewards")
    if all(observations.is_finite(columns[name]) for name in names):
        return
    finite = np.stack([observations.finite_rows(columns[name], 2).T for name in names], 1)
    t, kind, index = np.argwhere(~finite)[0]
    value, step = columns[names[kind]][index, t], f"step {columns['t'][index, t]} of an episode"
    what = (
        "reset() gave an observation",
        f"at {step} the policy gave an action",
        f"at {step} step() gave an observation",
        f"at {step} step() gave a reward",
    )[kind]
    env = envs[min(index, len(envs) - 1)]  # a vector env is one object
    raise FloatingPointError(f"worker {worker_index}, env {index} ({env}): {what}{flaw(value)}")


def flaw(row: Any) -> str:
    """The end of a sentence about a value that is not finite."""
    path = []
    while row.dtype.names:
        parts = (name for name in row.dtype.names if not observations.finite_rows(row[name], 0))
        path.append(next(parts))
        row = row[path[-1]]
    part = f" with a part {'.'.join(path)!r}" if path else ""
    return f"{part} that is not finite: {np.array2string(np.asarray(row), threshold=20)}"


def use_filtered(columns: Columns, observation_filter: MeanStdFilter) -> None:
    """Make `obs` what the policy saw, and within an episode `new_obs` what it saw next."""
    obs, raw = columns.pop("filtered"), columns["new_obs"]
    new_obs = observation_filter(raw.reshape(-1, *raw.shape[2:])).reshape(obs.shape)
    goes_on = ~columns["dones"][:, :-1]
    new_obs[:, :-1][goes_on] = obs[:, 1:][goes_on]
    columns["obs"], columns["new_obs"] = obs, new_obs


def split(columns: Columns) -> Iterator[tuple[int, SampleBatch]]:
    """Each env's index with each of its episode fragments."""
    for index in range(len(columns["obs"])):
        rows = flatten({name: column[index : index + 1] for name, column in columns.items()})
        for fragment in rows.split_by_episode():
            yield index, fragment


def flatten(columns: Columns) -> SampleBatch:
    """The rows, env by env."""
    flat = {name: column.reshape(-1, *column.shape[2:]) for name, column in columns.items()}
    if len(places := (flat["t"] != NO_ROW).nonzero()[0]) < len(flat["t"]):
        flat = {name: column.take(places, 0) for name, column in flat.items()}
    return SampleBatch._unchecked(flat)


def joined(parts: Sequence[Columns]) -> Columns:
    """The parts, one after another in time."""
    if len(parts) == 1:
        return parts[0]
    return {name: np.concatenate([part[name] for part in parts], 1) for name in parts[0]}


def hold_back(columns: Columns, count: int) -> Columns:
    """Take so many rows of the last step out of `columns`, and give them as a step of their own."""
    held = {name: column[:, -1:].copy() for name, column in columns.items()}
    first = np.flatnonzero(held["t"] != NO_ROW)[-count]
    held["t"][:first], columns["t"][first:, -1] = NO_ROW, NO_ROW
    return held
