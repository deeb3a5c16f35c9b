"""What a checkpoint says of its run, read without importing any of the run's code."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rl.checkpoints.errors import CheckpointError
from rl.checkpoints.folders import PathLike, read
from rl.checkpoints.values import Code, Unsaved
from rl.naming import CODE_KEYS

# This library's code that a checkpoint may name. It needs no trust, as it runs no user's code.
_BUILT_IN = {
    *(
        f"rl.algorithms.{name.lower()}:{name}Policy"
        for name in ("A2C", "APPO", "DDPG", "DQN", "Impala", "PPO", "SAC", "TD3")
    ),
    "rl.envs.samples:TwoCartPoles",
    "rl.envs.samples:positions_only",
}


@dataclass(frozen=True)
class Description:
    """In `config`, `trainer` and `policy`, code is a `Code` string, or `Unsaved` if nameless.

    `trainer` is a plain string for a class of this library, and `policy` is None for its own.
    """

    path: Path
    algorithm: str
    iteration: int
    timesteps_total: int
    has_replay: bool
    config: dict[str, Any]
    trainer: str | Unsaved
    policy: str | Unsaved | None
    spaces: dict[str, Any]

    @property
    def code(self) -> list[str]:
        """The names of all that making a trainer from this checkpoint would import."""
        names = [
            str(value)
            for keys, value in self._settings()
            if isinstance(value, Code) or (_imports(keys) and ":" in str(value))
            if isinstance(value, str)
        ]
        return list(dict.fromkeys(names))

    @property
    def users_code(self) -> list[str]:
        """Those of `code` that need to be trusted."""
        return [name for name in self.code if name not in _BUILT_IN]

    @property
    def unsaved(self) -> dict[str, str]:
        """What stood at each dotted key whose value could be neither stored nor named."""
        return {
            ".".join(keys): value.what
            for keys, value in self._settings()
            if isinstance(value, Unsaved)
        }

    def _settings(self) -> Iterator[tuple[tuple[str, ...], Any]]:
        yield from _leaves({"trainer": self.trainer, "policy": self.policy}, ())
        yield from _leaves(self.config, ())


def describe(path: PathLike) -> Description:
    """Check the checkpoint that `path` means, and tell what it is of."""
    return from_manifest(*read(path, "manifest"))


def from_manifest(path: Path, manifest: Any) -> Description:
    try:
        return Description(path, **manifest)
    except TypeError as error:
        raise CheckpointError(f"{path} has a manifest that is not valid: {error}") from error


def _imports(keys: tuple[str, ...]) -> bool:
    is_free_form = not {"env_config", "custom_options"}.isdisjoint(keys)
    return not is_free_form and not CODE_KEYS.isdisjoint(keys)


def _leaves(value: Any, keys: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    if isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if "env_wrappers" in keys:  # a wrapper's name may be the key of its keywords
                yield keys, key
            yield from _leaves(item, (*keys, str(key)))
    else:
        yield keys, value
