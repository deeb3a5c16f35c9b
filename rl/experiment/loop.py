"""Training until a limit or a signal, recording each result and saving on the way."""

import os
import signal
import sys
from contextlib import ExitStack, closing
from importlib.util import find_spec
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Any

from rl.checkpoints import CheckpointError
from rl.experiment.limits import Limits, ends_run
from rl.experiment.progress import Progress
from rl.experiment.results import RESULTS, ResultsFile
from rl.experiment.signals import StopSignals
from rl.experiment.spec import Experiment

if TYPE_CHECKING:
    from rl.experiment.events import EventFile
    from rl.training.trainer import Trainer

_SECONDS_BETWEEN_SAVES = 300


class WriteError(Exception):
    """The run's folder took no more, as when the disk is full."""


class Loop:
    """A result reaches the disk before its checkpoint, so a resumed run finds every line."""

    def __init__(
        self, trainer: "Trainer", experiment: Experiment, folder: Path, checkpoint: Path | None
    ) -> None:
        self.checkpoint = checkpoint
        self.last_result: dict[str, Any] | None = None
        self._trainer, self._experiment, self._folder = trainer, experiment, folder
        self._recorded = self._saved = trainer.iteration
        self._saved_at = monotonic()

    def run(self) -> signal.Signals | None:
        """Return the signal that ended the run, if one did."""
        limits = self._experiment.stop
        with ExitStack() as stack:
            results = ResultsFile(self._folder / RESULTS, self._trainer.iteration)
            stack.callback(results.close)
            self.last_result = results.last_kept
            if self.last_result and ends_run(limits, self.last_result):
                return None
            events = self._open_events(stack)
            progress = stack.enter_context(closing(_open_progress(limits)))
            signals = stack.enter_context(StopSignals(progress.stopping, progress.abandon))
            while not signals.received:
                try:
                    result = self._train(results, progress)
                except Exception as error:
                    if not signals.received:
                        raise
                    # A signal to the whole process group may have ended the workers too.
                    cause = str(error).strip().partition("\n")[0] or type(error).__name__
                    print(f"rl: the last iteration failed: {cause}", file=sys.stderr)
                    return signals.received
                result = self._record(result, results, events)
                progress.show(result)
                if ends_run(limits, result):
                    break
                if self._save_is_due():
                    self._save(results, progress)
            self._save(results, progress)
            return signals.received

    def _open_events(self, stack: ExitStack) -> "EventFile | None":
        if find_spec("tensorboardX") is None:
            return None
        from rl.experiment.events import EventFile

        steps = self._trainer.optimizer.num_steps_sampled
        return stack.enter_context(closing(EventFile(self._folder, steps)))

    def _train(self, results: ResultsFile, progress: Progress) -> dict[str, Any]:
        try:
            return self._trainer.train()
        except Exception as failure:
            # After a NaN, the weights of the last checkpoint are the better ones to resume from.
            recorded = self._trainer.iteration == self._recorded
            if recorded and not isinstance(failure, FloatingPointError):
                try:
                    self._save(results, progress)
                except Exception as error:
                    print(f"rl: could not save the failed run: {error}", file=sys.stderr)
            raise

    def _record(
        self, result: dict[str, Any], results: ResultsFile, events: "EventFile | None"
    ) -> dict[str, Any]:
        try:
            self.last_result = results.write(result)
            if events:
                events.write(self.last_result)
        except OSError as error:
            raise WriteError(f"cannot write in {self._folder}: {error.strerror}") from error
        self._recorded = self._trainer.iteration
        return self.last_result

    def _save_is_due(self) -> bool:
        if every := self._experiment.checkpoint.get("every"):
            return bool(self._recorded % every == 0)
        return monotonic() - self._saved_at >= _SECONDS_BETWEEN_SAVES

    def _save(self, results: ResultsFile, progress: Progress) -> None:
        if self._saved == self._recorded:
            return
        replay = self._experiment.checkpoint.get("replay", False)
        try:
            results.sync()
            self.checkpoint = Path(self._trainer.save(self._folder, replay=replay))
        except (CheckpointError, OSError) as error:
            raise WriteError(str(error)) from error
        self._saved, self._saved_at = self._recorded, monotonic()
        progress.saved(self._saved)


def _open_progress(limits: Limits) -> Progress:
    if not sys.stdout.isatty() or os.environ.get("TERM") in ("dumb", "unknown"):
        return Progress()
    from rl.experiment.live import LiveProgress

    return LiveProgress(limits)
