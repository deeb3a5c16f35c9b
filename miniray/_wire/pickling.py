"""cloudpickle, with the two changes that everything which is pickled here needs."""

from __future__ import annotations

import io
import marshal
import pickle
import sys
import types
from typing import Any

import cloudpickle

from miniray._hooks import suite_modules


class _Definitions:
    """In local mode, the functions, classes and mocks that have been passed by identity.

    Loading a copy of a class into the process that defined it would reset its attributes, and a
    copy of a mock would record nothing that the test could see.
    """

    by_id: dict[int, object] | None = None


definitions = _Definitions()


def _definition(id_: int) -> object:
    if definitions.by_id is None or id_ not in definitions.by_id:
        raise pickle.UnpicklingError("This value was pickled in a local-mode run that has ended.")
    return definitions.by_id[id_]


def is_mock(value: object) -> bool:
    mock = sys.modules.get("unittest.mock")
    return mock is not None and issubclass(type(value), mock.NonCallableMock)


class Pickler(cloudpickle.Pickler):
    """For bytes that any process may load."""

    def reducer_override(self, value: Any) -> Any:
        if type(value) is types.CodeType:
            # cloudpickle drops the file name, which tracebacks, debuggers and coverage need.
            return marshal.loads, (marshal.dumps(value),)
        if "_pytest" in sys.modules:
            suite_modules.consider(value)
        return super().reducer_override(value)


class RuntimePickler(Pickler):
    """For bytes that stay within the running runtime."""

    def reducer_override(self, value: Any) -> Any:
        known = definitions.by_id
        if known is None or value is _definition:
            return super().reducer_override(value)
        if isinstance(value, type | types.FunctionType) or is_mock(value):
            known[id(value)] = value
            return _definition, (id(value),)
        return super().reducer_override(value)


def dumps(value: object) -> bytes:
    """For the running runtime."""
    file = io.BytesIO()
    RuntimePickler(file, protocol=5).dump(value)
    return file.getvalue()
