import re
import subprocess
import sys
from pathlib import Path

import pytest

from bench.fresh import fresh_process
from bench.scale.cli import is_linear
from bench.soak import vitals


def bench(*args):
    return subprocess.run(
        [sys.executable, "-m", "bench", *args],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )


@pytest.mark.timeout(240)
@pytest.mark.parametrize("minutes", ["0.04", pytest.param("2", marks=pytest.mark.slow)])
def test_a_soak_passes(minutes):
    run = bench("soak", "--minutes", minutes)
    assert run.returncode == 0, run.stdout + run.stderr
    assert " 0 wrong answers" in run.stdout
    assert re.search(r" [1-9][\d,]* operations in signal handlers, [1-9].* and [1-9]", run.stdout)
    assert re.search(r"\n[1-9]\d* other drivers and [1-9]\d* nodes came and went", run.stdout)
    assert "Killing the template gave errors" in run.stdout


def test_a_leak_is_told_from_warming_up():
    samples = [{"leaky MB": 20.0 + n, "warm MB": 20.0 + 10 * min(n, 2)} for n in range(12)]
    verdicts = {name: flat for name, (*_, flat) in vitals.trends(samples).items()}
    assert verdicts == {"leaky MB": False, "warm MB": True}
    assert not vitals.trends(samples[:3])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["groups", "shapes", "functions", "pieces", "lines"])
def test_a_case_of_scale_gives_the_right_answer(name):
    with fresh_process("bench.scale.cases", name, "300", timeout_s=60) as answer:
        assert answer.result[0] > 0


def test_quadratic_growth_is_told_from_linear():
    assert is_linear((1, 1e6), (11, 11e6))
    assert not is_linear((1, 1e6), (90, 11e6))
    assert not is_linear((1, 1e6), (11, 90e6))
