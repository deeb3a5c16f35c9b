"""`status` and `stack`: a look into a running runtime, which they leave as it is."""

from __future__ import annotations

import argparse
import functools
from collections.abc import Callable
from typing import Any

from miniray._insight import reports
from miniray._insight.view import View, viewing


def add_commands(commands: Any) -> None:
    for name, report, summary in [
        ("status", reports.status, "show a runtime's resources, actors and queues"),
        ("stack", reports.stacks, "show where each of its drivers and workers is"),
    ]:
        parser = commands.add_parser(name, help=summary)
        parser.add_argument("--address", help='by default, the runtime that "auto" finds')
        parser.set_defaults(command=functools.partial(_print, report))


def _print(report: Callable[[View], str], options: argparse.Namespace) -> None:
    with viewing(options.address) as view:
        print(report(view))
