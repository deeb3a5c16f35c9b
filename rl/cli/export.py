"""Write a run's policy for ONNX or torch, from raw observations to greedy actions."""

import argparse
from pathlib import Path

from rl.cli import saved_run
from rl.errors import ConfigError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    saved_run.add_arguments(parser)
    parser.add_argument(
        "--out", metavar="FILE", type=Path, required=True, help="a .onnx or .pt2 file"
    )
    parser.add_argument("--policy", metavar="ID", help="which one, if the run has several")


def run(args: argparse.Namespace) -> int:
    with saved_run.opened(args) as trainer:
        policies = trainer.workers.local_worker().policy_map
        if args.policy is None and len(policies) > 1:
            raise ConfigError(f"--policy is required: one of {', '.join(policies)}")
        trainer.export(args.out, args.policy)
    print(f"Wrote {args.out}, the policy after iteration {trainer.iteration}")
    return 0
