"""Draw learning curves, with the seeds of one config as their mean and range."""

import argparse
from pathlib import Path

from rl.errors import EXTRA_PACKAGES, ConfigError, require, unknown
from rl.experiment.limits import REWARD, STEPS

_X_AXES = {"steps": (STEPS, "env steps"), "time": ("time_total_s", "training time (s)")}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "runs",
        metavar="DIR",
        nargs="+",
        type=Path,
        help="a run's folder, or a folder of runs, such as a sweep's",
    )
    add("--out", metavar="FILE", type=Path, required=True, help="a .png, .svg or .pdf to write")
    add("--x", choices=_X_AXES, default="steps", help="default: %(default)s")
    add("--y", metavar="KEY", default=REWARD, help="a result's dotted key; default: %(default)s")


def run(args: argparse.Namespace) -> int:
    require("plot", "matplotlib")
    require("rl", *EXTRA_PACKAGES)
    from rl.experiment.curves import gather

    x_key, x_label = _X_AXES[args.x]
    groups = gather(args.runs, x_key, args.y)

    from rl.experiment.figure import draw

    figure = draw(groups, x_label, "mean episode reward" if args.y == REWARD else args.y)
    formats = [f".{name}" for name in figure.canvas.get_supported_filetypes() if name != "pgf"]
    if args.out.suffix.lower() not in formats:
        raise ConfigError(f"--out {args.out}: {unknown('format', args.out.suffix, formats)}")
    try:
        args.out.parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(args.out)
    except OSError as error:
        raise ConfigError(f"cannot write {args.out}: {error.strerror}") from error
    print(f"Wrote {args.out}")
    return 0
