"""From a checkpoint alone to the trainer that wrote it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from rl import naming
from rl.algorithms.registry import trainer_class
from rl.checkpoints import CheckpointError, describe
from rl.checkpoints.folders import PathLike
from rl.checkpoints.values import Code
from rl.config import merge
from rl.optimizers.base import PolicyOptimizer
from rl.rollout.worker_set import WorkerSet
from rl.training.trainer import Trainer


def load_trainer(
    path: PathLike, *, trust_code: bool = False, config_overrides: Mapping[str, Any] | None = None
) -> Trainer:
    """A trainer with the checkpoint's config under `config_overrides`, restored from it.

    A user's code that the checkpoint names is imported only with `trust_code`.
    """
    return _load(path, trust_code, config_overrides or {}, {})


def load_to_act(path: PathLike, trust_code: bool) -> Trainer:
    """Like `load_trainer`, but on the CPU and with no actors. It acts, and cannot train."""
    hooks = {
        "make_workers": lambda _, env_creator, policy, config: WorkerSet(
            env_creator, policy, config
        ),
        "make_policy_optimizer": lambda workers, _: _Idle(workers),
        "after_init": None,
    }
    return _load(path, trust_code, {"device": "cpu", "num_learners": 1}, hooks)


class _Idle(PolicyOptimizer):
    def restore_replay(self, states: list[Any]) -> None:
        """Acting needs no memory."""


def _load(
    path: PathLike, trust_code: bool, overrides: Mapping[str, Any], hooks: Mapping[str, Any]
) -> Trainer:
    saved = describe(path)
    needed = replace(saved, config=_without(saved.config, overrides))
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
    cls = _class(saved.trainer)
    if not isinstance(saved.trainer, Code):
        policy = _imported(saved.policy) or cls.default_policy
        # As defaults, because a user's variant of an algorithm may have keys of its own.
        cls = cls.with_updates(name=saved.algorithm, default_policy=policy, default_config=config)
    if hooks:
        cls = cls.with_updates(name=saved.algorithm, **hooks)
    trainer: Trainer = cls(merge(config, overrides))
    asked = merge(trainer.config, {})
    try:
        trainer.restore(saved.path)
        for key in ("env_preset", "mask_actions", "model"):
            if key in overrides and trainer.config[key] != asked[key]:
                raise CheckpointError(
                    f"{saved.path} must keep its own {key}, on which its agent's actions depend"
                )
    except BaseException:
        trainer.stop()
        raise
    return trainer


def _class(name: Any) -> Any:
    if isinstance(name, Code):
        return naming.load(name)
    return Trainer if name == Trainer.__name__ else trainer_class(name)


def _without(config: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """`config` with None for all that `overrides` replaces."""
    kept = dict(config)
    for key in config.keys() & overrides.keys():
        nested = isinstance(config[key], Mapping) and isinstance(overrides[key], Mapping)
        kept[key] = _without(config[key], overrides[key]) if nested else None
    return kept


def _imported(value: Any) -> Any:
    if isinstance(value, Code):
        return naming.load(value)
    if type(value) is dict:
        return {key: _imported(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_imported, value))
    return value
