"""Running the trials of a round side by side, within the runtime's CPUs."""

import threading
import traceback
from collections import deque
from collections.abc import Mapping
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from time import monotonic
from typing import Any

from rl import runtime
from rl.errors import ConfigError, suggestion
from rl.experiment import _runs
from rl.experiment import folder as folders
from rl.experiment._recipe import Recipe, class_of
from rl.experiment._sweep import table
from rl.experiment._sweep.record import FAILED, FINISHED, WAITING, Record
from rl.experiment._sweep.remote import Cancelled, RemoteTrainer, TrialActor
from rl.experiment._sweep.rounds import Turn
from rl.experiment.limits import REWARD, ends_run, reached
from rl.experiment.loop import Control
from rl.experiment.progress import Progress, format_reward
from rl.experiment.results import numbers_in
from rl.experiment.spec import Experiment
from rl.rules import NON_NEGATIVE

_ERROR = "error.txt"
_SECONDS_BETWEEN_REPORTS = 15
_MOST_THREADS = 1000


class _Latest(Progress):
    """Keeps a trial's last result, for the sweep to show."""

    result: Mapping[str, Any] | None = None

    def show(self, result: Mapping[str, Any]) -> None:
        self.result = result


class Trials:
    """Each running trial has an actor, and a thread here that runs the usual loop on it."""

    def __init__(self, record: Record, host: _runs.Host, planned: int) -> None:
        self.cancelled = threading.Event()
        self._record, self._host, self._planned = record, host, planned
        self._api = runtime.current()
        self._actor_class = runtime.actor_class(TrialActor)
        self._actors: dict[str, Any] = {}
        nodes = [node["Resources"] for node in self._api.nodes() if node["Alive"]]
        self.cpus = sum(node.get("CPU", 0) for node in nodes)
        self._largest_node = max(node.get("CPU", 0) for node in nodes)
        self._has_gpus = any(node.get("GPU") for node in nodes)
        if not self.cpus:
            raise ConfigError("a sweep needs a CPU for its trials, and the runtime has none")
        for experiment in record.experiments.values():
            if (asked := experiment.sweep.get("cpus_per_trial", 0)) > self._largest_node:
                most = f"no node has more than {self._largest_node:g}"
                raise ConfigError(f"cpus_per_trial is {asked:g}, and {most}")

    def side_by_side(self, name: str, trial: Experiment) -> int:
        return max(1, int(self.cpus // self._needs(name, trial)[0]))

    def _needs(self, name: str, trial: Experiment) -> tuple[float, dict[str, float]]:
        """The CPUs of a trial in all, and what its own actor reserves."""
        config = dict(trial.config)
        with suppress(ConfigError):  # the trial will say what is wrong
            config = class_of(trial.algorithm).default_config | config
        workers, each, learners = (
            float(value) if NON_NEGATIVE.accepts(value := config.get(key, 0)) else 0
            for key in ("num_workers", "num_cpus_per_worker", "num_learners")
        )
        usual = min(max(1, workers, learners), self._largest_node)
        total = max(
            self._record.experiments[name].sweep.get("cpus_per_trial", usual), workers * each
        )
        own = total - workers * each
        has_gpu = self._has_gpus and config.get("device", "cpu") != "cpu" and learners <= 1
        # Ray takes a fraction of a CPU only below one.
        return total, {"num_cpus": int(own) if own > 1 else own, "num_gpus": int(has_gpu)}

    def run(self, turns: list[Turn]) -> None:
        """Return when each has ended or paused, or once those under way have saved."""
        waiting, reported_at = deque(turns), monotonic()
        running: dict[Future[str], tuple[Turn, float, _Latest]] = {}
        with ThreadPoolExecutor(_MOST_THREADS, "rl-trial") as threads:
            try:
                while running or (waiting and not self.cancelled.is_set()):
                    while waiting and not self.cancelled.is_set():
                        entry = waiting[0].entry
                        trial = self._record.experiment_of(entry)
                        cpus, options = self._needs(entry.experiment, trial)
                        used = sum(each for _, each, _ in running.values())
                        if running and used + cpus > self.cpus + 1e-9:
                            break
                        turn, latest = waiting.popleft(), _Latest()
                        future = threads.submit(self._train, turn, trial, options, latest)
                        running[future] = turn, cpus, latest
                    for future in wait(running, 1, FIRST_COMPLETED).done:
                        turn, _, latest = running.pop(future)
                        self._note_end(turn, future, latest)
                    if monotonic() - reported_at >= _SECONDS_BETWEEN_REPORTS:
                        reported_at = monotonic()
                        for turn, _, latest in running.values():
                            self._report(turn, "running" if latest.result else "starting", latest)
            except BaseException:
                self.cancelled.set()
                for actor in list(self._actors.values()):
                    self._api.kill(actor)
                raise

    def _train(
        self, turn: Turn, trial: Experiment, options: dict[str, float], latest: _Latest
    ) -> str:
        """On a thread. Returns the trial's new status."""
        name, folder = turn.entry.folder, self._record.folder / turn.entry.folder

        def make_trainer(recipe: Recipe) -> RemoteTrainer:
            self._actors[name] = self._actor_class.options(**options).remote()
            return RemoteTrainer(self._actors[name], recipe, self.cancelled)

        def should_pause(result: Mapping[str, Any]) -> bool:
            return self.cancelled.is_set() or bool(reached(turn.pause_at, result))

        control = Control(lambda _: latest, should_pause)
        host = _runs.Host(
            self._host.runtime, self._host.trust_code, make_trainer, lambda _: None, control
        )
        try:
            (folder / _ERROR).unlink(missing_ok=True)
            if folders.holds_run(folder):
                ending = _runs.resume(trial, folder, host, replaces_limits=True)
            else:
                ending = _runs.begin(trial, folder, host)
        finally:
            if actor := self._actors.pop(name, None):
                self._api.kill(actor)
        if ending.write_error:
            raise ending.write_error
        latest.result = last = ending.last_result
        return FINISHED if last and ends_run(ending.experiment.stop, last) else WAITING

    def _note_end(self, turn: Turn, future: Future[str], latest: _Latest) -> None:
        entry, error = turn.entry, future.exception()
        if error is None:
            entry.status = future.result()
        elif not (isinstance(error, Cancelled) or self.cancelled.is_set()):
            cause = getattr(error, "cause", None) or error
            first_line = str(cause).strip().partition("\n")[0]
            entry.status, entry.error = FAILED, f"{type(cause).__name__}: {first_line}"
            folder = self._record.folder / entry.folder
            with suppress(OSError, ConfigError):
                folder.mkdir(exist_ok=True)
                folders.write_text(folder / _ERROR, "".join(traceback.format_exception(error)))
        self._record.write()
        self._report(turn, "paused" if entry.status == WAITING else entry.status, latest)

    def _report(self, turn: Turn, status: str, latest: _Latest) -> None:
        ended = sum(entry.status != WAITING for entry in self._record.entries)
        line = f"[{ended}/{self._planned}] {turn.entry.folder} {status}"
        if turn.entry.error:
            line += f": {turn.entry.error}"
        elif result := latest.result:
            line += f" at {result['timesteps_total']:,} steps"
            score = table.score_of(self._record)
            if (value := score.of(result)) is not None:
                line += f", score {format_reward(value)}"
            elif score.metric not in result and score.metric != f"evaluation.{REWARD}":
                line += f", no {score.metric}{suggestion(score.metric, numbers_in(result, '.'))}"
        self._host.say(line)
