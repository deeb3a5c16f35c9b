"""Run the checkout's scripts as a user would."""

import subprocess
import sys
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]


def run_python(*args, cwd):
    """Run `python *args` to its end, require success, and return what it printed."""
    done = subprocess.run(
        [sys.executable, *map(str, args)],
        cwd=cwd,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]
    return done.stdout
