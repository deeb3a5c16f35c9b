"""The gradient of `PPOPolicy.loss` in closed form. `d_x` is the loss's derivative by `x`.

A distribution's arrays have a column for each sample, because numpy is slow along short rows.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np

from rl.networks.distributions import HALF_LOG_2PI

if TYPE_CHECKING:
    from rl.learning.backprop import Backprop
    from rl.networks.masks import ActionMask
    from rl.networks.mlp import Layer
    from rl.sample_batch import SampleBatch

_SETTINGS = "clip_param", "vf_clip_param", "vf_loss_coeff", "entropy_coeff"


def differentiate(
    backprop: Backprop,
    actor: Sequence[Layer],
    critic: Sequence[Layer],
    space: gym.Space[Any],
    batch: SampleBatch,
    config: Mapping[str, Any],
    kl_coeff: float,
    mask: ActionMask | None = None,
) -> dict[str, float]:
    """Fill `backprop.gradient`, and return the loss's stats."""
    # A numpy float64 would widen some terms, which would then no longer tie with their equals.
    config, kl_coeff = {name: float(config[name] or 0) for name in _SETTINGS}, float(kl_coeff)
    count, entropy_coeff = np.float32(batch.count), config["entropy_coeff"]

    trace = backprop.forward(actor, batch["obs"])
    # What is masked has no probability, and so gets no gradient.
    outputs = _transposed(mask.in_numpy(trace[-1], batch["obs"]) if mask else trace[-1])
    record = _transposed(batch["action_dist_inputs"])
    change: _CategoricalChange | _GaussianChange
    if isinstance(space, gym.spaces.Discrete):
        change = _CategoricalChange(outputs, record, batch["actions"].astype(int) - space.start)
    else:
        change = _GaussianChange(outputs, record, batch["actions"], backprop)
    ratio, advantages = np.exp(change.log_ratio), _floats(batch["advantages"])
    gain = ratio * advantages
    ceiling = ratio.clip(1 - config["clip_param"], 1 + config["clip_param"]) * advantages
    d_log_ratio = gain * (gain <= ceiling) / -count
    d_outputs = change.backward(d_log_ratio, kl_coeff / count, -entropy_coeff / count)
    backprop.backward(actor, trace, _transposed(d_outputs))

    trace = backprop.forward(critic, batch["obs"])
    values, targets = trace[-1][:, 0], _floats(batch["value_targets"])
    error = values - targets
    squared_error = np.square(error)
    if limit := config["vf_clip_param"]:
        old_values = _floats(batch["vf_preds"])
        clipped = np.square(values.clip(old_values - limit, old_values + limit) - targets)
        error *= squared_error >= clipped
        squared_error = np.maximum(squared_error, clipped)
    backprop.backward(critic, trace, error[:, None] * (2 * config["vf_loss_coeff"] / count))

    sums = {
        "policy_loss": -np.minimum(gain, ceiling).sum(),
        "vf_loss": squared_error.sum(),
        "kl": change.kl.sum(),
        "entropy": change.entropy.sum(),
    }
    stats = {name: float(value / count) for name, value in sums.items()}
    total = stats["policy_loss"] + config["vf_loss_coeff"] * stats["vf_loss"]
    if kl_coeff:
        total += kl_coeff * stats["kl"]
    if entropy_coeff:
        total -= entropy_coeff * stats["entropy"]
    return {"total_loss": total, **stats}


class _CategoricalChange:
    """From the recorded distribution to the new one, whose `entropy` it also gives."""

    def __init__(self, logits: np.ndarray, record: np.ndarray, actions: np.ndarray) -> None:
        self._log_probs, old_log_probs = _log_softmax(logits), _log_softmax(record)
        self._probs, self._old_probs = np.exp(self._log_probs), np.exp(old_log_probs)
        # Unlike plain indexing, this refuses an action below the first.
        self._taken = np.ravel_multi_index((actions, np.arange(len(actions))), logits.shape)
        log_ratios = self._log_probs - old_log_probs
        self.log_ratio = log_ratios.take(self._taken)
        self.kl = -(self._old_probs * log_ratios).sum(0)
        self.entropy = -(self._probs * self._log_probs).sum(0)

    def backward(
        self, d_log_ratio: np.ndarray, d_kl: np.float32, d_entropy: np.float32
    ) -> np.ndarray:
        d_logits = self._probs * -d_log_ratio
        d_logits.ravel()[self._taken] += d_log_ratio
        if d_kl:
            d_logits += d_kl * (self._probs - self._old_probs)
        if d_entropy:
            d_logits -= d_entropy * self._probs * (self._log_probs + self.entropy)
        return d_logits


class _GaussianChange:
    """The same for a Box. Its `backward` also writes the gradient of the weight `log_std`."""

    def __init__(
        self, mean: np.ndarray, record: np.ndarray, actions: np.ndarray, backprop: Backprop
    ) -> None:
        actions = _transposed(actions.reshape(mean.T.shape))
        old_mean, old_log_std = record[: len(mean)], record[len(mean) :]
        log_std, self._d_log_std = backprop.weights["log_std"], backprop.gradients["log_std"]
        self._inverse_std = np.exp(-log_std[:, None])
        self._z = (actions - mean) * self._inverse_std
        old_z = (actions - old_mean) * np.exp(-old_log_std)
        self._shift = (old_mean - mean) * self._inverse_std
        narrowing = old_log_std - log_std[:, None]
        self._excess = np.exp(2 * narrowing) + np.square(self._shift) - 1
        self.log_ratio = (0.5 * (np.square(old_z) - np.square(self._z)) + narrowing).sum(0)
        self.kl = (0.5 * self._excess - narrowing).sum(0)
        self.entropy = np.full_like(self.kl, (log_std + (0.5 + HALF_LOG_2PI)).sum())

    def backward(
        self, d_log_ratio: np.ndarray, d_kl: np.float32, d_entropy: np.float32
    ) -> np.ndarray:
        d_mean = d_log_ratio * self._z
        d_log_std = d_log_ratio * (np.square(self._z) - 1) + d_entropy
        if d_kl:
            d_mean -= d_kl * self._shift
            d_log_std -= d_kl * self._excess
        d_log_std.sum(1, out=self._d_log_std)
        return d_mean * self._inverse_std


def _log_softmax(logits: np.ndarray) -> np.ndarray:
    shifted = logits - logits.max(0)
    return shifted - np.log(np.exp(shifted).sum(0))


def _floats(column: np.ndarray) -> np.ndarray:
    return np.asarray(column, np.float32)


def _transposed(array: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(array.T, np.float32)
