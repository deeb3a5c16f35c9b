"""What Ray refuses in options, and one machine could run. Each warns, unless strict."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from miniray.exceptions._warnings import refuse_as_ray

_WHOLE_ONLY = frozenset({"FURIOSA", "HPU", "MBLT", "RBLN", "TTNPU", "neuron_cores"})
ACCELERATORS_BESIDE_GPUS = frozenset({"MLU", "NPU", "TPU", *_WHOLE_ONLY})
_TPU_CHIPS = (1, 2, 4, 8)


def check_accelerators(resources: Mapping[str, float]) -> None:
    """The rules that Ray applies as soon as it is given the option."""
    for name, amount in resources.items():
        if name == "TPU" and amount not in _TPU_CHIPS:
            refuse_as_ray(
                ValueError(f"{amount} 'TPU' is not a supported chip configuration: {_TPU_CHIPS}.")
            )
        elif name in _WHOLE_ONLY and amount % 1:
            refuse_as_ray(ValueError(f"{name} resource quantity must be whole numbers: {amount}."))


def check_resources(resources: Mapping[str, Any]) -> None:
    """The rules that Ray applies at the call."""
    if "bundle" in resources:
        refuse_as_ray(ValueError("The resource should not include `bundle` which is reserved."))
    for name, amount in resources.items():
        if not isinstance(amount, int | float):
            refuse_as_ray(ValueError(f"Resource quantities may only be ints or floats: {amount!r}"))
        if amount:
            check_text(name, "ascii")
        check_fraction(name, amount)


def check_fraction(name: str, amount: float) -> None:
    """This also holds in a bundle."""
    if name in ACCELERATORS_BESIDE_GPUS and amount > 1 and amount % 1:
        refuse_as_ray(ValueError(f"{name} resource quantities >1 must be whole numbers: {amount}."))


def check_text(text: str | None, encoding: str = "utf-8") -> None:
    if text and not text.isascii():
        try:
            text.encode(encoding)
        except UnicodeEncodeError as error:
            refuse_as_ray(error)


def check_count(name: str, count: int, bits: int = 32) -> int:
    if count >= 1 << (bits - 1):
        refuse_as_ray(OverflowError(f"{name}: value too large to convert to int{bits}_t."))
    return count


def check_labels(labels: Mapping[Any, Any]) -> None:
    for part, texts in ("key", labels), ("value", labels.values()):
        if wrong := [type(text) for text in texts if not isinstance(text, str)]:
            refuse_as_ray(ValueError(f"Label {part} must be string, but got {wrong[0]}"))
