"""Adam (Kingma and Ba, 2014) on a flat buffer, through torch's fused kernel.

`torch.optim` takes over a second to import what it needs, and works tensor by tensor.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from rl.learning.device import weights_on

if TYPE_CHECKING:
    from torch import Tensor


class Group(NamedTuple):
    """The weights from `start` to `stop`, with one step size or one for each.

    Without a step size they rest: a gradient of zero would still move them.
    """

    start: int
    stop: int
    lr: float | np.ndarray | None


class _Views(NamedTuple):
    """A group's `parts` of the weights, the gradient and both moments. Slicing anew is slow."""

    parameters: Tensor
    gradient: Tensor
    parts: list[Tensor]
    steps: Tensor


class Adam:
    BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8
    # Where the gradient stays zero, as behind a dead ReLU, a moment decays into subnormal floats,
    # which are many times slower, and rounding keeps it there. Below these it moves no weight.
    _LEAST = (("mean", 1e-25), ("square", 1e-35))
    _STEPS_PER_FLUSH = 100

    def __init__(self, size: int, device: str = "cpu") -> None:
        self.steps = 0
        self._moments = weights_on(device, {name: np.zeros(size) for name, _ in self._LEAST})
        # How many steps each group has sat out, by its start.
        self._rests: dict[int, int] = {}
        self._views: dict[tuple[int, int], _Views] = {}

    def step(self, parameters: np.ndarray, gradient: np.ndarray, lr: float | np.ndarray) -> None:
        import torch

        tensors = torch.from_numpy(parameters), torch.tensor(gradient, dtype=torch.float32)
        self.step_groups(*tensors, [Group(0, len(parameters), lr)])

    def step_groups(self, parameters: Tensor, gradient: Tensor, groups: Iterable[Group]) -> None:
        moments = self._moments.in_torch().tensors
        self.steps += 1
        for start, stop, lr in self._moving(groups):
            views = self._views.get((start, stop))
            if not views or views.parameters is not parameters or views.gradient is not gradient:
                parts = [each[start:stop] for each in (parameters, gradient, *moments.values())]
                views = _Views(parameters, gradient, parts, gradient.new_zeros(()))
                self._views[start, stop] = views
            self._move(views.parts, views.steps.fill_(self.steps - self._rests.get(start, 0)), lr)
        if self.steps % self._STEPS_PER_FLUSH == 0:
            for name, least in self._LEAST:
                moments[name].mul_(moments[name].abs() >= least)

    def get_state(self) -> dict[str, Any]:
        rests = {"rests": dict(self._rests)} if self._rests else {}
        return {"steps": self.steps, **self._moments.get(), **rests}

    def set_state(self, state: Mapping[str, Any]) -> None:
        self._moments.set({name: state[name] for name, _ in self._LEAST})
        self.steps, self._rests = int(state["steps"]), dict(state.get("rests", {}))

    def _moving(self, groups: Iterable[Group]) -> list[Group]:
        """The groups that do not rest. Neighbours that move alike are joined, which saves calls."""
        moving: list[Group] = []
        for group in groups:
            start, stop, lr = group
            if lr is None:
                self._rests[start] = self._rests.get(start, 0) + 1
            elif moving and not self._rests and moving[-1][1:] == (start, lr):
                moving[-1] = moving[-1]._replace(stop=stop)
            else:
                moving.append(group)
        return moving

    def _move(self, parts: list[Tensor], count: Tensor, lr: Any) -> None:
        import torch

        weights, gradient, mean, square = parts
        if isinstance(lr, np.ndarray) and lr.ndim:
            move = torch.zeros_like(weights)
            self._move([move, gradient, mean, square], count, 1.0)
            weights.addcmul_(move, torch.as_tensor(lr, dtype=move.dtype, device=move.device))
            return
        torch._fused_adam_(
            *([weights], [gradient], [mean], [square], [], [count]),
            lr=float(lr),
            beta1=self.BETA1,
            beta2=self.BETA2,
            weight_decay=0.0,
            eps=self.EPSILON,
            amsgrad=False,
            maximize=False,
        )

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_views": {}}
