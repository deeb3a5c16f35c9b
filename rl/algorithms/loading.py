"""From a checkpoint alone to the trainer that wrote it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from rl import naming
from rl.algorithms.registry import trainer_class
from rl.checkpoints import CheckpointError, Description, describe
from rl.checkpoints.folders import PathLike
from rl.checkpoints.values import Code, Unsaved, by_name
from rl.config import merge
from rl.errors import ConfigError
from rl.optimizers.base import PolicyOptimizer
from rl.rollout.worker_set import WorkerSet
from rl.training.restoring import Opening
from rl.training.trainer import Trainer

_ON_THE_CPU_ALONE = {"device": "cpu", "num_learners": 1}


def load_trainer(
    path: PathLike, *, trust_code: bool = False, config_overrides: Mapping[str, Any] | None = None
) -> Trainer:
    """A trainer with the checkpoint's config under `config_overrides`, restored from it.

    A user's code that the checkpoint names is imported only with `trust_code`.
    """
    return open_checkpoint(path, cls=None, trust_code=trust_code, overrides=config_overrides or {})


def open_checkpoint(
    path: PathLike,
    *,
    cls: type[Trainer] | None,
    trust_code: bool,
    overrides: Mapping[str, Any],
    fork: bool = False,
    restarts: frozenset[str] = frozenset(),
) -> Trainer:
    """Like `load_trainer`. A `cls` takes the place of the class that the checkpoint names.

    With `fork`, the trainer is a new run that has only the checkpoint's agent. Its counters and
    schedules start at zero, its random streams come from its seed, and its memory is empty.
    `restarts` names settings, such as `kl_coeff`, whose adapted value gives way to the config's.
    """
    return _load(path, cls, trust_code, overrides, Opening(fork, restarts=restarts), {})


def load_to_act(
    path: PathLike, trust_code: bool, overrides: Mapping[str, Any] | None = None
) -> Trainer:
    """Like `load_trainer`, but on the CPU and with no actors. It acts, and cannot train.

    `overrides` also win over the checkpoint's `evaluation_config`.
    """
    hooks = {
        "make_workers": lambda _, env_creator, policy, config: WorkerSet(
            env_creator, policy, config
        ),
        "make_policy_optimizer": lambda workers, _: PolicyOptimizer(workers),
        "after_init": None,
    }
    overrides = merge(overrides or {}, {})
    for key, fixed in (("num_workers", 0), *_ON_THE_CPU_ALONE.items()):
        if overrides.pop(key, fixed) != fixed:
            raise ConfigError(f"{key} cannot be set: the policy acts in this process, on the CPU")
    if overrides:
        shadowed = {*describe(path).config["evaluation_config"], "num_envs_per_worker"}
        own = {key: value for key, value in overrides.items() if key in shadowed}
        overrides = merge({"evaluation_config": own}, overrides)
    overrides |= _ON_THE_CPU_ALONE
    return _load(path, None, trust_code, overrides, Opening(fork=False, only_acts=True), hooks)


def _load(
    path: PathLike,
    cls: type[Trainer] | None,
    trust_code: bool,
    overrides: Mapping[str, Any],
    opening: Opening,
    hooks: Mapping[str, Any],
) -> Trainer:
    saved = describe(path)
    needed = replace(saved, config=_blanked(saved.config, overrides))
    if cls is not None:
        config = _without_code_of(cls.default_config, needed.config)
        needed = replace(needed, config=config, trainer=saved.algorithm, policy=None)
    if unsaved := needed.unsaved:
        what = ", ".join(f"{key} ({kind})" for key, kind in unsaved.items())
        raise CheckpointError(
            f"{saved.path} could not store {what}. What has no importable name, such as a lambda "
            "or a local class, must be passed again from Python: make the trainer as before, "
            "and call its restore()"
        )
    if needed.users_code and not trust_code:
        raise CheckpointError(
            f"opening {saved.path} would import and run {', '.join(needed.users_code)}; "
            "if you trust that code, pass --trust-code (in Python, trust_code=True)"
        )
    config = _imported(needed.config)
    cls = cls or _class(saved, config)
    if hooks:
        cls = cls.with_updates(name=saved.algorithm, **hooks)
    trainer = cls(merge(config, overrides))
    trainer._opening = opening
    try:
        trainer.restore(saved.path)
    except BaseException:
        trainer.stop()
        raise
    trainer._opening = None
    return trainer


def _class(saved: Description, config: Mapping[str, Any]) -> type[Trainer]:
    if isinstance(saved.trainer, Code):
        own: type[Trainer] = naming.load(saved.trainer)
        return own
    base = Trainer if saved.trainer == Trainer.__name__ else trainer_class(str(saved.trainer))
    policy = _imported(saved.policy) or base.default_policy
    # As defaults, because a user's variant of an algorithm may have keys of its own.
    return base.with_updates(name=saved.algorithm, default_policy=policy, default_config=config)


def _without_code_of(defaults: Mapping[str, Any], config: Mapping[str, Any]) -> dict[str, Any]:
    """`config` without the functions and classes that a class has among its `defaults`."""
    kept = dict(config)
    for key in config.keys() & defaults.keys():
        if isinstance(config[key], Mapping) and isinstance(defaults[key], Mapping):
            kept[key] = _without_code_of(defaults[key], config[key])
        elif _stands_for(config[key], defaults[key]):
            del kept[key]
    return kept


def _stands_for(stored: Any, value: Any) -> bool:
    if isinstance(stored, list | tuple) and isinstance(value, list | tuple):
        return len(stored) == len(value) and all(map(_stands_for, stored, value))
    return isinstance(stored, Code | Unsaved) and stored == by_name(value)


def _blanked(config: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """`config` with None for all that `overrides` replaces, whose code is then not needed."""
    kept = dict(config)
    for key in config.keys() & overrides.keys():
        nested = isinstance(config[key], Mapping) and isinstance(overrides[key], Mapping)
        kept[key] = _blanked(config[key], overrides[key]) if nested else None
    return kept


def _imported(value: Any) -> Any:
    if isinstance(value, Code):
        return naming.load(value)
    if type(value) is dict:
        return {key: _imported(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_imported, value))
    return value
