"""Where users' code enters a trainer, and the steps that an algorithm takes regardless."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from rl.config import Config
from rl.envs.creation import EnvCreator
from rl.optimizers.base import PolicyOptimizer
from rl.policy.base import Policy
from rl.rollout.worker_set import WorkerSet

EVERY_OCCASION = ("after_init", "before_train_step", "after_optimizer_step")


@dataclass(frozen=True)
class Hooks:
    """In the order of their calls: seven at construction, five in each `train()`.

    `Any` stands for the trainer.
    """

    validate_config: Callable[[Config], object] | None = None
    get_initial_state: Callable[[Any], object] | None = None
    get_policy_class: Callable[[Config], type[Policy]] | None = None
    before_init: Callable[[Any], object] | None = None
    make_workers: Callable[[Any, EnvCreator, type[Policy], Config], WorkerSet] | None = None
    make_policy_optimizer: Callable[[WorkerSet, Config], PolicyOptimizer] | None = None
    after_init: Callable[[Any], object] | None = None
    before_train_step: Callable[[Any], object] | None = None
    after_optimizer_step: Callable[[Any, dict[str, Any]], object] | None = None
    collect_metrics_fn: Callable[[Any], dict[str, Any]] | None = None
    after_train_result: Callable[[Any, dict[str, Any]], object] | None = None
    before_evaluate_fn: Callable[[Any], object] | None = None


@dataclass(frozen=True)
class Duty:
    """`perform(trainer, fetches)` follows each hook in `after`, whether or not there is one.

    A hook that calls a policy's `method` itself, or changes its `attribute`, takes the duty over.
    """

    method: str
    perform: Callable[[Any, Any], object]
    after: tuple[str, ...] = ("after_optimizer_step",)
    attribute: str = ""


@contextmanager
def noting_takeovers(
    duties: Iterable[Duty], policies: Iterable[object], taken: set[str]
) -> Iterator[None]:
    """Add to `taken` the method of each duty that the code in the block does itself."""
    with ExitStack() as stack:
        for policy in policies:
            for duty in duties:
                if duty.method not in taken and hasattr(policy, duty.method):
                    stack.enter_context(_watching(policy, duty, taken))
        yield


@contextmanager
def _watching(policy: Any, duty: Duty, taken: set[str]) -> Iterator[None]:
    """The policy may be of any class, so its method is replaced for a while to notice a call."""
    own = vars(policy)
    before, patched = own.get(duty.attribute), own.get(duty.method)
    own[duty.method] = stand_in = _StandIn(policy, duty.method)
    try:
        yield
    finally:
        if own.get(duty.method) is stand_in:
            del own[duty.method]
            own.update({} if patched is None else {duty.method: patched})
        if stand_in.was_called or own.get(duty.attribute) != before:
            taken.add(duty.method)


class _StandIn:
    def __init__(self, policy: object, name: str) -> None:
        self._method, self._thread = getattr(policy, name), threading.get_ident()
        self.was_called = False

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        self.was_called |= threading.get_ident() == self._thread  # not a learner thread's call
        return self._method(*args, **kwargs)
