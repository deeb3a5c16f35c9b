"""The interface between an algorithm and everything that runs it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from rl.sample_batch import DEFAULT_POLICY_ID, SampleBatch

__all__ = ["DEFAULT_POLICY_ID", "Policy"]


class Policy:
    """Chooses actions and learns from batches. It does not know that processes exist.

    To sample, a subclass needs only `compute_actions`. To learn, it adds `get_weights`,
    `set_weights`, and either `learn_on_batch` or `compute_gradients` and `apply_gradients`.
    """

    def __init__(
        self,
        observation_space: gym.Space[Any],
        action_space: gym.Space[Any],
        config: Mapping[str, Any],
    ) -> None:
        self.observation_space = observation_space
        self.action_space = action_space
        self.config = config

    def compute_actions(
        self,
        obs_batch: Any,
        state_batches: Sequence[Any] | None = None,
        *,
        explore: bool = True,
        prev_action_batch: Any = None,
        prev_reward_batch: Any = None,
    ) -> tuple[Any, list[Any], dict[str, Any]]:
        """An action for each observation, the new recurrent states, and extra columns.

        `explore` is passed only when it is False, which asks for greedy actions. The previous
        actions and rewards, zero at an episode's start, are passed if the method takes them.
        """
        raise self._lacks("compute_actions")

    def get_initial_state(self) -> list[Any]:
        """The arrays that an episode begins with. `state_batches` has a batch of each."""
        return []

    def postprocess_trajectory(self, sample_batch: SampleBatch) -> SampleBatch:
        """Add to consecutive rows of one episode whatever learning needs, such as advantages."""
        return sample_batch

    def postprocess_batch(self, batch: SampleBatch) -> SampleBatch:
        """The same for the rows of many episodes at once, which is faster.

        It is not used for a subclass that overrides only `postprocess_trajectory`.
        """
        return batch

    def minibatches(
        self, batch: SampleBatch, size: int, rng: np.random.Generator
    ) -> Iterable[SampleBatch]:
        """One shuffled pass over `batch`, in parts of `size` rows."""
        batch.shuffle(rng)
        return [batch.slice(start, start + size) for start in range(0, batch.count, size)]

    def prepare_to_learn(self) -> None:
        """Do slow set-up that only learning needs. A trainer calls this while workers start."""

    def compute_gradients(self, batch: SampleBatch) -> tuple[Any, dict[str, Any]]:
        """The gradients of the loss, and a dict with `learner_stats`."""
        raise self._lacks("compute_gradients")

    def apply_gradients(self, gradients: Any) -> None:
        raise self._lacks("apply_gradients")

    def learn_on_batch(self, batch: SampleBatch) -> dict[str, Any]:
        """Make one update, and return a dict with `learner_stats`."""
        gradients, info = self.compute_gradients(batch)
        self.apply_gradients(gradients)
        return info

    def get_weights(self) -> Any:
        """A copy of all that another instance needs in order to act like this one."""
        return None

    def set_weights(self, weights: Any) -> None:
        """Copy `weights` in. Arrays that came from another process are read-only."""
        if weights is not None:
            raise self._lacks("set_weights")

    def get_state(self) -> Any:
        """A copy of all that another instance needs in order to learn like this one."""
        return self.get_weights()

    def set_state(self, state: Any) -> None:
        self.set_weights(state)

    def _lacks(self, method: str) -> NotImplementedError:
        return NotImplementedError(f"{type(self).__name__} does not define {method}()")
