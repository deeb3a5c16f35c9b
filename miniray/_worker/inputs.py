"""Turning what a caller sent into a function and its arguments."""

from __future__ import annotations

import collections
import pickle
import sys
from collections.abc import Sequence
from typing import Any

from miniray._client import codec
from miniray._client.client import Client
from miniray._client.values import Parcel, Value
from miniray._wire import messages
from miniray._wire.payloads import Payload, ids_in
from miniray.exceptions import RayTaskError

_SLOW_IMPORTS = ("numpy", "torch")
_MOST_FUNCTIONS = 512
_MOST_CODE_BYTES = 4 << 20
_LONGEST_GROWING_TRACE = 10_000  # a long chain of skipped tasks would cost its length squared


class DependencyFailed(Exception):
    """An argument is the result of a call that failed."""

    def __init__(self, payload: Any) -> None:
        self.payload = payload

    def task_error(self, function_name: str) -> RayTaskError:
        error = pickle.loads(self.payload[0])
        if not isinstance(error, RayTaskError):
            cause = error
        elif len(error.traceback_str) < _LONGEST_GROWING_TRACE:
            cause = error.cause
        else:
            return error
        trace = "  At least one of the input arguments for this task could not be computed:\n"
        kind = f"ray.exceptions.{type(error).__name__}"
        return RayTaskError(function_name, f"{trace}{kind}: {error}", cause)


def load(client: Client, payloads: Sequence[Payload], private: bool = False) -> list[Any]:
    """Holds all that the payloads mention, in one exchange with the head, and decodes them."""
    wanted: list[int] = []
    for payload in payloads:
        if not isinstance(payload, bytes):
            wanted += ids_in(payload)
    refs = dict(zip(wanted, client.adopt(wanted), strict=True)) if wanted else {}
    values = []
    for payload in payloads:
        value: Value
        if isinstance(payload, bytes):
            value = payload
        else:
            block = refs.get(payload[3])
            if block is not None and block._value is not None:
                codec.decode(client, block._value)  # the caller died and the block was freed
            value = Parcel(payload, block)
        values.append(codec.decode(client, value, private))
    return values


def load_arguments(
    client: Client, arguments: Payload, dependencies: Sequence[tuple[int | str, Payload]]
) -> tuple[Sequence[Any], dict[str, Any]]:
    if not arguments:
        return (), {}
    payloads = [arguments]
    for _, payload in dependencies:
        if isinstance(payload, tuple) and len(payload) == 1:
            raise DependencyFailed(payload)
        payloads.append(payload)
    values = load(client, payloads)
    packed = values[0]
    args = list(packed if isinstance(packed, tuple) else packed[0])
    kwargs: dict[str, Any] = {} if isinstance(packed, tuple) else packed[1]
    for position, (slot, _) in enumerate(dependencies, 1):
        if isinstance(slot, int):
            args[slot] = values[position]
        else:
            kwargs[slot] = values[position]
    return args, kwargs


def load_code(client: Client, payload: Payload, label: str) -> Any:
    """If this needs a slow import, later workers for the same code are forked with it done."""
    absent = [name for name in _SLOW_IMPORTS if name not in sys.modules]
    [(_, definition)] = load(client, [payload], private=True)
    if any(name in sys.modules for name in absent):
        present = [name for name in _SLOW_IMPORTS if name in sys.modules]
        client.tell(messages.Imported(label, present))
    return definition


class Functions:
    """The functions that this worker has loaded most recently, whoever sent them."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._loaded: collections.OrderedDict[bytes, tuple[Any, int]] = collections.OrderedDict()
        self._bytes = 0

    def get(self, digest: bytes, payload: Payload, label: str) -> Any:
        if digest not in self._loaded:
            size = len(payload if isinstance(payload, bytes) else payload[0])
            self._loaded[digest] = load_code(self._client, payload, label), size
            self._bytes += size
            while len(self._loaded) > _MOST_FUNCTIONS or self._bytes > _MOST_CODE_BYTES:
                _, (_, freed) = self._loaded.popitem(last=False)
                self._bytes -= freed
        self._loaded.move_to_end(digest)
        return self._loaded[digest][0]
