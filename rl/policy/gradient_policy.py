"""What every built-in algorithm shares: flat weights, a torch loss and Adam."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np

from rl.errors import explain_missing_extra
from rl.policy.base import Policy
from rl.policy.weights import Adam, Weights
from rl.sample_batch import SampleBatch

if TYPE_CHECKING:
    from torch import Tensor

    from rl.policy.autograd import Autograd, Tensors


class GradientPolicy(Policy):
    """Acts in numpy and learns in torch, on one buffer of weights.

    torch is imported when the first gradient is needed, so a worker that only samples never
    pays for it. Config keys: `lr`, `grad_clip`, `learner_threads`.
    """

    def __init__(
        self,
        observation_space: gym.Space[Any],
        action_space: gym.Space[Any],
        config: Mapping[str, Any],
        initial_weights: Mapping[str, np.ndarray],
    ) -> None:
        super().__init__(observation_space, action_space, config)
        self._weights = Weights(initial_weights)
        self._adam = Adam(self._weights.flat.size)

    def loss(self, weights: Tensors, batch: Tensors) -> tuple[Tensor, Tensors]:
        """The scalar to minimise, and named scalars to report."""
        raise self._lacks("loss")

    def prepare_to_learn(self) -> None:
        _ = self._autograd

    def compute_gradients(self, batch: SampleBatch) -> tuple[list[np.ndarray], dict[str, Any]]:
        gradient, info = self._clipped_gradient(batch)
        return list(self._weights.split(gradient.copy()).values()), info

    def apply_gradients(self, gradients: Sequence[np.ndarray]) -> None:
        if [np.shape(g) for g in gradients] != [w.shape for w in self._weights.arrays.values()]:
            raise ValueError("the gradients do not have the shapes of this policy's weights")
        flat = np.concatenate([np.ravel(g) for g in gradients], dtype=np.float32)
        self._adam.step(self._weights.flat, flat, self.config["lr"])

    def learn_on_batch(self, batch: SampleBatch) -> dict[str, Any]:
        cls = type(self)
        if (cls.compute_gradients, cls.apply_gradients) != _OWN_GRADIENT_METHODS:
            return super().learn_on_batch(batch)
        # No subclass is waiting to see the gradient, so it need not be split up and rejoined.
        gradient, info = self._clipped_gradient(batch)
        self._adam.step(self._weights.flat, gradient, self.config["lr"])
        return info

    def get_weights(self) -> dict[str, np.ndarray]:
        return self._weights.get()

    def set_weights(self, weights: Mapping[str, np.ndarray]) -> None:
        self._weights.set(weights)

    def get_state(self) -> dict[str, Any]:
        return {"weights": self.get_weights(), "adam": self._adam.get_state()}

    def set_state(self, state: Mapping[str, Any]) -> None:
        self.set_weights(state["weights"])
        self._adam.set_state(state["adam"])

    def _model_inputs(self, batch: SampleBatch) -> SampleBatch:
        """The batch as the loss sees it."""
        return batch

    def _clipped_gradient(self, batch: SampleBatch) -> tuple[np.ndarray, dict[str, Any]]:
        gradient, stats = self._autograd.differentiate(self.loss, self._model_inputs(batch))
        norm = math.sqrt(np.square(gradient).sum())
        if not math.isfinite(norm):
            raise FloatingPointError(
                f"the gradient of {type(self).__name__} is not finite (losses: {stats}); "
                "look for NaN or infinite rewards and observations, or lower lr"
            )
        limit = self.config["grad_clip"]
        if limit is not None and norm > limit:
            gradient *= limit / norm
        return gradient, {"learner_stats": {**stats, "grad_gnorm": norm}}

    @cached_property
    def _autograd(self) -> Autograd:
        with explain_missing_extra():
            from rl.policy.autograd import Autograd

        return Autograd(self._weights, self.config["learner_threads"])

    def __getstate__(self) -> dict[str, Any]:
        # A copy's tensors would not share the copy's buffer; it makes new ones when it learns.
        return {name: value for name, value in vars(self).items() if name != "_autograd"}


_OWN_GRADIENT_METHODS = (GradientPolicy.compute_gradients, GradientPolicy.apply_gradients)
