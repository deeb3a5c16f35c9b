"""The options of `train`, and the experiment that they spell."""

import argparse
import ast
import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from rl import runtime
from rl.algorithms.registry import ALGORITHMS
from rl.config import Config, merge
from rl.errors import ConfigError
from rl.experiment import limits
from rl.rules import TEXT, Rule, integer


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Exit status: 0 done, 1 missed --stop-reward or failed, 2 bad input, 130 Ctrl-C, "
        "143 SIGTERM, 129 SIGHUP. Each signal saves first."
    )
    add = parser.add_argument_group("what to train").add_argument
    add("algorithm", nargs="?", help=f"{', '.join(ALGORITHMS)}, or file.py:MyTrainer")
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
    add("--keep-checkpoints", metavar="N", type=_typed, help="only the last N, and the best")
    add("--metric", metavar="KEY", help="what `best` goes by; default: the mean episode reward")
    add("--mode", metavar="max|min", help="whether more or less of it is better; default: max")
    add("--resume", metavar="DIR", type=Path, help="continue this run or sweep")
    add("--from", metavar="DIR", dest="origin", help="begin a new run with this checkpoint's agent")
    add("--trust-code", action="store_true", help="let those two import the code that DIR names")
    add = parser.add_argument_group(
        "sweeps", "Any value may be a search, as in --set 'lr={\"grid_search\": [0.001, 0.0001]}'."
    ).add_argument
    add("--seeds", metavar="0,1,2", nargs="+", help="train each setting with each of these")
    add("--num-samples", metavar="N", type=_typed, help="how many settings to draw at random")
    add("--halvings", metavar="N", type=_typed, help="stop the worse half of the settings N times")
    add("--search", metavar="random|optuna", help="how to draw settings; default: random")
    add("--cpus-per-trial", metavar="N", type=_typed, help="default: one for each rollout worker")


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
    saving: dict[str, Any] = {"replay": True} if args.checkpoint_replay else {}
    if args.checkpoint_every is not None:
        saving["every"] = integer(1).apply("--checkpoint-every", args.checkpoint_every)
    if args.keep_checkpoints is not None:
        saving["keep"] = integer(1).apply("--keep-checkpoints", args.keep_checkpoints)
    if args.origin is not None:
        saving["from"] = args.origin
    return saving


def options_of(args: argparse.Namespace, rules: Mapping[str, Rule]) -> dict[str, Any]:
    """Those that have the same name here and at the top of a config file."""
    given = vars(args) | {"seeds": args.seeds and ",".join(args.seeds)}
    return {
        key: rule.apply(f"--{key.replace('_', '-')}", given[key])
        for key, rule in rules.items()
        if given[key] is not None
    }


def _typed(text: str) -> Any:
    """A value written as in JSON or in Python. Anything else is a string."""
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return parse(text.strip())
    return text
