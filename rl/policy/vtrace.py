"""V-trace (Espeholt et al., 2018, arXiv:1802.01561): targets from the rows of an older policy."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from rl.policy import sequences
from rl.policy.actor_critic import ActorCriticPolicy
from rl.rules import BOOLEAN, FRACTION, POSITIVE
from rl.sample_batch import SampleBatch

if TYPE_CHECKING:
    from torch import Tensor

    from rl.learning.autograd import Tensors

RULES = {
    "lambda": FRACTION,
    "vtrace": BOOLEAN,
    "vtrace_clip_rho_threshold": POSITIVE,
}


def vtrace(
    ratios: Tensor, values: Tensor, batch: Tensors, config: Mapping[str, Any]
) -> tuple[Tensor, Tensor]:
    """Each row's value target, and its action's advantage before any weighting by its ratio.

    The rows are fragments of episodes, end to end. `goes_on` is 0 in a fragment's last row, where
    `last_values` has the value of what follows. Elsewhere they are 1 and 0.
    """
    import torch

    def one_step_errors(estimates: Tensor) -> Tensor:
        following = torch.cat([estimates[1:], estimates[:1]]) * batch["goes_on"]
        return batch["rewards"] + config["gamma"] * (following + batch["last_values"]) - values

    ratios, values = ratios.detach(), values.detach()
    if not config["vtrace"]:
        ratios = torch.ones_like(ratios)
    corrections = ratios.clamp_max(config["vtrace_clip_rho_threshold"]) * one_step_errors(values)
    decay = config["gamma"] * config["lambda"] * ratios.clamp_max(1) * batch["goes_on"]
    # Each pass doubles how far ahead a row has summed.
    reach = 1
    while reach < len(values):
        corrections[:-reach].add_(decay[:-reach] * corrections[reach:])
        decay[:-reach] = decay[:-reach] * decay[reach:]
        reach *= 2
    targets = values + corrections
    return targets, one_step_errors(targets)


class VTracePolicy(ActorCriticPolicy):
    """Workers only act. The learner finds the values, with the weights that it has by then."""

    def postprocess_trajectory(self, sample_batch: SampleBatch) -> SampleBatch:
        return sample_batch

    def postprocess_batch(self, batch: SampleBatch) -> SampleBatch:
        return batch

    def minibatches(
        self, batch: SampleBatch, size: int, rng: np.random.Generator
    ) -> Iterator[SampleBatch]:
        """The fragments in a random order, since a row's target needs the rows after it."""
        return sequences.shuffled(batch, sequences.begins(batch), size, rng)

    def _model_inputs(self, batch: SampleBatch) -> SampleBatch:
        inputs = super()._model_inputs(batch)
        goes_on = sequences.goes_on(batch)
        ends, last_values = np.flatnonzero(~goes_on), np.zeros(batch.count, np.float32)
        as_sampled = batch.slice(0, batch.count)  # `_values_after` takes columns out
        last_values[ends] = self._values_after(as_sampled, ends) * ~batch["terminateds"][ends]
        inputs.data.update(goes_on=goes_on.astype(np.float32), last_values=last_values)
        return inputs

    def _places_to_cut(self, inputs: SampleBatch) -> np.ndarray:
        return np.flatnonzero(np.roll(inputs["goes_on"], 1) == 0)
