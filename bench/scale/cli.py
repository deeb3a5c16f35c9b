"""`python -m bench scale`: does the cost of each limit grow in line with its size?"""

import argparse
import statistics
import sys

from bench.fresh import MeasurementError, fresh_process
from bench.scale.cases import CASES

# Ten times the size costs 10 times as much if growth is linear, and 100 times if it is quadratic.
_MOST_GROWTH = 20
_SMALLEST_MEASURABLE_BYTES = 500_000
_TIMEOUT_SECONDS = 600

Cost = tuple[float, float]  # seconds, bytes


def is_linear(tenth: Cost, whole: Cost) -> bool:
    memory = max(tenth[1], _SMALLEST_MEASURABLE_BYTES)
    return whole[0] <= _MOST_GROWTH * tenth[0] and whole[1] <= _MOST_GROWTH * memory


def _measure(name: str, size: int) -> Cost:
    with fresh_process("bench.scale.cases", name, str(size), timeout_s=_TIMEOUT_SECONDS) as answer:
        seconds, memory = answer.result
    return seconds, memory


def _median(costs: list[Cost]) -> Cost:
    seconds, memory = map(statistics.median, zip(*costs, strict=True))
    return seconds, memory


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="python -m bench scale", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--runs", type=int, default=3, help="each figure is a median of this many")
    options = parser.parse_args(argv)
    if options.runs < 1:
        parser.error("--runs must be at least 1")
    print("| Size | Time at a tenth | Time | Memory at a tenth | Memory | Growth |\n|-|-|-|-|-|-|")
    all_linear = True
    for name in options.only:
        case = CASES[name]
        try:
            costs = [_measure(name, size) for size in (case.size // 10, case.size) * options.runs]
        except MeasurementError as error:
            print(f"error: {error}", file=sys.stderr)
            all_linear = False
            continue
        tenth, whole = _median(costs[::2]), _median(costs[1::2])
        linear = is_linear(tenth, whole)
        all_linear = all_linear and linear
        print(
            f"| {case.size:,} {case.what} | {tenth[0]:.2g} s | {whole[0]:.2g} s"
            f" | {tenth[1] / 1e6:,.1f} MB | {whole[1] / 1e6:,.1f} MB"
            f" | {'linear' if linear else 'WORSE THAN LINEAR'} |",
            flush=True,
        )
    return int(not all_linear)
