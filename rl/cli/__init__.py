"""The command line: `rl COMMAND`, or `python -m rl COMMAND`.

A command is a module here, with a docstring whose first line is its help, `add_arguments(parser)`
and `run(args)`, which returns the exit status. Each imports what is heavy only when it runs.
"""

import argparse
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from rl import runtime
from rl.errors import ConfigError, unknown

_COMMANDS = ("train", "evaluate", "export", "plot")

_BAD_INPUT, _INTERRUPTED = 2, 130


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status."""
    try:
        args = _parse(sys.argv[1:] if argv is None else argv)
        return int(args.run(args))
    except (ConfigError, ModuleNotFoundError) as error:
        print("rl: error:", *str(error).split(), file=sys.stderr)
        return _BAD_INPUT
    except KeyboardInterrupt:
        print("rl: interrupted", file=sys.stderr)
        return _INTERRUPTED
    finally:
        runtime.shutdown()


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ConfigError(message)


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    if argv and not argv[0].startswith("-") and argv[0] not in _COMMANDS:
        raise unknown("command", argv[0], _COMMANDS)
    parser = _Parser(prog="rl", description="Reinforcement learning on miniray or Ray.")
    commands = parser.add_subparsers(dest="command", required=True)
    for name in _COMMANDS:
        module = import_module(f"rl.cli.{name}")
        summary = (module.__doc__ or "").partition("\n")[0]
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        command.set_defaults(run=module.run)
        module.add_arguments(command)
    args, extra = parser.parse_known_args(argv)
    if extra and extra[0].startswith("-"):
        options = commands.choices[args.command]._option_string_actions
        raise unknown("option", extra[0].partition("=")[0], options)
    if extra:
        raise ConfigError(f"unexpected argument {extra[0]!r}")
    return args
