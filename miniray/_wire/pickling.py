"""cloudpickle, with the changes that everything which is pickled here needs."""

from __future__ import annotations

import io
import marshal
import pickle
import sys
import types
from typing import Any

import cloudpickle

from miniray._hooks import suite_modules
from miniray._wire import lazy_annotations, libraries


class _Definitions:
    """In local mode, the functions, classes and mocks that have been passed by identity.

    Loading a copy of a class into the process that defined it would reset its attributes, and a
    copy of a mock would record nothing that the test could see.
    """

    by_id: dict[int, object] | None = None


definitions = _Definitions()
_DEFINITION = type, types.FunctionType


def _definition(id_: int) -> object:
    if definitions.by_id is None or id_ not in definitions.by_id:
        raise pickle.UnpicklingError("This value was pickled in a local-mode run that has ended.")
    return definitions.by_id[id_]


def is_mock(value: object) -> bool:
    mock = sys.modules.get("unittest.mock")
    return mock is not None and issubclass(type(value), mock.NonCallableMock)


_reduce_definition = cloudpickle.Pickler.reducer_override


class Pickler(cloudpickle.Pickler):
    """For bytes that any process may load."""

    def reducer_override(self, value: Any) -> Any:
        if type(value) is types.CodeType:
            # cloudpickle drops the file name, which tracebacks, debuggers and coverage need.
            return marshal.loads, (marshal.dumps(value),)
        if "_pytest" in sys.modules:
            suite_modules.consider(value)
        if not issubclass(type(value), _DEFINITION):
            return libraries.reduce(value)
        try:
            return _reduce_definition(self, value)
        except Exception:
            if (stand_in := lazy_annotations.stand_in(value)) is None:
                raise
        return _reduce_definition(self, stand_in)


class RuntimePickler(Pickler):
    """For bytes that stay within the running runtime."""

    def reducer_override(self, value: Any) -> Any:
        known = definitions.by_id
        if known is None or value is _definition:
            return Pickler.reducer_override(self, value)
        if isinstance(value, _DEFINITION) or is_mock(value):
            known[id(value)] = value
            return _definition, (id(value),)
        return super().reducer_override(value)


def dumps(value: object) -> bytes:
    """For the running runtime."""
    file = io.BytesIO()
    RuntimePickler(file, protocol=5).dump(value)
    return file.getvalue()


class _Absent(Exception):
    """Stands for a class that this process cannot import, and so cannot have raised."""


class _ErrorClassUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        try:
            return super().find_class(module, name)
        except (ImportError, AttributeError):
            return _Absent


def load_error_classes(pickled: bytes) -> Any:
    """One that cannot be imported does not take the others with it."""
    return _ErrorClassUnpickler(io.BytesIO(pickled)).load()
