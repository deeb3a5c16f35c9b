"""What a trainer puts into a checkpoint, and how it takes that back."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np

from rl import naming, observations, runtime
from rl.checkpoints import CheckpointError, Description, file, folders
from rl.checkpoints.description import from_manifest
from rl.rollout.worker import RolloutWorker

if TYPE_CHECKING:
    from rl.training.trainer import Trainer

_SECONDS_FOR_WORKERS = 10
# With other values here, weights of the same shapes would compute something else.
_DEFINING_SETTINGS = ("observation_filter", "model.fcnet_activation", "model.conv_filters")


def save(trainer: Trainer, folder: folders.PathLike, replay: bool) -> Path:
    trainer.optimizer.pause()
    state = _driver_state(trainer)
    state["remote_workers"] = _sampling_states(trainer.workers.remote_workers())
    state["replay"] = trainer.optimizer.save_replay() if replay else None
    env = trainer.config["env"]
    manifest = {
        "algorithm": _algorithm(type(trainer)).__name__,
        "iteration": trainer.iteration,
        "timesteps_total": trainer.optimizer.num_steps_sampled,
        "has_replay": state["replay"] is not None,
        "config": {**trainer.config, "env": naming.absolute(env) if isinstance(env, str) else env},
        "spaces": _spaces(trainer),
        **_recipe(type(trainer)),
    }
    return folders.add(folder, trainer.iteration, file.encode(manifest, state))


def restore(trainer: Trainer, path: folders.PathLike) -> None:
    path, manifest, state = folders.read(path, "manifest", "state")
    if problem := _mismatch(trainer, from_manifest(Path(path), manifest)):
        raise CheckpointError(f"{path} does not fit this trainer: {problem}")
    trainer.optimizer.pause()
    before = _driver_state(trainer)
    try:
        _set_driver_state(trainer, state)
        if state["replay"] is not None:
            trainer.optimizer.restore_replay(state["replay"])
    except BaseException as error:
        _set_driver_state(trainer, before)
        if not isinstance(error, Exception):
            raise
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise CheckpointError(f"{path} does not fit this trainer: {cause}") from error
    _restore_remote_workers(trainer, state["remote_workers"])
    trainer.workers.local_worker()._resume_sampling(state["local_worker"]["random"])


def _driver_state(trainer: Trainer) -> dict[str, Any]:
    return {
        "local_worker": trainer.workers.local_worker().get_state(),
        "optimizer": trainer.optimizer.save(),
        "trainer": {
            "iteration": trainer.iteration,
            "episodes_total": trainer._episodes_total,
            "time_total_s": trainer._time_total_s,
            "recent_episodes": trainer._history.get_state(),
            "state": trainer.state,
        },
    }


def _set_driver_state(trainer: Trainer, state: Mapping[str, Any]) -> None:
    """All that can be undone. The episodes under way cannot, so they are left."""
    trainer.workers.local_worker().set_state({**state["local_worker"], "random": None})
    trainer.optimizer.restore(state["optimizer"])
    own = state["trainer"]
    trainer._history.set_state(own["recent_episodes"])
    trainer.iteration, trainer.state = own["iteration"], own["state"]
    trainer._episodes_total, trainer._time_total_s = own["episodes_total"], own["time_total_s"]


def _sampling_states(workers: Sequence[Any]) -> list[Any]:
    """None for a worker that is dead or stuck: what has been learned must be saved regardless."""
    if not workers:
        return []
    api = runtime.current()
    calls = [worker.apply.remote(RolloutWorker._get_sampling_state) for worker in workers]
    api.wait(calls, num_returns=len(calls), timeout=_SECONDS_FOR_WORKERS)
    states: list[Any] = []
    for call in calls:
        try:
            states.append(api.get(call) if api.wait([call], timeout=0)[0] else None)
        except api.exceptions.RayError:
            states.append(None)
    if missing := states.count(None):
        warnings.warn(
            f"{missing} of {len(workers)} workers did not give their state; "
            "the checkpoint lacks only their random streams",
            RuntimeWarning,
            stacklevel=4,
        )
    return states


def _restore_remote_workers(trainer: Trainer, states: Sequence[Any]) -> None:
    """Workers beyond those saved keep their own random streams."""
    if not trainer.workers.remote_workers():
        return
    local, all_workers = trainer.workers.local_worker(), trainer.workers.remote_workers
    learned = runtime.current().put((local.get_weights(), local.get_filters()))
    by_place = dict(enumerate(states))
    trainer.workers.supervisor.gather(
        lambda w: [w.apply.remote(_resume, learned, by_place.get(all_workers().index(w)))]
    )


def _resume(worker: RolloutWorker, learned: tuple[Any, Any], state: Any) -> None:
    weights, filters = learned
    if state is not None:
        worker._set_sampling_state(state)
    worker.get_metrics()
    worker.set_weights(weights)
    worker.set_filters(filters)


def _mismatch(trainer: Trainer, saved: Description) -> str | None:
    if saved.algorithm != (ours := _algorithm(type(trainer)).__name__):
        return f"it was saved by {saved.algorithm}, and this is {ours}"
    for kind, space in _spaces(trainer).items():
        if saved.spaces[kind] != space:
            return f"its {kind} space is {saved.spaces[kind]}, and this env's is {space}"
    for key in _DEFINING_SETTINGS:
        theirs, own = _setting(saved.config, key), _setting(trainer.config, key)
        if theirs != own:
            return f"its {key} is {theirs!r}, and this trainer's is {own!r}"
    return None


def _setting(config: Any, dotted_key: str) -> Any:
    for key in dotted_key.split("."):
        config = config.get(key)
    return _in_lists(config)


def _in_lists(value: Any) -> Any:
    return [_in_lists(item) for item in value] if isinstance(value, list | tuple) else value


def _spaces(trainer: Trainer) -> dict[str, Any]:
    env = trainer.workers.local_worker().env
    return {"observation": _outline(env.observation_space), "action": _outline(env.action_space)}


def _outline(space: gym.Space[Any]) -> str:
    """What weights depend on. Bounds are left out, so that a policy can move to a like env."""
    kinds = ("Box", "Discrete", "MultiBinary", "MultiDiscrete")
    parts = []
    for path, leaf in observations.leaves(space):
        kind = next((k for k in kinds if isinstance(leaf, getattr(gym.spaces, k))), "Space")
        size: Any = getattr(leaf, "nvec", getattr(leaf, "n", leaf.shape))
        where = f"{'.'.join(path)}: " if path else ""
        parts.append(f"{where}{kind}({np.ravel(size).tolist()})")
    return ", ".join(parts)


def _algorithm(cls: type[Trainer]) -> type[Trainer]:
    """The class that `build_trainer` or `with_updates` made. A plain subclass counts as it."""
    return next(base for base in cls.__mro__ if "_hooks" in vars(base))


def _recipe(cls: type[Trainer]) -> dict[str, Any]:
    """A class of this library and a policy, if `cls` is no more than that; else `cls` itself."""
    from rl.training.trainer import Trainer

    for base in cls.__mro__:
        if vars(base).get("_hooks") != cls._hooks:
            break
        if base is Trainer or _is_built_in(base):
            own_policy = cls.default_policy is vars(base)["default_policy"]
            return {"trainer": base.__name__, "policy": None if own_policy else cls.default_policy}
    return {"trainer": cls, "policy": None}


def _is_built_in(cls: type[Trainer]) -> bool:
    module = sys.modules.get(f"rl.algorithms.{cls.__name__.lower()}")
    return module is not None and any(value is cls for value in vars(module).values())
