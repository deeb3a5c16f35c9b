"""The backends that this process knows."""

from __future__ import annotations

from miniray._dropin import absent
from miniray.util.collective._cpu_group import CpuGroup
from miniray.util.collective.collective_group.base_collective_group import BaseGroup
from miniray.util.collective.types import Backend

_backends: dict[str, type[BaseGroup]] = {Backend.GLOO: CpuGroup}


def register_collective_backend(name: str, group_cls: type[BaseGroup]) -> None:
    """Every process that makes or joins such a group must call this."""
    if not issubclass(group_cls, BaseGroup):
        raise TypeError(f"{group_cls} is not a subclass of BaseGroup")
    name = name.upper()
    if _backends.setdefault(name, group_cls) is not group_cls:
        raise ValueError(f"Backend {name} already registered")
    setattr(Backend, name, name)


def _find(name: str) -> type[BaseGroup]:
    name = name.upper()
    if name not in _backends:
        advice = "Call register_collective_backend first."
        if name == Backend.NCCL:
            advice = f'Pass backend="gloo". {absent.explanation("NCCL backend")}'
        raise ValueError(f"Backend {name} is not registered. {advice}")
    if not _backends[name].check_backend_availability():
        raise RuntimeError(f"Backend {name} is registered but not available.")
    return _backends[name]
