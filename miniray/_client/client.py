"""One process's membership of a runtime."""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
import pickle
import sys
import traceback
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from miniray._client import codec
from miniray._client.actors import Actors
from miniray._client.call import Call
from miniray._client.callbacks import Callbacks
from miniray._client.head_link import HEAD_DIED, HeadLink
from miniray._client.leases import TaskPeer
from miniray._client.objects import Objects
from miniray._client.peer import Peer
from miniray._client.refs import ObjectRef, new_ref
from miniray._client.scope import current_scope
from miniray._client.steward import Job, Steward
from miniray._client.switchboard import Switchboard
from miniray._client.tasks import Tasks
from miniray._client.values import Failure, Value
from miniray._store.arena import Arena
from miniray._wire import ids, messages
from miniray._wire.calls import Routine
from miniray._wire.framing import Frame
from miniray._wire.payloads import Payload
from miniray.exceptions import RaySystemError, RayTaskError, TaskCancelledError

SHUT_DOWN = "This ref or handle belongs to a run of miniray that has been shut down."
_FORKED = "A forked process cannot use its parent's refs and handles."
_MOST_ROUTINE_KEYS = 4096
_VETTING_SECONDS = 0.01

WorkerHandler = Callable[[Any, list[int]], None]


class Client:
    def __init__(self, id_: int, settings: messages.Settings, head: HeadLink, arena: Arena) -> None:
        self.settings = settings
        self.head = head
        self.arena = arena
        self.next_id = ids.id_source(id_)
        self.closed = False
        self.board = Switchboard(head.lock, lambda: self.steward.post(self.board.recover))
        self.steward = Steward(self.board, self._steward_crashed)
        self.objects = Objects(self)
        self.tasks = Tasks(self)
        self.actors = Actors(self)
        self.callbacks = Callbacks(self)
        self.deferred: set[Call] = set()
        self._failures: weakref.WeakSet[Failure] = weakref.WeakSet()
        self.hosts_workers = False
        self.workers: dict[int, WorkerHandler] = {}
        # While this byte is set, `get` calls `attend` before it returns.
        self.attention: Any = bytearray(1)
        self.on_attention: Callable[[], None] = lambda: None
        self.on_head_lost: Callable[[], None] = lambda: None
        self._keys: dict[Routine, int] = {}
        self._next_key = itertools.count(1).__next__
        self._handlers: dict[type, Callable[[Any], None]] = {
            messages.Resolved: self.objects.on_resolved,
            messages.LeaseRefused: self.tasks.on_refused,
            messages.LeaseRecalled: self.tasks.on_recalled,
            messages.WorkerGone: self.tasks.on_gone,
            messages.ActorDown: self.actors.on_down,
            messages.CancelObject: self._cancel_for_borrower,
        }
        self.steward.watch(head.fd, self._hear_head)

    # Values.

    def put(self, value: object) -> ObjectRef[Any]:
        return new_ref(self, self.next_id(), codec.encode(self, value), None)

    def value_of(self, ref: ObjectRef[Any]) -> Any:
        assert ref._value is not None
        if self.attention[0]:
            self.attend()
        return codec.decode(self, ref._value)

    def attend(self) -> None:
        self.check_open()
        self.on_attention()

    def resolve(self, ref: ObjectRef[Any], value: Value) -> None:
        with self.board.lock:
            if ref._value is None:
                ref._value = value
            if isinstance(value, Failure):
                self.board.failures += 1
            if ref._watchers:
                self.steward.post(functools.partial(_notify_watchers, ref))
            ref._call = None
            self.board.wake()

    def watch(self, ref: ObjectRef[Any], job: Job) -> None:
        """The steward runs `job` once `ref` is resolved."""
        with self.board.lock:
            if ref._value is not None:
                self.steward.post(job)
            elif ref._watchers is None:
                ref._watchers = [job]
            else:
                ref._watchers.append(job)

    def remember_vetted(self, refs: list[Any]) -> None:
        """They are soon forgotten, so that they keep no object alive."""
        if refs and not self.board.vetted:
            self.steward.post(self._forget_vetted_later)
        self.board.vetted = refs[:]

    def _forget_vetted_later(self) -> None:
        self.steward.later(_VETTING_SECONDS, lambda: setattr(self.board, "vetted", []))

    def failure_of_call(self, payload: Payload) -> Failure:
        """It is reported if nobody has fetched it when its last ref goes, or at shutdown."""
        failure = Failure(payload, self._report_unseen)
        self._failures.add(failure)
        return failure

    def _unseen_failures(self) -> list[Payload]:
        return [failure.payload for failure in self._failures if failure.on_unseen]

    def _report_unseen(self, payload: Payload) -> None:
        """Runs in a finalizer."""
        if not self.closed:
            report = functools.partial(_print_unseen, payload)
            self.steward.post(functools.partial(self.callbacks.run, report))

    # Calls.

    def key_of(self, routine: Routine) -> int:
        if len(self._keys) > _MOST_ROUTINE_KEYS:
            self._keys = {}
        return self._keys.get(routine) or self._keys.setdefault(routine, self._next_key())

    def current_call_id(self) -> int:
        scope = current_scope()
        running = scope.current_call if scope else None
        return running[0] if running else 0

    def submit_dependent(self, call: Call) -> None:
        """Submit a call that has refs as arguments."""
        inputs = list(dict.fromkeys([ref for _, ref in call.dependencies]))
        self.objects.request(inputs)
        for ref in inputs:
            self.objects.share(ref._value)
        with self.board.lock:
            self.check_open()
            missing = list(filter(lambda ref: ref._value is None, inputs))
            call.missing = len(missing)
            arrived = functools.partial(self._argument_arrived, call)
            for ref in missing:
                self.watch(ref, arrived)
            try:
                call.target.route.submit(call)
            except Exception:
                call.fail(Failure.of(TaskCancelledError()))
                raise
            if missing:
                self.deferred.add(call)

    def _argument_arrived(self, call: Call) -> None:
        call.missing -= 1
        if not call.missing:
            self.deferred.discard(call)
            if not call.done:
                call.target.route.arguments_ready(call)

    def unfinished_calls(self) -> list[Call]:
        """The lock must be held."""
        found = [*self.deferred]
        for queue in self.tasks.queues:
            found += queue.pending
        for channel in self.actors.channels.values():
            found += channel.queue
        for peer in self._peers():
            found += peer.inflight.values()
        return [call for call in dict.fromkeys(found) if not call.done]

    def _peers(self) -> Iterator[Peer]:
        yield from list(self.tasks.peers.values())
        yield from [each.peer for each in list(self.actors.channels.values()) if each.peer]

    def cancel(self, call: Call, force: bool, recursive: bool) -> None:
        """For the steward."""
        if call.done:
            return
        call.cancelled = True
        if call.target.route.withdraw(call):
            self.deferred.discard(call)
            call.fail(Failure.of(TaskCancelledError(call.target.routine.name)))
        elif force and isinstance(call.peer, TaskPeer):
            call.peer.kill_for(call)
        elif call.peer:
            self.head.tell(messages.Interrupt(call.peer.worker, call.id, False, recursive))

    def cancel_children(self, parent: int) -> None:
        for call in self.unfinished_calls():
            if call.parent == parent:
                self.cancel(call, force=False, recursive=True)

    def _cancel_for_borrower(self, message: messages.CancelObject) -> None:
        ref = self.objects.refs.get(message.id)
        if ref is not None and ref._call is not None:
            self.cancel(ref._call, message.force, message.recursive)

    # The head.

    def _hear_head(self) -> None:
        events = self.head.events
        events.read()
        self.dispatch(events.take())
        if events.ended:
            self.steward.forget(self.head.fd)
            if not self.closed:
                self.on_head_lost()
                self.fail_everything(HEAD_DIED)

    def dispatch(self, frames: list[Frame]) -> None:
        take = self.head.events.take_descriptors
        with self.board.lock:
            for frame in frames:
                message, _ = messages.decode(frame)
                if handler := self._handlers.get(type(message)):
                    handler(message)
                elif isinstance(message, messages.LeaseGranted):
                    self.tasks.on_granted(message, take(3) if message.introduces else [])
                elif isinstance(message, messages.ActorUp):
                    self.actors.on_up(message, take(1) if message.introduces else [])
                else:
                    new_caller = isinstance(message, messages.NewCaller)
                    fds = take(1 + message.tickets) if new_caller else []
                    self.workers.get(message.worker, _close_descriptors)(message, fds)

    # The end.

    def check_open(self) -> None:
        if self.board.fault is not None:
            raise self.board.fault()

    def check_owns(self, ref: ObjectRef[Any]) -> None:
        if ref._client is not self:
            raise RaySystemError(SHUT_DOWN)

    def fail_everything(self, reason: str) -> None:
        """From here on every wait and every call raises."""
        with self.board.lock:
            if self.closed:
                return
            self._refuse(reason)
            failure = Failure.of(RaySystemError(reason))
            refs = self.objects.subscribed_refs()
            for call in self.unfinished_calls():
                refs += call.ref, *call.more_refs
                if call.stream:
                    refs.append(call.stream.readiness())
                call.fail(failure)
            for ref in refs:
                self.resolve(ref, failure)
                _notify_watchers(ref)
            self.board.wake()

    def _refuse(self, reason: str) -> None:
        self.board.fault = functools.partial(RaySystemError, reason)
        self.closed = True
        self.attention = b"\1"

    def _steward_crashed(self, error: BaseException) -> None:
        traceback.print_exception(error)
        self.on_head_lost()
        self.fail_everything(f"miniray's background thread failed: {error!r}")

    def hang_up(self) -> None:
        self.fail_everything(SHUT_DOWN)
        self.head.hang_up()

    def close(self) -> None:
        self.hang_up()
        self.steward.stop()
        self.callbacks.close()
        with self.board.lock:
            for peer in self._peers():
                peer.close()
            self.board.close()
            unseen = self._unseen_failures()
        self.head.close()
        self.objects.clear()
        self.arena.close()
        for payload in unseen:
            with contextlib.suppress(OSError, ValueError):  # stderr has been closed
                _print_unseen(payload)

    def abandon(self) -> None:
        """In a forked child: let go of the sockets, whose end others must be able to see."""
        self._refuse(_FORKED)
        self.board.lock._at_fork_reinit()  # type: ignore[attr-defined]
        self.board.peers.clear()
        self.head.abandon()
        for peer in self._peers():
            peer.abandon()


def _notify_watchers(ref: ObjectRef[Any]) -> None:
    watchers, ref._watchers = ref._watchers, None
    for job in watchers or ():
        job()


def _print_unseen(payload: Any) -> None:
    if os.environ.get("RAY_IGNORE_UNHANDLED_ERRORS") == "1":
        return
    error = pickle.loads(payload[0])
    if isinstance(error, RayTaskError) and not isinstance(error.cause, TaskCancelledError):
        notice = "Unhandled error (suppress with 'RAY_IGNORE_UNHANDLED_ERRORS=1')"
        print(f"{notice}: {error}", file=sys.stderr, flush=True)


def _close_descriptors(_: object, fds: list[int]) -> None:
    for fd in fds:
        os.close(fd)
