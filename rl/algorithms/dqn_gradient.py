"""The gradient of `DQNPolicy.loss` in closed form. `d_x` is the loss's derivative by `x`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from rl.learning.backprop import Backprop
    from rl.networks.masks import ActionMask
    from rl.networks.mlp import Layer
    from rl.sample_batch import SampleBatch


class QNetwork(NamedTuple):
    """Without dueling, `value` has no layers."""

    trunk: Sequence[Layer]
    scores: Sequence[Layer]
    value: Sequence[Layer]


def differentiate(
    backprop: Backprop,
    network: QNetwork,
    target_weights: Mapping[str, np.ndarray],
    batch: SampleBatch,
    first_action: int,
    double_q: bool,
    mask: ActionMask | None = None,
) -> tuple[dict[str, float], np.ndarray]:
    """Fill `backprop.gradient`, and return the loss's stats and each row's TD error."""
    count, rows = np.float32(batch.count), np.arange(batch.count)

    next_q = _Pass(backprop, network, batch["new_obs"], target_weights).q
    if double_q:
        chooser = backprop.forward([*network.trunk, *network.scores], batch["new_obs"])[-1]
    else:
        chooser = next_q
    if mask:
        chooser = mask.in_numpy(chooser, batch["new_obs"])
    next_value = next_q[rows, chooser.argmax(1)]
    target = batch["rewards"] + batch["bootstrap"] * next_value

    learned = _Pass(backprop, network, batch["obs"], backprop.weights)
    # Unlike plain indexing, this refuses an action below the first.
    actions = batch["actions"].astype(int).ravel() - first_action
    taken = np.ravel_multi_index((rows, actions), learned.q.shape)
    q = learned.q.take(taken)
    td_error = q - target
    slope = td_error.clip(-1, 1)
    d_taken = batch["weights"] * slope / count
    d_q = np.zeros_like(learned.q)
    d_q.put(taken, d_taken)
    learned.backward(d_q)

    # Huber's loss is slope * (error - slope / 2), both where it is curved and where it is straight.
    loss = (d_taken * (td_error - 0.5 * slope)).sum()
    return {"total_loss": float(loss), "mean_q": float(q.sum() / count)}, td_error


class _Pass:
    """The `q` of every action, and the way back from there."""

    def __init__(
        self,
        backprop: Backprop,
        network: QNetwork,
        obs: np.ndarray,
        weights: Mapping[str, np.ndarray],
    ) -> None:
        self._backprop, self._network = backprop, network
        self._trunk = backprop.forward(network.trunk, obs, weights)
        self._scores = backprop.forward(network.scores, self._trunk[-1], weights)
        self.q = self._scores[-1]
        if network.value:
            self._value = backprop.forward(network.value, self._trunk[-1], weights)
            self.q = self._value[-1] + self.q - self.q.sum(1, keepdims=True) / self.q.shape[1]

    def backward(self, d_q: np.ndarray) -> None:
        backprop, (trunk, scores, value) = self._backprop, self._network
        if value:
            d_value = d_q.sum(1, keepdims=True)
            d_scores = d_q - d_value / d_q.shape[1]
            d_features = backprop.backward_to_input(scores, self._scores, d_scores)
            d_features += backprop.backward_to_input(value, self._value, d_value)
        else:
            d_features = backprop.backward_to_input(scores, self._scores, d_q)
        backprop.backward(trunk, self._trunk, d_features)
