"""Starting a fresh interpreter that sees the same modules as this one."""

from __future__ import annotations

import sys


def command(module: str, *fds: int) -> list[str]:
    """Runs `module.main(*fds)`. The collector is off until `main` turns it on: it starts faster."""
    program = (
        "import gc, sys; gc.disable(); sys.path[:] = sys.argv[1:]; del sys.argv[1:];"
        f" from {module} import main; main{fds!r}"
    )
    optimize = ["-O"] * sys.flags.optimize
    paths = [path for path in sys.path if isinstance(path, str)]
    return [sys.executable, *optimize, "-c", program, *paths]
