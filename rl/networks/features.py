"""The trunk under an algorithm's heads: from observations of any space to a row of features."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, cast

import gymnasium as gym
import numpy as np

from rl.errors import ConfigError, explain_missing_extra
from rl.networks.encoding import FlatEncoder
from rl.networks.mlp import MLP

if TYPE_CHECKING:
    from torch import Tensor

    from rl.networks.convolution import Convolutions
    from rl.networks.custom import CustomModel

_LEAST_IMAGE_SIDE = 4


class Features:
    """The user's `custom_model`, or else a CNN for each image and then `fcnet_hiddens` over all.

    It gives `size` features, past their activation. It holds no weights, only names that begin
    with `name`. torch is imported only for a CNN or a user's module; without either, `is_mlp`
    is true and `layers` are the whole of it. If it `takes_bytes`, `in_torch` may be given pixels
    that are not yet floats.
    """

    def __init__(
        self, name: str, observation_space: gym.Space[Any], model_config: Mapping[str, Any]
    ) -> None:
        self.encode = FlatEncoder(observation_space)
        self._front = _torch_front(name, self.encode, model_config)
        inputs = self._front.size if self._front else self.encode.size
        hiddens = [] if model_config.get("custom_model") else model_config["fcnet_hiddens"]
        self.size: int = hiddens[-1] if hiddens else inputs
        self._mlp = None
        if hiddens:
            model = {**model_config, "fcnet_hiddens": hiddens[:-1]}
            self._mlp = MLP(name, inputs, self.size, model, activate_last=True)
        self.layers = self._mlp.layers if self._mlp else []
        self.is_mlp = self._front is None
        is_custom = bool(model_config.get("custom_model"))
        self._module = cast("CustomModel", self._front) if is_custom else None
        self.takes_bytes = not (self.is_mlp or is_custom)
        self.initial_state: list[np.ndarray] = self._module.initial_state if self._module else []

    def initial_weights(self, rng: np.random.Generator) -> dict[str, np.ndarray]:
        front = self._front.initial_weights(rng) if self._front else {}
        return {**front, **(self._mlp.initial_weights(rng) if self._mlp else {})}

    def in_numpy(self, weights: Mapping[str, np.ndarray], encoded: np.ndarray) -> np.ndarray:
        x = self._front.in_numpy(weights, encoded) if self._front else encoded
        return self._mlp.in_numpy(weights, x) if self._mlp else x

    def in_torch(self, weights: Mapping[str, Tensor], encoded: Tensor) -> Tensor:
        x = self._front.in_torch(weights, encoded) if self._front else encoded
        return self._mlp.in_torch(weights, x) if self._mlp else x

    def over_time(
        self, weights: Mapping[str, Tensor], encoded: Tensor, state: Sequence[Tensor]
    ) -> tuple[Tensor, list[Tensor]]:
        """In place of `in_torch`, for a user's module that has an `initial_state`."""
        assert self._module is not None
        return self._module.over_time(weights, encoded, state)


def is_image_stack(space: gym.Space[Any]) -> bool:
    """Frames with channels, as gymnasium's `FrameStackObservation` gives them."""
    return (
        isinstance(space, gym.spaces.Box) and len(space.shape) == 4 and _is_frame(space.shape[1:])
    )


def _is_frame(shape: tuple[int, ...]) -> bool:
    first, middle, last = shape
    return min(middle, max(first, last)) >= _LEAST_IMAGE_SIDE


def _is_image(space: gym.Space[Any], takes_stacks: bool) -> bool:
    if not isinstance(space, gym.spaces.Box):
        return False
    if len(space.shape) == 2:
        return space.dtype == np.uint8 and min(space.shape) >= _LEAST_IMAGE_SIDE
    return (
        _is_frame(space.shape) if len(space.shape) == 3 else takes_stacks and is_image_stack(space)
    )


def _torch_front(
    name: str, encoder: FlatEncoder, model: Mapping[str, Any]
) -> Convolutions | CustomModel | None:
    takes_stacks = model.get("image_stacks", True)
    images = [leaf for leaf in encoder.leaves if _is_image(leaf.space, takes_stacks)]
    with explain_missing_extra():
        if model.get("custom_model"):
            from rl.networks.custom import CustomModel

            return CustomModel(f"{name}.module", encoder, model)
        if images:
            from rl.networks.convolution import Convolutions

            return Convolutions(name, encoder, images, model.get("conv_filters"))
    if model.get("conv_filters"):
        raise ConfigError(f"model.conv_filters is set, but {encoder.space} holds no image")
    return None
