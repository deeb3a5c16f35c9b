"""What the commands that use a trained policy share."""

import argparse
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from rl.errors import EXTRA_PACKAGES, ConfigError, require

if TYPE_CHECKING:
    from rl.training.trainer import Trainer


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("checkpoint", metavar="DIR", type=Path, help="a run's folder, or one of its checkpoints")
    add("--trust-code", action="store_true", help="import the user's code that the run names")


@contextmanager
def opened(args: argparse.Namespace) -> Iterator["Trainer"]:
    """The trainer, with no actors. What an env prints meanwhile goes to stderr."""
    require("rl", *EXTRA_PACKAGES)
    from rl.algorithms.loading import load_to_act

    with redirect_stdout(sys.stderr), load_to_act(args.checkpoint, args.trust_code) as trainer:
        yield trainer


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
