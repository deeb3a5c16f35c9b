"""Running one call, from its frame to its reply."""

from __future__ import annotations

import asyncio
import concurrent.futures
import contextlib
import inspect
import pickle
import threading
import types
import weakref
from collections.abc import Callable, Iterator, Sequence
from time import time
from typing import Any

from miniray._client import codec
from miniray._client.observer import END, LONGEST_TRACE, Run
from miniray._client.scope import EXIT_REQUESTED, Scope
from miniray._client.values import Parcel
from miniray._wire import calls, ids
from miniray._wire.calls import CALL_ARGUMENTS, CALL_ID, CALL_INPUTS, RESULT
from miniray._wire.framing import Frame, pack, pack_plain
from miniray._wire.payloads import Payload, failure_payload, ids_in
from miniray._worker import inputs, output, results
from miniray._worker.builtins import BUILT_IN_METHODS, ActorExit
from miniray._worker.caller import Binding, Caller
from miniray.exceptions import AsyncioActorExit, RayError, TaskCancelledError

Reply = bytes | results.Unsent

_NONE = pickle.dumps(None)
# These results need none of cloudpickle's rules, nor the arena.
_SCALARS = frozenset({type(None), bool, float, int})
_TEXTS = frozenset({bytes, str})
_SHORT_TEXT = 4096
_NO_KEYWORDS: dict[str, Any] = {}
_NOTHING: tuple[Sequence[Any], dict[str, Any]] = (), _NO_KEYWORDS
_CONSUMER_CHECK_SECONDS = 0.25


class Executor:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        scope.executor = weakref.ref(self)
        self._client = scope.client
        self._cancelled = scope.cancelled
        self._observer = scope.client.observer
        self._worker = scope.worker
        self.is_concurrent = False
        self._functions = inputs.Functions(scope.client)
        self.instance: object = None
        # The task whose own code is running, and which a cancel may therefore interrupt.
        self.interruptible = 0
        self._consumed: dict[int, int] = {}
        self._progress = threading.Condition()

    def run(self, caller: Caller, binding: Binding, frame: Frame) -> None:
        """SystemExit is the only exception that leaves."""
        call = frame[CALL_ID]
        run = None
        if self.is_concurrent:
            run = self.note_start(call, binding.routine)
        elif observer := self._observer:  # the same, less what a plain call need not pay for
            run = [call, binding.routine, self._worker, time(), 0.0]
            observer.started(run)
        try:
            try:
                function = binding.function
                if function is not None and not frame[CALL_ARGUMENTS] and not frame[CALL_INPUTS]:
                    args, kwargs = _NOTHING
                else:
                    function, args, kwargs = self._prepare(binding, frame)
                self.interruptible = call
                if self._cancelled:
                    self._check_cancelled(call)
                value = function(*args, **kwargs)
                del args, kwargs
                reply = self._reply_for(caller, binding, call, value)
            finally:
                self.interruptible = 0
                if self.is_concurrent:
                    self.note_end(run)
                elif run:
                    run[END] = time()
        except SystemExit:
            raise
        except BaseException as error:
            reply = self._error_reply(binding, call, error, run)
        if self._cancelled or output.unfinished:
            reply = self._wind_up(binding, call, reply)
        caller.reply(reply if isinstance(reply, bytes) else self._hand_over(caller, call, reply))

    async def run_async(self, caller: Caller, binding: Binding, frame: Frame) -> None:
        call, run = frame[CALL_ID], None
        if observer := self._observer:  # `note_start` and `note_end`, less the cost of calls
            run = [call, binding.routine, self._worker, time(), 0.0]
            observer.overlapping[key := id(run)] = run
            observer.started(run)
        try:
            try:
                function = binding.function
                if function is not None and not frame[CALL_ARGUMENTS] and not frame[CALL_INPUTS]:
                    args, kwargs = _NOTHING
                else:
                    function, args, kwargs = self._prepare(binding, frame)
                if self._cancelled:
                    self._check_cancelled(call)
                value = function(*args, **kwargs)
                del args, kwargs
                if binding.awaited:
                    value = await value
                if binding.routine.returns == calls.STREAMING:
                    with self._following_consumer(call):
                        value = await self._stream_async(caller, binding, call, value)
                reply = self._reply_for(caller, binding, call, value)
            finally:
                if observer and run:
                    run[END] = time()
                    del observer.overlapping[key]
        except (SystemExit, AsyncioActorExit):
            raise
        except BaseException as error:
            reply = self._error_reply(binding, call, error, run)
        if self._cancelled or output.unfinished:
            reply = self._wind_up(binding, call, reply)
        caller.reply(reply if isinstance(reply, bytes) else self._hand_over(caller, call, reply))

    def note_start(self, call: int, routine: calls.Routine) -> Run | None:
        if self._observer is None:
            return None
        run = [call, routine, self._worker, time(), 0.0]
        self._observer.overlapping[id(run)] = run
        self._observer.started(run)
        return run

    def note_end(self, run: Run | None) -> None:
        if run and self._observer:
            run[END] = time()
            del self._observer.overlapping[id(run)]

    def _prepare(
        self, binding: Binding, frame: Frame
    ) -> tuple[Callable[..., Any], Sequence[Any], dict[str, Any]]:
        function = binding.function or self._bind(binding)
        _, _, _, arguments, dependencies = frame
        if not dependencies and type(arguments) is bytes:
            packed: Any = pickle.loads(arguments) if arguments else ()
        elif dependencies or ids_in(arguments):
            return function, *inputs.load_arguments(self._client, arguments, dependencies)
        else:
            packed = codec.decode(self._client, Parcel(arguments, None))
        if type(packed) is tuple:
            return function, packed, _NO_KEYWORDS
        return function, packed[0], packed[1]

    def _bind(self, binding: Binding) -> Callable[..., Any]:
        routine = binding.routine
        function: Callable[..., Any]
        if (code := binding.code) is not None:
            function = code.function = code.function or self._load(routine, code.payload)
        else:
            # Found on the class, as Ray does: an attribute of the same name does not hide it.
            kind = type(self.instance)
            default = BUILT_IN_METHODS.get(routine.method)
            function = inspect.getattr_static(kind, routine.method, default)
            if hasattr(function, "__get__"):
                function = function.__get__(self.instance, kind)
        binding.awaited = inspect.iscoroutinefunction(function)
        binding.function = function
        return function

    def _load(self, routine: calls.Routine, payload: Payload) -> Any:
        """Code that is large, or holds refs, is kept only for as long as its caller keeps it."""
        if ids_in(payload):
            return inputs.load_code(self._client, payload, routine.function_name)
        return self._functions.get(routine.code, payload, routine.function_name)

    def _reply_for(self, caller: Caller, binding: Binding, call: int, value: Any) -> Reply:
        if binding.plain:
            kind = type(value)
            if kind in _SCALARS or (kind in _TEXTS and len(value) < _SHORT_TEXT):
                return pack_plain((RESULT, call, pickle.dumps(value, 5), 0))
            if kind is not types.GeneratorType:
                encoded = codec.encode(self._client, value)
                if isinstance(encoded, bytes):
                    return pack_plain((RESULT, call, encoded, 0))
                if not ids_in(encoded.payload):
                    return pack_plain((RESULT, call, encoded.payload, 0))
                return results.Unsent(RESULT, [encoded])
        if binding.routine.returns != calls.STREAMING:
            return results.shape(self._client, binding.routine, value)
        if value is not None:
            with self._following_consumer(call):
                self._stream(caller, binding, call, value)
        return pack((RESULT, call, _NONE, 0))

    def _hand_over(self, caller: Caller, call: int, unsent: results.Unsent) -> bytes:
        try:
            return unsent.hand_over(self._client, caller.client, call)
        except RayError as error:  # the runtime has ended
            return pack((RESULT, call, failure_payload(error), 0))

    def _stream(self, caller: Caller, binding: Binding, call: int, items: Iterator[Any]) -> None:
        for index, item in enumerate(items):
            self.interruptible = 0
            self._yield(caller, call, index, item)
            del item
            self.interruptible = call
            self._await_consumer(caller, call, index, binding.routine.backpressure)
            self._check_cancelled(call)

    async def _stream_async(self, caller: Caller, binding: Binding, call: int, items: Any) -> Any:
        """Returns a plain generator, for `_stream` to deal with."""
        if not inspect.isasyncgen(items):
            return items
        index, limit = 0, binding.routine.backpressure
        # A thread of its own: in a shared pool, idle streams would starve the one being read.
        loop, thread = asyncio.get_running_loop(), concurrent.futures.ThreadPoolExecutor(1)
        async for item in items:
            self._yield(caller, call, index, item)
            if limit > 0:
                await loop.run_in_executor(thread, self._await_consumer, caller, call, index, limit)
            self._check_cancelled(call)
            index += 1
        return None

    def _yield(self, caller: Caller, call: int, index: int, item: object) -> None:
        result = results.deliverable(self._client, caller.client, codec.encode(self._client, item))
        caller.reply(pack((calls.YIELDED, call, result, index)))

    @contextlib.contextmanager
    def _following_consumer(self, call: int) -> Iterator[None]:
        self._consumed[call] = 0
        try:
            yield
        finally:
            del self._consumed[call]

    def _await_consumer(self, caller: Caller, call: int, index: int, limit: int) -> None:
        """A stream whose consumer has died is cancelled."""
        if limit > 0:
            with self._progress:
                while (
                    index + 1 - self._consumed.get(call, index + 1) >= limit
                    and call not in self._cancelled
                ):
                    if not self._progress.wait(_CONSUMER_CHECK_SECONDS) and caller.has_gone():
                        self._cancelled.add(call)

    def note_progress(self, call: int, consumed: int) -> None:
        with self._progress:
            if consumed > self._consumed.get(call, consumed):
                self._consumed[call] = consumed
            self._progress.notify_all()

    def _check_cancelled(self, call: int) -> None:
        if call in self._cancelled:
            raise KeyboardInterrupt

    def _error_reply(
        self, binding: Binding, call: int, error: BaseException, run: Run | None = None
    ) -> bytes:
        routine = binding.routine
        reported: RayError
        if type(error) is inputs.DependencyFailed:
            reported = error.task_error(routine.name)
        elif issubclass(type(error), KeyboardInterrupt) or (
            issubclass(type(error), asyncio.CancelledError) and binding.awaited
        ):
            cancelled = TaskCancelledError(routine.name).with_traceback(error.__traceback__)
            reported = results.task_error(cancelled, routine.name)
        else:
            reported = results.task_error(error, routine.name, self.instance)
            if run:
                run.append(reported.traceback_str[-LONGEST_TRACE:])
            if actor := self._scope.actor:
                session = self._client.settings.session
                reported._actor_id = ids.actor_binary(actor.actor, session).hex()
            if results.should_retry(error, routine.retry_on):
                summary = reported.traceback_str.strip().rpartition("\n")[2][:_SHORT_TEXT]
                return pack((calls.RETRYABLE, call, failure_payload(reported), summary))
        return pack((RESULT, call, failure_payload(reported), 0))

    def _wind_up(self, binding: Binding, call: int, reply: Reply) -> Reply:
        output.finish_lines()
        if EXIT_REQUESTED in self._cancelled:
            raise ActorExit(0)
        if call not in self._cancelled:
            return reply
        self._cancelled.discard(call)
        if self._scope.actor is None:
            return reply
        if binding.awaited:
            return self._error_reply(binding, call, asyncio.CancelledError())
        return pack((RESULT, call, failure_payload(TaskCancelledError(binding.routine.name)), 0))
