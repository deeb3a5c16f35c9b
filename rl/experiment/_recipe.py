"""How a run's trainer is made: anew, from its own checkpoint, or from another run's."""

from contextlib import ExitStack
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
    restarts: frozenset[str] = frozenset()  # adapted settings that go back to the config's value
    last_result: dict[str, Any] | None = None  # only with a checkpoint in the class's own format

    def make(self) -> Trainer:
        _plain.refuse_notes(self.config)
        if self.checkpoint is None:
            return class_of(self.algorithm)(self.config)
        if self.last_result is not None:
            return self._restore_own_format(self.checkpoint, self.last_result)
        cls = class_of(self.algorithm) if is_users(self.algorithm) else None
        # The checkpoint cannot hold objects, so those among the class's defaults are given again.
        overrides = merge(_plain.objects_in(cls.default_config) if cls else {}, self.config)
        return open_checkpoint(
            self.checkpoint,
            cls=cls,
            trust_code=self.trust_code,
            overrides=overrides,
            fork=self.is_fork,
            restarts=self.restarts,
        )

    def _restore_own_format(self, checkpoint: Path, result: dict[str, Any]) -> Trainer:
        with ExitStack() as unless_restored:
            trainer = unless_restored.enter_context(class_of(self.algorithm)(self.config))
            trainer.restore(str(checkpoint))
            if result:
                trainer._count_on_from(result)
            unless_restored.pop_all()
        return trainer
