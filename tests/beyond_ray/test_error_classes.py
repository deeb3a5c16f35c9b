"""A task's error can be caught by its own class, whatever that class is like."""

import abc
import builtins
import dataclasses
import sys

import numpy as np
import pytest

import miniray


def built_in_errors():
    special = {
        "UnicodeDecodeError": ("utf-8", b"x", 0, 1, "why"),
        "UnicodeEncodeError": ("utf-8", "x", 0, 1, "why"),
        "UnicodeTranslateError": ("x", 0, 1, "why"),
        "ExceptionGroup": ("several", [KeyError()]),
        "BaseExceptionGroup": ("several", [KeyError()]),
    }
    return [
        kind(*special.get(name, ("why",)))
        for name, kind in vars(builtins).items()
        if isinstance(kind, type) and issubclass(kind, Exception) and not name.startswith("_")
    ]


class OutOfRoom(miniray.exceptions.RayError, MemoryError):
    pass


class Picky(Exception):
    def __new__(cls, *, code):
        return super().__new__(cls)

    def __init__(self, *, code):
        self.code = code

    def __reduce__(self):
        return _picky, (self.code,)


def _picky(code):
    return Picky(code=code)


class Slotted(Exception):
    __slots__ = ("code",)


class Abstract(Exception, metaclass=abc.ABCMeta):
    pass


class HiddenArgs(Exception):
    args = property(lambda self: None)


class TwoBases(KeyError, OSError):
    pass


@dataclasses.dataclass
class Record(Exception):
    code: int


def odd_errors():
    errors = [OutOfRoom(), Picky(code=3), Slotted(), Abstract(), HiddenArgs(), TwoBases()]
    errors += [Record(3), OSError(2, "absent"), np.exceptions.AxisError(1, 1), GeneratorExit()]
    errors.append(type("Bare", (BaseException,), {})())
    if sys.version_info >= (3, 11):
        errors.append(type("Several", (builtins.ExceptionGroup,), {})("several", [KeyError()]))
    return errors


def test_each_error_is_caught_by_its_class(start):
    ray = start()

    @ray.remote
    def fail(wrapped):
        raise wrapped[0]

    for error in built_in_errors() + odd_errors():
        with pytest.raises(type(error)) as caught:
            ray.get(fail.remote([error]))
        assert isinstance(caught.value, ray.exceptions.RayTaskError), error
        assert "in fail" in str(caught.value)


def test_numpys_memory_error_is_one(start):
    ray = start()
    with pytest.raises(MemoryError, match="Unable to allocate"):
        ray.get(ray.remote(lambda: np.empty(1 << 58, "u1")).remote())
