"""Where a learner computes its gradients, and weights that stay there between updates."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from rl.errors import ConfigError, explain_missing_extra
from rl.learning.weights import Weights

if TYPE_CHECKING:
    from rl.learning.autograd import Mirror


def resolve_device(name: str) -> str:
    """The torch device that a `device` setting means here. For the CPU, torch is not imported."""
    if name == "cpu":
        return name
    with explain_missing_extra():
        import torch

    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if name == "auto":
        return "cuda" if gpus else "cpu"
    if int(name.partition(":")[2] or 0) >= gpus:
        found = f"only {gpus} GPU(s)" if gpus else "no GPU"
        raise ConfigError(
            f"device is {name!r}, but torch {torch.__version__} finds {found}; use 'auto' or 'cpu'"
        )
    return name


def weights_on(device: str, initial: Mapping[str, np.ndarray]) -> Weights:
    return Weights(initial) if device == "cpu" else _DeviceWeights(initial, device)


class _DeviceWeights(Weights):
    """They are copied between host and device only when the side that is behind asks for them.

    After `in_torch`, the host must change them only through `set`.
    """

    def __init__(self, initial: Mapping[str, np.ndarray], device: str) -> None:
        self._mirror, self._host_is_behind, self._device_is_behind = None, False, False
        super().__init__(initial)
        self.device = device

    def __getattribute__(self, name: str) -> Any:
        if name in ("flat", "arrays") and self._host_is_behind and self._mirror:
            self._mirror.download()
            self._host_is_behind = False
        return super().__getattribute__(name)

    def in_torch(self) -> Mirror:
        mirror = super().in_torch()
        if self._device_is_behind:
            mirror.upload()
        self._host_is_behind, self._device_is_behind = True, False
        return mirror

    def set(self, arrays: Mapping[str, Any]) -> None:
        super().set(arrays)
        self._device_is_behind = True

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.arrays, self.device)
