"""An actor and a critic that remember: their state in acting, and sequences in learning.

Every row holds the state that it was chosen with, so a sequence can begin at any row.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rl.learning.autograd import Tensors, as_tensor
from rl.networks.network import Network
from rl.policy import sequences
from rl.sample_batch import SampleBatch


class Memory:
    """The state is the actor's arrays, and then the critic's, if that is another network."""

    def __init__(self, actor: Network, critic: Network, longest: int) -> None:
        self._actor, self._critic, self._longest = actor, critic, longest
        self.initial_state: list[np.ndarray] = []
        self._indices: dict[Network, range] = {}
        for network in dict.fromkeys([actor, critic]):
            first = len(self.initial_state)
            self.initial_state += network.initial_state
            self._indices[network] = range(first, len(self.initial_state))

    def step(
        self, weights: Tensors, encoded: Tensor, previous: Tensor | None, state: Sequence[Tensor]
    ) -> tuple[Tensor, Tensor, list[Tensor]]:
        """The actor's outputs, the values and the next state."""
        passes = [
            network.over_time(weights, encoded, previous, [state[index] for index in indices])
            for network, indices in self._indices.items()
        ]
        return passes[0][0], passes[-1][0][:, -1], [part for _, after in passes for part in after]

    def step_in_numpy(
        self,
        weights: Mapping[str, np.ndarray],
        encoded: np.ndarray,
        state: Sequence[Any] | None,
        actions: Any,
        rewards: Any,
    ) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
        """`actions` and `rewards` are those of the step before."""
        shapes = [(len(encoded), *part.shape) for part in self.initial_state]
        if [np.shape(part) for part in (() if state is None else state)] != shapes:
            raise ValueError(
                f"this policy is recurrent, and needs state_batches of the shapes {shapes}; "
                "begin with get_initial_state()"
            )
        previous = self._previous(actions, rewards, len(encoded))
        with torch.no_grad():
            outputs, values, new_state = self.step(
                {name: as_tensor(array) for name, array in weights.items()},
                as_tensor(encoded),
                None if previous is None else as_tensor(previous),
                [as_tensor(np.asarray(part, np.float32)) for part in state or ()],
            )
        return outputs.numpy(), values.numpy(), [part.numpy() for part in new_state]

    def values_after(
        self, weights: Mapping[str, np.ndarray], batch: SampleBatch, rows: np.ndarray
    ) -> np.ndarray:
        """The values of these rows' `new_obs`. It takes the `state_out` columns out of `batch`."""
        state = [batch.data.pop(f"state_out_{i}")[rows] for i in range(len(self.initial_state))]
        values, goes_on = np.zeros(len(rows), np.float32), ~batch["terminateds"][rows]
        if goes_on.any():
            rows, state = rows[goes_on], [part[goes_on] for part in state]
            encoded = self._actor.features.encode(batch["new_obs"][rows])
            previous = batch["actions"][rows], batch["rewards"][rows]
            values[goes_on] = self.step_in_numpy(weights, encoded, state, *previous)[1]
        return values

    def add_inputs(self, inputs: SampleBatch) -> None:
        """Add the columns that `in_loss` reads. `places` has each row's step and sequence."""
        steps = self._steps_into_sequence(inputs)
        inputs["places"] = np.stack([steps, np.cumsum(steps == 0) - 1], 1)
        previous = self._previous(inputs["prev_actions"], inputs["prev_rewards"], inputs.count)
        if previous is not None:
            inputs["previous"] = previous

    def in_loss(self, network: Network, weights: Tensors, batch: Tensors) -> Tensor:
        places = batch["places"]
        state = [batch[f"state_in_{index}"][places[:, 0] == 0] for index in self._indices[network]]
        previous = batch["previous"] if network.encode_previous else None
        return network.over_time(weights, batch["obs"], previous, state, places)[0]

    def minibatches(
        self, batch: SampleBatch, size: int, rng: np.random.Generator
    ) -> Iterator[SampleBatch]:
        return sequences.shuffled(batch, self._steps_into_sequence(batch) == 0, size, rng)

    def _steps_into_sequence(self, batch: SampleBatch) -> np.ndarray:
        """For each row, its step in its sequence. A long one is cut into several."""
        rows = np.arange(batch.count)
        first_rows = np.maximum.accumulate(rows * sequences.begins(batch))
        return np.asarray((rows - first_rows) % self._longest)

    def _previous(self, actions: Any, rewards: Any, count: int) -> np.ndarray | None:
        if (encode := self._actor.encode_previous) is None:
            return None
        if actions is None or rewards is None:
            raise ValueError(
                "with lstm_use_prev_action_reward, this policy needs prev_action_batch and "
                "prev_reward_batch"
            )
        return np.column_stack([encode(actions), np.reshape(rewards, count).astype(np.float32)])
