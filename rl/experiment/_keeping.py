"""Which checkpoints a run keeps: the last ones, and the best."""

import shutil
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from rl import checkpoints
from rl.checkpoints import folders
from rl.experiment._score import Score
from rl.experiment.limits import has_enough_episodes
from rl.experiment.results import RESULTS, read_results
from rl.experiment.spec import Experiment
from rl.training import saving
from rl.training.trainer import Trainer

BEST = "best"

# Writes a checkpoint into the folder that it is given, and returns its path. It can be pickled.
Snapshot = Callable[[Path], Path]


def can_save(trainer: Any) -> bool:
    if not isinstance(trainer, Trainer):
        return bool(trainer.can_save)
    return hasattr(trainer, "workers") or type(trainer).save is not Trainer.save


def snapshot(trainer: Any, replay: bool = False, with_workers: bool = True) -> Snapshot:
    """The trainer as it is now. It may also be a sweep's `RemoteTrainer`."""
    if not isinstance(trainer, Trainer):
        taken: Snapshot = trainer.snapshot(replay, with_workers)
        return taken
    if type(trainer).save is Trainer.save:
        tensors = saving.encode(trainer, replay, with_workers)
        return partial(folders.add, iteration=trainer.iteration, tensors=tensors)
    with TemporaryDirectory() as scratch:
        return copy_of(Path(trainer.save(scratch, replay=replay)), Path(scratch))


def copy_of(checkpoint: Path, root: Path, with_neighbours: bool = True) -> Snapshot:
    """Its neighbours are the other files under `root`, which a subclass may have saved."""
    beside = root.rglob("*") if with_neighbours else [checkpoint]
    paths = sorted(beside, key=lambda path: path == checkpoint)  # it appears when all is there
    files = {path.relative_to(root): path.read_bytes() for path in paths if path.is_file()}
    return partial(_write, files, checkpoint.relative_to(root))


def _write(files: Mapping[Path, bytes], checkpoint: Path, folder: Path) -> Path:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        staged = folder / ".staged"
        staged.write_bytes(content)
        staged.replace(folder / name)
    return folder / checkpoint


class Keeper:
    """The best iteration waits in memory for the next save, since most are soon overtaken."""

    def __init__(self, trainer: Any, experiment: Experiment, folder: Path) -> None:
        self._trainer, self._folder, self._settings = trainer, folder, experiment.checkpoint
        self._score = Score.for_(experiment)
        self._unwritten: Snapshot | None = None
        self._best: tuple[bool, float] | None = None
        if kept := checkpoints.latest(folder / BEST):
            for result in read_results(folder / RESULTS):
                if kept.name == f"checkpoint-{result['training_iteration']}":
                    self._best = self._merit(result)

    def _merit(self, result: Mapping[str, Any]) -> tuple[bool, float] | None:
        """A mean of training's first few episodes is too lucky to count against a later one."""
        if (value := self._score.of(result)) is None:
            return None
        is_sound = has_enough_episodes(result) or not self._score.metric.startswith("episode_")
        return is_sound, self._score.sign * value

    def consider(self, result: Mapping[str, Any]) -> None:
        merit = self._merit(result)
        if merit and (self._best is None or merit > self._best):
            self._best, self._unwritten = merit, snapshot(self._trainer, with_workers=False)

    def save(self) -> Path:
        replay = self._settings.get("replay", False)
        if isinstance(self._trainer, Trainer):
            last = Path(self._trainer.save(self._folder, replay=replay))
        else:
            last = snapshot(self._trainer, replay)(self._folder)
        self.save_best()
        if count := self._settings.get("keep"):
            folders.keep_last(self._folder, count)
        return last

    def save_best(self) -> None:
        if self._unwritten:
            best = self._unwritten(self._folder / BEST)
            self._unwritten = None
            for other in set((self._folder / BEST).glob("checkpoint_*")) - set(best.parents):
                shutil.rmtree(other)
