"""How a run's trainer is made: anew, from its own checkpoint, or from another run's."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rl import naming
from rl.algorithms.loading import open_checkpoint
from rl.algorithms.registry import trainer_class
from rl.config import Config, merge
from rl.errors import ConfigError
from rl.experiment import _plain
from rl.experiment.spec import is_users
from rl.training.trainer import Trainer


def class_of(algorithm: Any) -> type[Trainer]:
    if not is_users(algorithm):
        return trainer_class(algorithm)
    cls = naming.load(algorithm) if isinstance(algorithm, str) else algorithm
    if not (isinstance(cls, type) and issubclass(cls, Trainer)):
        raise ConfigError(f"the algorithm {algorithm!r} is not a subclass of rl.Trainer")
    return cls


@dataclass(frozen=True)
class Recipe:
    algorithm: Any
    config: Config  # with a checkpoint, only what overrides the checkpoint's
    checkpoint: Path | None = None
    is_fork: bool = False
    trust_code: bool = False

    def make(self) -> Trainer:
        _plain.refuse_notes(self.config)
        if self.checkpoint is None:
            return class_of(self.algorithm)(self.config)
        cls = class_of(self.algorithm) if is_users(self.algorithm) else None
        # Whoever gives a class also gives the code in its defaults.
        overrides = merge(_plain.objects_in(cls.default_config) if cls else {}, self.config)
        return open_checkpoint(
            self.checkpoint,
            cls=cls,
            trust_code=self.trust_code,
            overrides=overrides,
            fork=self.is_fork,
        )
