"""An LSTM on flat weights, and running anything recurrent over sequences of unequal length."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from rl.networks.mlp import orthogonal

Tensors = Mapping[str, Tensor]
# From inputs by [step, sequence] and a state to outputs by [step, sequence] and the last state.
Core = Callable[[Tensors, Tensor, Sequence[Tensor]], tuple[Tensor, list[Tensor]]]


def unroll(
    core: Core, weights: Tensors, rows: Tensor, state: Sequence[Tensor], places: Tensor | None
) -> tuple[Tensor, list[Tensor]]:
    """Padding goes in only for the pass, so that a loss sees nothing but real rows."""
    if places is None:
        outputs, state = core(weights, rows[None], state)
        return outputs[0], state
    steps, sequences = places[:, 0], places[:, 1] - places[0, 1]
    padded = rows.new_zeros(int(steps.max()) + 1, len(state[0]), rows.shape[1])
    outputs, state = core(weights, padded.index_put((steps, sequences), rows), state)
    return outputs[steps, sequences], state


class LSTM:
    """One layer, with its gates in torch's order: input, forget, cell, output."""

    def __init__(self, name: str, inputs: int, size: int) -> None:
        self._names = [f"{name}.{part}" for part in ("input_weight", "state_weight", "bias")]
        self._inputs, self._size = inputs, size
        self.initial_state = [np.zeros(size, np.float32), np.zeros(size, np.float32)]

    def initial_weights(self, rng: np.random.Generator) -> dict[str, np.ndarray]:
        size = self._size
        matrices = [
            np.concatenate([orthogonal(rng, size, columns) for _ in range(4)])
            for columns in (self._inputs, size)
        ]
        open_forget_gate = np.repeat([0.0, 1.0, 0.0, 0.0], size)
        return dict(zip(self._names, [*matrices, open_forget_gate], strict=True))

    def over_time(
        self, weights: Tensors, x: Tensor, state: Sequence[Tensor]
    ) -> tuple[Tensor, list[Tensor]]:
        of_input, of_state, bias = (weights[name] for name in self._names)
        (hidden, cell), outputs = state, []
        for driven in torch.nn.functional.linear(x, of_input, bias).unbind():
            gates = driven.addmm(hidden, of_state.T)
            admit, keep, _, show = gates.sigmoid().chunk(4, 1)
            cell = (keep * cell).addcmul(admit, gates[:, 2 * self._size : 3 * self._size].tanh())
            outputs.append(hidden := show * cell.tanh())
        return torch.stack(outputs), [hidden, cell]
