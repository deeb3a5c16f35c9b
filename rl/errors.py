"""Errors that are the user's to fix, worded so that one line is enough."""

import difflib
import math
import reprlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec

EXTRA_PACKAGES = ("numpy", "gymnasium", "lz4", "psutil", "rich", "safetensors", "torch", "yaml")

_LONGEST_VALUE, _MOST_LISTED = 160, 50


class ConfigError(ValueError):
    """A setting, environment or space that cannot be used."""


class _Brief(reprlib.Repr):
    def __init__(self) -> None:
        super().__init__()
        self.maxlevel = 3
        self.maxlist = self.maxtuple = self.maxdict = 8
        self.maxstring = self.maxother = _LONGEST_VALUE

    def repr_int(self, x: int, level: int) -> str:
        """Python refuses to write out an integer of thousands of digits."""
        return repr(x) if abs(x) < 10**30 else f"<about {round(math.log10(abs(x))) + 1} digits>"


def shown(value: object) -> str:
    """A `repr` that is short enough for a message."""
    return shortened(_Brief().repr(value), _LONGEST_VALUE)


def shortened(text: str, length: int) -> str:
    """With its middle cut out if it is longer than `length`."""
    return text if len(text) <= length else f"{text[: length // 2]}...{text[-length // 2 + 3 :]}"


def suggestion(name: object, known: Iterable[str]) -> str:
    """The end of a message: the spelling nearest to `name`, or else a short list of choices."""
    spellings = {choice.lower(): choice for choice in known}
    text = name if isinstance(name, str) else shown(name)
    nearest = difflib.get_close_matches(text[:_LONGEST_VALUE].lower(), spellings, n=1)
    if nearest:
        return f"; did you mean {spellings[nearest[0]]!r}?"
    if 0 < len(spellings) <= 8:
        return f"; choose from {', '.join(spellings.values())}"
    return ""


def unknown(kind: str, name: object, known: Iterable[str]) -> ConfigError:
    return ConfigError(f"unknown {kind} {shown(name)}{suggestion(name, known)}")


def with_hints(names: Iterable[str], hint: Callable[[str], str]) -> dict[str, str]:
    """For `listing`. A hint takes time to find, so those that it would not show are left empty."""
    return {name: hint(name) if place < _MOST_LISTED else "" for place, name in enumerate(names)}


def listing(kind: str, hints: Mapping[str, str]) -> str:
    """A message that names several things of one `kind`, each with its own end of a message."""
    if len(hints) == 1:
        [(name, hint)] = hints.items()
        return f"{kind} {shown(name)}{hint}"
    items = [shown(name) + (hint and f" ({hint[2:]})") for name, hint in hints.items()]
    more = f" and {len(items) - _MOST_LISTED} more" if len(items) > _MOST_LISTED else ""
    return f"{kind}s {', '.join(items[:_MOST_LISTED])}{more}"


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
