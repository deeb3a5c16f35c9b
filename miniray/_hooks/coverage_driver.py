"""Bringing the lines that workers run into the driver's own coverage measurement.

Workers append what they have traced to a journal, and the driver adds the journal to its
collector whenever coverage is about to read that. So there are no data files to combine.
coverage.py has no public way to do this; `_collector` and `_inorout` are private to it.
"""

from __future__ import annotations

import contextlib
import copy
import json
import os
import pickle
import sys
import threading
from typing import Any

JOURNAL_VARIABLE = "MINIRAY_COVERAGE_JOURNAL"


class Journal:
    """A file of the workers' pickled configuration, followed by lines of JSON."""

    def __init__(self, measurement: Any) -> None:
        import tempfile

        self._collector = measurement._collector
        self._flush = self._collector.flush_data
        config = pickle.dumps(_config_for_workers(measurement))
        self._fd, self.path = tempfile.mkstemp(prefix="miniray-coverage-")
        self._offset = os.write(self._fd, config)
        self._lock = threading.RLock()
        self._collector.flush_data = self._merge_and_flush

    def _merge_and_flush(self) -> object:
        self._merge()
        return self._flush()

    def _merge(self) -> None:
        with self._lock:
            unread = os.pread(self._fd, os.fstat(self._fd).st_size - self._offset, self._offset)
            whole = unread[: unread.rfind(b"\n") + 1]
            self._offset += len(whole)
            for line in whole.split(b"\n"):
                with contextlib.suppress(ValueError):  # empty, or cut short by a SIGKILL
                    self._add(*json.loads(line))

    def _add(self, traced: dict[str, list[Any]], plugins: dict[str, str]) -> None:
        for file, entries in traced.items():
            found = self._collector.data.setdefault(file, set())
            found.update([tuple(each) if isinstance(each, list) else each for each in entries])
        self._collector.file_tracers.update(plugins)

    def close(self) -> None:
        self._collector.flush_data = self._flush
        self._merge()
        os.close(self._fd)
        with contextlib.suppress(FileNotFoundError):
            os.unlink(self.path)


def open_journal() -> Journal | None:
    """None unless coverage.py is measuring this process."""
    kind = getattr(sys.modules.get("coverage"), "Coverage", None)
    measurement = kind.current() if kind else None
    if measurement is None:
        return None
    try:
        return Journal(measurement)
    except (AttributeError, OSError) as error:
        print(f"miniray: coverage will not count lines run in workers: {error}", file=sys.stderr)
        return None


def _config_for_workers(measurement: Any) -> Any:
    """Takes the paths as coverage resolved them, since the working directory may have changed."""
    config, resolved = copy.copy(measurement.config), measurement._inorout
    folders = resolved.source_dirs if hasattr(resolved, "source_dirs") else resolved.source
    config.source, config.source_dirs = list(folders), []
    config.source_pkgs = list(resolved.source_pkgs)
    config.run_include, config.run_omit = list(resolved.include), list(resolved.omit)
    config.concurrency = [name for name in config.concurrency if name != "multiprocessing"]
    config.parallel = config.sigterm = False
    config.patch, config.debug = [], []
    return config
