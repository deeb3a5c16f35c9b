"""Which checkpoints a run keeps: the last ones, and the best."""

import json
import shutil
import warnings
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from rl import checkpoints
from rl.checkpoints import folders
from rl.experiment._score import Score
from rl.experiment.folder import BEST, write_text
from rl.experiment.results import RESULTS, read_results
from rl.experiment.spec import Experiment
from rl.training import saving
from rl.training.trainer import Trainer

# Beside the best checkpoint, whose iteration a resumed run may have set aside.
_RESULT = "result.json"

# Writes a checkpoint into the folder that it is given, and returns its path. It can be pickled.
Snapshot = Callable[[Path], Path]
Result = dict[str, Any]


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
        root = Path(scratch)
        return copy_of(_save(trainer, root, replay), root, root.rglob("*"))


def _save(trainer: Trainer, folder: Path, replay: bool) -> Path:
    """A subclass's `save` need not know `replay`."""
    return Path(trainer.save(str(folder), **({"replay": True} if replay else {})))


def copy_of(checkpoint: Path, root: Path, contents: Iterable[Path]) -> Snapshot:
    """`contents` is the checkpoint, and what else a subclass has saved with it under `root`."""
    paths = sorted(contents, key=lambda path: path == checkpoint)  # it appears when all is there
    paths = [path for path in paths if path.is_file() and not path.match("generation-*")]
    files = {path.relative_to(root): path.read_bytes() for path in paths}
    return partial(_write, files, checkpoint.relative_to(root))


def _write(files: Mapping[Path, bytes], checkpoint: Path, folder: Path) -> Path:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        staged = folder / ".staged"
        staged.write_bytes(content)
        staged.replace(folder / name)
    return folder / checkpoint


def best_on_disk(folder: Path, score: Score, results: list[Result]) -> tuple[Path, Result] | None:
    """A run's best checkpoint, and its result. The run may have gone by another score so far."""
    found = []
    for note in (folder / BEST).glob(f"checkpoint_*/{_RESULT}"):
        found += [(checkpoint_of(folder / BEST, it), it) for it in read_results(note)]
    saved = {each.name for each in folder.glob("checkpoint_*")}
    found += [
        (path, it) for it in results if (path := checkpoint_of(folder, it)).parent.name in saved
    ]
    scored = [(path, result) for path, result in found if score.merit(result) and path.exists()]
    return max(scored, key=lambda each: score.merit(each[1]), default=None)


def checkpoint_of(folder: Path, result: Mapping[str, Any]) -> Path:
    return folders._path_of(folder, result["training_iteration"])


class Keeper:
    """The best iteration waits in memory for the next save, since most are soon overtaken."""

    def __init__(self, trainer: Any, experiment: Experiment, folder: Path) -> None:
        self._trainer, self._folder, self._settings = trainer, folder, experiment.checkpoint
        self._score = Score.for_(experiment)
        self._best: Mapping[str, Any] = {}
        self._unwritten: Snapshot | None = None
        if found := best_on_disk(folder, self._score, read_results(folder / RESULTS)):
            path, self._best = found
            if path.parents[1] == folder:
                self._unwritten = copy_of(path, folder, path.parent.rglob("*"))
                self.save_best()

    def consider(self, result: Mapping[str, Any]) -> None:
        if self._score.merit(result) > self._score.merit(self._best):
            self._best, self._unwritten = result, snapshot(self._trainer, with_workers=False)

    def save(self) -> Path:
        replay = self._settings.get("replay", False)
        if isinstance(self._trainer, Trainer):
            last = _save(self._trainer, self._folder, replay)
        else:
            last = snapshot(self._trainer, replay)(self._folder)
        if not checkpoints.latest(self._folder):
            warnings.warn(
                f"this run cannot be resumed: save() wrote {last}, not checkpoint_N/checkpoint-N",
                stacklevel=1,
            )
        self.save_best()
        if count := self._settings.get("keep"):
            folders.keep_last(self._folder, count)
        return last

    def save_best(self) -> None:
        if self._unwritten:
            best = self._unwritten(self._folder / BEST)
            self._unwritten = None
            write_text(best.with_name(_RESULT), json.dumps(self._best) + "\n")
            for earlier in list((self._folder / BEST).glob(f"checkpoint_*/{_RESULT}")):
                if earlier.parent != best.parent:
                    shutil.rmtree(earlier.parent)
