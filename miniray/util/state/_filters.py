"""Choosing rows by (column, predicate, value)."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

from miniray.util.state.common import Filters, StateSchema
from miniray.util.state.exception import RayStateApiException

Row = dict[str, Any]

_TRUTH = {"true": True, "1": True, "false": False, "0": False}


def compile_filters(filters: Filters | None, schema: type[StateSchema]) -> Callable[[Row], bool]:
    """As on Ray, case matters neither in a column's name nor in its value.

    A row that lacks a column, as a task that has not failed lacks `error_type`, never passes.
    """
    tests = []
    required: dict[str, str] = {}
    for each in filters or ():
        if isinstance(each, str) or len(each) != 3:
            raise ValueError(f"A filter is a (key, predicate, value) tuple, not {each!r}.")
        column, predicate, value = str(each[0]).lower(), each[1], str(each[2]).lower()
        if predicate not in ("=", "!="):
            raise ValueError(
                f"Unsupported filter predicate {predicate} is given. Available predicates: =, !=."
            )
        if column not in schema.filterable_columns():
            raise RayStateApiException(
                f"The given filter column {column} is not supported. Supported filter columns:"
                f" {', '.join(sorted(schema.filterable_columns()))}."
            )
        if predicate == "=" and required.setdefault(column, value) != value:
            text = (
                f"There are multiple '=' filters with the same key '{column}', so no row matches."
            )
            warnings.warn(text, UserWarning, stacklevel=4)
        tests.append((column, _parse(value, column, schema), predicate == "="))
    return lambda row: all(
        column in row and (_folded(row[column]) == value) == equal for column, value, equal in tests
    )


def _parse(text: str, column: str, schema: type[StateSchema]) -> object:
    kind = schema.__annotations__[column].removesuffix(" | None")
    try:
        return _TRUTH[text] if kind == "bool" else int(text) if kind == "int" else text
    except (KeyError, ValueError):
        raise RayStateApiException(
            f"Invalid filter: the column {column} is of type {kind}, and {text!r} is not."
        ) from None


def _folded(value: object) -> object:
    return value.lower() if isinstance(value, str) else value
