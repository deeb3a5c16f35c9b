"""Where checkpoints lie in a folder, and how one gets there whole or not at all.

The latest checkpoint is the one saved last. That is usually the one of the highest iteration. A
save below that iteration begins a new generation, which outranks all before it. The generation is
the number in the name of an empty file beside the checkpoint, since copying changes file times.
"""

import os
import re
import secrets
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from rl.checkpoints import file
from rl.checkpoints.errors import CheckpointError
from rl.rules import integer

PathLike = str | os.PathLike[str]


def latest(folder: PathLike) -> Path | None:
    """The checkpoint that was saved last in a run's folder. Unfinished saves are not seen."""
    return next(reversed(_in_order(Path(folder).expanduser())), None)


def read(path: PathLike, *documents: str) -> list[Any]:
    """The file that `path` means, and then its documents.

    A damaged latest checkpoint is not passed over: that would lose progress unnoticed.
    """
    found = find(path)
    try:
        return [found, *file.read(found, *documents)]
    except CheckpointError as error:
        run = _in_order(found.parent.parent)
        if found not in run[1:]:
            raise
        earlier = run[run.index(found) - 1].parent
        raise CheckpointError(
            f"{error}. To use the one before it, {earlier}, move {found.parent} out of the folder"
        ) from error


def find(path: PathLike) -> Path:
    """The checkpoint that `path` means: itself, the one in it, or the latest of a run."""
    path = Path(path).expanduser()
    if os.path.isfile(path):
        return path
    if not os.path.isdir(path):
        raise CheckpointError(f"there is no checkpoint at {path}: no such file or folder")
    if newest := latest(path):
        return newest
    own = [each for each in path.glob("checkpoint-*") if each.name.partition("-")[2].isdigit()]
    if len(own) != 1:
        run = next(filter(latest, sorted(path.glob("*"))), None)
        hint = f" of its own; name one of the folders in it, such as {run}" if run else ""
        raise CheckpointError(f"{path} holds no checkpoint{hint}")
    return own[0]


def add(folder: PathLike, iteration: int, tensors: dict[str, np.ndarray]) -> Path:
    """Write a checkpoint aside, and give it its name with one rename."""
    folder = Path(folder).expanduser()
    path = _path_of(folder, iteration)
    staging = _aside(folder, "saving")
    try:
        new_folders = [each for each in (folder, *folder.parents) if not each.exists()]
        _remove_abandoned(folder)
        staging.mkdir(parents=True)
        staged = staging / path.name
        file.write(staged, tensors)
        # Some releases of safetensors make the file private, whatever the umask.
        with suppress(OSError):
            staged.chmod(staging.stat().st_mode & 0o666)
        exists = path.parent.exists()
        if exists:
            os.replace(staged, path)
        if generation := _next_generation(folder, iteration):
            (path.parent if exists else staging).joinpath(f"generation-{generation}").touch()
        if exists:
            _sync(path.parent)
        else:
            _sync(staging)
            os.replace(staging, path.parent)
        for changed in (folder, *(each.parent for each in new_folders)):
            _sync(changed)
    except OSError as error:
        raise CheckpointError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        shutil.rmtree(staging, ignore_errors=True)
    return path


def keep_last(folder: PathLike, count: int) -> None:
    """Remove all but the last `count` checkpoints. Each loses its name before its files."""
    folder, count = Path(folder).expanduser(), integer(1).apply("count", count)
    _remove_abandoned(folder)
    for path in _in_order(folder)[:-count]:
        try:
            removed = path.parent.rename(_aside(folder, "removing"))
            _sync(folder)
            _remove(removed)
        except OSError as error:
            raise CheckpointError(f"cannot remove {path}: {error.strerror or error}") from error


def _path_of(folder: Path, iteration: int) -> Path:
    return folder / f"checkpoint_{iteration}" / f"checkpoint-{iteration}"


def _in_order(folder: Path) -> list[Path]:
    found = [
        path
        for path in folder.glob("checkpoint_*/checkpoint-*")
        if re.fullmatch(r"checkpoint_(\d+)/checkpoint-\1", "/".join(path.parts[-2:]))
    ]
    return sorted(found, key=_rank)


def _rank(path: Path) -> tuple[int, int]:
    """A checkpoint's generation and iteration."""
    marks = [each.name.partition("-")[2] for each in path.parent.glob("generation-*")]
    generation = max((int(mark) for mark in marks if mark.isdecimal()), default=0)
    return generation, int(path.name.partition("-")[2])


def _next_generation(folder: Path, iteration: int) -> int:
    generation, reached = _rank(last) if (last := latest(folder)) else (0, 0)
    return generation + (iteration < reached)


def _aside(folder: Path, purpose: str) -> Path:
    return folder / f".{purpose}-{os.getpid()}-{secrets.token_hex(4)}"


def _remove(folder: Path) -> None:
    """If `folder` is a link to a checkpoint elsewhere, only the link is removed."""
    if folder.is_symlink():
        folder.unlink()
    else:
        shutil.rmtree(folder)


def _sync(folder: Path) -> None:
    with suppress(OSError):  # not every file system can flush a folder
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _remove_abandoned(folder: Path) -> None:
    """Free the space of saves and removals whose process was killed."""
    for aside in folder.glob(".*-*"):
        if match := re.fullmatch(r"\.(?:saving|removing)-(\d{1,9})-[0-9a-f]{8}", aside.name):
            try:
                os.kill(int(match[1]), 0)
            except ProcessLookupError:
                with suppress(OSError):
                    _remove(aside)
            except PermissionError:
                pass
