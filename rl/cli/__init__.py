"""The command line: `rl COMMAND`, or `python -m rl COMMAND`.

A command is a module here, with a docstring whose first line is its help, `add_arguments(parser)`
and `run(args)`, which returns the exit status. Each imports what is heavy only when it runs.
"""

import argparse
import re
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from rl import runtime
from rl._other_libraries import flag_hint
from rl.errors import ConfigError, listing, shortened, shown, suggestion
from rl.experiment._settings import settings_of

_COMMANDS = ("train", "evaluate", "export", "plot")
_OTHERS_COMMANDS = {"enjoy": "evaluate", "rollout": "evaluate"}

_BAD_INPUT, _INTERRUPTED = 2, 130
# A list of many keys can be long. A line longer than that is quoting a value, and is cut short.
_LONGEST_LINE, _CUT_LINE = 5000, 600


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status."""
    usual_format = warnings.formatwarning
    warnings.formatwarning = lambda message, *_, **__: _line("warning", message)
    try:
        args = _parse(sys.argv[1:] if argv is None else argv)
        return int(args.run(args))
    except (ConfigError, ModuleNotFoundError) as error:
        sys.stderr.write(_line("error", error))
        return _BAD_INPUT
    except KeyboardInterrupt:
        print("rl: interrupted", file=sys.stderr)
        return _INTERRUPTED
    finally:
        runtime.shutdown()
        warnings.formatwarning = usual_format


def _line(kind: str, message: object) -> str:
    text = " ".join(str(message).split())
    return f"rl: {kind}: {shortened(text, _CUT_LINE) if len(text) > _LONGEST_LINE else text}\n"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ConfigError(message)


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    if argv and not argv[0].startswith("-") and argv[0] not in _COMMANDS:
        hint = suggestion(_OTHERS_COMMANDS.get(argv[0], argv[0]), _COMMANDS)
        raise ConfigError(f"unknown command {shown(argv[0])}{hint}")
    parser = _Parser(prog="rl", description="Reinforcement learning on miniray or Ray.")
    commands = parser.add_subparsers(dest="command", required=True)
    for name in _COMMANDS:
        module = import_module(f"rl.cli.{name}")
        summary = (module.__doc__ or "").partition("\n")[0]
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        command.set_defaults(run=module.run)
        module.add_arguments(command)
    args, extra = parser.parse_known_args(argv)
    if strangers := [word.partition("=")[0] for word in extra if re.match("--?[A-Za-z]", word)]:
        flags = commands.choices[args.command]._option_string_actions
        keys = settings_of(getattr(args, "algorithm", None)) if "--set" in flags else []
        hints = {flag: flag_hint(flag, flags, keys) for flag in strangers}
        raise ConfigError(listing("unknown option", hints))
    if extra:
        raise ConfigError(f"unexpected argument {shown(extra[0])}")
    return args
