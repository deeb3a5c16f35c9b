"""Support for test suites. pytest loads `miniray.testing.plugin` by itself."""

from collections.abc import Callable, Mapping
from typing import Any

from miniray.testing._results import Exploration, ExplorationWarning, ScheduleFailure

__all__ = [
    "Exploration",
    "ExplorationWarning",
    "ScheduleFailure",
    "delay_reply",
    "explore",
    "kill_at_call",
    "read_metric",
]


def explore(
    function: Callable[[], object],
    schedules: int = 100,
    *,
    faults: bool = False,
    slow_workers: bool = False,
    seed: int = 0,
    replay: str | None = None,
) -> Exploration:
    """Run `function` under many schedules, or under the one that the token `replay` names.

    Raises ScheduleFailure, with the story and the token, if it fails under any. With `faults`,
    workers die where the program's options allow a retry. With `slow_workers`, a timeout can
    expire while other work could still run. Another `seed` gives other schedules.
    """
    from miniray.testing import _explore_function

    return _explore_function.explore(function, schedules, faults, slow_workers, seed, replay)


def kill_at_call(
    actor: Any, call: int = 1, *, method: str | None = None, after: bool = False
) -> None:
    """Kill the actor at its `call`th call from now, or at that call of `method`.

    It dies before the call runs, or with `after` between the call and its reply. It restarts if
    its options say so.
    """
    from miniray.testing import _faults

    _faults.arm(actor, _faults.kill, call, method, after)


def delay_reply(actor: Any, seconds: float, call: int = 1, *, method: str | None = None) -> None:
    """Hold back the reply to the actor's `call`th call from now, or to that call of `method`.

    The call runs as usual, and the actor goes on to its next one.
    """
    from miniray.testing import _faults

    if not 0 <= seconds < float("inf"):
        raise ValueError(f"A delay must be a finite number of seconds, not {seconds!r}.")
    _faults.arm(actor, _faults.delay, call, method, seconds)


def read_metric(name: str, tags: Mapping[str, str] | None = None) -> Any:
    """What all processes have recorded in a metric of `util.metrics`, or None if nothing.

    Only values that have all of `tags` count. A counter gives their sum, and a gauge the latest.
    A histogram gives a named tuple of `observations`, `total` and `buckets`.
    """
    from miniray.util import _series

    return _series.read(name, tags or {})
