"""Take a measurement in a fresh interpreter, which answers through `bench.child.report`."""

import compileall
import contextlib
import functools
import importlib.util
import json
import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

_CHECKOUT = Path(__file__).parent.parent
_EXIT_TIMEOUT_S = 30


class MeasurementError(Exception):
    """A measuring process crashed or hung, or its answer cannot be trusted."""


class Answer(NamedTuple):
    pid: int
    result: Any


@functools.cache
def _compile_as_an_install_would() -> None:
    """Without this, PYTHONDONTWRITEBYTECODE has a checkout compiled at every start, unlike Ray."""
    for package in "miniray", "rl":
        spec = importlib.util.find_spec(package)
        for folder in (spec and spec.submodule_search_locations) or ():
            compileall.compile_dir(folder, quiet=2)


@contextlib.contextmanager
def fresh_process(
    module: str, *args: str, timeout_s: float, python: str = sys.executable
) -> Iterator[Answer]:
    """Run `python -m module args` and yield its answer. It lives until the block ends."""
    _compile_as_an_install_would()
    ours, theirs = socket.socketpair()
    with ours, tempfile.TemporaryFile("w+", errors="replace") as output:
        with theirs:
            process = subprocess.Popen(
                [python, "-m", module, *args],
                cwd=_CHECKOUT,
                env={**os.environ, "BENCH_CHANNEL": str(theirs.fileno())},
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )

        def failure(what: str) -> MeasurementError:
            output.seek(0)
            return MeasurementError(f"{module} {' '.join(args)} {what}\n{output.read()[-4000:]}")

        try:
            ours.settimeout(timeout_s)
            with ours.makefile() as stream:
                line = stream.readline()
            if line:
                yield Answer(process.pid, json.loads(line))
            ours.close()
            status = process.wait(_EXIT_TIMEOUT_S)
        except (TimeoutError, subprocess.TimeoutExpired):
            raise failure("hung") from None
        finally:
            process.kill()
            process.wait()
        if status or not line:
            raise failure(f"ended with status {status}" + ("" if line else " and no answer"))
