"""Joining what callers, workers and the head know into one record for each attempt of a call.

A caller knows how a call ended, and its worker when it ran. Either may be gone, or may have
forgotten it.
"""

from __future__ import annotations

import collections
import functools
import pickle
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from miniray._insight.view import View
from miniray._wire import ids, messages
from miniray._wire.records import CALLS, ActorRecord, Calls, Setback, Subject

_RAISED = "TASK_EXECUTION_EXCEPTION"
_ERROR_TYPES = {
    "ActorDiedError": "ACTOR_DIED",
    "ActorPlacementGroupRemoved": "ACTOR_PLACEMENT_GROUP_REMOVED",
    "ActorUnavailableError": "ACTOR_UNAVAILABLE",
    "ActorUnschedulableError": "ACTOR_UNSCHEDULABLE_ERROR",
    "NodeDiedError": "NODE_DIED",
    "OutOfMemoryError": "OUT_OF_MEMORY",
    "RuntimeEnvSetupError": "RUNTIME_ENV_SETUP_FAILED",
    "TaskCancelledError": "TASK_CANCELLED",
    "TaskPlacementGroupRemoved": "TASK_PLACEMENT_GROUP_REMOVED",
    "TaskUnschedulableError": "TASK_UNSCHEDULABLE_ERROR",
}
_BEFORE_CONSTRUCTION = {
    "DEPENDENCIES_UNREADY": "PENDING_ARGS_AVAIL",
    "PENDING_CREATION": "PENDING_NODE_ASSIGNMENT",
    "RESTARTING": "PENDING_NODE_ASSIGNMENT",
}


@dataclass(slots=True)
class Attempt:
    call: int
    subject: Subject
    job: int
    parent: int | None = 0  # the call that made it; 0 for a driver, and None if unknown
    created: float = 0.0
    number: int = 0
    state: str = "FINISHED"
    worker: int = 0
    start: float = 0.0
    end: float = 0.0
    error_type: str | None = None
    error_message: str | None = None

    @property
    def is_constructor(self) -> bool:
        return self.call == self.subject.actor

    def fail(self, error_type: str, message: str) -> None:
        self.state, self.error_type, self.error_message = "FAILED", error_type, message


class _Run(NamedTuple):
    subject: Subject
    job: int
    worker: int
    start: float
    end: float
    trace: str


def attempts(view: View) -> list[Attempt]:
    """Every attempt that is known. Among those of one call, the latest comes first."""
    return list(_Joiner(view).attempts())


class _Joiner:
    def __init__(self, view: View) -> None:
        self._view = view
        fresh, older = view.accounts(CALLS)
        self._fresh = set(fresh)
        self._accounts = {client: _calls(each) for client, each in (older | fresh).items()}
        self._runs: dict[int, list[_Run]] = collections.defaultdict(list)
        for account in self._accounts.values():
            for call, subject, *rest in account.runs:
                self._runs[call].append(_Run._make([account.subjects[subject], account.job, *rest]))
        for runs in self._runs.values():
            runs.sort(key=lambda run: run.start)

    def attempts(self) -> Iterator[Attempt]:
        for actor in self._view.actors.values():
            runs = self._runs.pop(actor.id, [])
            if actor.parent is not None:
                yield self._constructor(actor, runs)
        newest = {}
        for client, account in self._accounts.items():
            if client in self._fresh:
                newest[client] = max((each[0] for each in account.made), default=0)
            setbacks: dict[int, dict[int, Setback]] = collections.defaultdict(dict)
            for setback in account.setbacks:
                setbacks[setback.call].setdefault(setback.attempt, setback)
            for call, subject, parent, created in account.made:
                make = functools.partial(
                    Attempt, call, account.subjects[subject], account.job, parent, created
                )
                failed = list(setbacks[call].values()) if call in setbacks else []
                yield from self._of_call(client, make, failed, account.unfinished.get(call))
        for call, runs in self._runs.items():
            if call > newest.get(ids.maker_of(call), call):
                continue  # it was made after its caller gave its account
            for number, run in reversed(list(enumerate(runs))):
                yield self._without_caller(call, number, run)

    def _of_call(
        self, client: int, make: Any, setbacks: list[Setback], unfinished: Any
    ) -> list[Attempt]:
        latest: Attempt = make()
        runs, found = self._runs.pop(latest.call, []), []
        for setback in setbacks:
            run = next((each for each in runs if _is_run_of(each, setback)), None)
            runs = [each for each in runs if each is not run]
            found.append(_failed(make(), setback, run))
            latest.number = setback.attempt + 1
        if not setbacks or not setbacks[-1].final:
            if unfinished:
                self._settle_unfinished(latest, client, unfinished, runs)
            elif runs:
                _copy_times(latest, runs[-1])
            found.append(latest)
        return found[::-1]

    def _settle_unfinished(
        self, attempt: Attempt, client: int, unfinished: Any, runs: list[_Run]
    ) -> None:
        """For an attempt that had not ended when its caller gave its account."""
        attempt.number, attempt.state, worker, is_oldest = unfinished
        is_fresh = client in self._fresh
        if run := next(
            (each for each in runs[::-1] if not is_fresh or each.worker == worker), None
        ):
            _copy_times(attempt, run)
            if is_fresh:
                attempt.state, attempt.end = "RUNNING", 0.0
            else:
                self._settle_by_run(attempt, run)
        elif not is_fresh and client not in self._view.silent:
            attempt.fail("WORKER_DIED", "The process that made this call has ended.")
        elif attempt.state != "PENDING_NODE_ASSIGNMENT":
            attempt.worker = worker
            if is_oldest and (worker in self._view.silent or not self._view.client.observer):
                attempt.state = "RUNNING"

    def _without_caller(self, call: int, number: int, run: _Run) -> Attempt:
        worker, caller = map(self._view.workers.get, (run.worker, ids.maker_of(call)))
        subject = run.subject._replace(actor=worker.actor if worker else 0)
        parent = 0 if ids.maker_of(call) in self._view.drivers else None
        attempt = Attempt(call, subject, caller.job if caller else run.job, parent, number=number)
        _copy_times(attempt, run)
        self._settle_by_run(attempt, run)
        return attempt

    def _settle_by_run(self, attempt: Attempt, run: _Run) -> None:
        """Set the attempt's state from its worker's account alone."""
        worker = self._view.workers.get(run.worker)
        if run.trace:
            attempt.fail(_RAISED, run.trace)
        elif run.end:
            attempt.state = "FINISHED"
        elif worker and not worker.ended:
            attempt.state = "RUNNING"
        else:
            attempt.fail("WORKER_DIED", "Its worker has ended.")

    def _constructor(self, actor: ActorRecord, runs: list[_Run]) -> Attempt:
        function = f"{actor.label}.__init__"
        name = f"{actor.name}:{function}" if actor.name else function
        subject = Subject(name, function, "", actor.id, actor.shape)
        attempt = Attempt(actor.id, subject, actor.job, actor.parent or 0, actor.created)
        attempt.worker = actor.worker
        if runs:
            _copy_times(attempt, runs[-1])
        if actor.was_constructed:
            return attempt
        if actor.state == "DEAD":
            error = load_error(actor.error)
            raised = getattr(error, "actor_init_failed", False)
            attempt.fail(_RAISED if raised else _type_of(error, "ACTOR_DIED"), str(error or ""))
        else:
            attempt.state = "RUNNING" if runs else _BEFORE_CONSTRUCTION[actor.state]
        return attempt


def _calls(fields: Any) -> Calls:
    job, subjects, errors, made, setbacks, unfinished, runs = fields
    subjects = [Subject._make([*rest, at and messages.as_shape(at)]) for *rest, at in subjects]
    setbacks = [Setback._make([*rest, errors[error]]) for *rest, error in setbacks]
    return Calls(job, subjects, errors, made, setbacks, unfinished, runs)


def _is_run_of(run: _Run, setback: Setback) -> bool:
    return (run.worker == setback.worker or setback.kind == "undone") and run.start <= setback.time


def _copy_times(attempt: Attempt, run: _Run) -> None:
    """A submission is noted after it is sent, which may be after its worker has begun."""
    attempt.worker, attempt.start, attempt.end = run.worker, run.start, run.end
    attempt.created = min(attempt.created, run.start)


def _failed(attempt: Attempt, setback: Setback, run: _Run | None) -> Attempt:
    attempt.number, attempt.worker = setback.attempt, setback.worker
    if run:
        _copy_times(attempt, run)
    if setback.kind == "undone":
        return attempt
    attempt.end = attempt.end or setback.time
    if setback.kind == "lost":
        error = load_error(setback.error)
        usual = "ACTOR_DIED" if attempt.subject.actor else "WORKER_DIED"
        attempt.fail(_type_of(error, usual), str(error or "Its worker has died."))
    elif setback.kind == "cancelled":
        attempt.fail("TASK_CANCELLED", "")
    else:
        attempt.fail(_RAISED, run.trace if run else "")
    return attempt


def _type_of(error: BaseException | None, usual: str) -> str:
    return _ERROR_TYPES.get(type(error).__name__, usual)


def load_error(pickled: bytes) -> BaseException | None:
    """These are miniray's errors, which load even if a user's error inside them does not."""
    return pickle.loads(pickled) if pickled else None
