"""What every built-in algorithm shares: flat weights, a torch loss and Adam."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import gymnasium as gym
import numpy as np

from rl.config import Config, merge
from rl.errors import explain_missing_extra
from rl.learning.device import resolve_device
from rl.learning.weights import Adam, Weights
from rl.observations import finite_rows
from rl.policy.base import Policy
from rl.rules import Rule, check
from rl.sample_batch import SampleBatch

if TYPE_CHECKING:
    from torch import Tensor

    from rl.learning.autograd import Autograd, Tensors
    from rl.learning.backprop import Backprop
    from rl.networks.features import Features


class GradientPolicy(Policy):
    """Acts in numpy and learns from a loss in torch, on one buffer of weights.

    torch is imported when the first gradient is needed, so a worker that only samples never
    pays for it. Config keys: `lr`, `grad_clip`, `learner_threads`, `device`.
    """

    default_config: ClassVar[Config] = {}
    _rules: ClassVar[Mapping[str, Rule]] = {}
    # What a checkpoint takes from the learner alone, not from every worker.
    _learned_state_keys: tuple[str, ...] = ("weights", "adam", "target")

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
        self._device = resolve_device(config.get("device", "cpu"))
        self._lr: float | None = None

    def loss(self, weights: Tensors, batch: Tensors) -> tuple[Tensor, Tensors]:
        """The scalar to minimise, and named scalars to report."""
        raise self._lacks("loss")

    def greedy_actions(self, weights: Tensors, observations: Tensor) -> Any:
        """In torch, for export: what `compute_actions` gives for encoded rows, not exploring."""
        raise self._lacks("greedy_actions")

    def prepare_to_learn(self) -> None:
        _ = self._autograd

    def set_lr(self, lr: float) -> None:
        """Use this in place of the config's `lr` from now on."""
        self._lr = lr

    def compute_gradients(self, batch: SampleBatch) -> tuple[list[np.ndarray], dict[str, Any]]:
        gradient, info = self._clipped_gradient(batch)
        parts = self._weights.split(gradient.copy())
        # A buffer has no gradient. Its new value takes that place, and so reaches the learner.
        for name in self._weights.buffers:
            parts[name][...] = self._weights.arrays[name]
        return list(parts.values()), info

    def apply_gradients(self, gradients: Sequence[np.ndarray]) -> None:
        if [np.shape(g) for g in gradients] != [w.shape for w in self._weights.arrays.values()]:
            raise ValueError("the gradients do not have the shapes of this policy's weights")
        flat = np.concatenate([np.ravel(g) for g in gradients], dtype=np.float32)
        if self._weights.buffers:
            parts = self._weights.split(flat)
            for name in self._weights.buffers:
                self._weights.arrays[name][...], parts[name][...] = parts[name], 0
        self._adam.step(self._weights.flat, flat, self._step_size())

    def learn_on_batch(self, batch: SampleBatch) -> dict[str, Any]:
        if not self._keeps(_GRADIENT_METHODS):
            return super().learn_on_batch(batch)
        # No subclass is waiting to see the gradient, so it need not be split up and rejoined.
        gradient, info = self._clipped_gradient(batch)
        self._adam.step(self._weights.flat, gradient, self._step_size())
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

    def _with_defaults(self, config: Mapping[str, Any]) -> Config:
        """`config` over `default_config`, checked against `_rules`."""
        merged = merge(self.default_config, config)
        check(merged, self._rules)
        return merged

    def _model_inputs(self, batch: SampleBatch) -> SampleBatch:
        """The batch as the loss sees it."""
        return batch

    def _step_size(self) -> float | np.ndarray:
        """Adam's step size: one number, or one for each weight."""
        return float(self.config["lr"]) if self._lr is None else self._lr

    def _gradient_limit(self) -> float | None:
        limit: float | None = self.config["grad_clip"]
        return limit

    def _differentiate(self, inputs: SampleBatch) -> tuple[np.ndarray, dict[str, float]]:
        """The flat gradient of `loss`, valid until the next call, and its stats."""
        return self._autograd.differentiate(self.loss, inputs)

    def _suits_closed_form(self, trunk: Features, loss_methods: Mapping[str, object]) -> bool:
        """Whether a gradient that was derived for MLPs and these methods is this policy's."""
        return self._device == "cpu" and trunk.is_mlp and self._keeps(loss_methods)

    def _keeps(self, methods: Mapping[str, object]) -> bool:
        """Whether none of them has been overridden or patched."""
        cls, own = type(self), vars(self)
        return all(getattr(cls, name) is it and name not in own for name, it in methods.items())

    def _clipped_gradient(self, batch: SampleBatch) -> tuple[np.ndarray, dict[str, Any]]:
        if not batch.count:
            raise ValueError(f"{type(self).__name__} cannot learn from an empty batch")
        gradient, stats = self._differentiate(self._model_inputs(batch))
        norm = math.sqrt(np.square(gradient).sum())
        if not math.isfinite(norm + stats["total_loss"]):
            raise FloatingPointError(self._describe_divergence(stats, batch))
        limit = self._gradient_limit()
        if limit is not None and norm > limit:
            gradient *= limit / norm
        return gradient, {"learner_stats": {**stats, "grad_gnorm": norm}}

    def _describe_divergence(self, stats: Mapping[str, float], batch: SampleBatch) -> str:
        what = "gradient" if math.isfinite(stats["total_loss"]) else "loss"
        worker = self.config.get("worker_index", 0)
        where = f"in worker {worker}" if worker else f"at update {self._adam.steps + 1}"
        columns = [name for name, column in batch.items() if not finite_rows(column).all()]
        cause = (
            f"the batch has NaN or infinity in {', '.join(columns)}"
            if columns
            else "the batch is finite, so look at the model and the loss, or lower lr"
        )
        return f"the {what} of {type(self).__name__} is not finite {where} ({stats}); {cause}"

    @cached_property
    def _autograd(self) -> Autograd:
        with explain_missing_extra():
            from rl.learning.autograd import Autograd

        return Autograd(self._weights, self.config["learner_threads"], self._device)

    @cached_property
    def _backprop(self) -> Backprop:
        with explain_missing_extra():
            from rl.learning.backprop import Backprop

        return Backprop(self._weights, self.config["learner_threads"])

    def __getstate__(self) -> dict[str, Any]:
        # A copy's tensors would not share the copy's buffer; it makes new ones when it learns.
        views = ("_autograd", "_backprop", "_target_mirror")
        return {name: value for name, value in vars(self).items() if name not in views}


def methods_of(cls: type, *names: str) -> dict[str, object]:
    return {name: getattr(cls, name) for name in names}


_GRADIENT_METHODS = methods_of(GradientPolicy, "compute_gradients", "apply_gradients")
