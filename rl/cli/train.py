"""Train an agent, or sweep over settings and seeds, until a limit or Ctrl-C."""

import argparse
import socket

from rl import runtime
from rl.cli.train_options import add_arguments, config_of, limits_of, options_of, saving_of
from rl.errors import EXTRA_PACKAGES, ConfigError, require

__all__ = ["add_arguments", "run"]

_SECONDS_TO_CONNECT = 10


def run(args: argparse.Namespace) -> int:
    require("rl", *EXTRA_PACKAGES)
    from rl.experiment import launch, spec

    if args.algorithm is None and args.seeds and args.seeds[1:] and args.seeds[-1][:1].isalpha():
        args.algorithm = args.seeds.pop()
    algorithm = None if args.algorithm is None else spec.algorithm_named(args.algorithm)
    score, sweep = options_of(args, spec.SCORE_RULES), options_of(args, spec.SWEEP_RULES)
    config, limits, saving = config_of(args), limits_of(args), saving_of(args)
    seeds_the_draws = args.seed is None and "num_samples" in sweep
    if "seeds" in sweep and config.get("seed") is not None and not seeds_the_draws:
        raise ConfigError("give --seed or --seeds, not both")
    flags = spec.Experiment(algorithm, config, limits, saving, score, sweep)
    file = None if args.config is None else spec.find_config(args.config)
    request = launch.Request(flags.anchored(), file, _choose_runtime(args))
    if args.resume is None:
        return launch.begin(request, args.out, args.trust_code)
    if args.out is not None and args.out.resolve() != args.resume.resolve():
        raise ConfigError(
            f"--resume continues in {args.resume}, and cannot write to {args.out}; "
            "to begin a new run from it, use --from"
        )
    return launch.resume(request, args.resume, args.trust_code)


def _choose_runtime(args: argparse.Namespace) -> str:
    if args.address is None:
        name = args.runtime or runtime.default_name()
        runtime.choose(name)
        return name
    if args.runtime not in (None, "ray"):
        raise ConfigError(f"--address names a Ray cluster, and --runtime is {args.runtime}")
    runtime.choose("ray", address=args.address)
    if args.address not in ("auto", "local"):
        _knock(args.address)
    return "ray"


def _knock(address: str) -> None:
    """Ray itself goes on trying a mistyped address for minutes."""
    host, _, port = address.rpartition("://")[2].rpartition(":")
    if not (host and port.isdecimal() and int(port) < 2**16):
        raise ConfigError(f"--address must be HOST:PORT or auto, not {address!r}")
    try:
        socket.create_connection((host.strip("[]"), int(port)), _SECONDS_TO_CONNECT).close()
    except (OSError, UnicodeError) as error:
        raise ConfigError(f"--address {address}: no Ray cluster answers there: {error}") from error
