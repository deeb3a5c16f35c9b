"""Counters, gauges and histograms. A test reads them with `miniray.testing.read_metric`."""

from __future__ import annotations

import re
from typing import Any, TypeVar

from miniray.exceptions._warnings import warn
from miniray.util import _series

__all__ = ["Counter", "Gauge", "Histogram"]

_Self = TypeVar("_Self", bound="Metric")
_NAME = re.compile(r"[a-zA-Z_:][a-zA-Z0-9_:]*")


class Metric:
    """Each value needs a tag for every one of `tag_keys`, given with it or as a default."""

    def __init__(
        self, name: str, description: str = "", tag_keys: tuple[str, ...] | None = None
    ) -> None:
        if len(name) == 0:
            raise ValueError("Empty name is not allowed. Give the metric a name.")
        self._discard_metric = not _NAME.fullmatch(name)
        if self._discard_metric:
            rule = "A name has only letters, digits and _, and does not start with a digit."
            warn(f"Invalid metric name: {name}. Its values are discarded. {rule}", UserWarning)
        self._name = name
        self._description = description
        self._tag_keys = tag_keys or ()
        self._default_tags: dict[str, str] = {}
        if not isinstance(self._tag_keys, tuple):
            raise TypeError(f"tag_keys should be a tuple type, got: {type(tag_keys)}")
        _check_strings("keys", self._tag_keys)
        if ":" in name:
            warn(
                f"Metric name {name} contains a : character, which Ray will refuse.", FutureWarning
            )

    def set_default_tags(self: _Self, default_tags: dict[str, str]) -> _Self:
        for key in default_tags:
            if key not in self._tag_keys:
                raise ValueError(f"Unrecognized tag key {key}.")
        _check_strings("values", default_tags.values())
        self._default_tags = default_tags
        return self

    @property
    def info(self) -> dict[str, Any]:
        return {
            "name": self._name,
            "description": self._description,
            "tag_keys": self._tag_keys,
            "default_tags": self._default_tags,
        }

    def _record(self, value: float, tags: dict[str, str] | None = None) -> None:
        if self._discard_metric:
            return
        _check_strings("values", (tags or {}).values())
        tags = {**self._default_tags, **(tags or {})}
        if missing := [key for key in self._tag_keys if key not in tags]:
            raise ValueError(f"Missing value for tag key(s): {','.join(missing)}.")
        _series.record(self._name, self._kind(), tuple(sorted(tags.items())), value)

    def _kind(self) -> _series.Kind:
        raise NotImplementedError("Use a Counter, a Gauge or a Histogram.")

    def __reduce__(self) -> tuple[Any, ...]:
        """As on Ray, a copy has no default tags."""
        return type(self), (self._name, self._description, self._tag_keys)


class Counter(Metric):
    """A total that only grows."""

    def inc(self, value: float = 1.0, tags: dict[str, str] | None = None) -> None:
        _check_number(value)
        if value <= 0:
            raise ValueError(f"value must be >0, got {value}")
        self._record(value, tags)

    def _kind(self) -> _series.Kind:
        return _series.COUNTER


class Gauge(Metric):
    """The value that was set last."""

    def set(self, value: float | None, tags: dict[str, str] | None = None) -> None:
        if value is not None:
            _check_number(value)
            self._record(value, tags)

    def _kind(self) -> _series.Kind:
        return _series.GAUGE


class Histogram(Metric):
    """How many values fell into each of the ranges that `boundaries` mark off."""

    def __init__(
        self,
        name: str,
        description: str = "",
        boundaries: list[float] | None = None,
        tag_keys: tuple[str, ...] | None = None,
    ) -> None:
        super().__init__(name, description, tag_keys)
        if boundaries is None or len(boundaries) == 0:
            raise ValueError("boundaries argument should be provided, as in boundaries=[1.0, 2.0].")
        for index, boundary in enumerate(boundaries):
            if boundary <= 0:
                raise ValueError(
                    f"Invalid `boundaries` argument at index {index}, {boundaries}."
                    " Use positive values."
                )
        self.boundaries = boundaries
        self._edges = tuple(sorted(set(map(float, boundaries))))

    def observe(self, value: float, tags: dict[str, str] | None = None) -> None:
        _check_number(value)
        self._record(value, tags)

    @property
    def info(self) -> dict[str, Any]:
        return {**super().info, "boundaries": self.boundaries}

    def _kind(self) -> _series.Kind:
        return self._edges

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._name, self._description, self.boundaries, self._tag_keys)


def _check_number(value: object) -> None:
    if not isinstance(value, int | float):
        raise TypeError(f"value must be int or float, got {type(value)}.")


def _check_strings(what: str, given: Any) -> None:
    for each in given:
        if not isinstance(each, str):
            raise TypeError(f"Tag {what} must be str, got {type(each)}.")
