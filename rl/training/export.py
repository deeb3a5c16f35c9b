"""A trained policy as a `torch.export` program, which needs nothing but torch to run."""

import builtins
import copy
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor

from rl import observations
from rl.errors import ConfigError, unknown
from rl.networks.encoding import FlatEncoder, Leaf
from rl.policy.base import DEFAULT_POLICY_ID
from rl.policy.gradient_policy import GradientPolicy
from rl.rollout.acting import Acting
from rl.rollout.filters import MeanStdFilter
from rl.rollout.worker import RolloutWorker

_ROWS_TO_CHECK = 64
# Rounding may tip a tie between two actions.
_LEAST_AGREEMENT = 0.9
# Without a limit, torch 2.5 cannot trace a slice of the rows.
_MOST_ROWS = 2**31 - 1


def export_policy(
    worker: RolloutWorker, policy_id: str = DEFAULT_POLICY_ID
) -> torch.export.ExportedProgram:
    """From a batch of the env's observations, of any size, to greedy actions inside the space.

    That of a recurrent policy also takes the state, and the previous actions and rewards if the
    policy uses them, and returns `(actions, state)`.
    """
    if policy_id not in worker.policy_map:
        raise unknown("policy", policy_id, worker.policy_map)
    policy, (space, action_space) = worker.get_policy(policy_id), worker.spaces[policy_id]
    name = type(policy).__name__
    if not isinstance(policy, GradientPolicy):
        raise ConfigError(
            f"cannot export {name}: only the networks of the built-in policies are known, "
            "with or without a custom_model"
        )
    config = {**worker.policy_configs[policy_id], "clip_actions": True}
    acting, rows = Acting(policy, action_space, config, explore=False), _examples(space)
    past, inputs = acting.blank_past(len(rows)), [_as_tensors(space, rows)]
    if acting.state_names:
        inputs.append([torch.tensor(past[name]) for name in acting.state_names])
        if config["model"]["use_lstm"] and config["model"]["lstm_use_prev_action_reward"]:
            inputs.append(_as_tensors(action_space, past["prev_actions"]))
            inputs.append(torch.tensor(past["prev_rewards"]))
    batch = torch.export.Dim("batch", max=_MOST_ROWS)
    shapes = [_for_each_tensor(lambda _: {0: batch}, each) for each in inputs]
    try:
        with torch.no_grad():
            module = _Greedy(worker, policy_id, policy)
            program = torch.export.export(
                module, tuple(inputs), dynamic_shapes=shapes, strict=False
            )
    except Exception as error:
        cause = str(error)[:500] or type(error).__name__
        raise ConfigError(f"torch.export cannot trace {name}: {cause}") from error
    _tidy(program)

    expected = acting.choose(worker.filters[policy_id](rows), past).env_actions
    given = program.module()(*inputs)
    parts = _leaves(action_space, given[0] if acting.state_names else given)
    for (path, _), part in zip(observations.leaves(action_space), parts, strict=True):
        close = np.isclose(part.numpy(), observations.field(expected, path), rtol=1e-3, atol=1e-3)
        if close.mean() < _LEAST_AGREEMENT:
            raise ConfigError(
                f"cannot export {name}: its compute_actions() does not give its network's actions"
            )
    return program


class _Greedy(torch.nn.Module):
    def __init__(self, worker: RolloutWorker, policy_id: str, policy: Any) -> None:
        super().__init__()
        self._policy, (self._space, self._action_space) = policy, worker.spaces[policy_id]
        self._scaling = worker.filters[policy_id].scaling()
        self._reward_limit = worker.policy_configs[policy_id]["clip_rewards"]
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
        with _len_keeps_batch_size_open():
            if state is None:
                return self._in_space(self._policy.greedy_actions(weights, rows))
            actions, state = self._policy.greedy_step(weights, rows, previous, state)
        return self._in_space(actions), state

    def _previous(self, actions: Any, rewards: Tensor) -> Tensor:
        if limit := self._reward_limit:
            rewards = rewards.sign() if limit is True else rewards.clamp(-limit, limit)
        return torch.cat([_encoded(self._action_space, actions, {}), rewards.float()[:, None]], 1)

    def _in_space(self, actions: Any) -> Any:
        parts = dict(zip(self._action_leaves, _leaves(self._action_space, actions), strict=True))

        def fitted(path: Any) -> Tensor:
            space, part = self._action_leaves[path], parts[path].to(self._action_dtypes[path])
            if not (isinstance(space, gym.spaces.Box) and part.is_floating_point()):
                return part
            return part.reshape(-1, *space.shape).clamp(*map(torch.tensor, (space.low, space.high)))

        return observations.in_structure(self._action_space, fitted)


def _encoded(space: gym.Space[Any], batch: Any, scaling: Mapping[Any, Any]) -> Tensor:
    """What the filter and then `FlatEncoder` make of a batch."""
    parts = zip(FlatEncoder(space).leaves, _leaves(space, batch), strict=True)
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


def _examples(space: gym.Space[Any]) -> np.ndarray:
    """Random observations, in which every action is allowed."""
    space = copy.deepcopy(space)
    space.seed(0)
    rows = observations.as_column(space, [space.sample() for _ in range(_ROWS_TO_CHECK)])
    for path, _ in observations.leaves(space):
        if path[:1] == observations.mask_path(space):
            observations.field(rows, path)[...] = 1
    return rows


def _leaves(space: gym.Space[Any], batch: Any) -> Iterator[Tensor]:
    if (children := observations.parts(space)) is None:
        yield batch
    else:
        for key, child in children:
            yield from _leaves(child, batch[key])


def _for_each_tensor(change: Callable[[Tensor], Any], value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _for_each_tensor(change, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_for_each_tensor(change, item) for item in value)
    return change(value)


def _as_tensors(space: gym.Space[Any], rows: np.ndarray) -> Any:
    return _for_each_tensor(torch.tensor, observations.as_value(space, rows))


@contextmanager
def _len_keeps_batch_size_open() -> Iterator[None]:
    """Python's `len` must give an int, so a model's `len(x)` would fix the traced batch size."""
    plain = builtins.len
    builtins.len = lambda x: x.shape[0] if isinstance(x, Tensor) and x.ndim else plain(x)
    try:
        yield
    finally:
        builtins.len = plain


def _tidy(program: torch.export.ExportedProgram) -> None:
    """Let observations have any dtype, and leave out the paths of this machine's files."""
    for node in list(program.graph.nodes):
        node.meta.pop("stack_trace", None)
        if "_assert_tensor_metadata" in str(node.target):
            program.graph.erase_node(node)
    program.graph_module.recompile()
