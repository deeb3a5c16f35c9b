"""Writing a file that the user asked for."""

import os
from contextlib import suppress
from pathlib import Path

from rl.errors import ConfigError


def write(path: Path, content: bytes) -> None:
    """A failure leaves any earlier file as it was."""
    partial = path.parent / f".{path.name}.{os.getpid()}"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.exists() and not path.is_file():
            path.write_bytes(content)
        else:
            partial.write_bytes(content)
            partial.replace(path)
    except OSError as error:
        raise ConfigError(f"cannot write {path}: {error.strerror}") from error
    finally:
        with suppress(OSError):
            partial.unlink()
