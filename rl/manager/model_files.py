"""Weights in safetensors files, which hold no code. Their nesting is kept in the metadata.

A folder's files are ranked by generation and then by epoch, as in `rl.checkpoints.folders`.
"""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from rl.errors import explain_missing_extra
from rl.manager.model import is_tensor, to_array
from rl.training._output import write_atomically

with explain_missing_extra():
    from safetensors import SafetensorError, safe_open
    from safetensors.numpy import save

_FILE_NAME = re.compile(r"model_(\d+)\.safetensors")
_GENERATION_MARK = re.compile(r"model_(\d+)\.generation-(\d+)")


def save_weights(weights: Any, folder: Path, epoch: int) -> Path:
    """Write `folder/model_EPOCH.safetensors`, whole or not at all."""
    arrays: dict[str, np.ndarray] = {}
    layout = _flatten(weights, "", arrays)
    content = save(arrays, metadata={"layout": json.dumps(layout)})
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"model_{epoch}.safetensors"
    generation, reached, _ = max(_ranked(folder), default=(0, 0, ""))
    generation += epoch < reached
    write_atomically(path, content)
    if generation:
        (folder / f"model_{epoch}.generation-{generation}").touch()
    return path


def load_weights(path: Path) -> Any:
    """The weights in a file, or in the file that was saved last in a folder."""
    if path.is_dir():
        if not (files := _ranked(path)):
            raise FileNotFoundError(f"{path} holds no file named model_EPOCH.safetensors")
        path /= max(files)[2]
    if not path.exists():
        raise FileNotFoundError(f"there is no saved model at {path}")
    try:
        with safe_open(path, framework="numpy") as file:
            names, metadata = file.keys(), file.metadata() or {}
            arrays = {name: file.get_tensor(name) for name in names}
        return _rebuild(json.loads(metadata["layout"]), arrays) if "layout" in metadata else arrays
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is not a readable safetensors file: {error}") from error


def _ranked(folder: Path) -> list[tuple[int, int, str]]:
    """The generation, epoch and name of each model file."""
    names = os.listdir(folder)
    marks = sorted((int(m[1]), int(m[2])) for m in map(_GENERATION_MARK.fullmatch, names) if m)
    generations = dict(marks)
    files = filter(None, map(_FILE_NAME.fullmatch, names))
    return [(generations.get(int(file[1]), 0), int(file[1]), file[0]) for file in files]


def _flatten(value: Any, name: str, arrays: dict[str, np.ndarray]) -> tuple[str, Any]:
    """Move the arrays in `value` to `arrays`, and return the rest as (kind, content)."""
    prefix = f"{name}." if name else ""
    if isinstance(value, Mapping) and all(isinstance(key, str | int) for key in value):
        return "dict", [(k, _flatten(v, f"{prefix}{k}", arrays)) for k, v in value.items()]
    if isinstance(value, list | tuple):
        items = [_flatten(item, f"{prefix}{i}", arrays) for i, item in enumerate(value)]
        return "list" if isinstance(value, list) else "tuple", items
    if is_tensor(value) or isinstance(value, np.ndarray | np.generic):
        while not name or name in arrays:
            name += "_"
        arrays[name] = np.array(to_array(value), order="C")
        return "tensor" if is_tensor(value) else "array", name
    if value is None or isinstance(value, int | float | str):
        return "plain", value
    raise TypeError(
        f"cannot save the {type(value).__name__} at {name or 'the top'!r} of the weights: "
        "use arrays, tensors and numbers, in lists, tuples and dicts"
    )


def _rebuild(layout: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    kind, content = layout
    if kind == "dict":
        return {key: _rebuild(item, arrays) for key, item in content}
    if kind in ("list", "tuple"):
        items = [_rebuild(item, arrays) for item in content]
        return items if kind == "list" else tuple(items)
    if kind == "tensor":
        import torch

        return torch.tensor(arrays[content])
    return arrays[content] if kind == "array" else content
