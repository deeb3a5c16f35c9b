"""A worker's main loop and life. It reads calls and, unless it is a concurrent actor, runs them."""

from __future__ import annotations

import collections
import contextlib
import functools
import select
import sys
import threading
import traceback
from collections.abc import Callable, Iterable
from typing import Any

from miniray._client.scope import Scope
from miniray._io.bell import Bell
from miniray._io.poller import Poller
from miniray._wire import calls, ids, messages
from miniray._wire.calls import CALL, CALL_ID
from miniray._wire.framing import Frame, ProtocolError, not_a_message
from miniray._wire.interface import load_interface
from miniray._wire.payloads import Payload, failure_payload
from miniray._worker import inputs, output, results
from miniray._worker.builtins import ActorExit
from miniray._worker.caller import Caller
from miniray._worker.executor import Executor
from miniray._worker.lanes import Lane, LoopLane, ThreadLane
from miniray.exceptions import ActorDiedError, AsyncioActorExit, RayTaskError

_RETIREMENT_CHECK_SECONDS = 0.05
_FINALIZER_SECONDS = 0.005


class Worker:
    def __init__(self, scope: Scope, interrupt: Callable[[], None]) -> None:
        """`interrupt` makes the serving thread call `raise_if_cancelled`."""
        self._scope = scope
        self._client = scope.client
        self._interrupt = interrupt
        self._executor = Executor(scope)
        self.on_actor: Callable[[str], None] = lambda label: None
        self._bell = Bell()
        self._poller = Poller([self._bell.fd])
        self._jobs: collections.deque[Callable[[], object]] = collections.deque()
        self._callers: dict[int, Caller] = {}
        self._parked: set[Caller] = set()
        self._lanes: dict[str | None, Lane] = {}
        self._reading_lane: LoopLane | None = None
        self._runs: collections.Counter[bytes] = collections.Counter()
        self._takes_no_calls = False
        self._dismissed = False
        self._last_cancel: messages.Interrupt | None = None  # of a task that had begun
        self._client.workers[scope.worker] = self._hear
        self._client.hosts_workers = True

    def serve(self) -> int:
        """Returns the exit code."""
        self._scope.serving_thread = threading.get_ident()
        try:
            while True:
                for fd, _ in self._poller.wait(None):
                    if caller := self._callers.get(fd):
                        if caller not in self._parked:  # a job of this turn may have parked it
                            self._serve_caller(caller)
                    else:
                        self._run_jobs()
        except SystemExit as request:
            return self._leave(request)

    def _serve_caller(self, caller: Caller) -> None:
        reader, scope, run = caller.reader, self._scope, self._executor.run
        try:
            frames = iter(reader.read_and_take())
            for frame in frames:
                if type(frame) is not tuple or not frame:
                    raise not_a_message(frame)
                if frame[0] != CALL:
                    if frame[0] == calls.LEASE:
                        scope.accept(messages.as_grant(frame[1]))
                    else:
                        caller.define(frame)
                    continue
                binding = caller.bindings[frame[2]]
                routine = binding.routine
                if self._takes_no_calls:
                    continue
                if self._lanes:
                    lane = self._lanes.get(routine.concurrency_group) or self._open_system_lane(
                        routine
                    )
                    lane.submit((caller, binding, frame))
                elif scope.actor or caller.draw(frame[CALL_ID]):
                    scope.running = frame[CALL_ID], routine
                    run(caller, binding, frame)
                    if routine.max_calls or self._dismissed:
                        self._count_run(routine)
                    if caller.is_behind:
                        self._park(caller, frames)
                        return
        except (ProtocolError, LookupError, TypeError, ValueError) as error:
            if not self._client.ask(messages.Expel(caller.client, repr(error))):
                raise
            reader.ended = True
        if reader.ended:
            (self._reading_lane or self._poller).unregister(caller.fd)
            self._callers.pop(caller.fd).close()

    def _park(self, caller: Caller, unread: Iterable[Frame]) -> None:
        """Its calls wait until it reads again, since a crash would lose their replies."""
        caller.reader.inbox += unread
        self._poller.unregister(caller.fd)
        self._parked.add(caller)

    def _resume(self, caller: Caller) -> None:
        if caller in self._parked:
            self._parked.remove(caller)
            self._poller.register(caller.fd, select.POLLIN)
            self._serve_caller(caller)

    def _count_run(self, routine: calls.Routine) -> None:
        self._runs[routine.code] += 1
        if self._runs[routine.code] >= routine.max_calls or self._dismissed:
            self._stop_taking_tasks()

    def _stop_taking_tasks(self) -> None:
        if not self._takes_no_calls:
            self._takes_no_calls = True
            self._say_leaving(None)

    def _say_leaving(self, error: Payload | None) -> None:
        """Callers take this to mean that every reply has been written."""
        for caller in [each for each in list(self._callers.values()) if each.is_behind]:
            self._client.tell(messages.SetBlocked(self._scope.worker, True))
            caller.finish_replies()
        self._client.tell(messages.Leaving(self._scope.worker, error))

    def _run_jobs(self) -> None:
        self._bell.silence()
        while self._jobs:
            self._jobs.popleft()()

    def _post(self, job: Callable[..., object], *args: object) -> None:
        self._jobs.append(functools.partial(job, *args))
        self._bell.ring()

    # The head's messages, on the steward's thread.

    def _hear(self, message: Any, fds: list[int]) -> None:
        if isinstance(message, messages.NewCaller):
            if fds:
                resume = functools.partial(self._post, self._resume)
                self._post(self._greet, Caller(message.client, fds, resume))
            else:
                self._post(_raise, SystemExit("too many open files to accept another caller"))
        elif isinstance(message, messages.Construct):
            self._post(self._construct, message)
        elif isinstance(message, messages.Interrupt):
            self._cancel(message)
        elif isinstance(message, messages.Consumed):
            self._executor.note_progress(message.call, message.taken)
        elif isinstance(message, messages.Dismiss):
            self._dismissed = True
            self._post(self._stop_taking_tasks)
        elif isinstance(message, messages.Retire):
            self._retire()

    def _cancel(self, message: messages.Interrupt) -> None:
        self._scope.cancelled.add(message.call)
        self._executor.note_progress(message.call, 0)
        if self._scope.actor is None:
            if self._scope.running and self._scope.running[0] == message.call:
                self._last_cancel = message
            self._interrupt()
        for lane in list(self._lanes.values()):
            lane.cancel(message.call)
        if message.recursive:
            self._client.cancel_children(message.call)

    def claim_interrupt(self) -> bool:
        """Whether the serving thread is in a cancelled task's own code. True once per task."""
        due = self._executor.interruptible in self._scope.cancelled
        if due:
            self._executor.interruptible = 0
        return due

    def raise_if_cancelled(self) -> None:
        if self.claim_interrupt():
            raise KeyboardInterrupt

    def on_unraisable(self, unraisable: sys.UnraisableHookArgs) -> None:
        """Python drops an interrupt that lands in a finalizer, so the cancel is repeated."""
        cancel, steward = self._last_cancel, self._client.steward
        if unraisable.exc_type is KeyboardInterrupt and cancel and self._is_pending(cancel):
            repeat = functools.partial(self._repeat_cancel, cancel)
            steward.post(lambda: steward.later(_FINALIZER_SECONDS, repeat))
            self._executor.interruptible = cancel.call
        else:
            sys.__unraisablehook__(unraisable)

    def _is_pending(self, cancel: messages.Interrupt) -> bool:
        return cancel.call in self._scope.cancelled

    def _repeat_cancel(self, cancel: messages.Interrupt) -> None:
        if self._is_pending(cancel):
            self._cancel(cancel)

    def cut_off(self) -> None:
        """From any thread: start no more calls, send no more replies, and end when possible."""
        self._takes_no_calls = self._scope.has_ended = True
        for caller in list(self._callers.values()):
            caller.hang_up()
        self._post(_raise, SystemExit(1))

    def _retire(self) -> None:
        """A task worker first sees through the calls that it made, whose refs others may hold."""
        if self._scope.actor is None and self._client.unfinished_calls():
            self._client.steward.later(_RETIREMENT_CHECK_SECONDS, self._retire)
        else:  # behind the jobs that tell the head of the results
            self._client.steward.post(lambda: self._post(_raise, SystemExit(0)))

    # On the serving thread.

    def _greet(self, caller: Caller) -> None:
        self._callers[caller.fd] = caller
        if self._reading_lane:
            self._reading_lane.register(caller.fd, functools.partial(self._serve_caller, caller))
        else:
            self._poller.register(caller.fd, select.POLLIN)

    def _construct(self, order: messages.Construct) -> None:
        scope = self._scope
        creation = scope.actor = messages.CreateActor(*order.creation)
        scope.restarted = order.restarted
        scope.accept(messages.as_grant(order.grant))
        name = f"{creation.label}.__init__"
        module = load_interface(creation.interface).module
        routine = calls.Routine(name, name, b"", "__init__", 0, False, 0, None, 0, module)
        scope.running = creation.actor, routine
        self._open_lanes(creation)
        self.on_actor(creation.label)
        run = self._executor.note_start(creation.actor, routine)
        try:
            cls = inputs.load_code(self._client, creation.code, creation.label)
            args, kwargs = inputs.load_arguments(
                self._client, creation.arguments, order.dependencies
            )
            make = functools.partial(cls, *args, **kwargs)
            lane = self._lanes.get(None)
            self._executor.instance = lane.call(make) if isinstance(lane, LoopLane) else make()
        except SystemExit:
            raise
        except AsyncioActorExit:
            raise ActorExit(0) from None
        except inputs.DependencyFailed as failure:
            raise _ConstructorFailed(failure.task_error(name)) from None
        except BaseException as error:
            raise _ConstructorFailed(results.task_error(error, name)) from None
        finally:
            self._executor.note_end(run)
            scope.actor = creation._replace(code=b"", arguments=b"")
        output.finish_lines()
        self._client.tell(
            messages.Constructed(scope.worker, results.own_repr(self._executor.instance))
        )

    def _open_lanes(self, creation: messages.CreateActor) -> None:
        interface = load_interface(creation.interface)
        if widths := interface.lane_widths:
            self._executor.is_concurrent = True
            kind = LoopLane if interface.is_async else ThreadLane
            on_exit = functools.partial(self._post, _raise)
            self._lanes = {name: kind(self._executor, n, on_exit) for name, n in widths.items()}
            # A lone loop reads its own calls, which spares each of them a hop between threads.
            if len(widths) == 1 and isinstance(lane := self._lanes[None], LoopLane):
                self._reading_lane = lane

    def _open_system_lane(self, routine: calls.Routine) -> Lane:
        """Every actor has Ray's own group, which is the only one that it need not declare."""
        lane = type(self._lanes[None])(self._executor, 1, functools.partial(self._post, _raise))
        self._lanes[routine.concurrency_group] = lane
        return lane

    def _leave(self, request: SystemExit) -> int:
        """An actor that ends on purpose is not restarted; any other exit counts as a crash."""
        output.finish_lines()
        code = request.code
        if actor := self._scope.actor:
            name = ids.actor_binary(actor.actor, self._client.settings.session).hex()
            how = "exit_actor()" if isinstance(request, ActorExit) else "sys.exit()"
            cause: RayTaskError | str = (
                f"The actor is dead because {how} is called (INTENDED_USER_EXIT)."
                f" (class_name: {actor.label}, actor_id: {name})"
            )
            if isinstance(request, _ConstructorFailed):
                cause = request.error
                cause._actor_id = name
                cause.actor_repr = cause.actor_repr or f"<{actor.label} object>"
            if not code:
                error = ActorDiedError(cause, name)
                if isinstance(request, _ConstructorFailed):
                    text = f"Exception raised in creation task: {error}"
                    self._client.tell(messages.Report(f"constructor of {actor.label}", text))
                self._say_leaving(failure_payload(error))
                self._run_shutdown_hook()
        if code and not isinstance(code, int):
            traceback.print_exception(request, limit=0)
        return code if isinstance(code, int) else int(bool(code))

    def _run_shutdown_hook(self) -> None:
        if hasattr(type(self._executor.instance), "__ray_shutdown__"):
            try:
                self._executor.instance.__ray_shutdown__()  # type: ignore[attr-defined]
            except Exception:
                traceback.print_exc()

    def close(self) -> None:
        """Drops the instance, so that its finalizer runs."""
        self._scope.has_ended = True
        self._client.workers.pop(self._scope.worker, None)
        for caller in list(self._callers.values()):
            caller.bindings.clear()
            caller.close()
        for lane in self._lanes.values():  # afterwards, so that the calls it cancels cannot reply
            with contextlib.suppress(RuntimeError):  # its loop has already closed
                lane.close()
        self._executor.instance = None
        self._bell.close()

    def abandon(self) -> None:
        for caller in self._callers.values():
            caller.abandon()


class _ConstructorFailed(ActorExit):
    def __init__(self, error: RayTaskError) -> None:
        super().__init__(0)
        self.error = error


def _raise(request: SystemExit) -> None:
    raise request
