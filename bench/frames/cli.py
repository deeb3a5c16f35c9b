"""`python -m bench frames`: a million Atari steps in replay, extrapolated from two smaller runs."""

import argparse
import tempfile
from collections.abc import Sequence
from typing import Any

from bench.fresh import fresh_process

_MOST_GB_PER_MILLION, _MOST_GROWTH_IN_RESTORE = 8, 2
_TIMEOUT_S = 900


def main(argv: Sequence[str]) -> int:
    """1 if a figure is above its limit."""
    parser = argparse.ArgumentParser(prog="python -m bench frames", description=__doc__)
    parser.add_argument("--steps", type=int, default=100_000, help="default: %(default)s")
    steps = parser.parse_args(argv).steps
    if steps < 10_000:
        parser.error(f"--steps must be at least 10000, not {steps}")
    with tempfile.TemporaryDirectory() as folder:
        (few, less), (many, more) = _measure("fill", folder, str(steps))
        peak = _measure("restore", folder)
    per_step = (more - less) / (many - few)
    million, growth = (more + per_step * (10**6 - many)) / 1e9, peak / more
    print(f"{few:,} steps: {less / 1e6:,.0f} MB; {many:,} steps: {more / 1e6:,.0f} MB")
    print(f"a million steps: {million:.2f} GB (limit {_MOST_GB_PER_MILLION})")
    print(f"restoring: {growth:.2f} times its size (limit {_MOST_GROWTH_IN_RESTORE})")
    return int(million > _MOST_GB_PER_MILLION or growth > _MOST_GROWTH_IN_RESTORE)


def _measure(*arguments: str) -> Any:
    with fresh_process("bench.frames.measure", *arguments, timeout_s=_TIMEOUT_S) as answer:
        return answer.result
