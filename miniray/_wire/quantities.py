"""Amounts of resources."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

RESOURCE_UNIT = 10_000  # quantities are whole numbers of this fraction, so sums are exact
_LARGEST_QUANTITY = 1e300  # in units, it is still a float
_LARGEST_REQUEST = 1.8e15  # in units, it still fits a message's 64 bits

Demand = tuple[tuple[str, int], ...]


def demand_of(resources: Mapping[str, float]) -> Demand:
    amounts = [(name, round(float(amount) * RESOURCE_UNIT)) for name, amount in resources.items()]
    return tuple(sorted([item for item in amounts if item[1]]))


def amounts_of(demand: Demand) -> dict[str, float]:
    return {name: amount / RESOURCE_UNIT for name, amount in demand}


def check_quantity(name: object, value: Any) -> None:
    if not isinstance(name, str):
        raise TypeError(f"A resource's name must be a string, not {name!r}.")
    if not isinstance(value, int | float):
        is_array = bool(getattr(value, "ndim", None))
        if is_array or isinstance(value, str) or not hasattr(value, "__float__"):
            raise TypeError(f"The quantity of resource {name} must be a number, not {value!r}.")
        value = float(value)
    if not 0 <= value <= _LARGEST_QUANTITY:
        raise ValueError(f"The quantity of resource {name} cannot be negative, infinite or NaN")
    if value and value * RESOURCE_UNIT < 1:
        raise ValueError(
            f"The precision of the fractional quantity of resource {name} cannot go beyond 0.0001"
        )


def check_request(resources: Mapping[str, float]) -> None:
    """For quantities that have passed `check_quantity`, and are about to be asked for."""
    for name, amount in resources.items():
        if float(amount) > _LARGEST_REQUEST:
            raise ValueError(
                f"The quantity of resource {name} must be at most {_LARGEST_REQUEST:g}."
            )
    gpus = resources.get("GPU", 0)
    if gpus > 1 and gpus % 1:
        raise ValueError(
            f"GPU resource quantities >1 must be whole numbers. The specified quantity {gpus} is"
            " invalid."
        )
