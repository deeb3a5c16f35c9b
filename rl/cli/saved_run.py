"""What the commands that use a trained policy share."""

import argparse
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rl.errors import EXTRA_PACKAGES, require
from rl.training._output import write

if TYPE_CHECKING:
    from rl.training.trainer import Trainer

__all__ = ["add_arguments", "opened", "write"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("checkpoint", metavar="DIR", type=Path, help="a run's folder, or one of its checkpoints")
    add("--trust-code", action="store_true", help="import the user's code that the run names")


@contextmanager
def opened(
    args: argparse.Namespace, overrides: Mapping[str, Any] | None = None
) -> Iterator["Trainer"]:
    """The trainer, with no actors. What an env prints meanwhile goes to stderr."""
    require("rl", *EXTRA_PACKAGES)
    from rl.algorithms.loading import load_to_act

    with (
        redirect_stdout(sys.stderr),
        load_to_act(args.checkpoint, args.trust_code, overrides) as trainer,
    ):
        yield trainer
