"""What a loss depends on besides its batch. A trace must follow it, and a learner be sent it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from rl.policy.gradient_policy import GradientPolicy

_NO_PART_OF_A_LOSS = ("_decays", "_device", "_lr", "_moves_followed", "_td_error")


def of(policy: GradientPolicy) -> dict[str, Any]:
    """What another instance needs in order to compute this one's gradient."""
    return {
        "weights": [each.arrays for each in policy._weights_in_loss()],
        "updates": policy._adam.steps,
        "attributes": _plain(vars(policy), leaving_out=_NO_PART_OF_A_LOSS),
        "config": _plain(policy.config, leaving_out=("device", "num_learners")),
    }


def adopt(policy: GradientPolicy, state: Mapping[str, Any]) -> None:
    for weights, arrays in zip(policy._weights_in_loss(), state["weights"], strict=True):
        weights.set(arrays)
    policy._adam.steps = state["updates"]
    _update(vars(policy), state["attributes"])
    _update(policy.config, state["config"])


def plain_attributes(policy: GradientPolicy) -> dict[str, Any]:
    """What a user's traced loss may read from the policy. Epsilon changes at every update."""
    return _plain(vars(policy), leaving_out=(*_NO_PART_OF_A_LOSS, "cur_epsilon"))


def is_usual_size(rows: int, config: Mapping[str, Any]) -> bool:
    """Whether the config makes such batches, or such shares of them, again and again.

    The sizes seen so far do not count, or a resumed run would round unlike an unbroken one.
    """
    own, learners = config.get("optimizer", {}), config.get("num_learners", 1)
    fragment = config.get("sample_batch_size", 1) * config.get("num_envs_per_worker", 1)
    size = own.get("train_batch_size", config.get("train_batch_size", 1))
    per_round = fragment * max(config.get("num_workers", 0), 1)
    minibatch = own.get("sgd_batch_size", config.get("sgd_minibatch_size", size))
    sizes = minibatch, size, fragment, -(-size // per_round) * per_round
    return rows in sizes or any(abs(rows - each / learners) < 1 for each in sizes)


def _plain(values: Mapping[str, Any], leaving_out: Sequence[str]) -> dict[str, Any]:
    import torch

    kinds = int, float, str, np.generic, type(None), torch.Tensor
    return {k: v for k, v in values.items() if isinstance(v, kinds) and k not in leaving_out}


def _update(own: Any, given: Mapping[str, Any]) -> None:
    """An equal value is not replaced, since a new object would make the traces stale."""
    own.update(
        {name: it for name, it in given.items() if name not in own or _differ(own[name], it)}
    )


def _differ(ours: Any, theirs: Any) -> bool:
    import torch

    are_tensors = isinstance(ours, torch.Tensor), isinstance(theirs, torch.Tensor)
    if all(are_tensors):
        return not ours.equal(theirs)
    return any(are_tensors) or bool(ours != theirs)
