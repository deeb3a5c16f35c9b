"""Calls to actors that may die, raise or hang: the one place that decides what happens then."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from itertools import accumulate
from time import monotonic
from types import ModuleType
from typing import Any, NamedTuple

from rl import runtime

_MOST_FAILED_REPLACEMENTS = 3
# A new process has its imports to do before it gets to the env.
_EXTRA_SECONDS_TO_START = 30
_SECONDS_TO_CLOSE = 5

LOST: Any = object()  # in place of the answer of an actor that has failed


class Call(NamedTuple):
    """Calls to one actor, in order. All must succeed, and the last gives the answer."""

    actor: Any
    refs: list[Any]
    since: float


class Supervisor:
    """Keeps a row of actors filled, if `ignore_worker_failures` is set, or raises their errors.

    `start(place, restarts)` makes the actor for a place in the row, and returns it with the refs
    of the calls that make it ready. `name(place)` is for messages. With `closes`, an actor has a
    `stop` method, which is called before it is killed.
    """

    def __init__(
        self,
        config: Mapping[str, Any],
        name: Callable[[int], str],
        start: Callable[[int, int], tuple[Any, list[Any]]],
        closes: bool = True,
    ) -> None:
        self.actors: list[Any] = []
        self.tolerant: bool = config["ignore_worker_failures"]
        self.timeout: float | None = config["sample_timeout_s"]
        self._name, self._start, self._closes = name, start, closes
        self._starting: list[Call] = []
        self._restarts: Counter[int] = Counter()
        self._replacements_in_a_row: dict[Any, int] = {}
        self._api: Any = None

    def add(self) -> None:
        """Start one more actor, and do not wait for it."""
        self._api = runtime.current()
        actor, refs = self._start(len(self.actors), 0)
        self.actors.append(actor)
        self._starting.append(Call(actor, refs, monotonic()))

    def wait_until_ready(self) -> None:
        starting, self._starting = self._starting, []
        for call in starting:
            if call.actor in self.actors and (error := self._start_up_error(call)):
                self.replace(call.actor, error)

    def gather(
        self,
        send: Callable[[Any], list[Any]],
        places: Iterable[int] | None = None,
        is_work: bool = False,
    ) -> list[Any]:
        """Each actor's answer to the calls that `send(actor)` makes. A replacement is asked anew.

        `is_work` says that an answer shows the actor to be sound; see `vouch_for`.
        """
        self.wait_until_ready()
        places = range(len(self.actors)) if places is None else list(places)
        if not places:
            return []
        calls = [Call(self.actors[at], send(self.actors[at]), monotonic()) for at in places]
        try:
            values = self._api.get([r for call in calls for r in call.refs], timeout=self.timeout)
            answers = [values[end - 1] for end in accumulate(len(call.refs) for call in calls)]
        except self._api.exceptions.RayError:
            answers = None
        if answers is None:
            by_place = self._gather_one_by_one(calls, send)
            answers = [by_place[place] for place in places]
        if is_work and self._replacements_in_a_row:
            for place in places:
                self.vouch_for(self.actors[place])
        return answers

    def next_answer(self, pending: list[Call]) -> tuple[Any, Any]:
        """Take the first call to end out of `pending`, which has the oldest first.

        Returns its actor and its answer, or after a failure the replacement and `LOST`.
        """
        left = _seconds_left(pending[0], self.timeout)
        awaited = [call.refs[-1] for call in (pending[:1] if left == 0 else pending)]
        ready, _ = self._api.wait(awaited, timeout=left)
        call = pending.pop(awaited.index(ready[0]) if ready else 0)
        if not ready:
            return self.replace(call.actor, self.hang(call.actor)), LOST
        try:
            return call.actor, self._api.get(call.refs)[-1]
        except self._api.exceptions.RayError as error:
            return self.replace(call.actor, error), LOST

    def vouch_for(self, actor: Any) -> None:
        """Note that the actor has done its real work once, so its replacing has not failed."""
        self._replacements_in_a_row.pop(actor, None)

    def hang(self, actor: Any, problem: str = "gave no answer within") -> TimeoutError:
        """End an actor that has hung, and return the error that says so."""
        self._api.kill(actor)
        return TimeoutError(
            f"{self._name(self.actors.index(actor))} timed out: it {problem} "
            f"sample_timeout_s={self.timeout:g} seconds; if it is only slow, raise that setting"
        )

    def replace(self, actor: Any, error: Exception) -> Any:
        """Put a ready actor in the place of one that has failed, or else raise."""
        if not self.tolerant:
            raise error
        place = self.actors.index(actor)
        name = self._name(place)
        while (failed := self._replacements_in_a_row.get(actor, 0)) < _MOST_FAILED_REPLACEMENTS:
            self._restarts[place] += 1
            warnings.warn(
                f"{name} failed and is replaced (restart {self._restarts[place]}): {error}",
                RuntimeWarning,
                stacklevel=2,
            )
            with suppress(self._api.exceptions.RayError):
                self._end([actor])
            self._replacements_in_a_row.pop(actor, None)
            actor, refs = self._start(place, self._restarts[place])
            self.actors[place], self._replacements_in_a_row[actor] = actor, failed + 1
            new_error = self._start_up_error(Call(actor, refs, monotonic()))
            if new_error is None:
                return actor
            error = new_error
        raise RuntimeError(
            f"{name} failed, and so did {failed} replacements in a row; the last with: {error}"
        ) from error

    def stop(self) -> None:
        actors, self.actors, self._starting = self.actors, [], []
        if actors and self._api.is_initialized():
            self._end(actors)

    def _end(self, actors: list[Any]) -> None:
        if self._closes:
            end_actors(self._api, actors)
        else:
            for actor in actors:
                self._api.kill(actor)

    def _gather_one_by_one(
        self, calls: list[Call], send: Callable[[Any], list[Any]]
    ) -> dict[int, Any]:
        answers = {}
        while calls:
            actor, answer = self.next_answer(calls)
            if answer is LOST:
                calls.append(Call(actor, send(actor), monotonic()))
            else:
                answers[self.actors.index(actor)] = answer
        return answers

    def _start_up_error(self, call: Call) -> Exception | None:
        limit = None if self.timeout is None else self.timeout + _EXTRA_SECONDS_TO_START
        if not self._api.wait(call.refs[-1:], timeout=_seconds_left(call, limit))[0]:
            return self.hang(call.actor, f"did not start within {_EXTRA_SECONDS_TO_START} +")
        try:
            self._api.get(call.refs)
        except self._api.exceptions.RayError as error:
            return error
        return None


def end_actors(api: ModuleType, actors: list[Any]) -> None:
    """Give each actor a moment to run its `stop`, and then kill it."""
    try:
        closing = [actor.stop.remote() for actor in actors]
        closed, _ = api.wait(closing, num_returns=len(closing), timeout=_SECONDS_TO_CLOSE)
        for ref in closed:
            with suppress(api.exceptions.RayActorError):
                api.get(ref)
    finally:
        for actor in actors:
            api.kill(actor)


def _seconds_left(call: Call, limit: float | None) -> float | None:
    return None if limit is None else max(0.0, call.since + limit - monotonic())
