"""LZ4, for observations on their way to a memory and inside it."""

import base64
import pickle
from typing import Any, NamedTuple

import lz4.block
import lz4.frame
import numpy as np

_FRAME_START = "BCJNG"  # LZ4's magic number, in base64
_TAG = b"rl/1"


def ray_compress(data: Any) -> str:
    """`data`, pickled, as the base64 text of an LZ4 frame."""
    frame = lz4.frame.compress(_TAG + pickle.dumps(data, 5), content_checksum=True)
    return base64.b64encode(frame).decode("ascii")


def ray_decompress(data: Any) -> Any:
    """What `ray_compress` was given. Anything else, a string too, is returned as it is.

    This unpickles, so it is only for text that you trust.
    """
    if not (isinstance(data, str) and data.startswith(_FRAME_START)):
        return data
    try:
        content = lz4.frame.decompress(base64.b64decode(data, validate=True))
    except (RuntimeError, ValueError) as error:
        raise ValueError(f"the compressed text is damaged or cut short: {error}") from None
    return pickle.loads(content[len(_TAG) :]) if content.startswith(_TAG) else data


class RowPacker(NamedTuple):
    """Turns a column into one of compressed bytes, and back."""

    shape: tuple[int, ...]
    dtype: np.dtype

    def pack(self, name: str, column: np.ndarray) -> np.ndarray:
        rows = column.astype(self.dtype, copy=False)
        if not (column.dtype == self.dtype or self.dtype.kind == "f" or (rows == column).all()):
            raise ValueError(f"column {name!r} holds {self.dtype}, not {column.dtype}")
        return np.array([lz4.block.compress(row.tobytes()) for row in rows], object)

    def unpack(self, packed: np.ndarray) -> np.ndarray:
        content = bytearray().join(map(lz4.block.decompress, packed))
        return np.frombuffer(content, self.dtype).reshape(-1, *self.shape)
