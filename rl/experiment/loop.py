"""Training until a limit or a signal, recording each result and saving on the way."""

import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Any

from rl.checkpoints import CheckpointError
from rl.experiment._keeping import Keeper, can_save
from rl.experiment.limits import Limits, ends_run
from rl.experiment.progress import Progress, complain
from rl.experiment.results import RESULTS, ResultsFile
from rl.experiment.signals import StopSignals
from rl.experiment.spec import Experiment

if TYPE_CHECKING:
    from rl.experiment.events import EventFile
    from rl.training.trainer import Trainer

_SECONDS_BETWEEN_SAVES = 300


class WriteError(Exception):
    """The run's folder took no more, as when the disk is full."""


def _open_progress(limits: Limits) -> Progress:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    in_notebook = hasattr(shell, "kernel")
    in_terminal = sys.stdout.isatty() and os.environ.get("TERM") not in ("dumb", "unknown")
    if not (in_notebook or in_terminal):
        return Progress()
    from rl.experiment import live

    return live.NotebookProgress(limits) if in_notebook else live.LiveProgress(limits)


@dataclass(frozen=True)
class Control:
    """How the loop shows its progress, and what else than its limits ends it."""

    open_progress: Callable[[Limits], Progress] = _open_progress
    should_pause: Callable[[dict[str, Any]], bool] = lambda result: False
    on_second_signal: Callable[[], None] = lambda: None  # unless it raises, the process then ends


class Loop:
    """A result reaches the disk before its checkpoint, so a resumed run finds every line."""

    def __init__(
        self,
        trainer: "Trainer",
        experiment: Experiment,
        folder: Path,
        checkpoint: Path | None,
        control: Control | None = None,
    ) -> None:
        self.checkpoint = checkpoint
        self.last_result: dict[str, Any] | None = None
        self._trainer, self._experiment, self._folder = trainer, experiment, folder
        self._control = control or Control()
        self._keeper: Keeper | None = None
        self._recorded = self._saved = trainer.iteration
        self._saved_at = monotonic()

    def run(self) -> signal.Signals | None:
        """Return the signal that ended the run, if one did."""
        limits, control = self._experiment.stop, self._control
        with ExitStack() as stack:
            results = ResultsFile(self._folder / RESULTS, self._trainer.iteration)
            stack.callback(results.close)
            self.last_result = results.last_kept
            if can_save(self._trainer):
                with _as_write_error():
                    self._keeper = Keeper(self._trainer, self._experiment, self._folder)
            if self.last_result and self._is_last(self.last_result):
                return None
            events = self._open_events(stack)
            progress = stack.enter_context(closing(control.open_progress(limits)))

            def abandon() -> None:
                control.on_second_signal()
                progress.abandon()

            signals = stack.enter_context(StopSignals(progress.stopping, abandon))
            while not signals.received:
                try:
                    result = self._train(results, progress)
                except Exception as error:
                    if not signals.received:
                        raise
                    # A signal to the whole process group may have ended the workers too.
                    cause = str(error).strip().partition("\n")[0] or type(error).__name__
                    complain(f"the last iteration failed: {cause}")
                    return signals.received
                result = self._record(result, results, events)
                progress.show(result)
                if self._is_last(result):
                    break
                if self._save_is_due():
                    self._save(results, progress)
            self._save(results, progress)
            return signals.received

    def _is_last(self, result: dict[str, Any]) -> bool:
        return ends_run(self._experiment.stop, result) or self._control.should_pause(result)

    def _open_events(self, stack: ExitStack) -> "EventFile | None":
        if find_spec("tensorboardX") is None:
            return None
        from rl.experiment.events import EventFile

        steps = self._trainer._timesteps_total
        return stack.enter_context(closing(EventFile(self._folder, steps)))

    def _train(self, results: ResultsFile, progress: Progress) -> dict[str, Any]:
        try:
            return self._trainer.train()
        except Exception as failure:
            # After a NaN, the weights of the last checkpoint are the better ones to resume from.
            recorded = self._trainer.iteration == self._recorded
            try:
                if recorded and not isinstance(failure, FloatingPointError):
                    self._save(results, progress)
                elif self._keeper:
                    self._keeper.save_best()
            except Exception as error:
                complain(f"could not save the failed run: {error}")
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
        if self._keeper:
            with _as_write_error():
                self._keeper.consider(self.last_result)
        return self.last_result

    def _save_is_due(self) -> bool:
        if every := self._experiment.checkpoint.get("every"):
            return bool(self._recorded % every == 0)
        return monotonic() - self._saved_at >= _SECONDS_BETWEEN_SAVES

    def _save(self, results: ResultsFile, progress: Progress) -> None:
        if self._saved == self._recorded or not self._keeper:
            return
        with _as_write_error():
            results.sync()
            self.checkpoint = self._keeper.save()
        self._saved, self._saved_at = self._recorded, monotonic()
        progress.saved(self._saved)


@contextmanager
def _as_write_error() -> Iterator[None]:
    try:
        yield
    except (CheckpointError, OSError) as error:
        raise WriteError(str(error)) from error
