"""`python -m bench training [rows]`: rl beside Stable-Baselines3, SBX and RLlib."""

import argparse
import dataclasses
import json
import math
import os
import shutil
import subprocess
import sys
from collections import defaultdict
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any

from bench.compare import interleaved, summarise, table
from bench.fresh import MeasurementError, fresh_process
from bench.training.rows import ROLLOUT_WORKERS, ROWS, SETUPS, Comparison, Setup

_TIMEOUT_S = 600
# A contender's distribution, and a module that shows that its extras are there too.
_PACKAGES = {
    "rl": ("miniray", "torch"),
    "sb3": ("stable-baselines3", "torch"),
    "sbx": ("sbx-rl", "jax"),
    "rllib": ("ray", "tree"),
}
_INSTALL = {
    "rl": "pip install -e '.[rl]'",
    "sb3": "pip install -e '.[bench]'",
    "sbx": "pip install sbx-rl",
    "rllib": "install 'ray[rllib]' and torch elsewhere, and give --rllib-python",
}
_PRINT_VERSION = """
import importlib.metadata, importlib.util, sys
if importlib.util.find_spec(sys.argv[2]):
    print(importlib.metadata.version(sys.argv[1]))
"""


class _Bench:
    def __init__(self, args: argparse.Namespace) -> None:
        self._args = args
        self.versions: dict[str, str] = {}
        self.surveys: dict[str, list[dict[str, Any]]] = {}
        self.notes: list[str] = []

    def find(self, contender: str) -> bool:
        command = [self._python(contender), "-c", _PRINT_VERSION, *_PACKAGES[contender]]
        if version := subprocess.run(command, capture_output=True, text=True).stdout.strip():
            self.versions[contender] = version
        return bool(version)

    def summaries(self, workload: str, rows: Sequence[Comparison]) -> list[dict[str, Any]]:
        """Rows of one workload share rl's samples."""
        if workload == "rollout":
            return self._rollout(rows[0])
        contenders = ["rl", *(r.peer for r in rows if r.peer and r.peer in self.versions)]
        rounds = self._args.seeds if workload == "launch" else self._args.rounds
        samples = defaultdict(list)
        for number, contender in interleaved(contenders, rounds):
            samples[contender].append(self._sample(contender, workload, number))
        return [
            summarise(row, {name: samples[name] for name in ("rl", peer) if name in samples}, "rl")
            for row, _, peer, _ in rows
            if peer
        ]

    def _sample(self, contender: str, workload: str, number: int) -> float:
        if workload != "launch":
            setup = self._best_setup(contender, workload) if workload in SETUPS else {}
            return float(self._measure(contender, workload, [setup])[0])
        setup = {} if contender == "rl" else self._best_setup(contender, "ppo")
        [run] = self._measure(contender, workload, [{"seed": number, **setup}])
        if not run["reached"]:
            self.notes.append(f"{contender} missed the mark on seed {number}; its whole run counts")
        return float(run["seconds"])

    def _rollout(self, comparison: Comparison) -> list[dict[str, Any]]:
        setups = [{"workers": count} for count in ROLLOUT_WORKERS]
        rounds = [self._measure("rl", "rollout", setups, 0.25) for _ in range(self._args.rounds)]
        rows = [dataclasses.replace(comparison.row, name=f"rollout_{n}") for n in ROLLOUT_WORKERS]
        return [
            summarise(row, {"rl": samples}, "rl")
            for row, *samples in zip(rows, *rounds, strict=True)
        ]

    def _best_setup(self, contender: str, workload: str) -> Setup:
        """The survey's figures choose and are not samples: the best of several is a lucky one."""
        if (key := f"{workload} on {contender}") not in self.surveys:
            setups = SETUPS[workload][contender]
            # JAX's threads are settled when it is imported, and a fork must come before torch's.
            groups = [setups] if workload == "ppo" else [[setup] for setup in setups]
            rates = [
                it for group in groups for it in self._measure(contender, workload, group, 0.5)
            ]
            survey = [{"setup": s, "steps/s": rate} for s, rate in zip(setups, rates, strict=True)]
            self.surveys[key] = sorted(survey, key=lambda each: -each["steps/s"])
        return dict(self.surveys[key][0]["setup"])

    def _measure(
        self, contender: str, workload: str, setups: Sequence[Setup], share_of_time: float = 1
    ) -> list[Any]:
        print(workload, contender, *setups, file=sys.stderr)
        seconds = self._args.seconds * share_of_time
        with fresh_process(
            "bench.training.measure",
            *(contender, workload, str(seconds), json.dumps(setups)),
            timeout_s=_TIMEOUT_S + seconds * len(setups),
            python=self._python(contender),
        ) as answer:
            return list(answer.result)

    def _python(self, contender: str) -> str:
        return str(self._args.rllib_python) if contender == "rllib" else sys.executable


def main(argv: Sequence[str]) -> int:
    args = _parse(argv)
    bench, rows = _Bench(args), [ROWS[name] for name in args.rows]
    for row in [row for row in rows if not find_spec(row.needs)]:
        print(f"leaving out {row.row.name}, which needs {_INSTALL['sb3']}", file=sys.stderr)
        rows.remove(row)
    peers = list(dict.fromkeys(row.peer for row in rows if row.peer))
    for contender in "rl", *peers:
        if not bench.find(contender):
            print(f"{contender} is not installed: {_INSTALL[contender]}", file=sys.stderr)
            if contender == "rl" or (contender == "rllib" and args.rllib_python != sys.executable):
                return 1
    summaries, status = [], 0
    for workload in dict.fromkeys(row.workload for row in rows):
        try:
            summaries += bench.summaries(workload, [r for r in rows if r.workload == workload])
        except MeasurementError as error:
            print(f"error: {error}", file=sys.stderr)
            status = 1
    if args.json:
        setup = {"rounds": args.rounds, "seeds": args.seeds, "seconds": args.seconds}
        report = {"rows": summaries, "surveys": bench.surveys, "notes": bench.notes}
        print(json.dumps({"setup": {**setup, **bench.versions}, **report}, indent=2))
    else:
        _print_tables(summaries, bench)
    return status


def _print_tables(summaries: Sequence[dict[str, Any]], bench: _Bench) -> None:
    by_contenders = defaultdict(list)
    for summary in summaries:
        by_contenders[tuple(summary["results"])].append(summary)
    for contenders, group in by_contenders.items():
        print(table(group, contenders, main_peer=contenders[-1]), end="\n\n")
    print("Median ± half the range. A ratio is how many times better rl is.")
    print(", ".join(f"{name} {version}" for name, version in bench.versions.items()))
    for name, (best, *_) in bench.surveys.items():
        setup = ", ".join(f"{key}={value}" for key, value in best["setup"].items())
        print(f"Fastest for {name}: {setup}")
    for note in bench.notes:
        print(note)


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m bench training",
        description="Measure training beside Stable-Baselines3 (sb3), SBX and RLlib.",
        epilog="rows:\n" + "\n".join(f"  {name:17}{c.row.title}" for name, c in ROWS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("rows", nargs="*", help="what to measure (default: every row)")
    add("--json", action="store_true", help="print JSON, with every sample")
    add("--rounds", type=int, default=3, help="samples of a rate (default: 3)")
    add("--seeds", type=int, default=5, help="samples of launch (default: 5)")
    add("--seconds", type=float, default=1.5, help="timed length of a sample (default: 1.5)")
    add(
        "--rllib-python",
        metavar="PATH",
        type=_program,
        default=sys.executable,
        help="a Python that has ray[rllib] and torch (default: this one)",
    )
    args = parser.parse_intermixed_args(argv)
    for row in set(args.rows) - ROWS.keys():
        parser.error(f"unknown row {row!r}; choose from {', '.join(ROWS)}")
    args.rows = list(dict.fromkeys(args.rows or ROWS))
    for option in "rounds", "seeds", "seconds":
        if not 0 < getattr(args, option) < math.inf:
            parser.error(f"--{option} must be a positive number, not {getattr(args, option)}")
    return args


def _program(name: str) -> str:
    if not (path := shutil.which(name)):
        raise argparse.ArgumentTypeError(f"{name} is not a program")
    return os.path.abspath(path)  # following its link would leave the virtual environment
