"""Write a run's policy as a torch.export file, from raw observations to greedy actions."""

import argparse
import io
from pathlib import Path

from rl.cli import saved_run


def add_arguments(parser: argparse.ArgumentParser) -> None:
    saved_run.add_arguments(parser)
    parser.add_argument("--out", metavar="FILE", type=Path, required=True, help="such as agent.pt2")


def run(args: argparse.Namespace) -> int:
    content = io.BytesIO()
    with saved_run.opened(args) as trainer:
        import torch

        from rl.training.export import export_policy

        torch.export.save(export_policy(trainer.workers.local_worker()), content)
    saved_run.write(args.out, content.getvalue())
    print(f"Wrote {args.out}, the policy after iteration {trainer.iteration}")
    return 0
