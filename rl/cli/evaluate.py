"""Play greedy episodes with a run's latest checkpoint, and report their returns."""

import argparse
import json
from pathlib import Path

from rl.cli import saved_run
from rl.errors import require
from rl.experiment.results import jsonable
from rl.rules import integer, optional


def add_arguments(parser: argparse.ArgumentParser) -> None:
    saved_run.add_arguments(parser)
    add = parser.add_argument
    add("--episodes", metavar="N", type=int, help="default: the run's evaluation_num_episodes")
    add("--json", action="store_true", help="print the figures as one JSON object")
    add("--gif", metavar="FILE", type=Path, help="also film one episode")


def run(args: argparse.Namespace) -> int:
    episodes = optional(integer(1)).apply("--episodes", args.episodes)
    if args.gif:
        require("plot", "PIL")
    with saved_run.opened(args) as trainer:
        if args.gif:
            from rl.experiment.film import film_episode

            saved_run.write(args.gif, film_episode(trainer))
            print(f"Wrote {args.gif}")
        result = {
            **trainer.evaluate(episodes),
            "training_iteration": trainer.iteration,
            "timesteps_total": trainer.optimizer.num_steps_sampled,
        }
    if args.json:
        print(json.dumps(jsonable(result), allow_nan=False))
        return 0
    figures = {name: value for name, value in result.items() if not isinstance(value, dict)}
    for section in ("policy_reward_mean", "custom_metrics"):
        figures |= {f"{section}.{name}": value for name, value in result.get(section, {}).items()}
    for name, value in figures.items():
        shown = f"{value:,}" if isinstance(value, int) else f"{value:.6g}"
        print(f"{name:<{max(map(len, figures))}}  {shown}")
    return 0
