"""A run's folder, which one process at a time may write."""

import errno
import fcntl
import json
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import metadata
from pathlib import Path

from rl import checkpoints
from rl.errors import ConfigError
from rl.experiment.results import RESULTS
from rl.experiment.spec import CONFIG, Experiment
from rl.training._output import write_atomically

BEST, SWEEP = "best", "sweep.json"

_TRIALS = f"00[1-9]*/{CONFIG}"
_LOCK = ".lock"
_VERSIONS = "versions.json"
_PACKAGES = ("miniray", "ray", "torch", "numpy", "gymnasium", "safetensors")


@contextmanager
def new_run(folder: Path) -> Iterator[None]:
    """Make and hold `folder`. A run that ends before its first result leaves nothing behind."""
    with _writing(folder):
        _refuse_a_run(folder)
        new_folders = [path for path in (folder, *folder.parents) if not path.exists()]
        folder.mkdir(parents=True, exist_ok=True)
        others = set(folder.iterdir())
    with _locked(folder):
        _refuse_a_run(folder)
        try:
            yield
        finally:
            with suppress(OSError):
                if not (folder / RESULTS).exists() or not (folder / RESULTS).stat().st_size:
                    ours = [folder / name for name in (RESULTS, _VERSIONS, CONFIG, _LOCK)]
                    for path in (*folder.glob(f"events.out.tfevents.*.{os.getpid()}"), *ours):
                        if path not in others:
                            path.unlink(missing_ok=True)
                    for path in new_folders:
                        path.rmdir()


@contextmanager
def earlier_run(folder: Path) -> Iterator[Path | None]:
    """Hold `folder`, and give its latest checkpoint. None means that it ended before the first."""
    with _writing(folder):
        if not holds_run(folder):
            raise ConfigError(f"{folder} holds no run to resume; --resume takes a run's folder")
    with _locked(folder):
        checkpoint = checkpoints.latest(folder)
        if checkpoint is None and (emptied := next(folder.glob("checkpoint_*"), None)):
            raise ConfigError(f"{emptied} holds no checkpoint; remove it to begin the run again")
        yield checkpoint


def holds_run(folder: Path) -> bool:
    return (folder / CONFIG).exists() or checkpoints.latest(folder) is not None


@contextmanager
def of_sweep(folder: Path, is_new: bool) -> Iterator[None]:
    with _writing(folder):
        if is_new:
            _refuse_a_run(folder, _TRIALS)
        folder.mkdir(parents=True, exist_ok=True)
    with _locked(folder):
        if is_new:
            _refuse_a_run(folder, _TRIALS)
        yield


def write_config(folder: Path, experiment: Experiment) -> None:
    write_text(folder / CONFIG, experiment.as_json())


def write_versions(folder: Path, runtime: str, iteration: int) -> None:
    """The versions that began the run, and under "resumed" those of each later process."""
    versions = {"python": platform.python_version(), "platform": platform.platform()}
    for package in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    versions["runtime"] = runtime
    record: object = versions
    with suppress(AttributeError, OSError, ValueError):
        first = json.loads((folder / _VERSIONS).read_bytes())
        first.setdefault("resumed", []).append({"after_iteration": iteration, **versions})
        record = first
    write_json(folder / _VERSIONS, record)


def write_json(path: Path, value: object) -> None:
    write_text(path, json.dumps(value, indent=2) + "\n")


def _refuse_a_run(folder: Path, inner: str = f"{BEST}/checkpoint_*") -> None:
    """`inner` matches what the new run would write over in folders further down."""
    for pattern in (RESULTS, CONFIG, SWEEP, _VERSIONS, "checkpoint_*"):
        if found := next(folder.glob(pattern), None):
            raise ConfigError(
                f"{folder} already holds a run ({found.name}); choose another folder, "
                f"or continue it with --resume {folder} (in Python, resume=True)"
            )
    if found := next(folder.glob(inner), None):
        raise ConfigError(f"{found} is in the way of this run's own files; choose another folder")


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    # A POSIX lock ends with its process, however that ends, and a forked child does not keep it.
    with _writing(folder):
        file = (folder / _LOCK).open("ab")
    with file:
        try:
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            held = os.path.samestat(os.fstat(file.fileno()), (folder / _LOCK).stat())
        except OSError as error:  # other errors are those of a file system without locks
            held = error.errno not in (errno.EACCES, errno.EAGAIN, errno.ENOENT)
        if not held:
            raise ConfigError(f"{folder} is in use: another process is training in it")
        yield


def write_text(path: Path, text: str) -> None:
    with _writing(path):
        write_atomically(path, text.encode(errors="backslashreplace"), durable=True)


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ConfigError(f"cannot write {path}: {error.strerror}") from error
