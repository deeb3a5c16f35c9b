"""How a trainer differs from the one that wrote a checkpoint, and which differences matter."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from rl import observations
from rl.checkpoints import CheckpointError, Description
from rl.config import merge
from rl.envs.creation import preset_of
from rl.networks.features import is_image_stack
from rl.policy.base import DEFAULT_POLICY_ID

if TYPE_CHECKING:
    from rl.training.trainer import Trainer

# With other values here, weights of the same shapes would compute something else.
_DEFINING = ("observation_filter", "model.fcnet_activation", "model.conv_filters")
# These usually decide the weights' shapes, but a custom model may have no use for them.
_SHAPING = (
    "model.fcnet_hiddens",
    "model.use_lstm",
    "model.lstm_cell_size",
    "model.lstm_use_prev_action_reward",
    "model.vf_share_layers",
    "model.custom_options",
    "hiddens",
    "dueling",
    "actor_hiddens",
    "critic_hiddens",
    "twin_q",
)


class Comparison:
    def __init__(self, trainer: Trainer, saved: Description) -> None:
        self._trainer, self._saved = trainer, saved
        # An earlier release's config lacks the keys that have been added since.
        self._config = merge(trainer.default_config, saved.config)

    @property
    def has_new_seed(self) -> bool:
        return bool(self._config["seed"] != self._trainer.config["seed"])

    def changed(self, policy_id: str, keys: Iterable[str]) -> dict[str, tuple[Any, Any]]:
        """Those of the dotted `keys` that differ for this policy, each as (then, now)."""
        then, now = (_of_policy(each, policy_id) for each in (self._config, self._trainer.config))
        pairs = {key: (_setting(then, key), _setting(now, key)) for key in keys}
        return {key: pair for key, pair in pairs.items() if repr(pair[0]) != repr(pair[1])}

    def settings_to_adopt(self, refuse: bool) -> dict[str, Any]:
        """The checkpoint's values of the settings that decide what its agent sees and may do.

        Only those count that differ and have an effect. With `refuse`, any such is an error.
        """
        trainer = self._trainer
        spaces = [space for space, _ in trainer.workers.local_worker().spaces.values()]
        leaves = [leaf for space in spaces for _, leaf in observations.leaves(space)]
        has_effect = {
            "env_preset": preset_of(trainer.env_creator) is not None,
            "mask_actions": any(map(observations.mask_path, spaces)),
            "model.image_stacks": any(map(is_image_stack, leaves)),
        }
        settings: dict[str, Any] = {}
        for key in filter(has_effect.get, has_effect):
            if (theirs := _setting(self._config, key)) == _setting(trainer.config, key):
                continue
            if refuse:
                raise CheckpointError(
                    f"{self._saved.path} must keep its own {key}, "
                    "on which its agent's actions depend"
                )
            section, _, name = key.rpartition(".")
            settings |= {section: {name: theirs}} if section else {name: theirs}
        return settings

    def mismatch(self) -> str | None:
        """Why the trainer cannot take the checkpoint's weights, if that is plain beforehand."""
        saved, trainer = self._saved, self._trainer
        if saved.algorithm != (ours := algorithm_name(type(trainer))):
            return f"it was saved by {saved.algorithm}, and this is {ours}"
        theirs, own = _by_policy(saved.spaces), _by_policy(outline_spaces(trainer))
        if theirs.keys() != own.keys():
            return f"its policies are {', '.join(theirs)}, and this trainer's are {', '.join(own)}"
        for name, spaces in own.items():
            for kind in ("observation", "action"):
                if (space := theirs[name][kind]) != spaces[kind]:
                    return f"{_its(name)} {kind} space is {space}, and this env's is {spaces[kind]}"
        return next(self._differences(_DEFINING), None)

    def other_shapes(self) -> list[str]:
        """The settings that explain why the weights did not fit."""
        return list(self._differences(_SHAPING))

    def refuse_idle_settings(self) -> None:
        """Refuse a new value that would have no effect, because another setting overrules it."""
        for name in self._trainer.workers.local_worker().policies_to_train:
            config = _of_policy(self._trainer.config, name)
            for key, cause in _overruled(config).items():
                if self.changed(name, [key]):
                    raise CheckpointError(
                        f"a new {key} would have no effect on {self._saved.path}: {cause}"
                    )

    def _differences(self, keys: Iterable[str]) -> Iterator[str]:
        for name in self._trainer.workers.local_worker().policy_map:
            for key, (then, now) in self.changed(name, keys).items():
                yield f"{_its(name)} {key} is {then!r}, and this trainer's is {now!r}"


def outline_spaces(trainer: Trainer) -> dict[str, Any]:
    """The default policy's spaces if it is alone, or else every policy's under "policies"."""
    found = {
        name: {"observation": observations.outline(seen), "action": observations.outline(chosen)}
        for name, (seen, chosen) in trainer.workers.local_worker().spaces.items()
    }
    return found[DEFAULT_POLICY_ID] if found.keys() == {DEFAULT_POLICY_ID} else {"policies": found}


def algorithm_name(cls: type[Trainer]) -> str:
    """The name of the nearest class that `build_trainer` or `with_updates` made."""
    return next(base for base in cls.__mro__ if "_hooks" in vars(base)).__name__


def _overruled(config: Mapping[str, Any]) -> dict[str, str]:
    """The settings that another one overrules, each with advice on what to change instead."""
    keys = {
        "sgd_minibatch_size" if name == "sgd_batch_size" else name: name
        for name in config["optimizer"]
    }
    found = {
        key: f"optimizer.{name} takes its place; change that"
        for key, name in keys.items()
        if key in config and config[key] != config["optimizer"][name]
    }
    own_rates = [key for key in ("actor_lr", "critic_lr", "alpha_lr") if key in config]
    if config["lr_schedule"]:
        found["lr"] = "lr_schedule sets the learning rate; give lr_schedule=None as well"
    elif own_rates and all(config[key] is not None for key in own_rates):
        found["lr"] = f"{' and '.join(own_rates)} take its place; change those"
    return found


def _its(policy_id: str) -> str:
    return "its" if policy_id == DEFAULT_POLICY_ID else f"for policy {policy_id!r}, its"


def _of_policy(config: Mapping[str, Any], policy_id: str) -> dict[str, Any]:
    *_, own = config["multiagent"]["policies"].get(policy_id) or [{}]
    return merge(config, own or {})


def _setting(config: Any, dotted_key: str) -> Any:
    for key in dotted_key.split("."):
        config = config.get(key)
    return _plain(config)


def _plain(value: Any) -> Any:
    """One spelling for values that mean the same: lists for tuples, and 1 for 1.0."""
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, Mapping):
        return {key: _plain(value[key]) for key in sorted(value, key=str)}
    if hasattr(value, "tolist"):
        return _plain(value.tolist())
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _by_policy(spaces: dict[str, Any]) -> dict[str, Any]:
    return dict(spaces.get("policies", {DEFAULT_POLICY_ID: spaces}))
