"""A user's model behind one interface, whether it is a torch module or any other callable."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np

from rl import observations
from rl.errors import ConfigError

if TYPE_CHECKING:
    from torch import Tensor


def is_tensor(value: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def to_array(value: Any) -> np.ndarray:
    """`value` in numpy. It may share memory with a tensor."""
    if not is_tensor(value):
        return np.asarray(value)
    if value.dtype == sys.modules["torch"].bfloat16:
        value = value.float()
    return value.detach().cpu().numpy()


def to_tensor(value: Any) -> Tensor:
    """A tensor as it is, and anything else copied into one."""
    import torch

    return value if is_tensor(value) else torch.from_numpy(np.array(value, order="C"))


class Model:
    """A torch module is given tensors, and needs no methods for weights. Others get arrays."""

    def __init__(self, cls: Callable[..., Any], kwargs: Mapping[str, Any]) -> None:
        is_built = _is_module(cls) or (not inspect.isclass(cls) and hasattr(cls, "get_weights"))
        if is_built or not callable(cls):
            raise ConfigError(
                f"model must be a class, not an instance of {type(cls).__name__}: "
                "pass its arguments as model_kwargs and its weights as weights"
            )
        self.instance = cls(**kwargs)
        self.observation_space: gym.Space[Any] | None = None
        self.name = type(self.instance).__name__
        self._is_module = _is_module(self.instance)
        own = [hasattr(self.instance, name) for name in ("get_weights", "set_weights")]
        self._has_own_weights = all(own)
        if not callable(self.instance):
            raise ConfigError(f"model {self.name} must be callable with a batch of states")
        if not self._has_own_weights and (any(own) or not self._is_module):
            raise ConfigError(
                f"model {self.name} must define both get_weights() and set_weights(), "
                "or be a torch.nn.Module that defines neither"
            )

    def __call__(self, states: Any) -> Mapping[str, Any]:
        space = self.observation_space
        if isinstance(states, list) and space is not None and observations.parts(space):
            states = observations.as_column(space, states)
        outputs = self.instance(self._as_input(states))
        if not isinstance(outputs, Mapping):
            raise ConfigError(
                f"model {self.name} must return a dict, such as {{'q_values': ...}}, "
                f"not a {type(outputs).__name__}"
            )
        return outputs

    @contextmanager
    def acting(self) -> Iterator[None]:
        """No gradients, dropout or updates of batch statistics inside the block."""
        torch = sys.modules.get("torch")
        if torch is None:
            yield
            return
        modules = self.instance.modules() if self._is_module else ()
        training = [module for module in modules if module.training]
        for module in training:
            module.training = False
        try:
            with torch.no_grad():
                yield
        finally:
            for module in training:
                module.training = True

    def get_weights(self) -> Any:
        if self._has_own_weights:
            return _copied(self.instance.get_weights())
        return {name: to_array(value).copy() for name, value in self.instance.state_dict().items()}

    def set_weights(self, weights: Any) -> None:
        if self._has_own_weights:
            # The model may keep what it is given, and arrays from another process are read-only.
            self.instance.set_weights(_copied(weights))
            return
        if not isinstance(weights, Mapping):
            raise ValueError(
                f"the weights of {self.name} are a dict, as from get_weights() or state_dict(), "
                f"not a {type(weights).__name__}"
            )
        torch = sys.modules["torch"]
        state = {name: torch.tensor(to_array(value)) for name, value in weights.items()}
        # `load_state_dict` would copy the tensors that fit before it reports those that do not.
        current = self.instance.state_dict()
        misfits = sorted(
            name
            for name in state.keys() | current.keys()
            if name not in state
            or name not in current
            or not (
                torch.nn.parameter.is_lazy(current[name])
                or current[name].shape == state[name].shape
            )
        )
        if misfits:
            raise ValueError(
                f"these weights do not fit {self.name}; missing, unknown or of another shape: "
                + ", ".join(misfits)
            )
        self.instance.load_state_dict(state)

    def _as_input(self, states: Any) -> Any:
        if isinstance(states, Mapping):
            return {name: self._as_input(part) for name, part in states.items()}
        if not is_tensor(states):
            states = np.asarray(states)
            if names := states.dtype.names:
                parts = {name: self._as_input(states[name]) for name in names}
                is_tuple = names == tuple(map(str, range(len(names))))
                return tuple(parts.values()) if is_tuple else parts
        if not self._is_module:
            return to_array(states)
        torch = sys.modules["torch"]
        tensor = to_tensor(states)
        like = next((p for p in self.instance.parameters() if p.is_floating_point()), None)
        if tensor.ndim == 1 and not tensor.is_floating_point():
            dtype = torch.int64  # Discrete states, which index an embedding or a table
        else:
            dtype = torch.float32 if like is None else like.dtype
        return tensor.to(device=None if like is None else like.device, dtype=dtype)


def _copied(weights: Any) -> Any:
    """`deepcopy` alone refuses a tensor that is part of a graph, such as `parameter.clone()`."""
    if is_tensor(weights):
        return weights.detach().clone()
    if type(weights) in (list, tuple):
        return type(weights)(map(_copied, weights))
    if type(weights) is dict:
        return {name: _copied(value) for name, value in weights.items()}
    return deepcopy(weights)


def _is_module(value: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.nn.Module)
