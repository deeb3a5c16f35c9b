"""One process's membership of a runtime."""

from __future__ import annotations

import functools
import gc
import itertools
import os
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from miniray._client import accounts, codec, observer, output
from miniray._client.actors import Actors, Channel
from miniray._client.call import Call, Route
from miniray._client.callbacks import Callbacks
from miniray._client.cancels import Cancels
from miniray._client.head_link import HeadLink
from miniray._client.objects import Found, Objects
from miniray._client.peer import Peer
from miniray._client.refs import ObjectRef, new_ref
from miniray._client.retries import Retries
from miniray._client.scope import current_scope
from miniray._client.steward import Job, Steward
from miniray._client.switchboard import Switchboard
from miniray._client.tasks import Tasks
from miniray._client.unseen_errors import UnseenErrors, print_unseen
from miniray._client.values import Failure, Value
from miniray._client.wait_cache import WaitCache
from miniray._store.arena import Arena
from miniray._wire import id_types, ids, messages
from miniray._wire.calls import Routine
from miniray._wire.framing import Frame
from miniray._wire.labels import ANY_NODE
from miniray.exceptions import RaySystemError, TaskCancelledError

if TYPE_CHECKING:
    from miniray._client.lineage import Lineage

SHUT_DOWN = "This ref or handle belongs to a run of miniray that has been shut down."
_FORKED = (
    "A forked process cannot use its parent's refs and handles. Use them in the parent, or start"
    " this work as a task."
)
_MOST_ROUTINE_KEYS = 4096

WorkerHandler = Callable[[Any, list[int]], None]


class _Repeatable(functools.partial[None]):
    """A watcher that is safe to interrupt and to run again, so that any thread may run it."""


class Client:
    """Its parts reach each other through it. Code outside this folder uses its methods, and the
    steward and the arena."""

    def __init__(self, welcome: messages.Welcome, head: HeadLink, arena: Arena) -> None:
        self.settings, self.job, self.node = welcome.settings, welcome.job, welcome.node
        id_types.process.job = self.job.number or id_types.process.job
        self.head = head
        self.ask, self.tell, self.lock = head.ask, head.tell, head.lock
        self.arena = arena
        self.id = welcome.client
        self.next_id = ids.id_source(welcome.client)
        self.closed = False
        self.observer = observer.make(self.settings.tuning)
        self.board, self.steward = self._make_board_and_steward()
        self.objects = Objects(self)
        self.tasks = Tasks(self)
        self.actors = Actors(self)
        self.callbacks = Callbacks(self)
        self.deferred: set[Call] = set()  # those that wait for arguments, or to be retried
        self._forked = False  # this process is a forked child of the client's own
        self.cancels = Cancels(self)
        self.retries = Retries(self)
        self.unseen_errors = UnseenErrors(self)
        self.wait_cache = WaitCache(self.steward)
        self.hosts_workers = False
        self.workers: dict[int, WorkerHandler] = {}
        # While this byte is set, `get` calls `catch_up` before it returns.
        self.behind: Any = bytearray(1)
        self.relay_output: Callable[[], None] = lambda: None
        self.on_head_lost: Callable[[], None] = lambda: None
        self._keys: dict[Routine, int] = {}
        self._next_key = itertools.count(1).__next__
        self._handlers: dict[type, Callable[[Any], None]] = {
            messages.Resolved: self.objects.on_resolved,
            messages.LeaseRefused: self.tasks.on_refused,
            messages.LeaseRecalled: self.tasks.on_recalled,
            messages.WorkerGone: self.tasks.on_gone,
            messages.CollectGarbage: lambda _: self.callbacks.run(self.collect_garbage),
            messages.AccountWanted: functools.partial(accounts.answer, self),
            messages.Warn: lambda message: output.report(message.text),
            messages.ActorDown: self.actors.on_down,
            messages.CancelObject: self.cancels.on_request_of_borrower,
        }
        self.lineage = self._keep_lineage() if self.settings.is_cluster else None
        self.steward.watch(head.fd, self._hear_head)

    def _make_board_and_steward(self) -> tuple[Switchboard, Steward]:
        board = Switchboard(self.lock, lambda: self.steward.post(self._recover))
        return board, Steward(board, self._steward_crashed)

    def _keep_lineage(self) -> Lineage:
        from miniray._client.lineage import Lineage

        lineage = Lineage(self)
        self._handlers[messages.BlocksLost] = lineage.on_lost
        self._handlers[messages.Unfulfil] = lineage.on_unfulfil
        return lineage

    # Values.

    def put(self, value: object) -> ObjectRef[Any]:
        return new_ref(self, self.next_id() | ids.PUT, codec.encode(self, value), None)

    def value_of(self, ref: ObjectRef[Any]) -> Any:
        if self.behind[0]:
            self.catch_up()
        return codec.decode(self, ref._value or self.settled(ref))

    def values_of(self, refs: list[Any]) -> list[Any]:
        if self.behind[0]:
            self.catch_up()
        return [codec.decode(self, ref._value or self.settled(ref)) for ref in refs]

    def settled(self, ref: ObjectRef[Any]) -> Value:
        """The value of a ref that has been seen ready, though its node may since have gone."""
        if value := ref._value:
            return value
        assert self.lineage is not None
        return self.lineage.before_loss(ref)

    def note_copies(self, values: Iterable[Value | None]) -> None:
        if self.lineage:
            self.lineage.copied(values)

    def catch_up(self) -> None:
        self.check_open()
        self.relay_output()

    def resolve(self, ref: ObjectRef[Any], value: Value, is_reply: bool = False) -> None:
        """`is_reply`: if this is interrupted, it will be called again."""
        with self.lock:
            if ref._value is None:
                if self.lineage:
                    self.lineage.note_result(ref, value)
                ref._value = value
            if isinstance(value, Failure):
                self.board.failures += 1
                if (call := ref._call) and call.ref is ref:
                    call.note_failure(value, raised=value.on_unseen is not None)
            if watchers := ref._watchers:
                if is_reply and set(map(type, watchers)) == {_Repeatable}:
                    for job in watchers:
                        job()
                    ref._watchers = None
                else:
                    self.steward.post(functools.partial(_notify_watchers, ref))
            ref._call = None
            self.board.wake()

    def watch(self, ref: ObjectRef[Any], job: Job) -> None:
        """The steward runs `job` once `ref` is resolved."""
        with self.lock:
            if ref._value is not None:
                self.steward.post(job)
            elif ref._watchers is None:
                ref._watchers = [job]
            else:
                ref._watchers.append(job)

    def adopt(self, wanted: Sequence[int]) -> list[ObjectRef[Any]]:
        """Refs for ids that have arrived from elsewhere, held before this returns."""
        return self.objects.adopt(wanted)

    def share(self, value: Value) -> None:
        """Make the refs inside `value` known to the head, before it is sent."""
        self.objects.share(value)

    def collect_garbage(self) -> None:
        """Refs and handles in cycles hold their objects and actors until the collector runs."""
        gc.collect()
        self.objects.release_dropped()

    # Actors.

    def find_actor(self, name: str, namespace: str) -> Found | None:
        return self.objects.find_actor(messages.FindActor(name, namespace))

    def create_actor(
        self, creation: messages.CreateActor, inputs: Iterable[ObjectRef[Any]]
    ) -> Found:
        """The new actor, or the one that already has its name."""
        self.objects.publish(inputs)
        if creation.shape.demand:
            self._settle_leases(precede=creation.actor)
        hold = self.objects.hold(creation.actor)
        if namesake := self.objects.find_actor(creation):
            return namesake
        self.objects.granted(hold.id)
        self.actors.shapes[creation.actor] = creation.shape
        return self.adopt([hold.id])[0], creation.interface

    def channel_for(self, actor: int, caller: int, ordered: bool, most_pending: int) -> Route:
        return self.actors.channel_for(actor, caller, ordered, most_pending)

    # Calls.

    def queue_for(self, shape: messages.Shape, requester: int, retriable: bool) -> Route:
        if self.settings.is_cluster and not shape.group and shape.nodes == ANY_NODE:
            from miniray._client.locality import QueuesByArguments

            return QueuesByArguments(self.tasks, shape, requester, retriable)
        return self.tasks.queue_for(shape, requester, retriable)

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
        route = call.target.route
        inputs = [ref for _, ref in call.dependencies]
        self.objects.request(inputs)
        for ref in inputs:
            self.objects.share(ref._value)
        with self.lock:
            self.check_open()
            missing = dict.fromkeys(filter(lambda ref: ref._value is None, inputs))
            if not missing:
                route.submit(call)
                return
            call.missing = set(missing)
            keeps_place = isinstance(route, Channel) and route.ordered and not self.lineage
            watcher = _Repeatable if keeps_place else functools.partial
            for ref in missing:
                self.watch(ref, watcher(self._argument_arrived, call, ref))
            try:
                route.reserve(call)
            except Exception:
                call.fail(Failure.of(TaskCancelledError()))
                raise
            if call.missing:
                self.deferred.add(call)

    def _argument_arrived(self, call: Call, ref: ObjectRef[Any]) -> None:
        call.missing -= {ref}
        if not call.missing:
            self.deferred.discard(call)
            if not call.done:
                call.target.route.arguments_ready(call)

    def unfinished_calls(self) -> list[Call]:
        """The lock must be held."""
        found = [*self.deferred]
        for queue in list(self.tasks.busy.values()):
            found += queue.pending
        for channel in list(self.actors.channels.values()):
            found += channel.queue
        for peer in self._peers():
            found += peer.inflight.values()
        return [call for call in dict.fromkeys(found) if not call.done]

    def _peers(self) -> Iterator[Peer]:
        yield from list(self.tasks.peers.values())
        yield from [each.peer for each in list(self.actors.channels.values()) if each.peer]

    def cancel(self, ref: ObjectRef[Any], force: bool, recursive: bool) -> None:
        self.check_not_forked()
        if (call := ref._call) is not None:
            self.steward.post(functools.partial(self.cancels.cancel, call, force, recursive))
        elif ref._value is None:
            self.tell(messages.CancelObject(ref._id, force, recursive))

    def cancel_children(self, parent: int) -> None:
        """For the steward."""
        for call in self.unfinished_calls():
            if call.parent == parent:
                self.cancels.cancel(call, force=False, recursive=True)

    def wake_waiters(self) -> None:
        self.board.rouse()

    def without_lock(self, action: Callable[[], object]) -> None:
        self.board.without_lock(action)

    def _recover(self) -> None:
        self.board.recover()
        self.actors.recover()
        self.tasks.recover()

    # The head.

    def ask_when_settled(self, question: Frame) -> Any:
        """Ask once the head knows what this process needs, and has back what it does not."""
        self._settle_leases(question.group if isinstance(question, messages.CreateGroup) else 0)
        self.objects.release_dropped()
        return self.ask(question)

    def _settle_leases(self, precede: int) -> None:
        if not self.tasks.busy or self.steward.is_this_thread():
            return
        settled: list[None] = []

        def settle() -> None:
            self.tasks.settle(precede)
            settled.append(None)
            self.board.wake()

        self.steward.post(settle)
        self.board.wait_until(lambda: settled, None)

    def _hear_head(self) -> None:
        events = self.head.events
        events.read()
        self.dispatch(events.take())
        if events.ended:
            self.steward.forget(self.head.fd)
            if not self.closed:
                self.on_head_lost()
                self.fail_everything(self.head.why_lost)

    def dispatch(self, frames: list[Frame]) -> None:
        take = self._take_descriptors
        with self.lock:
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

    def _take_descriptors(self, count: int) -> list[int]:
        if self.settings.portable:
            self.tell(messages.DescriptorsReceived())
        return self.head.events.take_descriptors(count)

    # The end.

    def check_open(self) -> None:
        if self.board.fault is not None:
            raise self.board.fault()

    def check_not_forked(self) -> None:
        if self._forked:
            self.check_open()

    def check_owns(self, ref: ObjectRef[Any]) -> None:
        if ref._client is not self:
            ref._client.check_not_forked()
            raise RaySystemError(SHUT_DOWN)

    def fail_everything(self, reason: str) -> None:
        """From here on every wait and every call raises."""
        with self.lock:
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
        self.behind = b"\1"

    def _steward_crashed(self, error: BaseException) -> None:
        output.report("".join(traceback.format_exception(error)))
        self.on_head_lost()
        self.fail_everything(f"miniray's background thread failed: {error!r}")

    def hang_up(self) -> None:
        self.fail_everything(SHUT_DOWN)
        self.head.hang_up()

    def close(self) -> None:
        self.hang_up()
        self.steward.stop()
        self.callbacks.close()
        with self.lock:
            for peer in self._peers():
                peer.close()
            self.board.close()
            self.wait_cache.forget()
            unseen = self.unseen_errors.remaining()
        self.head.close()
        self.objects.clear()
        self.arena.close()
        for payload in unseen:
            print_unseen(payload)

    def abandon(self) -> None:
        """In a forked child: let go of the sockets, whose end others must be able to see."""
        self._refuse(_FORKED)
        self._forked = True
        self.lock._at_fork_reinit()
        self.board.peers.clear()
        self.head.abandon(_FORKED)
        for peer in self._peers():
            peer.abandon()


def _notify_watchers(ref: ObjectRef[Any]) -> None:
    if ref._value is None:  # lost with its node meanwhile, so they wait until it is made again
        return
    watchers, ref._watchers = ref._watchers, None
    for job in watchers or ():
        job()


def _close_descriptors(_: object, fds: list[int]) -> None:
    for fd in fds:
        os.close(fd)
