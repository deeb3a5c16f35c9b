"""What a trainer puts into a checkpoint."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rl import naming, runtime
from rl.checkpoints import file, folders
from rl.rollout.worker import RolloutWorker
from rl.rollout.worker_set import SECONDS_FOR_STATE
from rl.training.comparison import algorithm_name, outline_spaces
from rl.training.restoring import driver_state, restore

if TYPE_CHECKING:
    from rl.training.trainer import Trainer

__all__ = ["encode", "restore", "save"]


def save(trainer: Trainer, folder: folders.PathLike, replay: bool) -> Path:
    return folders.add(folder, trainer.iteration, encode(trainer, replay))


def encode(trainer: Trainer, replay: bool, with_workers: bool = True) -> dict[str, Any]:
    """The tensors of a checkpoint. They are copies, so further training does not change them.

    Without `with_workers`, only the remote workers' random streams are left out.
    """
    trainer.optimizer.pause()
    trainer.workers.sync_wrappers()
    state = driver_state(trainer)
    workers = trainer.workers.remote_workers() if with_workers else []
    state["remote_workers"] = _sampling_states(workers)
    state["replay"] = trainer.optimizer.save_replay() if replay else None
    env = trainer.config["env"]
    manifest = {
        "algorithm": algorithm_name(type(trainer)),
        "iteration": trainer.iteration,
        "timesteps_total": trainer.optimizer.num_steps_sampled,
        "has_replay": state["replay"] is not None,
        "config": {**trainer.config, "env": naming.absolute(env) if isinstance(env, str) else env},
        "spaces": outline_spaces(trainer),
        **_recipe(type(trainer)),
    }
    # The replay memory is a copy already, and may be too large to have a third time.
    return {
        name: array if name.startswith("replay.") else array.copy()
        for name, array in file.encode(manifest, state).items()
    }


def _sampling_states(workers: Sequence[Any]) -> list[Any]:
    """None for a worker that is dead or stuck: what has been learned must be saved regardless."""
    if not workers:
        return []
    api = runtime.current()
    calls = [worker.apply.remote(RolloutWorker._get_sampling_state) for worker in workers]
    api.wait(calls, num_returns=len(calls), timeout=SECONDS_FOR_STATE)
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
            stacklevel=5,
        )
    return states


def _recipe(cls: type[Trainer]) -> dict[str, Any]:
    """How to make `cls` again.

    If it is a built-in trainer with at most another policy and config, that is the built-in's name
    and the policy. Otherwise it is `cls` itself.
    """
    for base in cls.__mro__:
        own = vars(base)
        if own.get("_hooks") != cls._hooks or own.get("_duties") != cls._duties:
            break
        if base.__bases__ == (object,) or _is_built_in(base):  # the first means `Trainer` itself
            own_policy = cls.default_policy is vars(base)["default_policy"]
            return {"trainer": base.__name__, "policy": None if own_policy else cls.default_policy}
    return {"trainer": cls, "policy": None}


def _is_built_in(cls: type[Trainer]) -> bool:
    module = sys.modules.get(f"rl.algorithms.{cls.__name__.lower()}")
    return module is not None and any(value is cls for value in vars(module).values())
