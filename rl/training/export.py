"""A trained policy as a `torch.export` program, which needs nothing but torch to run."""

import builtins
import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor

from rl import observations
from rl.envs.creation import clip_actions
from rl.errors import ConfigError
from rl.networks.encoding import FlatEncoder
from rl.policy.base import DEFAULT_POLICY_ID
from rl.policy.gradient_policy import GradientPolicy
from rl.rollout.filters import MeanStdFilter
from rl.rollout.worker import RolloutWorker

_ROWS_TO_CHECK = 64
# Rounding may tip a tie between two actions.
_LEAST_AGREEMENT = 0.9
# Without a limit, torch 2.5 cannot trace a slice of the rows.
_MOST_ROWS = 2**31 - 1


def export_policy(worker: RolloutWorker) -> torch.export.ExportedProgram:
    """From a batch of the env's observations, of any size, to greedy actions inside the space."""
    policy, space = worker.get_policy(), copy.deepcopy(worker.env.observation_space)
    name = type(policy).__name__
    if not isinstance(policy, GradientPolicy):
        raise ConfigError(
            f"cannot export {name}: only the networks of the built-in policies are known, "
            "with or without a custom_model"
        )
    space.seed(0)
    rows = observations.as_column(space, [space.sample() for _ in range(_ROWS_TO_CHECK)])
    example, batch = _as_tensors(space, rows), torch.export.Dim("batch", max=_MOST_ROWS)
    shapes = _in_structure(space, lambda path: {0: batch})
    try:
        with torch.no_grad():
            module = _Greedy(worker, policy)
            program = torch.export.export(module, (example,), dynamic_shapes=[shapes], strict=False)
    except Exception as error:
        cause = str(error)[:500] or type(error).__name__
        raise ConfigError(f"torch.export cannot trace {name}: {cause}") from error
    _tidy(program)

    filtered = worker.filters[DEFAULT_POLICY_ID](rows)
    actions = np.asarray(policy.compute_actions(filtered, [], explore=False)[0])
    expected = clip_actions(actions, policy.action_space)
    given = program.module()(example).numpy()
    if np.isclose(given, expected, rtol=1e-3, atol=1e-3).mean() < _LEAST_AGREEMENT:
        raise ConfigError(
            f"cannot export {name}: its compute_actions() does not give its network's actions"
        )
    return program


class _Greedy(torch.nn.Module):
    def __init__(self, worker: RolloutWorker, policy: GradientPolicy) -> None:
        super().__init__()
        self._policy, self._space = policy, worker.env.observation_space
        self._leaves = FlatEncoder(self._space).leaves
        self._scaling = worker.filters[DEFAULT_POLICY_ID].scaling()
        # Not in `forward`: torch 2.8 and 2.9 cannot trace a tensor that is made and never used.
        self._action_dtype = torch.from_numpy(np.zeros(0, policy.action_space.dtype)).dtype
        weights = policy._weights.arrays
        self._buffer_names = {name: f"weights{index}" for index, name in enumerate(weights)}
        for name, buffer_name in self._buffer_names.items():
            self.register_buffer(buffer_name, torch.tensor(weights[name]))

    def forward(self, observations: Any) -> Tensor:
        parts = zip(self._leaves, _leaves(self._space, observations), strict=True)
        rows = torch.cat([self._encoded(leaf, part) for leaf, part in parts], 1)
        weights = {name: self.get_buffer(own) for name, own in self._buffer_names.items()}
        with _len_keeps_batch_size_open():
            actions = self._policy.greedy_actions(weights, rows)
        space: Any = self._policy.action_space
        actions = actions.to(self._action_dtype)
        if isinstance(space, gym.spaces.Box):
            low, high = torch.tensor(space.low), torch.tensor(space.high)
            actions = actions.reshape(-1, *space.shape).clamp(low, high)
        return actions

    def _encoded(self, leaf: Any, part: Tensor) -> Tensor:
        """What the filter and then `FlatEncoder` make of one part."""
        space = leaf.space
        if isinstance(space, gym.spaces.Discrete | gym.spaces.MultiDiscrete):
            counts = np.ravel(space.n if isinstance(space, gym.spaces.Discrete) else space.nvec)
            starts = np.ravel(space.start)
            categories = [np.arange(n) + start for n, start in zip(counts, starts, strict=True)]
            sources = torch.tensor(np.repeat(np.arange(len(counts)), counts))
            columns = part.long().reshape(-1, len(counts)).index_select(1, sources)
            return (columns == torch.tensor(np.concatenate(categories))).float()
        if leaf.path in self._scaling:
            mean, std = map(torch.tensor, self._scaling[leaf.path])
            part = ((part.double() - mean) / std).clamp(-MeanStdFilter.clip, MeanStdFilter.clip)
        return part.float().reshape(-1, leaf.size)


def _leaves(space: gym.Space[Any], batch: Any) -> Iterator[Tensor]:
    if (children := observations.parts(space)) is None:
        yield batch
    else:
        for key, child in children:
            yield from _leaves(child, batch[key])


def _in_structure(space: gym.Space[Any], leaf_at: Any, path: observations.Path = ()) -> Any:
    if (children := observations.parts(space)) is None:
        return leaf_at(path)
    values = {key: _in_structure(child, leaf_at, (*path, str(key))) for key, child in children}
    return values if isinstance(space, gym.spaces.Dict) else tuple(values.values())


def _as_tensors(space: gym.Space[Any], rows: np.ndarray) -> Any:
    return _in_structure(space, lambda path: torch.tensor(observations.field(rows, path).copy()))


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
