"""Nested records, compressed or plain, as flat columns and back.

A column is named by its path, as in "/actions/steer".
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rl.replay.compression import RowPacker, ray_decompress

_STATES = ("states", "next_states")
# Smaller rows gain little from compression, and are far quicker to sample without it.
_LEAST_PACKED_BYTES = 4096

Columns = dict[str, np.ndarray]


def field_of(path: str) -> str:
    """The record's top-level field in which a path lies."""
    return path.lstrip("/").partition("/")[0]


def leaf_spaces(space: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """The path and space of each column of a gymnasium space, or of a dict of spaces."""
    parts = getattr(space, "spaces", space)
    if isinstance(parts, Mapping | tuple):
        for key, part in parts.items() if isinstance(parts, Mapping) else enumerate(parts):
            yield from leaf_spaces(part, _join(path, key))
    elif getattr(space, "shape", None) is not None:
        yield path, space
    elif space is not None:
        raise ValueError(f"{path or 'a record'} needs a space with a fixed shape, not {space!r}")


@dataclass(frozen=True)
class RecordForm:
    """What is known of a memory's records: from its spaces, and then from its first rows."""

    shapes: dict[str, tuple[int, ...]]
    nesting: Any = None
    packers: dict[str, RowPacker] = field(default_factory=dict)

    def to_columns(self, fields: Mapping[str, Any]) -> tuple[Columns, RecordForm]:
        """The rows of `fields` as columns, and the form to keep once they are stored."""
        columns: Columns = {}
        compressed: list[str] = []
        nesting = self._flatten(fields, "", columns, compressed)
        form = self
        if self.nesting is None:
            packers = {
                path: RowPacker(column.shape[1:], column.dtype)
                for path, column in columns.items()
                if path.startswith(tuple(compressed))
                and column.dtype.kind in "biuf"
                and column[:1].nbytes >= _LEAST_PACKED_BYTES
            }
            shapes = {path: column.shape[1:] for path, column in columns.items()}
            form = RecordForm({**self.shapes, **shapes}, nesting, packers)
        if columns.keys() != form.shapes.keys():
            raise ValueError(
                f"this memory's records have {_listed(form.shapes)}, not {_listed(columns)}"
            )
        for path, packer in form.packers.items():
            columns[path] = packer.pack(path, columns[path])
        return columns, form

    def from_columns(self, columns: Columns) -> dict[str, Any]:
        for path, packer in self.packers.items():
            columns = {**columns, path: packer.unpack(columns[path])}
        return _nested(self.nesting, columns)

    def _flatten(self, rows: Any, path: str, columns: Columns, compressed: list[str]) -> Any:
        """Add to `columns`, and return their nesting. `rows` may be a list of nested values."""
        is_tuple = f"{path}/0" in self.shapes
        if isinstance(rows, np.ndarray) and rows.ndim == 1 and rows.dtype.kind in "OU":
            rows = rows.tolist()
        if isinstance(rows, list | tuple) and rows and not (is_tuple and isinstance(rows, tuple)):
            given, rows = rows[0], [ray_decompress(row) for row in rows]
            if rows[0] is not given:
                compressed.append(path)
            rows = _transposed(path, rows, is_tuple)
        if isinstance(rows, dict | Mapping):
            return {
                key: self._flatten(part, _join(path, key), columns, compressed)
                for key, part in rows.items()
            }
        if is_tuple and isinstance(rows, tuple):
            return tuple(
                self._flatten(part, _join(path, key), columns, compressed)
                for key, part in enumerate(rows)
            )
        columns[path] = self._shaped(path, np.asarray(rows))
        return path

    def _shaped(self, path: str, column: np.ndarray) -> np.ndarray:
        if not column.ndim:
            raise ValueError(f"{path[1:]} must hold one value for each row, not {column}")
        given, shape = column.shape[1:], self.shapes.get(path)
        if given == shape:
            return column
        if shape is None:
            has_batch_axis = field_of(path) in _STATES and len(given) > 1 and given[0] == 1
            return column[:, 0] if has_batch_axis else column
        if [n for n in given if n != 1] != [n for n in shape if n != 1]:
            raise ValueError(f"a row of {path[1:]} must have the shape {shape}, not {given}")
        return column.reshape(len(column), *shape)


def _nested(nesting: Any, columns: Columns) -> Any:
    """`nesting` is a dict or tuple. Each part of it is a column's path, or another such."""
    if isinstance(nesting, tuple):
        return tuple(_nested(dict(enumerate(nesting)), columns).values())
    return {
        key: columns[part] if isinstance(part, str) else _nested(part, columns)
        for key, part in nesting.items()
    }


def _transposed(path: str, rows: list[Any], is_tuple: bool) -> Any:
    """A list of dicts or tuples as a dict or tuple of lists."""
    first = rows[0]
    if isinstance(first, Mapping):
        if not all(isinstance(row, Mapping) and row.keys() == first.keys() for row in rows):
            raise ValueError(f"only some rows of {path[1:]} have the keys {list(first)}")
        return {key: [row[key] for row in rows] for key in first}
    if is_tuple and isinstance(first, tuple):
        return tuple(map(list, zip(*rows, strict=True)))
    return rows


def _join(path: str, key: object) -> str:
    return f"{path}/{str(key).lstrip('/')}"


def _listed(paths: Mapping[str, Any]) -> str:
    return ", ".join(sorted(path[1:] for path in paths)) or "nothing"
