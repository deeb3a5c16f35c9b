"""Train an agent until a limit is reached, or until Ctrl-C."""

import argparse
import ast
import json
import os
import re
from contextlib import closing, suppress
from datetime import datetime
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import rl
from rl import runtime
from rl.config import NUMBER, Config, integer, merge, optional
from rl.errors import EXTRA_PACKAGES, ConfigError, missing_extra, unknown
from rl.training.results import ResultsFile
from rl.training.run import Limits, train_until

_TRAINERS = {
    "A2C": "A2CTrainer",
    "A3C": "A3CTrainer",
    "APEX": "ApexTrainer",
    "APEX_DDPG": "ApexDDPGTrainer",
    "DDPG": "DDPGTrainer",
    "DQN": "DQNTrainer",
    "PPO": "PPOTrainer",
}

_MISSED_REWARD, _BAD_INPUT, _INTERRUPTED = 1, 2, 130


def run(args: argparse.Namespace) -> int:
    if args.env is None:
        raise ConfigError("--env is required, as in --env CartPole-v1")
    algorithm = args.algorithm.upper()
    if algorithm not in _TRAINERS:
        raise unknown("algorithm", args.algorithm, _TRAINERS)
    limits = Limits(
        reward=optional(NUMBER).apply("--stop-reward", args.stop_reward),
        steps=optional(integer(1)).apply("--stop-steps", args.stop_steps),
        iterations=optional(integer(1)).apply("--iterations", args.iterations),
    )
    config = _config(args)
    runtime.choose(args.runtime)
    for package in EXTRA_PACKAGES:
        if find_spec(package) is None:
            raise missing_extra(package, "rl")

    trainer_class = getattr(rl, _TRAINERS[algorithm])
    with (
        closing(ResultsFile(args.out or _new_run_folder(algorithm, args.env))) as results,
        trainer_class(config) as trainer,
    ):
        workers = trainer.config["num_workers"]
        where = (
            f"{workers} worker{'s' * (workers > 1)} on {args.runtime}" if workers else "no workers"
        )
        print(f"Training {algorithm} on {args.env} with {where}; results in {results.path}")
        result = train_until(trainer, limits, results)

    if limits.reward is None:
        return 0
    reached = limits.reward_met(result)
    print(
        f"{'Reached' if reached else 'Did not reach'} a mean reward of {limits.reward:g} "
        f"in {result['timesteps_total']:,} steps."
    )
    return 0 if reached else _MISSED_REWARD


def _new_run_folder(algorithm: str, env: str) -> Path:
    name = re.sub(r"[^\w.-]", "_", f"{algorithm}-{env}")
    return Path("runs", f"{name}-{datetime.now():%Y%m%d-%H%M%S}-{os.getpid()}")


def _config(args: argparse.Namespace) -> Config:
    config: Config = {}
    for setting in args.set:
        key, equals, text = setting.partition("=")
        if not (key and equals):
            raise ConfigError(f"--set takes key=value, not {setting!r}")
        value = _typed(text)
        for part in reversed(key.strip().split(".")):
            value = {part: value}
        config = merge(config, value)
    for flag, key, value in [
        ("--env", "env", args.env),
        ("--workers", "num_workers", optional(integer(0)).apply("--workers", args.workers)),
        ("--seed", "seed", optional(integer(0)).apply("--seed", args.seed)),
    ]:
        if value is not None and config.setdefault(key, value) != value:
            raise ConfigError(f"{flag} {value} contradicts --set {key}={config[key]}")
    return config


def _typed(text: str) -> Any:
    """A value written as in JSON or in Python. Anything else is a string."""
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return parse(text.strip())
    return text


def add_arguments(train: argparse.ArgumentParser) -> None:
    train.add_argument("algorithm", help=f"one of: {', '.join(_TRAINERS)}")
    add = train.add_argument
    _ = [
        add("--env", metavar="ID", help="a gymnasium id, such as CartPole-v1 (required)"),
        add("--workers", metavar="N", type=_typed, help="rollout actors; 0 samples in the driver"),
        add("--seed", metavar="S", type=_typed, help="makes the run repeatable"),
        add(
            "--runtime",
            metavar="|".join(runtime.NAMES),
            default=runtime.default_name(),
            help="default: $RL_RUNTIME, or else miniray",
        ),
        add("--stop-reward", metavar="R", type=_typed, help="stop at this mean episode reward"),
        add("--stop-steps", metavar="N", type=_typed, help="stop after this many env steps"),
        add("--iterations", metavar="N", type=_typed, help="stop after this many iterations"),
        add("--out", metavar="DIR", type=Path, help="default: a new folder under runs/"),
        add(
            "--set",
            metavar="KEY=VALUE",
            nargs="+",
            action="extend",
            default=[],
            help="config values, such as lr=1e-4 model.fcnet_hiddens=[64,64]",
        ),
    ]
