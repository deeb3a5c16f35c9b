"""How the parts of Ray that miniray lacks say so."""

from __future__ import annotations

import functools
import sys
from collections.abc import Sequence
from types import FrameType, ModuleType
from typing import Any, NoReturn


def explanation(feature: str) -> str:
    return (
        f"miniray is Ray's core API on one machine, and has no {feature}."
        " Use real Ray for it: pip install ray, and run without miniray."
    )


def attribute(module: str, name: str) -> AttributeError:
    feature = f"{module.removeprefix('mini')}.{name}"
    return AttributeError(f"module {module!r} has no attribute {name!r}. {explanation(feature)}")


def module(name: str) -> ModuleNotFoundError:
    """A `from` statement replaces the message of an error that has a `name`, so it gets none."""
    named = None if "_handle_fromlist" in _importing()[0] else name
    return ModuleNotFoundError(explanation(name.removeprefix("mini")), name=named)


class _Refusal(type):
    def __call__(cls, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(explanation(cls._feature))

    def __getattr__(cls, name: str) -> NoReturn:
        raise AttributeError(explanation(f"{cls._feature}.{name}"))


@functools.cache
def refusal(module: str, name: str) -> type:
    """A stand-in that can be imported, but raises when used. It is a class, for `isinstance`."""
    feature = f"{module.removeprefix('mini')}.{name}"
    return _Refusal(name, (), {"__module__": module, "_feature": feature})


def explain_failed_imports() -> None:
    sys.meta_path.append(_LastFinder())


class _LastFinder:
    """Comes after every other finder, so a module that it is asked for does not exist."""

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> None:
        if name.startswith("miniray.") and asker_needs_the_module():
            raise module(name)


def asker_needs_the_module() -> bool:
    """False for `importlib.util.find_spec`, and for a dummy in the `fromlist` of `__import__`.

    Both are answered with None. Only the stack tells a finder who asks.
    """
    steps, asker = _importing()
    if "_find_and_load_unlocked" not in steps:
        return False
    if "_handle_fromlist" not in steps or asker is None:
        return True
    import opcode

    return asker.f_code.co_code[asker.f_lasti] == opcode.opmap["IMPORT_NAME"]


def _importing() -> tuple[list[str], FrameType | None]:
    """The functions of the import system that called the finder, and the frame that called them."""
    frame: FrameType | None = sys._getframe()
    while frame and not _is_import_system(frame):
        frame = frame.f_back
    steps = []
    while frame and _is_import_system(frame):
        steps.append(frame.f_code.co_name)
        frame = frame.f_back
    return steps, frame


def _is_import_system(frame: FrameType) -> bool:
    return frame.f_code.co_filename == "<frozen importlib._bootstrap>"
