"""Generalised advantage estimation (Schulman et al., 2015, arXiv:1506.02438)."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rl.sample_batch import SampleBatch


def compute_advantages(
    rollout: SampleBatch | Mapping[str, Any],
    last_r: float,
    gamma: float = 0.9,
    lambda_: float = 1.0,
    use_gae: bool = True,
) -> SampleBatch:
    """A new batch: `rollout` with `advantages` and `value_targets`.

    `rollout` is consecutive rows of one episode, and `last_r` is the value of the state that
    follows them; it counts as 0 if the last row is terminated. GAE needs a `vf_preds` column.
    Without GAE, both new columns are the discounted returns.
    """
    batch = SampleBatch(rollout)
    if "dones" in batch and batch["dones"][:-1].any():
        raise ValueError("the rollout spans several episodes; use split_by_episode() first")
    if use_gae and "vf_preds" not in batch:
        raise ValueError("GAE needs a 'vf_preds' column; add one, or pass use_gae=False")
    if "terminateds" in batch and batch["terminateds"][-1:].any():
        last_r = 0.0

    rewards = batch["rewards"].tolist()
    values = batch["vf_preds"].reshape(batch.count).tolist() if use_gae else [0.0] * batch.count
    decay = gamma * lambda_ if use_gae else gamma
    advantages = [0.0] * batch.count
    advantage, next_value = 0.0, float(last_r)
    for t in reversed(range(batch.count)):
        td_error = rewards[t] + gamma * next_value - values[t]
        advantages[t] = advantage = td_error + decay * advantage
        next_value = values[t]

    batch["advantages"] = np.array(advantages, np.float32)
    batch["value_targets"] = np.add(advantages, values).astype(np.float32)
    return batch


def with_advantages(
    batch: SampleBatch, ends: np.ndarray, last_values: np.ndarray, gamma: float, lambda_: float
) -> SampleBatch:
    """GAE for many fragments at once. `ends` are their last rows, which `last_values` follow."""
    values = batch["vf_preds"].astype(float)
    next_values = np.roll(values, -1)
    next_values[ends] = np.where(batch["terminateds"][ends], 0, last_values)
    advantages = batch["rewards"] + gamma * next_values - values
    decay = np.full(batch.count, gamma * lambda_)
    decay[ends] = 0
    # Each pass doubles how far ahead a row has summed.
    reach, longest = 1, np.diff(ends, prepend=-1).max()
    while reach < longest:
        advantages[:-reach] += decay[:-reach] * advantages[reach:]
        decay[:-reach] = decay[:-reach] * decay[reach:]
        reach *= 2
    batch["advantages"] = advantages.astype(np.float32)
    batch["value_targets"] = (advantages + values).astype(np.float32)
    return batch
