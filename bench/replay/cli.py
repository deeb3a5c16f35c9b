"""`python -m bench replay [rows]`: the prioritised store beside cpprb's."""

import argparse
import importlib.metadata
import importlib.util
import json
import math
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from bench.compare import interleaved, summarise, table
from bench.replay.workloads import CONTENDERS, ROWS, workload


def _steps_per_cpu_second(step: Callable[[], object], seconds: float) -> float:
    steps, start = 0, time.process_time()
    while (spent := time.process_time() - start) < seconds or not steps:
        for _ in range(20):
            step()
        steps += 20
    return steps / spent


def _measure(row: str, contenders: Sequence[str], args: argparse.Namespace) -> dict[str, Any]:
    workloads = {name: workload(row, name, args.capacity) for name in contenders}
    samples: dict[str, list[float]] = {name: [] for name in contenders}
    for _, name in interleaved(contenders, args.rounds):
        step, amount = workloads[name]
        _steps_per_cpu_second(step, args.seconds / 3)  # warms up
        samples[name].append(amount * _steps_per_cpu_second(step, args.seconds))
    return summarise(ROWS[row], samples, subject="rl")


def main(argv: Sequence[str]) -> int:
    args = _parse(argv)
    setup = {key: getattr(args, key) for key in ("capacity", "rounds", "seconds")}
    setup["numpy"] = np.__version__
    contenders = list(CONTENDERS)
    if importlib.util.find_spec("cpprb"):
        setup["cpprb"] = importlib.metadata.version("cpprb")
    else:
        contenders.remove("cpprb")
        print("cpprb is not installed, so no ratios: pip install -e '.[bench]'", file=sys.stderr)
    summaries = [_measure(row, contenders, args) for row in args.rows]
    if args.json:
        print(json.dumps({"setup": setup, "rows": summaries}, indent=2))
    else:
        print(table(summaries, contenders, main_peer="cpprb"))
        print("\nMedian ± half the range, in CPU time. A ratio is how many times better rl is.")
        print(", ".join(f"{key} {value}" for key, value in setup.items()))
    return 0


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m bench replay",
        description="Measure prioritised replay beside cpprb.",
        epilog="rows:\n" + "\n".join(f"  {row.name:14}{row.title}" for row in ROWS.values()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("rows", nargs="*", help="what to measure (default: every row)")
    parser.add_argument("--json", action="store_true", help="print JSON, with every sample")
    parser.add_argument("--capacity", type=int, default=10**6, help="rows (default: a million)")
    parser.add_argument("--rounds", type=int, default=7, help="samples per figure (default: 7)")
    parser.add_argument(
        "--seconds", type=float, default=0.1, help="timed length of a sample (default: 0.1)"
    )
    args = parser.parse_intermixed_args(argv)
    for row in set(args.rows) - ROWS.keys():
        parser.error(f"unknown row {row!r}; choose from {', '.join(ROWS)}")
    args.rows = list(dict.fromkeys(args.rows or ROWS))
    for option in "capacity", "rounds", "seconds":
        if not 0 < getattr(args, option) < math.inf:
            parser.error(f"--{option} must be a positive number, not {getattr(args, option)}")
    return args
