"""The arrays that a sampler fills, each indexed by [env, step]."""

from collections.abc import Iterator, Sequence

import numpy as np

from rl import observations
from rl.envs.creation import Env
from rl.rollout.filters import MeanStdFilter
from rl.sample_batch import SampleBatch

Columns = dict[str, np.ndarray]


def empty_columns(obs: np.ndarray, actions: np.ndarray, steps: int) -> Columns:
    """Room for `steps` steps, given one step's observations and actions."""
    shape = (len(obs), steps)
    return {
        "obs": over_time(obs, steps),
        "new_obs": over_time(obs, steps),
        "actions": over_time(actions, steps),
        "rewards": np.zeros(shape, np.float32),
        "terminateds": np.zeros(shape, bool),
        "truncateds": np.zeros(shape, bool),
        "dones": np.zeros(shape, bool),
        "infos": np.empty(shape, object),
        "eps_id": np.zeros(shape, np.int64),
        "t": np.zeros(shape, np.int64),
    }


def over_time(rows: np.ndarray, steps: int) -> np.ndarray:
    return np.zeros((len(rows), steps, *rows.shape[1:]), rows.dtype)


def refuse_non_finite(columns: Columns, envs: Sequence[Env], worker_index: int) -> None:
    """Raise for the earliest NaN or infinity. One pass serves a whole call."""
    # An `obs` that is not finite came from reset(), or else is an earlier `new_obs`.
    names = ("obs", "actions", "new_obs", "rewards")
    finite = np.stack([observations.finite_rows(columns[name], 2).T for name in names], 1)
    if finite.all():
        return
    t, kind, index = np.argwhere(~finite)[0]
    value, step = columns[names[kind]][index, t], f"step {columns['t'][index, t]} of an episode"
    what = (
        "reset() gave an observation",
        f"at {step} the policy gave an action",
        f"at {step} step() gave an observation",
        f"at {step} step() gave a reward",
    )[kind]
    if value.dtype.names:
        paths = (path for path, _ in observations.leaves(envs[0].observation_space))
        path = next(p for p in paths if not np.isfinite(observations.field(value, p)).all())
        what, value = f"{what} with a part {'.'.join(path)!r}", observations.field(value, path)
    raise FloatingPointError(
        f"worker {worker_index}, env {index} ({envs[index]}): "
        f"{what} that is not finite: {np.array2string(np.asarray(value), threshold=20)}"
    )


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
        rows = SampleBatch({name: column[index] for name, column in columns.items()})
        for fragment in rows.split_by_episode():
            yield index, fragment
