"""A trial's trainer, in an actor.

Only the driver writes files. Results and checkpoints come back to it, so the nodes of a cluster
need no shared disk, and no trial outlives a killed driver to write into its folder.
"""

import json
import threading
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from rl import naming, runtime
from rl.envs.creation import as_env_creator, register_env
from rl.experiment import _keeping, _plain
from rl.experiment._keeping import Snapshot
from rl.experiment._recipe import Recipe
from rl.experiment.results import jsonable
from rl.experiment.spec import Experiment

_SECONDS_BETWEEN_LOOKS = 0.2
_SECONDS_TO_STOP = 30
_loading_code = threading.Lock()


class Cancelled(Exception):
    """The sweep was stopped while this trial was still starting."""


class TrialActor:
    def open(
        self, order: tuple[Recipe, naming.Parcel, dict[str, Any]], checkpoint: Snapshot | None
    ) -> tuple[Any, ...]:
        """`order` is one argument, so that an object in two of its parts arrives as one object."""
        recipe, code, envs = order
        code.unpack()
        for name, creator in envs.items():
            register_env(name, creator)
        with TemporaryDirectory() as scratch:
            path = checkpoint(Path(scratch)) if checkpoint else None
            trainer = replace(recipe, checkpoint=path).make()
        self._trainer = trainer
        config, can_save = _plain.plain(trainer.config), _keeping.can_save(trainer)
        return config, can_save, trainer.iteration, trainer._timesteps_total

    def train(self) -> str:
        return json.dumps(jsonable(self._trainer.train()), default=str)

    def iteration(self) -> int:
        return self._trainer.iteration

    def snapshot(self, replay: bool, with_workers: bool) -> Snapshot:
        return _keeping.snapshot(self._trainer, replay, with_workers)

    def stop(self) -> None:
        self._trainer.stop()


class RemoteTrainer:
    """As much of a trainer as a run needs."""

    def __init__(self, actor: Any, recipe: Recipe, cancelled: threading.Event) -> None:
        self._api, self._actor = runtime.current(), actor
        checkpoint = None
        if source := recipe.checkpoint:
            has_own_folder = source.parent.name.startswith("checkpoint_")
            contents = source.parent.rglob("*") if has_own_folder else [source]
            checkpoint = _keeping.copy_of(source, source.parent, contents)
        with _loading_code:
            order = recipe, *_code_for(recipe)
            opening = runtime.with_own_arrays(actor.open.remote)(order, checkpoint)
        while not self._api.wait([opening], timeout=_SECONDS_BETWEEN_LOOKS)[0]:
            if cancelled.is_set():
                raise Cancelled
        self.config, self.can_save, self.iteration, self._timesteps_total = self._api.get(opening)

    def train(self) -> dict[str, Any]:
        try:
            result: dict[str, Any] = json.loads(self._api.get(self._actor.train.remote()))
        except Exception:
            self.iteration = None  # unless the actor lives to say which
            with suppress(self._api.exceptions.RayError):
                self.iteration = self._api.get(self._actor.iteration.remote())
            raise
        self.iteration += 1
        return result

    def snapshot(self, replay: bool, with_workers: bool) -> Snapshot:
        taken: Snapshot = self._api.get(self._actor.snapshot.remote(replay, with_workers))
        return taken

    def __enter__(self) -> "RemoteTrainer":
        return self

    def __exit__(self, *exc_info: object) -> None:
        with suppress(self._api.exceptions.RayError):
            self._api.get(self._actor.stop.remote(), timeout=_SECONDS_TO_STOP)


def _code_for(recipe: Recipe) -> tuple[naming.Parcel, dict[str, Any]]:
    """What only the driver knows: its files, its names for objects, and the envs it registered."""
    _plain.refuse_notes(recipe.config)
    values = [leaf for _, leaf in _plain.leaves([recipe.algorithm, recipe.config])]
    envs = [recipe.config.get("env"), (recipe.config.get("evaluation_config") or {}).get("env")]
    creators = {env: as_env_creator(env) for env in envs if isinstance(env, str)}
    names = Experiment(recipe.algorithm, recipe.config).code()
    return naming.Parcel(names, filter(callable, values)), creators
