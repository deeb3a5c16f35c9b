"""A model with a rule for turning its outputs into actions."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np

from rl.errors import ConfigError
from rl.manager.model import Model, to_array, to_tensor
from rl.networks.distributions import Categorical, DiagonalGaussian
from rl.rules import BOOLEAN, DICT, FRACTION, POSITIVE, integer, one_of, optional
from rl.seeding import Stream, generator

if TYPE_CHECKING:
    from torch import Tensor

_GAUSSIAN = "continuous_normal_diagonal"
_SAMPLING_TYPE = one_of("thompson", "epsilon_greedy", "discrete_policy", _GAUSSIAN)
_SUM_TOLERANCE = 0.01  # wide enough for a softmax in half precision


class Agent:
    """Builds `model(**model_kwargs)` as `self.model`, and acts with it; greedily if `test`.

    `act` and `act_experience` give arrays. `max_q`, `q_val`, `v` and `flowing_log_prob` give
    tensors that carry gradients.
    """

    def __init__(
        self,
        model: Callable[..., Any],
        weights: Any = None,
        action_sampling_type: str = "thompson",
        epsilon: float = 0.95,
        temperature: float = 1,
        *,
        test: bool = False,
        model_kwargs: Mapping[str, Any] | None = None,
        seed: int | None = None,
    ) -> None:
        self.action_sampling_type = _SAMPLING_TYPE.apply(
            "action_sampling_type", action_sampling_type
        )
        self.set_epsilon(epsilon)
        self.set_temperature(temperature)
        self.test = BOOLEAN.apply("test", test)
        self._space: Any = None
        self._first_action = 0
        self._rng = generator(optional(integer(0)).apply("seed", seed), Stream.ACTIONS)
        self._model = Model(model, optional(DICT).apply("model_kwargs", model_kwargs) or {})
        if weights is not None:
            self.set_weights(weights)

    @property
    def model(self) -> Any:
        return self._model.instance

    def get_weights(self) -> Any:
        """A copy of the model's `get_weights()`, or else of its `state_dict()` as arrays."""
        return self._model.get_weights()

    def set_weights(self, weights: Any) -> None:
        self._model.set_weights(weights)

    def set_epsilon(self, epsilon: float) -> None:
        self.epsilon = float(FRACTION.apply("epsilon", epsilon))

    def set_temperature(self, temperature: float) -> None:
        self.temperature = float(POSITIVE.apply("temperature", temperature))

    def set_spaces(self, observation_space: gym.Space[Any], action_space: gym.Space[Any]) -> None:
        """Fit the agent to an env: outputs are checked, and actions take the space's form."""
        kind = gym.spaces.Box if self.action_sampling_type == _GAUSSIAN else gym.spaces.Discrete
        if not isinstance(action_space, kind):
            raise ConfigError(
                f"action_sampling_type {self.action_sampling_type!r} needs a {kind.__name__} "
                f"action space, not {action_space}; "
                f"{_GAUSSIAN!r} is for Box, the rest for Discrete"
            )
        self._space, self._first_action = action_space, int(getattr(action_space, "start", 0))
        self._model.observation_space = observation_space

    def act(self, states: Any) -> np.ndarray:
        """An action for each state of the batch."""
        return self.act_experience(states)["action"]

    def act_experience(self, states: Any, return_log_prob: bool = False) -> dict[str, np.ndarray]:
        """`action`; `log_probability` if asked for; `value_estimate` if the model gives one."""
        with self._model.acting():
            outputs = self._model(states)
        choose = self._gaussian if self.action_sampling_type == _GAUSSIAN else self._discrete
        actions, log_probs = choose(outputs)
        experience = {"action": actions}
        if return_log_prob:
            experience["log_probability"] = log_probs.astype(np.float32)
        if "value_estimate" in outputs:
            values = np.array(to_array(outputs["value_estimate"]), np.float32)
            self._require(values.size == len(actions), "value_estimate", "one number per state")
            self._require_numbers(np.isfinite(values), "value_estimate")
            experience["value_estimate"] = values.reshape(-1)
        return experience

    def max_q(self, states: Any) -> Tensor:
        """The largest Q-value of each state, of shape (B,)."""
        return self._tensor(self._model(states), "q_values").max(1).values

    def q_val(self, x: Any, actions: Any) -> Tensor:
        """The Q-value of the action in each of the states `x`, of shape (B, 1)."""
        q_values = self._tensor(self._model(x), "q_values")
        return q_values.gather(1, self._indices(actions, q_values).unsqueeze(1))

    def v(self, states: Any) -> Tensor:
        """The model's `value_estimate`, in the shape that the model gives it."""
        return self._tensor(self._model(states), "value_estimate")

    def flowing_log_prob(
        self, state: Any, action: Any, return_entropy: bool = False
    ) -> Tensor | tuple[Tensor, Tensor]:
        """Each action's log-probability, and if asked for the entropy, both of shape (B,)."""
        outputs = self._model(state)
        distribution: Categorical | DiagonalGaussian
        if self.action_sampling_type == _GAUSSIAN:
            mu, sigma = self._tensor(outputs, "mu"), self._tensor(outputs, "sigma")
            sigma = sigma.reshape(mu.shape) if sigma.numel() == mu.numel() else sigma.expand_as(mu)
            distribution = DiagonalGaussian(
                mu.reshape(len(mu), -1), sigma.reshape(len(mu), -1).log()
            )
            log_prob = distribution.log_prob(to_tensor(action).to(mu))
        else:
            logits = self._flowing_logits(outputs)
            distribution = Categorical(logits)
            log_prob = distribution.log_prob(self._indices(action, logits))
        return (log_prob, distribution.entropy()) if return_entropy else log_prob

    def _discrete(self, outputs: Mapping[str, Any]) -> tuple[np.ndarray, np.ndarray]:
        name = "policy" if self.action_sampling_type == "discrete_policy" else "q_values"
        scores = to_array(self._output(outputs, name)).astype(np.float64)
        width = "actions" if self._space is None else self._space.n
        fits = scores.ndim == 2 and (self._space is None or scores.shape[1] == width)
        self._require(fits, name, f"of shape (batch, {width}), not {scores.shape}")
        best = scores.max(1, keepdims=True)
        self._require_numbers(np.isfinite(best), name)  # a Q-value of -inf rules its action out
        rows, choices = np.arange(len(scores)), scores.argmax(1)

        if self.action_sampling_type == "discrete_policy":
            is_normalised = (abs(scores.sum(1) - 1) < _SUM_TOLERANCE).all() and (scores >= 0).all()
            self._require(is_normalised, name, "probabilities that sum to 1; apply a softmax")
            odds = scores
        elif self.action_sampling_type == "thompson":
            odds = np.exp((scores - best) / self.temperature)
        else:
            odds = np.full(scores.shape, self.epsilon / scores.shape[1])
            odds[rows, choices] += 1 - self.epsilon
        cumulative = odds.cumsum(1)
        totals = cumulative[:, -1]
        if not self.test:
            choices = (cumulative > (self._rng.random(len(rows)) * totals)[:, None]).argmax(1)
        return choices + self._first_action, np.log(odds[rows, choices] / totals)

    def _gaussian(self, outputs: Mapping[str, Any]) -> tuple[np.ndarray, np.ndarray]:
        mu, sigma = (to_array(self._output(outputs, name)) for name in ("mu", "sigma"))
        shape = mu.shape if self._space is None else (*mu.shape[:1], *self._space.shape)
        self._require(mu.size == math.prod(shape), "mu", f"of shape {shape}, not {mu.shape}")
        try:
            sigma = np.broadcast_to(
                sigma.reshape(mu.shape) if sigma.size == mu.size else sigma, mu.shape
            )
        except ValueError:
            self._require(False, "sigma", f"of the shape of 'mu', {mu.shape}, not {sigma.shape}")
        self._require_numbers(np.isfinite(mu), "mu")
        self._require_numbers(np.isfinite(sigma), "sigma")
        self._require((sigma > 0).all(), "sigma", "above 0; apply exp or softplus")

        noise = np.zeros(mu.shape) if self.test else self._rng.standard_normal(mu.shape)
        log_densities = -0.5 * (noise**2 + math.log(2 * math.pi)) - np.log(sigma)
        actions = (mu + sigma * noise).astype(np.promote_types(mu.dtype, np.float32))
        return actions.reshape(shape), log_densities.reshape(len(mu), -1).sum(1)

    def _flowing_logits(self, outputs: Mapping[str, Any]) -> Tensor:
        """Finite everywhere: a logit of -inf would make the entropy and its gradient NaN."""
        import torch

        if self.action_sampling_type == "discrete_policy":
            odds = self._tensor(outputs, "policy")
        else:
            q_values = self._tensor(outputs, "q_values")
            if self.action_sampling_type == "thompson":
                return (q_values / self.temperature).clamp(min=torch.finfo(q_values.dtype).min / 2)
            width = q_values.shape[1]
            greedy = torch.nn.functional.one_hot(q_values.argmax(1), width)
            odds = greedy * (1 - self.epsilon) + self.epsilon / width
        return odds.clamp(min=torch.finfo(odds.dtype).tiny).log()

    def _indices(self, actions: Any, scores: Tensor) -> Tensor:
        indices = to_tensor(actions).to(scores.device).long().reshape(-1) - self._first_action
        if len(indices) != len(scores):
            raise ValueError(f"{len(indices)} actions were given for {len(scores)} states")
        return indices

    def _tensor(self, outputs: Mapping[str, Any], name: str) -> Tensor:
        tensor = to_tensor(self._output(outputs, name))
        return tensor if tensor.is_floating_point() else tensor.float()

    def _output(self, outputs: Mapping[str, Any], name: str) -> Any:
        if name not in outputs:
            raise ConfigError(
                f"model {self._model.name} returns {list(outputs)}, but {name!r} is needed "
                f"(action_sampling_type is {self.action_sampling_type!r})"
            )
        return outputs[name]

    def _require(self, holds: Any, name: str, expected: str) -> None:
        if not holds:
            raise ConfigError(f"{name!r} of model {self._model.name} must be {expected}")

    def _require_numbers(self, is_finite: np.ndarray, name: str) -> None:
        if not is_finite.all():
            raise FloatingPointError(f"{name!r} of model {self._model.name} is NaN or infinite")
