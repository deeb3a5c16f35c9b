"""What a trainer puts into a checkpoint, and how it takes that back."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rl import naming, observations, runtime
from rl.checkpoints import CheckpointError, Description, file, folders
from rl.checkpoints.description import from_manifest
from rl.envs.creation import preset_of
from rl.networks.features import is_image_stack
from rl.policy.base import DEFAULT_POLICY_ID
from rl.rollout.worker import RolloutWorker
from rl.rollout.worker_set import SECONDS_FOR_STATE, set_wrapper_statistics

if TYPE_CHECKING:
    from rl.training.trainer import Trainer

# With other values here, weights of the same shapes would compute something else.
_DEFINING_SETTINGS = ("observation_filter", "model.fcnet_activation", "model.conv_filters")


def save(trainer: Trainer, folder: folders.PathLike, replay: bool) -> Path:
    return folders.add(folder, trainer.iteration, encode(trainer, replay))


def encode(trainer: Trainer, replay: bool, with_workers: bool = True) -> dict[str, Any]:
    """The tensors of a checkpoint. Without workers it lacks only their random streams."""
    trainer.optimizer.pause()
    trainer.workers.sync_wrappers()
    state = _driver_state(trainer)
    workers = trainer.workers.remote_workers() if with_workers else []
    state["remote_workers"] = _sampling_states(workers)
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
    return file.encode(manifest, state)


def restore(trainer: Trainer, path: folders.PathLike) -> None:
    path, manifest, state = folders.read(path, "manifest", "state")
    saved = from_manifest(Path(path), manifest)
    with trainer._started_anew(_settings_to_adopt(trainer, saved)):
        if problem := _mismatch(trainer, saved):
            raise CheckpointError(f"{path} does not fit this trainer: {problem}")
        _take_state(trainer, path, state)


def _settings_to_adopt(trainer: Trainer, saved: Description) -> dict[str, Any]:
    """Those that decide what an agent sees and may do, where they differ and have an effect."""
    worker = trainer.workers.local_worker()
    spaces = [space for space, _ in worker.spaces.values()]
    leaves = [leaf for space in spaces for _, leaf in observations.leaves(space)]
    has_effect = {
        "env_preset": preset_of(trainer.env_creator) is not None,
        "mask_actions": any(map(observations.mask_path, spaces)),
        "model.image_stacks": any(map(is_image_stack, leaves)),
    }
    settings: dict[str, Any] = {}
    for key in filter(has_effect.get, has_effect):
        if (theirs := _setting(saved.config, key)) != _setting(trainer.config, key):
            section, _, name = key.rpartition(".")
            settings |= {section: {name: theirs}} if section else {name: theirs}
    return settings


def _take_state(trainer: Trainer, path: folders.PathLike, state: Mapping[str, Any]) -> None:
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
        "trainer": trainer._get_progress(),
    }


def _set_driver_state(trainer: Trainer, state: Mapping[str, Any]) -> None:
    """All that can be undone. The episodes under way cannot, so they are left."""
    trainer.workers.local_worker().set_state({**state["local_worker"], "random": None})
    trainer.optimizer.restore(state["optimizer"])
    trainer._set_progress(state["trainer"])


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


def _restore_remote_workers(trainer: Trainer, states: Sequence[Any]) -> None:
    """Workers beyond those saved keep their own random streams."""
    if not trainer.workers.remote_workers():
        return
    local, all_workers = trainer.workers.local_worker(), trainer.workers.remote_workers
    learned = runtime.current().put(
        (local.get_weights(), local.get_filters(), local._envs.get_statistics())
    )
    by_place = dict(enumerate(states))
    trainer.workers.supervisor.gather(
        lambda w: [w.apply.remote(_resume, learned, by_place.get(all_workers().index(w)))]
    )


def _resume(worker: RolloutWorker, learned: tuple[Any, Any, Any], state: Any) -> None:
    weights, filters, statistics = learned
    if state is not None:
        worker._set_sampling_state(state)
    worker.get_metrics()
    worker.set_weights(weights)
    worker.set_filters(filters)
    set_wrapper_statistics(worker, statistics)


def _mismatch(trainer: Trainer, saved: Description) -> str | None:
    if saved.algorithm != (ours := _algorithm(type(trainer)).__name__):
        return f"it was saved by {saved.algorithm}, and this is {ours}"
    theirs, own = _by_policy(saved.spaces), _by_policy(_spaces(trainer))
    if theirs.keys() != own.keys():
        return f"its policies are {', '.join(theirs)}, and this trainer's are {', '.join(own)}"
    for name, spaces in own.items():
        whose = "its" if name == DEFAULT_POLICY_ID else f"for policy {name!r}, its"
        for kind in ("observation", "action"):
            if (space := theirs[name][kind]) != spaces[kind]:
                return f"{whose} {kind} space is {space}, and this env's is {spaces[kind]}"
    for key in _DEFINING_SETTINGS:
        then, now = _setting(saved.config, key), _setting(trainer.config, key)
        if then != now:
            return f"its {key} is {then!r}, and this trainer's is {now!r}"
    return None


def _setting(config: Any, dotted_key: str) -> Any:
    for key in dotted_key.split("."):
        config = config.get(key)
    return _in_lists(config)


def _in_lists(value: Any) -> Any:
    return [_in_lists(item) for item in value] if isinstance(value, list | tuple) else value


def _spaces(trainer: Trainer) -> dict[str, Any]:
    """Those of the default policy, or else of all, under "policies"."""
    found = {
        name: {"observation": observations.outline(seen), "action": observations.outline(chosen)}
        for name, (seen, chosen) in trainer.workers.local_worker().spaces.items()
    }
    return found[DEFAULT_POLICY_ID] if found.keys() == {DEFAULT_POLICY_ID} else {"policies": found}


def _by_policy(spaces: dict[str, Any]) -> dict[str, Any]:
    return dict(spaces.get("policies", {DEFAULT_POLICY_ID: spaces}))


def _algorithm(cls: type[Trainer]) -> type[Trainer]:
    """The class that `build_trainer` or `with_updates` made. A plain subclass counts as it."""
    return next(base for base in cls.__mro__ if "_hooks" in vars(base))


def _recipe(cls: type[Trainer]) -> dict[str, Any]:
    """A class of this library and a policy, if `cls` is no more than that; else `cls` itself."""
    for base in cls.__mro__:
        own = vars(base)
        if own.get("_hooks") != cls._hooks or own.get("_duties") != cls._duties:
            break
        if base.__bases__ == (object,) or _is_built_in(base):
            own_policy = cls.default_policy is vars(base)["default_policy"]
            return {"trainer": base.__name__, "policy": None if own_policy else cls.default_policy}
    return {"trainer": cls, "policy": None}


def _is_built_in(cls: type[Trainer]) -> bool:
    module = sys.modules.get(f"rl.algorithms.{cls.__name__.lower()}")
    return module is not None and any(value is cls for value in vars(module).values())
