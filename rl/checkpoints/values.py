"""Nested data as strict JSON plus flat arrays. Decoding builds only the types named here."""

import math
import sys
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rl import naming
from rl.checkpoints import spaces
from rl.checkpoints.errors import CheckpointError

_TAG = "$"
_EXACT_IN_JSON = 2**53
_COLLECTIONS = {kind.__name__: kind for kind in (tuple, set, frozenset)}
_MAPPINGS: dict[str, Any] = {kind.__name__: kind for kind in (dict, OrderedDict, Counter)}
_FACTORIES = {kind.__name__: kind for kind in (int, float, list, dict, set)}
_BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")
_SAFETENSORS_DTYPES = {np.dtype(code) for code in "?bBhHiIqQefd"}


class Code(str):
    """The name of a user's class or function."""


@dataclass(frozen=True)
class Unsaved:
    """Stands for a setting that is not data and has no name, such as a lambda."""

    what: str


class Encoder:
    """Gathers in `arrays` what its JSON refers to."""

    def __init__(self) -> None:
        self.arrays: dict[str, np.ndarray] = {}

    def state(self, value: Any, at: str) -> Any:
        """JSON for `value`, which must be data throughout. `at` is its name in errors."""
        try:
            return self._encode(value, at, _refuse)
        except RecursionError:
            raise CheckpointError(f"cannot save {at}: it contains itself") from None

    def config(self, value: Any) -> Any:
        """JSON for `value`, in which code is replaced by its name."""
        return self._encode(value, "config", _by_name)

    def _encode(self, value: Any, at: str, otherwise: Callable[[Any, str], Any]) -> Any:
        def inner(item: Any, key: Any) -> Any:
            return self._encode(item, f"{at}.{key}", otherwise)

        def each(items: Any) -> list[Any]:
            return [inner(item, index) for index, item in enumerate(items)]

        kind = type(value)
        if value is None or kind in (bool, str):
            return value
        if kind is int:
            return value if abs(value) <= _EXACT_IN_JSON else _tagged("int", hex(value))
        if kind is float:
            return value if math.isfinite(value) else _tagged("float", str(value))
        if kind is list:
            return each(value)
        if kind is dict and _TAG not in value and all(type(key) is str for key in value):
            return {key: inner(item, key) for key, item in value.items()}
        if kind in _COLLECTIONS.values():
            return _tagged(kind.__name__, each(value))
        if kind is deque:
            return _tagged("deque", each(value), maxlen=value.maxlen)
        if kind in _MAPPINGS.values():
            return _tagged(kind.__name__, [[inner(k, k), inner(v, k)] for k, v in value.items()])
        if kind is defaultdict and value.default_factory in _FACTORIES.values():
            items = self._encode(dict(value), at, otherwise)
            return _tagged("defaultdict", items, factory=value.default_factory.__name__)
        if kind is bytes:
            return _tagged("bytes", self._keep(np.frombuffer(value, np.uint8), at))
        if isinstance(value, Path):
            return _tagged("path", str(value))
        if isinstance(value, np.ndarray) and value.dtype == object:
            return _tagged("objects", each(value.flat), shape=list(value.shape))
        if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
            return self._array(value, at)
        if kind is np.random.Generator:
            return _tagged("generator", inner(value.bit_generator.state, "state"))
        if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
            flat = value.detach().cpu().flatten().clone(memory_format=torch.contiguous_format)
            name = self._keep(flat.view(torch.uint8).numpy(), at)
            dtype = str(value.dtype).removeprefix("torch.")
            return _tagged("tensor", name, dtype=dtype, shape=list(value.shape))
        if kind.__module__.startswith("gymnasium.") and (data := spaces.as_data(value)):
            return _tagged("space", each(data))
        return otherwise(value, at)

    def _array(self, value: np.ndarray | np.generic, at: str) -> Any:
        array, tag = np.asarray(value), "scalar" if isinstance(value, np.generic) else "array"
        if array.dtype in _SAFETENSORS_DTYPES:
            return _tagged(tag, self._keep(array, at))
        name = self._keep(np.frombuffer(array.tobytes(), np.uint8), at)
        return _tagged(tag, name, dtype=_dtype_as_json(array.dtype), shape=list(array.shape))

    def _keep(self, array: np.ndarray, at: str) -> str:
        name = at if at not in self.arrays else f"{at}#{len(self.arrays)}"
        self.arrays[name] = np.require(array, requirements="C")
        return name


def decode(node: Any, array_named: Callable[[str], np.ndarray]) -> Any:
    """The value that an `Encoder` gave this JSON for. No code that it names is imported."""
    if isinstance(node, list):
        return [decode(item, array_named) for item in node]
    if not isinstance(node, dict):
        return node
    if _TAG not in node:
        return {key: decode(item, array_named) for key, item in node.items()}
    value = decode(node["value"], array_named)
    match tag := node[_TAG]:
        case "int":
            return int(value, 16)
        case "float":
            return float(value)
        case "deque":
            return deque(value, node["maxlen"])
        case "defaultdict":
            return defaultdict(_FACTORIES[node["factory"]], value)
        case "bytes":
            return array_named(value).tobytes()
        case "path":
            return Path(value)
        case "objects":
            return np.fromiter(value, object, len(value)).reshape(node["shape"])
        case "array" | "scalar":
            array = array_named(value)
            if "dtype" in node:
                array = np.ndarray(node["shape"], _dtype_from_json(node["dtype"]), array)
            return array[()] if tag == "scalar" else array
        case "generator" if value["bit_generator"] in _BIT_GENERATORS:
            bits = getattr(np.random, value["bit_generator"])()
            bits.state = value
            return np.random.Generator(bits)
        case "tensor":
            return _tensor(array_named(value), node["dtype"], node["shape"])
        case "space":
            return spaces.from_data(*value)
        case "code":
            return Code(value)
        case "unsaved":
            return Unsaved(value)
        case _ if tag in _COLLECTIONS:
            return _COLLECTIONS[tag](value)
        case _ if tag in _MAPPINGS:
            return _MAPPINGS[tag](dict(value))
    raise ValueError(f"unknown kind of value {tag!r}")


def by_name(value: Any) -> Code | Unsaved:
    """What a config's class, function or other object is read back as."""
    no_arrays: dict[str, np.ndarray] = {}
    stored: Code | Unsaved = decode(_by_name(value, "config"), no_arrays.__getitem__)
    return stored


def _tagged(tag: str, value: Any, **details: Any) -> dict[str, Any]:
    return {_TAG: tag, "value": value, **details}


def _refuse(value: Any, at: str) -> Any:
    raise CheckpointError(
        f"cannot save {at}, a {type(value).__name__}: a checkpoint holds only numbers, strings, "
        "arrays, tensors, and lists, tuples, sets and dicts of those"
    )


def _by_name(value: Any, at: str) -> Any:
    if callable(value) and (name := naming.name_of(value)):
        return _tagged("code", name)
    return _tagged("unsaved", getattr(value, "__qualname__", f"a {type(value).__name__}"))


def _dtype_as_json(dtype: np.dtype[Any]) -> Any:
    if dtype.subdtype:
        return [_dtype_as_json(dtype.base), list(dtype.shape)]
    if dtype.fields is None:
        return dtype.str
    fields = [dtype.fields[name] for name in dtype.names or ()]
    return {
        "names": list(dtype.names or ()),
        "formats": [_dtype_as_json(field[0]) for field in fields],
        "offsets": [field[1] for field in fields],
        "titles": [next(iter(field[2:]), None) for field in fields],
        "itemsize": dtype.itemsize,
    }


def _dtype_from_json(node: Any) -> np.dtype[Any]:
    if isinstance(node, list):
        return np.dtype((_dtype_from_json(node[0]), tuple(node[1])))
    if isinstance(node, Mapping):
        node = {**node, "formats": [_dtype_from_json(part) for part in node["formats"]]}
    dtype: np.dtype[Any] = np.dtype(node)
    if dtype.hasobject:
        raise ValueError("bytes cannot be read as Python objects")
    return dtype


def _tensor(content: np.ndarray, dtype_name: str, shape: list[int]) -> Any:
    import torch

    dtype = vars(torch).get(dtype_name)
    if not isinstance(dtype, torch.dtype):
        raise ValueError(f"unknown tensor dtype {dtype_name!r}")
    if not content.size:
        return torch.empty(shape, dtype=dtype)
    return torch.tensor(content).view(dtype).reshape(shape)
