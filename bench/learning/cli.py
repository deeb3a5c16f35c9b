"""`python -m bench learning [algorithms]`."""

import argparse
import json
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path

import rl
from bench.isolation import isolated_ray
from bench.learning.rows import ROWS, Row
from bench.learning.runs import Run, SavedRuns, describe, train
from rl.algorithms.registry import ALGORITHMS
from rl.errors import EXTRA_PACKAGES, missing_extra, require, unknown

Results = list[tuple[Row, dict[int, Run]]]


def main(argv: Sequence[str]) -> int:
    """0 if every row reached its mark on more than half of its seeds, and otherwise 1."""
    parser = _parser()
    args = parser.parse_intermixed_args(argv)
    try:
        rows = _chosen_rows(args)
        saved = SavedRuns(args.out)
    except (ModuleNotFoundError, OSError, ValueError) as error:
        parser.error(str(error))
    try:
        results = _measure(rows, saved, args)
    except KeyboardInterrupt:
        print(f"interrupted; the finished runs are in {args.out}", file=sys.stderr)
        return 130
    print(_as_json(results) if args.json else _table(results))
    return 0 if all(_passed(runs) for _, runs in results) else 1


def _measure(rows: Sequence[Row], saved: SavedRuns, args: argparse.Namespace) -> Results:
    results: Results = [(row, {}) for row in rows]
    with ExitStack() as stack:
        if args.runtime == "ray":
            stack.enter_context(isolated_ray())
        stack.callback(rl.shutdown)
        rl.init(args.runtime)
        for row, runs in results:
            for seed in args.seeds or row.seeds:
                print(f"{row.algorithm} {row.name} seed {seed}", end=": ", file=sys.stderr)
                sys.stderr.flush()
                task = describe(row, seed, args.runtime)
                earlier = None if args.again else saved.latest(task)
                runs[seed] = earlier or train(task)
                if not earlier:
                    saved.add(task, runs[seed])
                print(_cell(runs[seed]) + (" (saved)" if earlier else ""), file=sys.stderr)
    return results


def _passed(runs: Mapping[int, Run]) -> bool:
    return 2 * sum(run["reached"] for run in runs.values()) > len(runs)


def _cell(run: Run) -> str:
    if run["reached"]:
        return f"{run['steps']:,} in {run['seconds']:.0f} s"
    return "missed" if run["best"] is None else f"missed, best {run['best']:.3g}"


def _table(results: Results) -> str:
    seeds = sorted({seed for _, runs in results for seed in runs})
    lines = [["Algorithm", "Env", "Mark", "Within", *(f"Seed {seed}" for seed in seeds), "Passed"]]
    for row, runs in results:
        cells = [_cell(runs[seed]) if seed in runs else "" for seed in seeds]
        verdict = "yes" if _passed(runs) else "no"
        lines.append([row.algorithm, row.name, f"{row.mark:g}", f"{row.steps:,}", *cells, verdict])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def _as_json(results: Results) -> str:
    runs = [
        {"algorithm": row.algorithm, "env": row.name, "mark": row.mark, "seed": seed, **run}
        for row, by_seed in results
        for seed, run in by_seed.items()
    ]
    return json.dumps(runs, indent=2)


def _chosen_rows(args: argparse.Namespace) -> list[Row]:
    require("rl", *EXTRA_PACKAGES)
    envs = list(dict.fromkeys(row.name for row in ROWS))
    for kind, names, known in ("algorithm", args.algorithms, ALGORITHMS), ("env", args.envs, envs):
        for name in names:
            if name not in known:
                raise unknown(kind, name, known)
    rows = [
        row
        for row in ROWS
        if row.algorithm in (args.algorithms or ALGORITHMS) and row.name in (args.envs or envs)
    ]
    if not rows:
        raise ValueError(f"no row has {' or '.join(args.algorithms)} on {' or '.join(args.envs)}")
    for row in list(rows):
        if row.needs and not find_spec(row.needs):
            if args.envs:
                raise missing_extra(row.needs, "bench")
            print(f"leaving out {row.name}: {missing_extra(row.needs, 'bench')}", file=sys.stderr)
            rows.remove(row)
    return rows


def _seeds(text: str) -> list[int]:
    if not all(seed.isdecimal() for seed in text.split(",")):
        raise argparse.ArgumentTypeError(f"must be integers of at least 0, not {text!r}")
    return list(dict.fromkeys(map(int, text.split(","))))


def _parser() -> argparse.ArgumentParser:
    listing = (f"  {r.algorithm:11}{r.name:24}{r.mark:>5g} within {r.steps:,}" for r in ROWS)
    parser = argparse.ArgumentParser(
        prog="python -m bench learning",
        description="Train until the mean return of 100 episodes reaches a mark.",
        epilog="rows:\n" + "\n".join(listing),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("algorithms", nargs="*", help="whose rows to run (default: all)")
    add("--envs", metavar="A,B", type=lambda text: text.split(","), default=[], help="only these")
    add("--seeds", metavar="A,B", type=_seeds, help="default: 0,1,2, and 0 on LunarLander-v3")
    add("--runtime", choices=["miniray", "ray"], default="miniray")
    add(
        "--out",
        metavar="FILE",
        type=Path,
        default=Path("runs/learning.jsonl"),
        help="where runs are saved; one that is there is not repeated (default: %(default)s)",
    )
    add("--again", action="store_true", help="repeat saved runs too")
    add("--json", action="store_true", help="print JSON")
    return parser
