"""Write a run's policy as a torch.export file, from raw observations to greedy actions."""

import argparse
import io
from pathlib import Path

from rl.cli import saved_run
from rl.errors import ConfigError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    saved_run.add_arguments(parser)
    parser.add_argument("--out", metavar="FILE", type=Path, required=True, help="such as agent.pt2")
    parser.add_argument("--policy", metavar="ID", help="which one, if the run has several")


def run(args: argparse.Namespace) -> int:
    content = io.BytesIO()
    with saved_run.opened(args) as trainer:
        import torch

        from rl.training.export import export_policy

        worker = trainer.workers.local_worker()
        if args.policy is None and len(worker.policy_map) > 1:
            raise ConfigError(f"--policy is required: one of {', '.join(worker.policy_map)}")
        policy_id = args.policy or next(iter(worker.policy_map))
        torch.export.save(export_policy(worker, policy_id), content)
    saved_run.write(args.out, content.getvalue())
    print(f"Wrote {args.out}, the policy after iteration {trainer.iteration}")
    return 0
