"""From encoded observations to an actor's or a critic's outputs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np

from rl.errors import ConfigError, explain_missing_extra
from rl.networks.encoding import FlatEncoder
from rl.networks.features import Features
from rl.networks.mlp import MLP

if TYPE_CHECKING:
    from torch import Tensor

    from rl.learning.autograd import Tensors
    from rl.networks.recurrent import LSTM

_WITH_PREVIOUS = "lstm_use_prev_action_reward"


class Network:
    """Features, then an LSTM if the model asks for one, under one linear layer.

    It is recurrent if it has an `initial_state`. Then it runs in torch alone, by `over_time`.
    """

    def __init__(
        self,
        name: str,
        observation_space: gym.Space[Any],
        action_space: gym.Space[Any],
        outputs: int,
        model: Mapping[str, Any],
    ) -> None:
        self.features = Features(name, observation_space, model)
        self.initial_state, size = self.features.initial_state, self.features.size
        self.encode_previous: FlatEncoder | None = None
        self._lstm: LSTM | None = None
        if self.initial_state and (model.get("use_lstm") or model.get(_WITH_PREVIOUS)):
            raise ConfigError(
                f"model.custom_model is recurrent itself, so use_lstm and {_WITH_PREVIOUS} "
                "must be false"
            )
        if model.get("use_lstm"):
            with explain_missing_extra():
                from rl.networks import recurrent
            if model[_WITH_PREVIOUS]:
                self.encode_previous = FlatEncoder(action_space)
                size += self.encode_previous.size + 1
            self._lstm = recurrent.LSTM(f"{name}.lstm", size, model["lstm_cell_size"])
            self.initial_state, size = self._lstm.initial_state, model["lstm_cell_size"]
        linear, depth = {**model, "fcnet_hiddens": []}, len(model["fcnet_hiddens"])
        self._last = MLP(name, size, outputs, linear, first_layer=depth)
        self.layers = self.features.layers + self._last.layers

    def initial_weights(self, rng: np.random.Generator, last_gain: float) -> dict[str, np.ndarray]:
        return {
            **self.features.initial_weights(rng),
            **(self._lstm.initial_weights(rng) if self._lstm else {}),
            **self._last.initial_weights(rng, last_gain),
        }

    def in_numpy(self, weights: Mapping[str, np.ndarray], encoded: np.ndarray) -> np.ndarray:
        return self._last.in_numpy(weights, self.features.in_numpy(weights, encoded))

    def in_torch(self, weights: Tensors, encoded: Tensor) -> Tensor:
        return self._last.in_torch(weights, self.features.in_torch(weights, encoded))

    def over_time(
        self,
        weights: Tensors,
        encoded: Tensor,
        previous: Tensor | None,
        state: Sequence[Tensor],
        places: Tensor | None = None,
    ) -> tuple[Tensor, list[Tensor]]:
        """Each row's outputs, and each sequence's last state.

        `places` has each row's step and sequence. Without it, a row is a sequence of one step.
        """
        import torch

        from rl.networks.recurrent import unroll

        if self._lstm is None:
            x, state = unroll(self.features.over_time, weights, encoded, state, places)
        else:
            x = self.features.in_torch(weights, encoded)
            x = x if previous is None else torch.cat([x, previous], 1)
            x, state = unroll(self._lstm.over_time, weights, x, state, places)
        return self._last.in_torch(weights, x), state
