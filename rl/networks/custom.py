"""A user's `torch.nn.Module`, run on weights that are kept outside it like any others."""

import threading
from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor

from rl import observations
from rl.config import merge
from rl.errors import ConfigError
from rl.learning.autograd import as_tensor
from rl.learning.weights import BUFFER
from rl.networks.encoding import FlatEncoder, Leaf

# A call lends the module its weights, and a learner thread may call while the driver acts.
_LENDING = threading.RLock()


class CustomModel:
    """The module is in training mode only in a pass that its weights learn from.

    One with `get_initial_state()` is recurrent: `module(x, state)` gives `(features, state)`.
    """

    def __init__(self, name: str, encoder: FlatEncoder, model: Mapping[str, Any]) -> None:
        self._encoder, self._model = encoder, model
        self._module, self.size = self._build(seed=0)
        parameters, saved = dict(self._module.named_parameters()), self._module.state_dict()
        self._parameters = {
            key: f"{name}.{key}" for key, p in parameters.items() if p.requires_grad
        }
        # A frozen parameter counts as a buffer, so that weight decay leaves it alone too.
        self._buffers = {
            key: (f"{name}.{key}{BUFFER}", tensor.dtype)
            for key, tensor in (*parameters.items(), *self._module.named_buffers())
            if key in saved and key not in self._parameters
        }

    def initial_weights(self, rng: np.random.Generator) -> dict[str, np.ndarray]:
        self._module, _ = self._build(seed=int(rng.integers(2**63)))
        names = self._parameters | {key: name for key, (name, _) in self._buffers.items()}
        state = self._module.state_dict()
        return {name: state[key].float().numpy().copy() for key, name in names.items()}

    def in_numpy(self, weights: Mapping[str, np.ndarray], rows: np.ndarray) -> np.ndarray:
        names = [*self._parameters.values(), *(name for name, _ in self._buffers.values())]
        with torch.no_grad():
            tensors = {name: as_tensor(weights[name]) for name in names}
            return self.in_torch(tensors, as_tensor(rows)).numpy()

    def in_torch(self, weights: Mapping[str, Tensor], rows: Tensor) -> Tensor:
        return self._call(weights, rows).flatten(1).float()

    def over_time(
        self, weights: Mapping[str, Tensor], steps: Tensor, state: Sequence[Tensor]
    ) -> tuple[Tensor, list[Tensor]]:
        outputs = []
        for rows in steps.unbind():
            features, state = self._call(weights, rows, list(state))
            outputs.append(features.flatten(1).float())
        return torch.stack(outputs), list(state)

    def _call(self, weights: Mapping[str, Tensor], rows: Tensor, *state: list[Tensor]) -> Any:
        tensors = {key: weights[name] for key, name in self._parameters.items()}
        # Batch norm has no statistics for a single row.
        learning = (
            torch.is_grad_enabled()
            and len(rows) > 1
            and any(tensor.requires_grad for tensor in tensors.values())
        )
        for key, (name, dtype) in self._buffers.items():
            tensors[key] = weights[name].detach().to(dtype, copy=True)
        with _LENDING:
            if not rows.is_cpu:
                # Buffers that a module does not save are no weights, and stay behind on the CPU.
                unsaved = (item for item in self._module.named_buffers() if item[0] not in tensors)
                tensors |= {key: buffer.to(rows.device) for key, buffer in unsaved}
            if self._module.training != learning:
                self._module.train(learning)
            given = torch.func.functional_call(self._module, tensors, (self._inputs(rows), *state))
        if learning:
            for key, (name, _) in self._buffers.items():
                weights[name].data.copy_(tensors[key].detach())
        return given

    def _build(self, seed: int) -> tuple[torch.nn.Module, int]:
        """A new module in evaluation mode, and the number of features that it gives."""
        cls, space = self._model["custom_model"], self._encoder.space
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            module = cls(space, merge(self._model, {}))
            if not isinstance(module, torch.nn.Module):
                raise ConfigError(f"model.custom_model must be a torch.nn.Module class: {cls!r}")
            with torch.no_grad():
                features = self._try_out(module.eval())
        if not (isinstance(features, Tensor) and features.ndim > 1 and len(features) == 2):
            given = tuple(features.shape) if isinstance(features, Tensor) else type(features)
            raise ConfigError(
                f"model.custom_model must give a tensor of shape (rows, features), but for 2 rows "
                f"{type(module).__name__} gave {given}"
            )
        return module, features[0].numel()

    def _try_out(self, module: Any) -> Any:
        """Its features for two blank rows. This also finds its `initial_state`."""
        inputs = self._inputs(torch.zeros(2, self._encoder.size))
        first = module.get_initial_state() if hasattr(module, "get_initial_state") else ()
        self.initial_state = [torch.as_tensor(part).float().numpy(force=True) for part in first]
        if not self.initial_state:
            return module(inputs)
        state = [torch.tensor(np.stack([part, part])) for part in self.initial_state]
        given, shapes = module(inputs, list(state)), [tuple(part.shape) for part in state]
        is_pair = (
            isinstance(given, tuple) and len(given) == 2 and isinstance(given[1], list | tuple)
        )
        if not (is_pair and [getattr(part, "shape", None) for part in given[1]] == shapes):
            raise ConfigError(
                f"{type(module).__name__} has get_initial_state(), so for 2 rows it must give "
                f"(features, state), where state is a list of tensors of the shapes {shapes}"
            )
        return given[0]

    def _inputs(self, rows: Tensor) -> Any:
        """Encoded rows in the structure of the observation space. Categories stay one-hot."""
        parts = {leaf.path: _part_of(rows, leaf) for leaf in self._encoder.leaves}
        return observations.in_structure(self._encoder.space, parts.__getitem__)


def _part_of(rows: Tensor, leaf: Leaf) -> Tensor:
    # A copy, because a module may change its input in place.
    part = rows[:, leaf.columns].clone(memory_format=torch.contiguous_format)
    if isinstance(leaf.space, gym.spaces.Box | gym.spaces.MultiBinary):
        return part.reshape(len(rows), *leaf.space.shape)
    return part
