"""Preallocated arrays, written as a ring."""

from collections.abc import Mapping

import numpy as np


class Columns:
    """The first rows fix the names, shapes and dtypes.

    A column widens rather than lose a value, except that floats are rounded to its precision.
    """

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self.arrays: dict[str, np.ndarray] = {}

    def admit(self, rows: Mapping[str, np.ndarray]) -> None:
        """Make room for such rows, or raise ValueError. No stored value changes."""
        arrays = self.arrays
        if not arrays:
            self.arrays = {
                name: np.zeros((self._capacity, *column.shape[1:]), column.dtype)
                for name, column in rows.items()
            }
            return
        if rows.keys() != arrays.keys():
            raise ValueError(f"the memory has the columns {list(arrays)}, not {list(rows)}")
        wider = {}
        for name, column in rows.items():
            array = arrays[name]
            if column.shape[1:] != array.shape[1:]:
                raise ValueError(
                    f"rows of column {name!r} have the shape {array.shape[1:]}, "
                    f"not {column.shape[1:]}"
                )
            if column.dtype != array.dtype:
                dtype = _dtype_for_both(name, array.dtype, column)
                wider[name] = array.astype(dtype, copy=False)
        arrays.update(wider)

    def write(self, start: int, stop: int, rows: Mapping[str, np.ndarray]) -> None:
        for name, array in self.arrays.items():
            array[start:stop] = rows[name]

    def take(self, slots: np.ndarray) -> dict[str, np.ndarray]:
        return {name: array.take(slots, 0) for name, array in self.arrays.items()}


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
