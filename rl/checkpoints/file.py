"""One checkpoint: a safetensors file that carries its version, two JSON documents and a digest."""

import hashlib
import json
import math
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from rl.checkpoints.errors import CheckpointError
from rl.checkpoints.migrations import FORMAT_VERSION, upgrade
from rl.checkpoints.values import Encoder, decode

_BLANK_DIGEST = b"0" * 64
_DIGEST = re.compile(rb'"sha256": ?"([0-9a-f]{64})"')
_LONGEST_HEADER = 100_000_000  # safetensors' own limit
_LEAST_LARGE_SIZE = 2**20
_MALFORMED = (AttributeError, LookupError, OverflowError, RuntimeError, TypeError, ValueError)


def encode(manifest: Mapping[str, Any], state: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """The tensors of a checkpoint. Only the manifest may name code."""
    encoder = Encoder()
    documents = {
        "manifest.json": encoder.config(dict(manifest)),
        "state.json": {key: encoder.state(value, key) for key, value in state.items()},
    }
    for name, document in documents.items():
        text = json.dumps(document, allow_nan=False)
        encoder.arrays[name] = np.frombuffer(text.encode(), np.uint8)
    return encoder.arrays


def write(path: Path, tensors: dict[str, np.ndarray]) -> None:
    """Write the file and flush it to the disk."""
    from safetensors import SafetensorError
    from safetensors.numpy import save_file

    metadata = {"format_version": str(FORMAT_VERSION), "sha256": _BLANK_DIGEST.decode()}
    try:
        save_file(tensors, path, metadata)
    except SafetensorError as error:
        raise OSError(str(error)) from error
    with path.open("r+b") as file:
        place, digest = _digest(file, _header(file))
        file.seek(place.start)
        file.write(digest)
        file.flush()
        os.fsync(file.fileno())


def read(path: Path, *documents: str) -> list[Any]:
    """The "manifest", the "state" or both, in today's form, once the whole file is checked."""
    from safetensors import SafetensorError, safe_open

    try:
        version = _verify(path)
        with safe_open(path, "numpy") as file:

            def array_named(name: str) -> np.ndarray:
                if math.prod(file.get_slice(name).get_shape()) < _LEAST_LARGE_SIZE:
                    return file.get_tensor(name)
                # What was read stays mapped, and counts as used memory, until the file is closed.
                # So a large array is read through a handle of its own.
                with safe_open(path, "numpy") as again:
                    return again.get_tensor(name)

            found = {
                name: decode(json.loads(file.get_tensor(f"{name}.json").tobytes()), array_named)
                for name in documents
            }
        upgrade(version, found.get("manifest"), found.get("state"))
        return list(found.values())
    except CheckpointError:
        raise
    except OSError as error:
        raise CheckpointError(f"cannot read {path}: {error.strerror or error}") from error
    except (*_MALFORMED, SafetensorError) as error:
        raise CheckpointError(f"{path} is damaged, or is not a checkpoint: {error}") from error


def _verify(path: Path) -> int:
    """Returns its format version."""
    with path.open("rb") as file:
        header = _header(file)
        entries = json.loads(header[8:])
        if "format_version" not in entries.get("__metadata__", ()):
            raise ValueError("it has no format version")
        version = int(entries.pop("__metadata__")["format_version"])
        if version > FORMAT_VERSION:
            raise CheckpointError(
                f"{path} has format version {version}, which is newer than the version "
                f"{FORMAT_VERSION} that this release reads; upgrade to open it"
            )
        size = os.fstat(file.fileno()).st_size
        whole = len(header) + max(entry["data_offsets"][1] for entry in entries.values())
        if size < whole:
            raise CheckpointError(f"{path} is truncated: it has {size:,} of its {whole:,} bytes")
        place, digest = _digest(file, header)
        if header[place] != digest:
            raise CheckpointError(f"{path} is damaged or was altered: its checksum does not match")
    return version


def _header(file: BinaryIO) -> bytes:
    """The start of the file: the length of its table of contents, and that table."""
    start = file.read(8)
    length = int.from_bytes(start, "little")
    if length > _LONGEST_HEADER:
        raise ValueError("it is not in the safetensors format")
    table = file.read(length)
    if len(start + table) < 8 + length:
        raise ValueError("it is truncated inside its header")
    if not table.startswith(b"{"):
        raise ValueError("it is not in the safetensors format")
    return start + table


def _digest(file: BinaryIO, header: bytes) -> tuple[slice, bytes]:
    """Where the digest stands, and what it should be: that of the file with zeros there."""
    if (match := _DIGEST.search(header)) is None:
        raise ValueError("it has no checksum")
    start, end = match.span(1)
    digest = hashlib.sha256(header[:start] + _BLANK_DIGEST + header[end:])
    while chunk := file.read(2**20):
        digest.update(chunk)
    return slice(start, end), digest.hexdigest().encode()
