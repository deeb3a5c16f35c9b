"""Several learners: actors that each compute the gradient of a share of every batch.

The driver's policy keeps the weights and Adam, so a learner holds nothing that could be lost.
"""

from collections.abc import Mapping
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from rl import runtime
from rl.errors import ConfigError
from rl.learning.weights import TD_ERROR
from rl.policy import loss_state
from rl.policy.gradient_policy import GradientPolicy
from rl.rollout.worker import RolloutWorker
from rl.sample_batch import SampleBatch
from rl.seeding import seed_globals
from rl.supervision.supervisor import Supervisor

_Answer = tuple[np.ndarray, dict[str, Any]]
# Learners are seeded like workers, with indices that no worker has.
_FIRST_INDEX = 2**16


class Learner:
    def __init__(
        self, recipes: Mapping[str, tuple[Any, ...]], seed: int | None, index: int
    ) -> None:
        if seed is not None:
            seed_globals(seed, _FIRST_INDEX + index)
        self._policies: dict[str, GradientPolicy] = {
            name: cls(*args) for name, (cls, *args) in recipes.items()
        }

    def prepare(self) -> None:
        for policy in self._policies.values():
            policy.prepare_to_learn()

    def differentiate(self, name: str, state: Mapping[str, Any], inputs: SampleBatch) -> _Answer:
        policy = self._policies[name]
        loss_state.adopt(policy, state)
        gradient, figures = policy._differentiate(inputs)
        return policy._give_gradient(gradient), figures


class LearnerGroup:
    """Until `stop`, the policies that `worker` trains have their gradients computed here."""

    def __init__(self, worker: RolloutWorker, count: int) -> None:
        config = worker.policy_config
        device = "cpu" if config["device"] == "cpu" else "cuda"
        self._policies, recipes = [], {}
        for name in worker.policies_to_train:
            policy = worker.get_policy(name)
            if not isinstance(policy, GradientPolicy):
                raise ConfigError(
                    f"num_learners must be 1 for {type(policy).__name__}: only a subclass of a "
                    "built-in policy gives its gradient before clipping it"
                )
            own = {**policy.config, "device": device, "num_learners": count}
            recipes[name] = type(policy), policy.observation_space, policy.action_space, own
            self._policies.append(policy)
        self._api = runtime.current()
        if device != "cpu" and (gpus := self._api.cluster_resources().get("GPU", 0)) < count:
            raise ConfigError(
                f"num_learners is {count}, one GPU each, but the runtime has {gpus:g}"
            )
        actor_class = runtime.actor_class(Learner, num_cpus=0, num_gpus=int(device != "cpu"))

        def start(index: int, restarts: int) -> tuple[Any, list[Any]]:
            learner = actor_class.remote(recipes, config["seed"], index)
            return learner, [learner.prepare.remote()]

        self.supervisor = Supervisor(config, "learner {}".format, start, closes=False)
        try:
            for _ in range(count):
                self.supervisor.add()
            self.supervisor.wait_until_ready()
        except BaseException:
            self.supervisor.stop()
            raise
        for name, policy in zip(recipes, self._policies, strict=True):
            policy._delegate = partial(self._differentiate, name)

    def stop(self) -> None:
        for policy in self._policies:
            policy._delegate = None
        self.supervisor.stop()

    def _differentiate(self, name: str, policy: GradientPolicy, inputs: SampleBatch) -> _Answer:
        learners = self.supervisor.actors
        numeric = SampleBatch({k: v for k, v in inputs.items() if not v.dtype.hasobject})
        shares = _shares(numeric, policy._places_to_cut(inputs), len(learners))
        state = self._api.put(loss_state.of(policy))
        answers = self.supervisor.gather(
            lambda it: [it.differentiate.remote(name, state, shares[learners.index(it)])],
            places=range(len(shares)),
            is_work=True,
        )
        by_rows = [share.count / inputs.count for share in shares]
        factors = [1.0] * len(shares) if policy.sums_over_rows else by_rows
        gradients, figures = zip(*answers, strict=True)
        gradient = _combined(gradients, factors)
        if buffers := policy._weights.buffers:
            split = policy._weights.split
            parts, means = split(gradient), split(_combined(gradients, by_rows))
            for key in buffers:
                parts[key][...] = means[key]
        joined = {
            key: np.concatenate(values) if key == TD_ERROR else _combined(values, factors)
            for key in figures[0]
            if (values := [each[key] for each in figures])
        }
        return gradient, joined


def _shares(inputs: SampleBatch, allowed: np.ndarray, count: int) -> list[SampleBatch]:
    """At most `count` parts, as even as cuts at the `allowed` rows can make them."""
    even = np.arange(count) * inputs.count // count
    starts = np.unique(allowed[allowed.searchsorted(even, "right") - 1]).tolist()
    return [inputs.slice(start, end) for start, end in pairwise([*starts, inputs.count])]


def _combined(values: Any, factors: list[float]) -> Any:
    """In the learners' order, so that the bits do not depend on who answered first."""
    return sum(value * factor for value, factor in zip(values, factors, strict=True))
