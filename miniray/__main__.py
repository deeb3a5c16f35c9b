"""`python -m miniray`, and its command `run`: a program, with `ray` standing for miniray."""

from __future__ import annotations

import builtins
import importlib.machinery
import os
import pkgutil
import runpy
import sys
from types import ModuleType, TracebackType
from typing import NoReturn

from miniray._dropin.alias import install

_USAGE = """\
usage: python -m miniray run SCRIPT [ARGUMENT ...]
       python -m miniray run -m MODULE [ARGUMENT ...]
       python -m miniray start | stop | status | stack [--help]
       python -m miniray placeholder [VERSION]

run          Runs a program in which `import ray` gives miniray.
start        Starts a runtime that stays alive between scripts.
stop         Stops that runtime.
status       Shows a running runtime's resources, actors and queues.
stack        Shows where each of its drivers and workers is.
placeholder  Writes an empty wheel of Ray to this folder, so that pip leaves real Ray out."""


def main(arguments: list[str]) -> None:
    match arguments:
        case ["-h" | "--help", *_] | ["run", "-h" | "--help", *_]:
            print(_USAGE)
        case ["run", "-m", module, *rest]:
            _prepare(["-m", *rest])
            _run_module(module, alter_argv=True)
        case ["run", script, *rest] if not script.startswith("-"):
            _run_script(script, rest)
        case ["placeholder", *version] if len(version) <= 1:
            from miniray._dropin import placeholder

            placeholder.main(*version)
        case ["start" | "stop" | "status" | "stack", *_]:
            from miniray import _commands

            sys.exit(_commands.main(arguments))
        case _:
            _refuse(_USAGE)


def _refuse(message: str) -> NoReturn:
    print(message, file=sys.stderr)
    sys.exit(2)


def _prepare(argv: list[str]) -> ModuleType:
    """The program's `__main__` stays in place, for its threads and exit handlers."""
    install()
    sys.argv[:] = argv
    program = sys.modules["__main__"] = ModuleType("__main__")
    vars(program).update(__builtins__=builtins)
    if sys.version_info < (3, 14):
        program.__annotations__ = {}
    return program


def _run_module(name: str, alter_argv: bool) -> None:
    # What the interpreter itself calls. `run_module` would take `__main__` away when it returns.
    runpy._run_module_as_main(name, alter_argv)  # type: ignore[attr-defined]


def _run_script(script: str, arguments: list[str]) -> None:
    path = os.path.abspath(script)
    safe_path = getattr(sys.flags, "safe_path", sys.flags.isolated)
    if not safe_path:
        _leave_working_directory()
    if pkgutil.get_importer(path):  # a folder or a zip file
        sys.path.insert(0, path)
        _prepare([script, *arguments])
        _run_module("__main__", alter_argv=False)
        return
    loader = importlib.machinery.SourceFileLoader("__main__", path)
    try:
        source = loader.get_data(path)
    except OSError as error:
        _refuse(f"miniray: can't open file {path!r}: [Errno {error.errno}] {error.strerror}")
    if not safe_path:
        sys.path.insert(0, os.path.dirname(os.path.realpath(path)))
    program = _prepare([script, *arguments])
    vars(program).update(__file__=path, __cached__=None, __loader__=loader)
    exec(compile(source, path, "exec", dont_inherit=True), vars(program))


def _leave_working_directory() -> None:
    """`-m` put it first on the path. Workers still need it if miniray was found there."""
    first = sys.path.pop(0)
    if first == os.path.dirname(os.path.dirname(__file__)):
        sys.path.append(first)


def _hide_our_frames() -> None:
    """The exception still reaches the interpreter, which chooses the exit status."""
    report = sys.excepthook

    def trimmed(kind: type[BaseException], error: BaseException, top: TracebackType | None) -> None:
        entry = top
        while entry:
            if entry.tb_frame.f_globals is globals():
                top = entry.tb_next
            entry = entry.tb_next
        report(kind, error.with_traceback(top), top)

    sys.excepthook = trimmed


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except BaseException:
        _hide_our_frames()
        raise
