"""The core cases hold on Ray, so if one failed under some schedule, that order would be illegal."""

import os
import re
import subprocess
import sys

import pytest

from tests.support.marks import slow
from tests.support.scripts import CHECKOUT

EVERY = sorted(path.name for path in (CHECKOUT / "tests" / "core").glob("test_*.py"))
SHARE = ["test_actors.py", "test_queue.py", "test_resources.py", "test_tasks.py"]


@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    "files, schedules",
    [
        (SHARE, 6),
        slow([name for name in EVERY if name != "test_load.py"], 40),
        slow(["test_load.py"], 4),
    ],
    ids=["share", "all", "load"],
)
def test_core_cases_pass_under_exploration(files, schedules):
    variables = {key: value for key, value in os.environ.items() if not key.startswith("PYTEST_")}
    options = "-q", "-pno:cacheprovider", f"--miniray-explore={schedules}"
    done = subprocess.run(
        [sys.executable, "-m", "pytest", *options, *(f"tests/core/{name}" for name in files)],
        cwd=CHECKOUT,
        env={**variables, "RUNTIME": "local"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-6000:]
    tests, runs = map(int, re.search(r"use Ray: (\d+). Schedules: (\d+)", done.stdout).groups())
    assert runs > 0.8 * tests * schedules > 0
