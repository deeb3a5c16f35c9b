"""What a policy may do beyond `Policy`. It need only have the methods, not inherit them."""

from collections.abc import Callable, Iterable
from typing import Any, Protocol, TypeGuard, runtime_checkable

import numpy as np

from rl.sample_batch import SampleBatch


@runtime_checkable
class Recurrent(Protocol):
    def get_initial_state(self) -> list[Any]: ...


@runtime_checkable
class Prepares(Protocol):
    def prepare_to_learn(self) -> None: ...


@runtime_checkable
class SplitsBatches(Protocol):
    def minibatches(
        self, batch: SampleBatch, size: int, rng: np.random.Generator
    ) -> Iterable[SampleBatch]: ...


@runtime_checkable
class HasLearningRate(Protocol):
    def set_lr(self, lr: float) -> None: ...


@runtime_checkable
class Explores(Protocol):
    def set_epsilon(self, epsilon: float) -> None: ...


@runtime_checkable
class ExploresUniformly(Protocol):
    def set_pure_exploration_phase(self, uniform: bool) -> None: ...


class HasTargets(Protocol):
    def update_target(self) -> None: ...


def has_targets(policy: object) -> TypeGuard[HasTargets]:
    """It is asked at every update, and `isinstance` is slow with a Protocol."""
    return hasattr(policy, "update_target")


@runtime_checkable
class FiltersWhenLearning(Protocol):
    """Its batches hold raw observations, and it is given the filter to apply to them."""

    def filter_when_learning(self, observation_filter: Callable[..., np.ndarray]) -> None: ...


@runtime_checkable
class SharesLearnedState(Protocol):
    """These keys of its state are saved from the learner alone, not from every worker."""

    _learned_state_keys: tuple[str, ...]


def initial_state(policy: object) -> list[np.ndarray]:
    """Empty unless the policy is recurrent."""
    parts = policy.get_initial_state() if isinstance(policy, Recurrent) else None
    return [np.asarray(part) for part in (() if parts is None else parts)]


def takes_whole_batches(policy: object) -> bool:
    """False if its `postprocess_trajectory` was defined later than its `postprocess_batch`."""
    for owner in (policy, *type(policy).__mro__):
        own = getattr(owner, "__dict__", {})
        if "postprocess_batch" in own or "postprocess_trajectory" in own:
            return "postprocess_batch" in own
    return False


def is_built_in(method: Any) -> bool:
    """False for one that a user has overridden, patched or wrapped."""
    module = getattr(getattr(method, "__func__", None), "__globals__", {}).get("__name__")
    return str(module).startswith(("rl.algorithms.", "rl.policy."))
