"""Pickling under Python's debug allocator, which makes a use of freed memory a certain crash."""

import os
import pathlib
import subprocess
import sys

import pytest

ROOT = pathlib.Path(__file__).parents[2]


def run_with_eager_collection(*arguments):
    paths = [
        ROOT / "tests/support/eager",
        ROOT,
        *os.environ.get("PYTHONPATH", "").split(os.pathsep),
    ]
    variables = {
        "PYTHONMALLOC": "debug",
        "PYTHONPATH": os.pathsep.join(str(path) for path in paths if path),
        "RUNTIME": "miniray",
    }
    command = [sys.executable, "-X", "faulthandler", *arguments]
    done = subprocess.run(
        command, env=os.environ | variables, cwd=ROOT, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]


def test_random_values_survive_finalizers_signals_and_threads():
    run_with_eager_collection("-m", "tests.support.pickling_storm")


def test_workers_collect_eagerly_too():
    look = "ray.get(ray.remote(lambda: gc.isenabled() and gc.get_threshold()[0]).remote())"
    run_with_eager_collection("-c", f"import gc, miniray as ray; assert {look} == 1")


def test_serialization_cases():
    cases = "tests/core/test_serialization.py", "-k", "not torch"
    run_with_eager_collection("-m", "pytest", "-q", "-p", "no:cacheprovider", *cases)


@pytest.mark.slow
@pytest.mark.timeout(3600)
def test_all_core_cases():
    run_with_eager_collection("-m", "pytest", "-q", "-p", "no:cacheprovider", "tests/core")
