"""The commands `start`, `stop`, `status` and `stack`. Each module adds its own parsers."""

from __future__ import annotations

import argparse
import sys

from miniray._commands import keeping, looking
from miniray.exceptions import RayError


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="python -m miniray")
    commands = parser.add_subparsers(required=True)
    keeping.add_commands(commands)
    looking.add_commands(commands)
    options = parser.parse_args(arguments)
    try:
        options.command(options)
    except (OSError, ValueError, TypeError, RuntimeError, RayError) as error:
        print(f"miniray: {error}", file=sys.stderr)
        return 1
    return 0
