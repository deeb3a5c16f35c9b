"""A policy's whole way from observations to greedy actions, as one torch module to trace."""

import builtins
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor

from rl import observations
from rl.networks.encoding import FlatEncoder, Leaf
from rl.rollout.filters import MeanStdFilter
from rl.rollout.worker import RolloutWorker


class Greedy(torch.nn.Module):
    def __init__(self, worker: RolloutWorker, policy_id: str, policy: Any) -> None:
        super().__init__()
        self._policy, (self._space, self._action_space) = policy, worker.spaces[policy_id]
        self._scaling = worker.filters[policy_id].scaling()
        self._reward_limit = worker.policy_configs[policy_id]["clip_rewards"]
        self._runs_users_code = not (
            type(policy).__module__.startswith("rl.")
            and policy.config["model"]["custom_model"] is None
        )
        self._action_leaves: dict[Any, Any] = dict(observations.leaves(self._action_space))
        # Not in `forward`: torch 2.8 and 2.9 cannot trace a tensor that is made and never used.
        self._action_dtypes = {
            path: torch.from_numpy(np.zeros(0, leaf.dtype)).dtype
            for path, leaf in self._action_leaves.items()
        }
        weights = policy._weights.arrays
        self._buffer_names = {name: f"weights{index}" for index, name in enumerate(weights)}
        for name, buffer_name in self._buffer_names.items():
            self.register_buffer(buffer_name, torch.tensor(weights[name]))
        for index, part in enumerate(policy.get_initial_state()):
            self.register_buffer(f"initial_state{index}", torch.tensor(part))

    def forward(
        self,
        observations: Any,
        state: Any = None,
        prev_actions: Any = None,
        prev_rewards: Any = None,
    ) -> Any:
        rows = _encoded(self._space, observations, self._scaling)
        weights = {name: self.get_buffer(own) for name, own in self._buffer_names.items()}
        previous = None if prev_rewards is None else self._previous(prev_actions, prev_rewards)
        with _len_keeps_batch_size_open() if self._runs_users_code else nullcontext():
            if state is None:
                return self._in_space(self._policy.greedy_actions(weights, rows))
            actions, state = self._policy.greedy_step(weights, rows, previous, state)
        return self._in_space(actions), state

    def _previous(self, actions: Any, rewards: Tensor) -> Tensor:
        if limit := self._reward_limit:
            rewards = rewards.sign() if limit is True else rewards.clamp(-limit, limit)
        return torch.cat([_encoded(self._action_space, actions, {}), rewards.float()[:, None]], 1)

    def _in_space(self, actions: Any) -> Any:
        parts = dict(zip(self._action_leaves, parts_of(self._action_space, actions), strict=True))

        def fitted(path: Any) -> Tensor:
            space, part = self._action_leaves[path], parts[path].to(self._action_dtypes[path])
            if not (isinstance(space, gym.spaces.Box) and part.is_floating_point()):
                return part
            return part.reshape(-1, *space.shape).clamp(*map(torch.tensor, (space.low, space.high)))

        return observations.in_structure(self._action_space, fitted)


def _encoded(space: gym.Space[Any], batch: Any, scaling: Mapping[Any, Any]) -> Tensor:
    """What the filter and then `FlatEncoder` make of a batch."""
    parts = zip(FlatEncoder(space).leaves, parts_of(space, batch), strict=True)
    return torch.cat([_encoded_leaf(leaf, part, scaling) for leaf, part in parts], 1)


def _encoded_leaf(leaf: Leaf, part: Tensor, scaling: Mapping[Any, Any]) -> Tensor:
    space = leaf.space
    if isinstance(space, gym.spaces.Discrete | gym.spaces.MultiDiscrete):
        counts = np.ravel(space.n if isinstance(space, gym.spaces.Discrete) else space.nvec)
        starts = np.ravel(space.start)
        categories = [np.arange(n) + start for n, start in zip(counts, starts, strict=True)]
        sources = torch.tensor(np.repeat(np.arange(len(counts)), counts))
        columns = part.long().reshape(-1, len(counts)).index_select(1, sources)
        return (columns == torch.tensor(np.concatenate(categories))).float()
    if leaf.path in scaling:
        mean, std = map(torch.tensor, scaling[leaf.path])
        part = ((part.double() - mean) / std).clamp(-MeanStdFilter.clip, MeanStdFilter.clip)
    return part.float().reshape(-1, leaf.size)


def parts_of(space: gym.Space[Any], batch: Any) -> Iterator[Tensor]:
    """The tensors of a batch, in the order of the space's leaves."""
    if (children := observations.parts(space)) is None:
        yield batch
    else:
        for key, child in children:
            yield from parts_of(child, batch[key])


@contextmanager
def _len_keeps_batch_size_open() -> Iterator[None]:
    """Python's `len` must give an int, so a user's `len(x)` would fix the traced batch size.

    A tensor has no way around that. torch replaces `min` and `max` likewise while it traces.
    """
    plain = builtins.len
    builtins.len = lambda x: x.shape[0] if isinstance(x, Tensor) and x.ndim else plain(x)
    try:
        yield
    finally:
        builtins.len = plain
