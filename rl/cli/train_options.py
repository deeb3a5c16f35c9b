"""The options of `train`, and the experiment that they spell."""

import argparse
import ast
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from rl import runtime
from rl.algorithms.registry import ALGORITHMS
from rl.config import Config, merge
from rl.errors import ConfigError
from rl.experiment import limits
from rl.rules import TEXT, integer


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Exit status: 0 done, 1 missed --stop-reward or failed, 2 bad input, 130 Ctrl-C, "
        "143 SIGTERM. Either signal saves first."
    )
    add = parser.add_argument_group("what to train").add_argument
    add("algorithm", nargs="?", help=f"one of: {', '.join(ALGORITHMS)}")
    add("--env", help="a gymnasium id such as CartPole-v1, package.module:Class or file.py:Class")
    add("--config", metavar="FILE", help="YAML, JSON, or a tuned config such as ppo-pendulum")
    add("--seed", metavar="S", type=_typed, help="makes the run repeatable")
    add(
        "--set",
        metavar="KEY=VALUE",
        nargs="+",
        action="extend",
        default=[],
        help="config values, such as lr=1e-4 model.fcnet_hiddens=[64,64]",
    )
    add = parser.add_argument_group("where").add_argument
    add("--workers", metavar="N", type=_typed, help="rollout actors; 0 samples in the driver")
    add("--runtime", metavar="|".join(runtime.NAMES), help="default: $RL_RUNTIME, or else miniray")
    add("--address", metavar="HOST:PORT", help="of a running Ray cluster, or auto")
    add = parser.add_argument_group("when to stop, counted from the run's beginning").add_argument
    add("--stop-reward", metavar="R", type=_typed, help="at this mean episode reward")
    add("--stop-steps", metavar="N", type=_typed, help="after this many env steps")
    add("--iterations", metavar="N", type=_typed, help="after this many iterations")
    add = parser.add_argument_group("the run's folder").add_argument
    add("--out", metavar="DIR", type=Path, help="default: a new folder under runs/")
    add("--checkpoint-every", metavar="N", type=_typed, help="iterations; default: 5 minutes")
    add("--checkpoint-replay", action="store_true", help="save the replay memory too")
    add("--resume", metavar="DIR", type=Path, help="continue this run from its last checkpoint")
    add("--trust-code", action="store_true", help="let --resume import the code that the run names")


def config_of(args: argparse.Namespace) -> Config:
    config: Config = {}
    for setting in args.set:
        key, equals, text = setting.partition("=")
        if not (key and equals):
            raise ConfigError(f"--set takes key=value, not {setting!r}")
        value = _typed(text)
        for part in reversed(key.strip().split(".")):
            value = {part: value}
        config = merge(config, value)
    for flag, key, rule, given in [
        ("--env", "env", TEXT, args.env),
        ("--workers", "num_workers", integer(0), args.workers),
        ("--seed", "seed", integer(0), args.seed),
    ]:
        if given is not None and config.setdefault(key, rule.apply(flag, given)) != given:
            raise ConfigError(f"{flag} {given} contradicts --set {key}={config[key]}")
    return config


def limits_of(args: argparse.Namespace) -> dict[str, float]:
    flags = [
        ("--stop-reward", limits.REWARD, args.stop_reward),
        ("--stop-steps", limits.STEPS, args.stop_steps),
        ("--iterations", limits.ITERATIONS, args.iterations),
    ]
    return {key: limits.RULES[key].apply(flag, v) for flag, key, v in flags if v is not None}


def saving_of(args: argparse.Namespace) -> dict[str, Any]:
    saving = {"replay": True} if args.checkpoint_replay else {}
    if args.checkpoint_every is not None:
        saving["every"] = integer(1).apply("--checkpoint-every", args.checkpoint_every)
    return saving


def _typed(text: str) -> Any:
    """A value written as in JSON or in Python. Anything else is a string."""
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return parse(text.strip())
    return text
