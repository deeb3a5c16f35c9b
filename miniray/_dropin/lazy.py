"""The names of a package that are imported only when they are first used."""

from __future__ import annotations

import importlib
from collections.abc import Container, Mapping
from typing import Any

from miniray._dropin import absent


def attribute(
    package: str, name: str, modules: Container[str], homes: Mapping[str, str] | None = None
) -> Any:
    """For a package's `__getattr__`. `homes` gives the submodule in which each name is found."""
    if name in modules:
        return importlib.import_module(f"{package}.{name}")
    if homes and name in homes:
        return getattr(importlib.import_module(f"{package}.{homes[name]}"), name)
    raise absent.attribute(package, name)
