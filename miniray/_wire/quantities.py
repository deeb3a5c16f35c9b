"""Amounts of resources."""

from __future__ import annotations

from collections.abc import Mapping

RESOURCE_UNIT = 10_000  # quantities are whole numbers of this fraction, so sums are exact

Demand = tuple[tuple[str, int], ...]


def demand_of(resources: Mapping[str, float]) -> Demand:
    amounts = ((name, round(amount * RESOURCE_UNIT)) for name, amount in resources.items())
    return tuple(sorted(item for item in amounts if item[1]))


def quantity_problem(name: str, value: float) -> str | None:
    if not 0 <= value < float("inf"):
        return f"The quantity of resource {name} cannot be negative, infinite or NaN"
    if value and value * RESOURCE_UNIT < 1:
        return (
            f"The precision of the fractional quantity of resource {name} cannot go beyond 0.0001"
        )
    if name in ("num_gpus", "GPU") and value > 1 and value != int(value):
        return (
            f"GPU resource quantities >1 must be whole numbers. The specified quantity is {value}."
        )
    return None
