"""Finding the part of a value that cannot be pickled."""

from __future__ import annotations

import contextlib
import functools
import inspect
import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from miniray._wire import lazy_annotations, serialization

Attempt = Callable[[Any], object]

_MOST_FAULTS_IN_AN_ERROR = 5
_RULE = "=" * 80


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
        where = f"path={way}, obj={show(self.obj)}, parent={show(self.parent)}"
        return f"FailTuple({self.name} [{where}])"


def show(value: object) -> str:
    try:
        return f"{value!r:.200}"
    except Exception:
        return object.__repr__(value)


def examine(
    value: object,
    name: str | None = None,
    depth: int = 3,
    attempt: Attempt = serialization.dump,
    most_faults: float = math.inf,
) -> tuple[set[FailureTuple], str]:
    """The parts on which `attempt` fails, up to `depth` levels down, and a report of them."""
    lines = [_RULE, f"Checking Serializability of {show(value)}", _RULE]
    faults: list[FailureTuple] = []
    blamed: dict[int, object] = {}  # holding them keeps their ids from being reused

    def visit(value: Any, path: tuple[str, ...], parent: Any, trail: tuple[int, ...]) -> bool:
        """Whether the fault is in `value`. A way back into `trail` explains nothing."""
        if id(value) in trail or (problem := _problem(value, attempt)) is None:
            return False
        if id(value) in blamed:
            return True
        blamed[id(value)] = value
        indent = "    " * len(trail)
        if trail:
            lines.append(f"{indent}Serializing '{path[-1]}' {show(value)}...")
        lines.append(f"{indent}!!! FAIL serialization: {problem}")
        if len(trail) >= depth or not visit_parts(value, path, (*trail, id(value))):
            faults.append(FailureTuple(value, path, parent))
        return True

    def visit_parts(value: Any, path: tuple[str, ...], trail: tuple[int, ...]) -> bool:
        explained = False
        with contextlib.suppress(Exception):  # listing the parts can run the value's own code
            for key, part in itertools.takewhile(
                lambda _: len(faults) < most_faults, _parts(value)
            ):
                explained |= visit(part, (*path, key), value, trail)
        return explained

    if visit(value, () if name is None else (name,), None, ()):
        lines += _RULE, *(f"{fault} was found to be non-serializable." for fault in faults)
        lines += "Make such values inside the function or class that uses them.", _RULE
    return set(faults), "\n".join(lines)


def explain(
    error: TypeError, subject: str, value: object, attempt: Attempt = serialization.dump
) -> None:
    """Make an error from `dump` name its subject, and report what in `value` is at fault."""
    if serialization.is_failure(error):
        faults, report = examine(value, attempt=attempt, most_faults=_MOST_FAULTS_IN_AN_ERROR)
        error.args = (f"Could not serialize {subject}:\n{report if faults else error.__cause__}",)


def explain_arguments(error: TypeError, arguments: tuple[object, ...]) -> None:
    at_fault = (each for each in arguments if _problem(each, serialization.dump) is not None)
    argument = next(at_fault, arguments)
    explain(error, f"the argument {show(argument)} for a task or actor", argument)


def _problem(value: object, attempt: Attempt) -> BaseException | None:
    try:
        attempt(value)
    except Exception as error:
        return error.__cause__ or error
    return None


def _parts(value: Any) -> Iterator[tuple[str, Any]]:
    if inspect.isfunction(value):
        with contextlib.suppress(ValueError):  # a cell is still empty
            captured = inspect.getclosurevars(value)
            yield from {**captured.globals, **captured.nonlocals}.items()
        parameters = lazy_annotations.signature(value, follow_wrapped=False).parameters
        yield from ((name, each.default) for name, each in parameters.items())
    elif inspect.ismethod(value):
        yield from {"__self__": value.__self__, "__func__": value.__func__}.items()
    elif isinstance(value, functools.partial):
        yield from {"func": value.func, "args": value.args, **value.keywords}.items()
    elif isinstance(value, Mapping):
        yield from ((f"[{show(key)}]", part) for key, part in value.items())
    elif isinstance(value, list | tuple | set | frozenset):
        yield from ((f"[{index}]", part) for index, part in enumerate(value))
    else:
        for key in dir(value):
            part = inspect.getattr_static(value, key, None)
            if inspect.ismemberdescriptor(part) and not key.startswith("__"):
                yield key, getattr(value, key, None)
            elif inspect.isfunction(part := getattr(part, "__func__", part)) or key[:2] != "__":
                yield key, part
