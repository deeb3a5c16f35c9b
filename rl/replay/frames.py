"""Pixels in replay: a row holds references to its frames, so that rows can share them."""

from collections.abc import Iterator, Mapping, Sequence
from math import prod
from typing import Any

import numpy as np

_LEAST_IMAGE_BYTES = 1024
_BYTES_PER_CHUNK = 2**22


class Layout:
    """How rows like `example`, a column of any length, are cut into frames and joined again.

    An image is cut along the shorter of its outer axes, which holds a stack's frames or else its
    colours. Any other field of a row is one frame.
    """

    def __init__(self, example: np.ndarray) -> None:
        self.example = example[:0].copy()

    def cut(self, column: np.ndarray) -> Iterator[bytes]:
        """Row by row."""
        fields = [np.ascontiguousarray(frames) for frames in _by_frame(column)]
        for row in range(len(column)):
            for frames in fields:
                yield from (frame.tobytes() for frame in frames[row])

    def join(self, frames: np.ndarray) -> np.ndarray:
        column, start = np.empty((len(frames), *self.example.shape[1:]), self.example.dtype), 0
        for place in _by_frame(column):
            content = b"".join(frames[:, start : start + place.shape[1]].flat)
            place[...] = np.frombuffer(content, place.dtype).reshape(place.shape)
            start += place.shape[1]
        return column

    def new_bytes_per_step(self) -> int:
        """What a row adds, if three frames of an image are colours, and any other count a stack."""
        return sum(
            prod(frames.shape[1 if frames.shape[1] == 3 else 2 :]) * frames.itemsize
            for frames in _by_frame(self.example)
        )


class FramePool:
    """Gives the frame that it has lately seen in place of an equal one. Python frees the rest."""

    def __init__(self, memory: int) -> None:
        self._memory = memory
        self._recent: dict[bytes, bytes] = {}
        self._older: dict[bytes, bytes] = {}
        self.new_bytes = 0

    def shared(self, frames: Iterator[bytes], rows: int) -> np.ndarray:
        """An array of them by [row, frame]."""
        return np.fromiter(map(self._known, frames), object).reshape(rows, -1)

    def _known(self, frame: bytes) -> bytes:
        if (known := self._recent.get(frame)) is None:
            known = self._older.get(frame, frame)
            self.new_bytes += len(frame) * (known is frame)
            if len(self._recent) >= self._memory:
                self._older, self._recent = self._recent, {}
            self._recent[known] = known
        return known


def holds_pixels(column: np.ndarray) -> bool:
    return not column.dtype.hasobject and any(map(_is_image, _fields(column)))


def packed(columns: Mapping[str, np.ndarray]) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """Columns of references as columns of numbers, and each frame once, in chunks of bytes."""
    references = np.concatenate(list(columns.values()), 1)
    frames = list({id(frame): frame for frame in references.flat}.values())
    numbers = {id(frame): number for number, frame in enumerate(frames)}
    sizes = np.fromiter(map(len, frames), np.int64, len(frames))
    count = max(1, _BYTES_PER_CHUNK // int(sizes.max(initial=1)))
    chunks = [b"".join(frames[start : start + count]) for start in range(0, len(frames), count)]
    numbered = {
        name: np.array([numbers[id(frame)] for frame in column.flat], np.int32).reshape(
            column.shape
        )
        for name, column in columns.items()
    }
    return numbered, {"sizes": sizes, "chunks": chunks}


def unpacked(saved: Mapping[str, Any]) -> np.ndarray:
    """The frames by their numbers. They are views of the chunks, which are not copied."""
    sizes: Sequence[int] = saved["sizes"].tolist()
    frames, number = np.empty(len(sizes), object), 0
    for chunk in (np.frombuffer(content, np.uint8) for content in saved["chunks"]):
        start = 0
        while start < len(chunk):
            frames[number] = chunk[start : start + sizes[number]]
            start, number = start + sizes[number], number + 1
    return frames


def _fields(column: np.ndarray) -> Iterator[np.ndarray]:
    if column.dtype.names is None:
        yield column
    for name in column.dtype.names or ():
        yield from _fields(column[name])


def _is_image(field: np.ndarray) -> bool:
    return field.ndim > 2 and prod(field.shape[1:]) * field.itemsize >= _LEAST_IMAGE_BYTES


def _by_frame(column: np.ndarray) -> Iterator[np.ndarray]:
    """A view of each field by [row, frame]."""
    for field in _fields(column):
        if field.ndim < 4 or not _is_image(field):
            yield field[:, None]
        elif field.ndim == 4 and field.shape[3] < field.shape[1]:
            yield np.moveaxis(field, 3, 1)
        else:
            yield field
