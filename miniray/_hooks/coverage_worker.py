"""A worker's half of `coverage_driver`. With coverage off, none of it runs."""

from __future__ import annotations

import contextlib
import importlib
import json
import os
import pickle
import signal
import threading
import time
from collections.abc import Callable
from typing import Any

from miniray._hooks.coverage_driver import JOURNAL_VARIABLE

# Sent in place of SIGKILL. Hardly anyone else uses it, and it ends a process that has no handler.
SAVE_AND_DIE = signal.SIGVTALRM

_SAVE_EVERY_SECONDS = 0.1


def wanted() -> bool:
    return JOURNAL_VARIABLE in os.environ


def preload() -> None:
    """In a template, to spare each worker the import."""
    if wanted():
        importlib.import_module("coverage")


def start() -> Callable[[], None]:
    """Returns the function that saves what has been traced so far."""
    if wanted():
        with contextlib.suppress(FileNotFoundError):  # the runtime is ending
            return _Tracer(os.environ[JOURNAL_VARIABLE]).save
    return lambda: None


class _Tracer:
    def __init__(self, journal: str) -> None:
        import coverage

        self._fd = os.open(journal, os.O_WRONLY | os.O_APPEND)
        measurement: Any = coverage.Coverage(data_file=None, config_file=False)
        with open(journal, "rb") as file:
            measurement.config = pickle.load(file)
        measurement._warn = lambda *_, **__: None  # the driver gives the same warnings
        # Switching contexts empties the collector, so only the driver may do it.
        if measurement.config.dynamic_context:
            measurement.config.dynamic_context = None
            measurement.config.core = measurement.config.core or "ctrace"
        self._saved: dict[str, set[Any]] = {}
        measurement.start()
        self._collector = measurement._collector
        signal.signal(SAVE_AND_DIE, self._save_and_die)
        threading.Thread(target=self._save_often, name="miniray-coverage", daemon=True).start()

    def save(self) -> None:
        """Takes no lock, as a signal handler calls it. Saving a line twice is harmless."""
        grown = {
            file: entries.copy()
            for file, entries in self._collector.data.copy().items()
            if len(entries) != len(self._saved.get(file, ()))
        }
        if grown:
            new = {file: list(grown[file].difference(self._saved.get(file, ()))) for file in grown}
            record = json.dumps([new, self._collector.file_tracers.copy()])
            os.write(self._fd, f"\n{record}\n".encode())
            self._saved.update(grown)

    def _save_often(self) -> None:
        """For calls that are still running when coverage reports, or that end in a crash."""
        while True:
            time.sleep(_SAVE_EVERY_SECONDS)
            self.save()

    def _save_and_die(self, *_: object) -> None:
        try:
            self.save()
        finally:
            os.kill(os.getpid(), signal.SIGKILL)
