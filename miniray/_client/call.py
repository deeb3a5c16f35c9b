"""One call, from `.remote()` until its results are stored."""

from __future__ import annotations

import itertools
from collections.abc import Sequence, Set
from time import time
from typing import TYPE_CHECKING, Any, Protocol

from miniray._client import codec
from miniray._client.observer import Called
from miniray._client.refs import ObjectRef, new_ref
from miniray._client.streams import ObjectRefGenerator, Stream
from miniray._client.values import Failure, Parcel
from miniray._wire import calls, inspection, serialization
from miniray._wire.payloads import Payload
from miniray._wire.records import LONGEST_ERROR, Setback

if TYPE_CHECKING:
    from miniray._client.client import Client
    from miniray._client.code import Code
    from miniray._client.peer import Peer

Dependencies = Sequence[tuple[int | str, ObjectRef[Any]]]


class Route(Protocol):
    """How calls reach a worker: a task queue or an actor's channel. All under the lock."""

    def submit(self, call: Call) -> None: ...

    def reserve(self, call: Call) -> None:
        """Keep the place of a call whose arguments are not ready. It sends nothing."""

    def arguments_ready(self, call: Call) -> None: ...

    def retry(self, call: Call) -> None: ...

    def blocker_of(self, call: Call) -> int:
        """What the call cannot do without, as `messages.Waiting` names it."""

    def withdraw(self, call: Call) -> bool:
        """Take the call back, if it has not reached a worker's hands."""


_blank = object.__new__


class Target:
    """A function or a method, with its options applied."""

    def __init__(
        self,
        client: Client,
        route: Route,
        routine: calls.Routine,
        max_retries: int,
        code: Code | None = None,
        actor: ObjectRef[Any] | None = None,
    ) -> None:
        self.client = client
        self.route = route
        self.routine = routine
        self.key = client.key_of(routine)
        self.max_retries = max_retries
        self.code = code
        self.actor = actor  # keeps it alive while calls are out
        self._returns = routine.returns
        self.called: Called = routine, actor._id if actor else 0, getattr(route, "shape", None)
        self.observer = client.observer if routine.recorded else None

    def submit(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """What `.remote()` returns."""
        client = self.client
        call = Call()
        call.target = self
        call.id = id_ = client.next_id()
        result: Any = _blank(ObjectRef)  # `new_ref`, less the cost of calling it
        result._client = client
        result._id = id_
        result._call = call
        result._value = result._hold = result._watchers = None
        call.ref = result
        if args or kwargs:
            call.arguments, call.keeps, call.dependencies = capture(client, args, kwargs)
        if self._returns != 1:
            result = call.shape_results(self._returns)
        if client.hosts_workers:
            call.parent = client.current_call_id()
        board = client.board
        board.active = True
        if call.dependencies:
            client.submit_dependent(call)
        else:
            with board.lock:
                if client.closed:
                    client.check_open()
                self.route.submit(call)
        if observer := self.observer:
            observer.submitted((id_, self.called, call.parent, time()))
        return result


class Call:
    """Most calls set only `target`, `id`, `ref` and `peer`."""

    target: Target
    id: int
    ref: ObjectRef[Any]
    arguments: Payload = calls.NO_ARGUMENTS
    keeps: object = None
    dependencies: Dependencies = ()
    missing: Set[ObjectRef[Any]] = frozenset()  # the dependencies that it still waits for
    more_refs: Sequence[ObjectRef[Any]] = ()
    stream: Stream | None = None
    parent = 0
    peer: Peer | None = None
    attempt = 0  # how many have failed, whichever budget they were charged to
    retries = 0
    memory_retries = 0
    first_failed = 0.0
    last_error: Payload | None = None
    cancelled = False

    @property
    def done(self) -> bool:
        return self.ref._value is not None

    @property
    def oldest_sent(self) -> Call | None:
        """Of the unanswered calls that were sent to the same worker."""
        sent = list(itertools.islice(self.peer.inflight.values(), 1)) if self.peer else []
        return sent[0] if sent else None

    def shape_results(self, returns: int) -> Any:
        client = self.target.client
        if returns == calls.STREAMING:
            self.stream = Stream(self)
            return ObjectRefGenerator(self.stream)
        if returns == calls.DYNAMIC:
            return self.ref
        self.more_refs = [new_ref(client, client.next_id(), None, self) for _ in range(returns - 1)]
        return [self.ref, *self.more_refs] if returns else None

    def take_retry(self, raised: bool = False) -> bool:
        if self.cancelled or self.retries == self.target.max_retries:
            return False
        self.retries += 1
        self.note_failure(None, raised)
        self.peer = None
        return True

    def note_failure(self, final: Failure | None, raised: bool = False) -> None:
        """An attempt has failed. `raised`: its own code did, and its worker has the trace."""
        if observer := self.target.observer:
            kind = "cancelled" if self.cancelled else "raised" if raised else "lost"
            error: Any = final.payload[0] if final and kind == "lost" else b""
            error = error if len(error) <= LONGEST_ERROR else b""
            worker = self.peer.worker if self.peer else 0
            observer.failed(
                Setback(self.id, self.attempt, worker, time(), bool(final), kind, error)
            )
        self.attempt += final is None

    def note_repeat(self) -> None:
        """It stands for a call that had finished, and whose result has been lost."""
        if observer := self.target.observer:
            observer.failed(Setback(self.id, self.attempt - 1, 0, time(), False, "undone", b""))

    def fail(self, failure: Failure) -> None:
        client = self.target.client
        for ref in *self.more_refs, self.ref:
            client.resolve(ref, failure)
        if self.stream:
            self.stream.signal_change()
        self.keeps, self.dependencies, self.arguments = None, (), calls.NO_ARGUMENTS


def capture(
    client: Client, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Payload, object, Dependencies]:
    """The arguments' payload, what keeps it readable, and the refs that were passed bare."""
    dependencies: Dependencies = ()
    for value in (*args, *kwargs.values()) if kwargs else args:
        if type(value) is ObjectRef:
            args, kwargs, dependencies = _separate_refs(client, args, kwargs)
            break
    try:
        pickled = serialization.dump([args, kwargs] if kwargs else args)
    except TypeError as error:
        inspection.explain_arguments(error, (*args, *kwargs.values()))
        raise
    if isinstance(pickled, bytes):
        return pickled, None, dependencies
    parcel: Parcel = codec.wrap(client, pickled)
    client.objects.share(parcel)
    return parcel.payload, parcel.keeps, dependencies


def _separate_refs(
    client: Client, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any], Dependencies]:
    positional, named = list(args), dict(kwargs)
    dependencies = []
    slot: Any
    for slot, value in itertools.chain(enumerate(args), kwargs.items()):
        if type(value) is ObjectRef:
            client.check_owns(value)
            dependencies.append((slot, value))
            (positional if type(slot) is int else named)[slot] = None
    return tuple(positional), named, dependencies
