"""`python -m bench [rows] [--json]`."""

import argparse
import difflib
import importlib.metadata
import importlib.util
import json
import math
import platform
import sys
from collections.abc import Collection, Sequence
from typing import Any

import psutil

from bench import SUITES
from bench.compare import interleaved, summarise, table
from bench.fresh import MeasurementError
from bench.isolation import isolated_ray
from bench.overhead import NUM_CPUS
from bench.overhead.measure import measure
from bench.overhead.rates import CONTENDERS
from bench.overhead.rows import ROWS


def main(argv: Sequence[str]) -> int:
    args = _parse(argv)
    samples: dict[str, dict[str, list[float]]] = {row: {} for row in args.rows}
    try:
        with isolated_ray():
            for number, contender in interleaved(args.runtimes, args.rounds):
                print(f"round {number + 1} of {args.rounds}: {contender}", file=sys.stderr)
                for row, figure in measure(contender, args.rows, args.seconds).items():
                    samples[row].setdefault(contender, []).append(figure)
    except MeasurementError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    summaries = [summarise(ROWS[row], samples[row], subject="miniray") for row in args.rows]
    setup = _setup(args)
    if args.json:
        print(json.dumps({"setup": setup, "rows": summaries}, indent=2))
    else:
        measured = [
            name for name in args.runtimes if any(name in each for each in samples.values())
        ]
        print(table(summaries, measured, main_peer="ray"))
        print("\nMedian ± half the range. A ratio is how many times better miniray is.")
        print(", ".join(f"{key} {value}" for key, value in setup.items()))
    if args.plot:
        from bench.overhead import plot

        plot.save(summaries, args.plot)
    return 0


def _setup(args: argparse.Namespace) -> dict[str, Any]:
    setup = {
        "system": f"{platform.system()} {platform.machine()}",
        "cores": psutil.cpu_count(),
        "python": platform.python_version(),
        "num_cpus": NUM_CPUS,
        "rounds": args.rounds,
        "seconds": args.seconds,
    }
    if "ray" in args.runtimes:
        setup["ray"] = importlib.metadata.version("ray")
    return setup


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m bench",
        description="Measure miniray's overhead beside Ray and the standard library.\n"
        f"The other suites: python -m bench {'|'.join(SUITES)} --help",
        epilog="rows:\n" + "\n".join(f"  {row.name:20}{row.title}" for row in ROWS.values()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("rows", nargs="*", help="what to measure (default: every row)")
    parser.add_argument("--json", action="store_true", help="print JSON, with every sample")
    parser.add_argument(
        "--runtimes",
        metavar="A,B",
        help=f"any of {','.join(CONTENDERS)} (default: all that are installed)",
    )
    parser.add_argument("--plot", metavar="FILE", help="draw the ratios against Ray")
    parser.add_argument("--rounds", type=int, default=3, help="samples per figure (default: 3)")
    parser.add_argument(
        "--seconds", type=float, default=0.6, help="timed length of a sample (default: 0.6)"
    )
    return parser


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = _parser()
    args = parser.parse_intermixed_args(argv)

    def known(kind: str, names: Sequence[str], choices: Collection[str]) -> list[str]:
        for name in names:
            if name not in choices:
                (nearest,) = difflib.get_close_matches(name, choices, n=1, cutoff=0)
                parser.error(f"unknown {kind} {name!r}; did you mean {nearest!r}?")
        return list(dict.fromkeys(names))

    has_ray = importlib.util.find_spec("ray") is not None
    args.rows = known("row", args.rows or list(ROWS), ROWS)
    if args.runtimes is None:
        args.runtimes = [name for name in CONTENDERS if has_ray or name != "ray"]
    else:
        args.runtimes = known("runtime", args.runtimes.split(","), CONTENDERS)
    if "ray" in args.runtimes and not has_ray:
        parser.error("Ray is not installed: pip install -e '.[ray]'")
    if args.plot and importlib.util.find_spec("matplotlib") is None:
        parser.error("--plot needs matplotlib: pip install -e '.[plot]'")
    if args.rounds < 1:
        parser.error(f"--rounds must be at least 1, not {args.rounds}")
    if not 0 < args.seconds < math.inf:
        parser.error(f"--seconds must be a positive number, not {args.seconds}")
    return args
