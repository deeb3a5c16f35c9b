"""Writing a file that the user asked for."""

import os
import uuid
from contextlib import suppress
from pathlib import Path

from rl.errors import ConfigError


def write(path: Path, content: bytes) -> None:
    """A failure raises ConfigError, and leaves any earlier file as it was."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.exists() and not path.is_file():  # such as /dev/stdout, which must not be replaced
            path.write_bytes(content)
        else:
            write_atomically(path, content)
    except OSError as error:
        raise ConfigError(f"cannot write {path}: {error.strerror}") from error


def write_atomically(path: Path, content: bytes, *, durable: bool = False) -> None:
    """Write the file under another name and rename it, so that it is never seen half written.

    With `durable`, that holds after a power cut too.
    """
    partial = path.parent / f".{uuid.uuid4().hex}.partial"
    try:
        with partial.open("wb") as file:
            file.write(content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    finally:
        with suppress(OSError):
            partial.unlink()
