"""Play episodes with a run's latest checkpoint, and report their returns."""

import argparse
import json
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rl.cli import saved_run
from rl.cli.train_options import config_of
from rl.errors import ConfigError, require
from rl.experiment.results import jsonable
from rl.rules import integer, optional

if TYPE_CHECKING:
    from rl.training.trainer import Trainer


def add_arguments(parser: argparse.ArgumentParser) -> None:
    saved_run.add_arguments(parser)
    add = parser.add_argument
    add("--episodes", metavar="N", type=int, help="default: the run's evaluation_num_episodes")
    add("--seed", metavar="S", type=int, help="chooses the episodes; default: the run's seed")
    add(
        "--set",
        metavar="KEY=VALUE",
        nargs="+",
        action="extend",
        default=[],
        help="config values, such as horizon=500 env_config.g=5",
    )
    add("--explore", action="store_true", help="act as randomly as in training, not greedily")
    add("--json", action="store_true", help="print the figures as one JSON object")
    add("--film", "--gif", metavar="FILE", type=Path, help="film one episode, as .mp4 or .gif")


def run(args: argparse.Namespace) -> int:
    episodes = optional(integer(1)).apply("--episodes", args.episodes)
    overrides = config_of(argparse.Namespace(set=args.set, seed=args.seed, env=None, workers=None))
    with saved_run.opened(args, overrides) as trainer:
        if args.film:
            _film(trainer, args.film, args.explore)
        result = {
            **_figures(trainer, episodes, args.explore),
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


def _figures(trainer: "Trainer", episodes: int | None, explore: bool) -> dict[str, Any]:
    try:
        # A user's trainer may have an evaluate() that knows no such keyword.
        return trainer.evaluate(episodes, **({"explore": True} if explore else {}))
    except TimeoutError as error:
        raise ConfigError(
            "an episode did not end within the run's sample_timeout_s; if the env's episodes have "
            "no end, add --set horizon=N, and if it is only slow, --set sample_timeout_s=SECONDS"
        ) from error


def _film(trainer: "Trainer", path: Path, explore: bool) -> None:
    from rl.experiment.film import film_episode

    ending = path.suffix.lower()
    require(*(("video", "av") if ending == ".mp4" else ("plot", "PIL")))
    saved_run.write(path, film_episode(trainer, explore=explore, as_mp4=ending == ".mp4"))
    print(f"Wrote {path}")
    if ending not in (".gif", ".mp4"):
        warnings.warn(
            f"{path} is a GIF, whatever its name suggests; end the name in .gif for that, "
            "or in .mp4 for MP4",
            stacklevel=1,
        )
