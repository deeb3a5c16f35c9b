"""Preallocated arrays, written as a ring."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rl.replay import frames

# How many frames back an equal one is still found: enough for the batches of many workers.
_FRAMES_REMEMBERED = 16_384


class Columns:
    """The first rows fix the names, shapes and dtypes.

    A column widens rather than lose a value, except that floats are rounded to its precision.
    The array of a column of images holds references to frames, and `layouts` says how to read it.
    """

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self.arrays: dict[str, np.ndarray] = {}
        self.layouts: dict[str, frames.Layout] = {}
        self.pool = frames.FramePool(min(max(capacity, 64), _FRAMES_REMEMBERED))

    def admit(self, rows: Mapping[str, np.ndarray]) -> None:
        """Make room for such rows, or raise ValueError. No stored value changes."""
        arrays = self.arrays
        if not arrays:
            self.layouts = {k: frames.Layout(v) for k, v in rows.items() if frames.holds_pixels(v)}
            self._allocate(self.as_stored({name: column[:1] for name, column in rows.items()}))
            return
        if rows.keys() != arrays.keys():
            raise ValueError(f"the memory has the columns {list(arrays)}, not {list(rows)}")
        wider = {}
        for name, column in rows.items():
            array = self.layouts[name].example if name in self.layouts else arrays[name]
            if column.shape[1:] != array.shape[1:]:
                raise ValueError(
                    f"rows of column {name!r} have the shape {array.shape[1:]}, "
                    f"not {column.shape[1:]}"
                )
            if column.dtype != array.dtype:
                dtype = _dtype_for_both(name, array.dtype, column)
                if dtype != array.dtype:
                    wider[name] = dtype
        for name, dtype in wider.items():
            self._widen(name, dtype)

    def as_stored(self, rows: Mapping[str, np.ndarray]) -> Mapping[str, np.ndarray]:
        """Admitted rows, in the form that `write` takes."""
        if not self.layouts:
            return rows
        return {**rows, **{name: self._references(name, rows[name]) for name in self.layouts}}

    def write(self, start: int, stop: int, rows: Mapping[str, np.ndarray]) -> None:
        for name, array in self.arrays.items():
            array[start:stop] = rows[name]

    def take(self, slots: np.ndarray) -> dict[str, np.ndarray]:
        rows = {name: array.take(slots, 0) for name, array in self.arrays.items()}
        for name, layout in self.layouts.items():
            rows[name] = layout.join(rows[name])
        return rows

    def get_state(self, size: int) -> dict[str, Any]:
        """A copy of the first `size` rows."""
        columns = {name: array[:size].copy() for name, array in self.arrays.items()}
        if not self.layouts:
            return {"columns": columns}
        numbers, saved = frames.packed({name: columns[name] for name in self.layouts})
        saved["examples"] = {name: layout.example.copy() for name, layout in self.layouts.items()}
        return {"columns": columns | numbers, "frames": saved}

    def load(self, state: Mapping[str, Any]) -> Mapping[str, np.ndarray]:
        """Take on the form of the rows that `get_state` gave, and return them, ready to `write`."""
        rows = {name: np.asarray(column) for name, column in state["columns"].items()}
        if (saved := state.get("frames")) is None:
            self.admit(rows)
            return self.as_stored(rows)
        self.layouts = {name: frames.Layout(each) for name, each in saved["examples"].items()}
        by_number = frames.unpacked(saved)
        self.pool.new_bytes = int(saved["sizes"].sum())
        rows |= {name: by_number[rows[name]] for name in self.layouts}
        self._allocate(rows)
        return rows

    def _allocate(self, rows: Mapping[str, np.ndarray]) -> None:
        self.arrays = {
            name: np.zeros((self._capacity, *column.shape[1:]), column.dtype)
            for name, column in rows.items()
        }

    def _references(self, name: str, column: np.ndarray) -> np.ndarray:
        layout = self.layouts[name]
        cut = layout.cut(column.astype(layout.example.dtype, copy=False))
        return self.pool.shared(cut, len(column))

    def _widen(self, name: str, dtype: np.dtype) -> None:
        array, layout = self.arrays[name], self.layouts.get(name)
        if layout is None:
            self.arrays[name] = array.astype(dtype)
            return
        self.layouts[name] = frames.Layout(layout.example.astype(dtype))
        for row in array[:, None]:
            if not isinstance(row[0, 0], int):  # a zero stands in a slot that is still empty
                row[...] = self._references(name, layout.join(row))


def _dtype_for_both(name: str, stored: np.dtype, column: np.ndarray) -> np.dtype:
    given = column.dtype
    kinds = {stored.kind, given.kind}
    if kinds == {"f"} or stored.kind == "O":
        return stored
    if kinds <= set("biuf"):
        with np.errstate(invalid="ignore"):
            if np.array_equal(column.astype(stored), column):
                return stored
        return np.result_type(stored, given)
    if len(kinds) == 1 and stored.names == given.names:
        try:
            return np.result_type(stored, given)
        except TypeError:
            pass
    raise ValueError(f"column {name!r} holds {stored}, not {given}")
