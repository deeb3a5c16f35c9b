"""Errors that are the user's to fix, worded so that one line is enough."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec

EXTRA_PACKAGES = ("numpy", "gymnasium", "lz4", "psutil", "rich", "safetensors", "torch", "yaml")


class ConfigError(ValueError):
    """A setting, environment or space that cannot be used."""


def suggestion(name: object, known: Iterable[str]) -> str:
    """The end of a message: the spelling nearest to `name`, or else a short list of choices."""
    spellings = {choice.lower(): choice for choice in known}
    nearest = difflib.get_close_matches(str(name).lower(), spellings, n=1)
    if nearest:
        return f"; did you mean {spellings[nearest[0]]!r}?"
    if 0 < len(spellings) <= 8:
        return f"; choose from {', '.join(spellings.values())}"
    return ""


def unknown(kind: str, name: object, known: Iterable[str]) -> ConfigError:
    return ConfigError(f"unknown {kind} {name!r}{suggestion(name, known)}")


def missing_extra(package: str, extra: str) -> ModuleNotFoundError:
    return ModuleNotFoundError(
        f"{package} is not installed; it comes with the extra miniray[{extra}]: "
        f"in miniray's source folder, run pip install '.[{extra}]'",
        name=package,
    )


def require(extra: str, *packages: str) -> None:
    for package in packages:
        if find_spec(package) is None:
            raise missing_extra(package, extra)


@contextmanager
def explain_missing_extra() -> Iterator[None]:
    """Say what to install when an import fails for want of the `rl` extra."""
    try:
        yield
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0]
        if package in EXTRA_PACKAGES:
            raise missing_extra(package, "rl") from None
        raise
