"""What every built-in algorithm shares: flat weights, a torch loss and Adam."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import gymnasium as gym
import numpy as np

from rl.config import Config, merge
from rl.errors import explain_missing_extra
from rl.learning.adam import Adam, Group
from rl.learning.device import resolve_device, weights_on
from rl.learning.weights import LEAST_FOR_TORCH, TD_ERROR, Weights
from rl.observations import finite_rows
from rl.policy import loss_state
from rl.policy.base import Policy
from rl.policy.protocols import is_built_in
from rl.rules import Rule, check
from rl.sample_batch import SampleBatch

if TYPE_CHECKING:
    from torch import Tensor

    from rl.learning.autograd import Autograd, Tensors
    from rl.learning.tracing import Tracer

    _Delegate = Callable[["GradientPolicy", SampleBatch], tuple[np.ndarray, dict[str, Any]]]


class GradientPolicy(Policy):
    """Acts in numpy and learns from a loss in torch, on one buffer of weights.

    torch is imported when the first gradient is needed, so a worker that only samples never
    pays for it. Config keys: `lr`, `grad_clip`, `learner_threads`, `device`, `trace_loss`.
    """

    # Whether the loss and its stats are sums over the rows, and not means.
    sums_over_rows: ClassVar[bool] = False

    default_config: ClassVar[Config] = {}
    _rules: ClassVar[Mapping[str, Rule]] = {}
    # What a checkpoint takes from the learner alone, not from every worker.
    _learned_state_keys: tuple[str, ...] = ("weights", "adam", "target")
    # What belongs to a run and not to its agent, so that a fork does not inherit it.
    _run_state_keys: tuple[str, ...] = ("rng",)
    # Settings that only give part of the state its first value. See `_start_again`.
    _starting_settings: tuple[str, ...] = ()
    # The methods that `loss` is made of.
    _loss_methods: ClassVar[tuple[str, ...]] = ("loss",)
    # Whether its networks are fully connected. Their time goes on overhead, so tracing pays.
    _is_small = False
    # Whether its loss can be given pixels as bytes.
    _takes_bytes = False
    # What computes the gradient in this policy's place: a group of learners.
    _delegate: _Delegate | None = None

    def __init__(
        self,
        observation_space: gym.Space[Any],
        action_space: gym.Space[Any],
        config: Mapping[str, Any],
        initial_weights: Mapping[str, np.ndarray],
    ) -> None:
        super().__init__(observation_space, action_space, config)
        self._device = resolve_device(config.get("device", "cpu"))
        self._weights = weights_on(self._device, initial_weights)
        self._adam = Adam(self._weights.flat.size, self._device)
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
        return list(self._weights.split(self._give_gradient(gradient)).values()), info

    def apply_gradients(self, gradients: Sequence[np.ndarray]) -> None:
        if [np.shape(g) for g in gradients] != [w.shape for w in self._weights.arrays.values()]:
            raise ValueError("the gradients do not have the shapes of this policy's weights")
        flat = np.concatenate([np.ravel(g) for g in gradients], dtype=np.float32)
        self._step(self._take_gradient(flat))

    def learn_on_batch(self, batch: SampleBatch) -> dict[str, Any]:
        if self._has_own_gradient_methods():
            return super().learn_on_batch(batch)
        # No subclass is waiting to see the gradient, so it need not be split up and rejoined.
        gradient, info = self._clipped_gradient(batch)
        self._step(gradient)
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

    def _start_again(self, setting: str, state: dict[str, Any]) -> None:
        """In a saved `state`, put back to its first value what one of `_starting_settings` sets."""

    def _with_defaults(self, config: Mapping[str, Any]) -> Config:
        """`config` over `default_config`, checked against `_rules`."""
        merged = merge(self.default_config, config)
        check(merged, self._rules)
        return merged

    def _model_inputs(self, batch: SampleBatch) -> SampleBatch:
        """The batch as the loss sees it."""
        return batch

    def _step_size(self) -> float:
        return float(self.config["lr"]) if self._lr is None else self._lr

    def _groups(self) -> list[Group]:
        """How the next update moves the weights."""
        return [Group(0, len(self._autograd.gradient), self._step_size())]

    def _step(self, gradient: Tensor) -> None:
        self._adam.step_groups(self._weights.in_torch().flat, gradient, self._groups())

    def _gradient_limit(self) -> float | None:
        limit: float | None = self.config["grad_clip"]
        return limit

    def _give_gradient(self, gradient: Tensor) -> np.ndarray:
        """A copy for another process.

        A buffer, such as batch norm's statistics, has no gradient. Its value travels in its place.
        """
        flat = gradient.numpy(force=True).copy()
        if buffers := self._weights.buffers:
            parts = self._weights.split(flat)
            for name in buffers:
                parts[name][...] = self._weights.arrays[name]
        return flat

    def _take_gradient(self, flat: np.ndarray) -> Tensor:
        """The reverse of `_give_gradient`."""
        from rl.learning.autograd import as_tensor

        gradient = self._autograd.gradient.copy_(as_tensor(flat))
        if buffers := self._weights.buffers:
            parts, tensors = self._weights.split(gradient), self._weights.in_torch().tensors
            for name in buffers:
                tensors[name].copy_(parts[name])
                parts[name].zero_()
        return gradient

    def _figures(self, weights: Tensors, batch: Tensors) -> dict[str, Tensor]:
        total, stats = self.loss(weights, batch)
        return {"total_loss": total, **stats}

    def _differentiate(self, inputs: SampleBatch) -> tuple[Tensor, dict[str, Any]]:
        """The flat gradient of `loss`, valid until the next call, and its figures."""
        if self._delegate:
            flat, figures = self._delegate(self, inputs)
            return self._take_gradient(flat), figures
        autograd = self._autograd
        self._weights.in_torch()
        if (settings := self._settings_to_trace_with(inputs.count)) is None:
            keeps_bytes = self._takes_bytes and self._has_built_in_loss()
            return autograd.gradient, autograd.backward(self._figures, inputs, keeps_bytes)
        tracer, case = self._tracer, (inputs.count, self._loss_case())
        figures = tracer.backward(self._figures, inputs, case, settings)
        if tracer.obstacle:
            warnings.warn(
                f"the loss of {type(self).__name__} cannot be traced, so autograd runs it: "
                f"{tracer.obstacle}",
                stacklevel=1,
            )
        return autograd.gradient, figures

    def _places_to_cut(self, inputs: SampleBatch) -> np.ndarray:
        """The rows at which a learner's share of a batch may begin."""
        return np.arange(inputs.count)

    def _weights_in_loss(self) -> list[Weights]:
        return [self._weights]

    def _loss_case(self) -> Hashable:
        """Which branch the loss takes next, if the config does not decide. Each has a trace."""
        return None

    def _settings_to_trace_with(self, rows: int) -> list[object] | None:
        """The values whose change makes a trace stale, or None if autograd is to run."""
        config = self.config
        wish = config.get("trace_loss", "auto")
        if not (wish and self._device == "cpu") or self._tracer.obstacle:
            return None
        if not loss_state.is_usual_size(rows, config):  # a recording costs tens of updates
            return None
        if self._is_small and self._has_built_in_loss():
            return list(config.values())
        if wish == "auto":
            return None
        return [*config.values(), *loss_state.plain_attributes(self).values()]

    def _has_built_in_loss(self) -> bool:
        return all(is_built_in(getattr(self, name)) for name in self._loss_methods)

    def _has_own_gradient_methods(self) -> bool:
        """Whether `compute_gradients` or `apply_gradients` has been overridden or patched."""
        cls, own = type(self), vars(self)
        return any(getattr(cls, name) is not it or name in own for name, it in _ORIGINALS.items())

    def _clipped_gradient(self, batch: SampleBatch) -> tuple[Tensor, dict[str, Any]]:
        if not batch.count:
            raise ValueError(f"{type(self).__name__} cannot learn from an empty batch")
        try:
            gradient, stats = self._differentiate(self._model_inputs(batch))
        except (RuntimeError, ValueError) as error:
            if problem := _describe_wrong_action(self.action_space, batch):
                raise ValueError(problem) from error
            raise
        info = {"td_error": stats.pop(TD_ERROR)} if TD_ERROR in stats else {}
        is_for_numpy = gradient.is_cpu and gradient.numel() < LEAST_FOR_TORCH
        numbers: Any = gradient.numpy() if is_for_numpy else gradient
        norm = math.sqrt(np.square(numbers).sum() if is_for_numpy else numbers.dot(numbers))
        if not math.isfinite(norm + stats["total_loss"]):
            raise FloatingPointError(self._describe_divergence(stats, batch))
        limit = self._gradient_limit()
        if limit is not None and norm > limit:
            numbers *= limit / norm
        return gradient, {"learner_stats": {**stats, "grad_gnorm": norm}, **info}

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
    def _tracer(self) -> Tracer:
        from rl.learning.tracing import Tracer

        return Tracer(self._autograd)

    def __getstate__(self) -> dict[str, Any]:
        # A copy's tensors would not share the copy's buffer; it makes new ones when it learns.
        own = ("_autograd", "_tracer", "_delegate", "_td_error", "_decays")
        return {name: value for name, value in vars(self).items() if name not in own}


def _describe_wrong_action(space: gym.Space[Any], batch: SampleBatch) -> str | None:
    if isinstance(space, gym.spaces.Discrete):
        for action in np.unique(batch.get("actions", [])).tolist():
            if not space.start <= action < space.start + space.n:
                return f"the batch has the action {action}, which is not in {space}"
    return None


def methods_of(cls: type, *names: str) -> dict[str, object]:
    return {name: getattr(cls, name) for name in names}


_ORIGINALS = methods_of(GradientPolicy, "compute_gradients", "apply_gradients")
