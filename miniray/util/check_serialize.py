"""Finding the part of a value that cannot be pickled."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Iterator, Mapping
from typing import Any, TextIO

from miniray._wire import serialization

__all__ = ["FailureTuple", "inspect_serializability"]


class FailureTuple:
    """`obj` cannot be pickled. `parent` holds it, and `path` names the way to it."""

    def __init__(self, obj: Any, path: tuple[str, ...], parent: Any) -> None:
        self.obj = obj
        self.path = path
        self.parent = parent

    @property
    def name(self) -> str:
        return self.path[-1] if self.path else "unknown"

    def __repr__(self) -> str:
        way = " -> ".join(self.path)
        return f"FailTuple({self.name} [path={way}, obj={self.obj}, parent={self.parent}])"


def inspect_serializability(
    base_obj: Any, name: str | None = None, depth: int = 3, print_file: TextIO | None = None
) -> tuple[bool, set[FailureTuple]]:
    """Whether the value can be pickled, and the parts at fault, up to `depth` levels down.

    It looks into closures, globals, attributes and containers, and prints what it finds.
    """
    say = functools.partial(print, file=print_file)
    failures: set[FailureTuple] = set()
    blamed: set[int] = set()

    def visit(value: Any, path: tuple[str, ...], parent: Any, trail: tuple[int, ...]) -> bool:
        """Whether the fault is in `value`. A way back into `trail` explains nothing."""
        if id(value) in trail or (problem := _problem(value)) is None:
            return False
        if id(value) in blamed:
            return True
        blamed.add(id(value))
        label = f"'{path[-1]}' " if path else ""
        say(f"{'    ' * len(trail)}!!! FAIL serialization of {label}{value!r:.200}: {problem}")
        parts = _parts(value) if len(trail) < depth else ()
        inner = [visit(part, (*path, key), value, (*trail, id(value))) for key, part in parts]
        if not any(inner):
            failures.add(FailureTuple(value, path, parent))
        return True

    say(f"Checking Serializability of {base_obj!r:.200}")
    failed = visit(base_obj, () if name is None else (name,), None, ())
    for failure in failures:
        say(f"{failure} was found to be non-serializable.")
    if failed:
        say("Make such values inside the function or class that uses them.")
    return not failed, failures


def _problem(value: object) -> BaseException | None:
    try:
        serialization.dump(value)
    except Exception as error:
        return error.__cause__ or error
    return None


def _parts(value: Any) -> Iterator[tuple[str, Any]]:
    if inspect.isfunction(value):
        with contextlib.suppress(ValueError):  # a cell is still empty
            captured = inspect.getclosurevars(value)
            yield from {**captured.globals, **captured.nonlocals}.items()
        for parameter in inspect.signature(value, follow_wrapped=False).parameters.values():
            yield parameter.name, parameter.default
    elif inspect.ismethod(value):
        yield from {"__self__": value.__self__, "__func__": value.__func__}.items()
    elif isinstance(value, functools.partial):
        yield from {"func": value.func, "args": value.args, **value.keywords}.items()
    elif isinstance(value, Mapping):
        yield from ((f"[{key!r}]", part) for key, part in value.items())
    elif isinstance(value, list | tuple | set | frozenset):
        yield from ((f"[{index}]", part) for index, part in enumerate(value))
    else:
        for key in dir(value):
            part = inspect.getattr_static(value, key, None)
            if inspect.ismemberdescriptor(part) and not key.startswith("__"):
                yield key, getattr(value, key, None)
            elif inspect.isfunction(part := getattr(part, "__func__", part)) or key[:2] != "__":
                yield key, part
