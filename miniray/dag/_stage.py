"""An actor's part in a compiled graph, on a thread of its own so that other calls go on."""

from __future__ import annotations

import contextlib
import inspect
import itertools
import pickle
from collections.abc import Callable
from typing import Any

import miniray
from miniray._api import session as _session
from miniray._client import codec
from miniray._client.scope import thread_scope
from miniray._client.values import Failure, Parcel
from miniray._wire.framing import pack_plain
from miniray._wire.payloads import Payload
from miniray._worker import inputs, output, results
from miniray.dag._pipes import Links, Pipes, start_thread
from miniray.dag._plan import Output, Step
from miniray.exceptions import AsyncioActorExit, RayError

_DEATH_CHECK_SECONDS = 0.05


class _Stopped(BaseException):
    """The graph has ended, or the actor has."""


def start(instance: object, steps: list[Step], folder: str, links: Links, party: int) -> None:
    """Runs in the actor, through `__ray_call__`."""
    methods = [getattr(instance, step.method) for step in steps]
    for step, method in zip(steps, methods, strict=True):
        if inspect.iscoroutinefunction(method):
            raise ValueError(f"A compiled graph cannot run the async method {step.method!r}.")
    stage = _Stage(instance, list(zip(steps, methods, strict=True)), Pipes(folder, links, party))
    start_thread(stage.serve)


class _Stage:
    def __init__(
        self, instance: object, steps: list[tuple[Step, Callable[..., Any]]], pipes: Pipes
    ) -> None:
        self._instance = instance
        self._steps = steps
        self._pipes = pipes
        self._scope = _session.scope()
        self._client = self._scope.client
        # In local mode an actor's death does not end this thread, so it has to look.
        self._longest_wait = _DEATH_CHECK_SECONDS if thread_scope.get() else None
        self._arrived: dict[tuple[int, int], Payload] = {}
        self._settled = 0
        # Kept until their executions settle, so that the refs in them live until they are read.
        self._sent: list[tuple[int, Parcel]] = []

    def serve(self) -> None:
        try:
            for execution in itertools.count():
                values: dict[int, Any] = {}
                for step, method in self._steps:
                    self._await_inputs(execution, step, values)
                    self._run(execution, step, method, values)
        except _Stopped:
            pass
        except (SystemExit, AsyncioActorExit):
            with contextlib.suppress(RayError):
                miniray.get(miniray.get_runtime_context().current_actor.__ray_terminate__.remote())
        finally:
            self._pipes.close()

    def _await_inputs(self, execution: int, step: Step, values: dict[int, Any]) -> None:
        has_looked = False
        for _, slot in step.inputs:
            if slot not in values:
                while (payload := self._arrived.pop((execution, slot), None)) is None:
                    self._receive(self._longest_wait)
                    has_looked = True
                values[slot] = self._load(payload, step)
        if not has_looked:
            self._receive(0)  # or a teardown would wait for all the executions that are queued

    def _receive(self, seconds: float | None) -> None:
        pipes = self._pipes
        pipes.receive(seconds)
        if pipes.ended or self._scope.has_ended:
            raise _Stopped
        for execution, slot, payload, settled in pipes.inbox:
            self._arrived[execution, slot] = payload
            if settled > self._settled:
                self._settled = settled
        pipes.inbox.clear()
        if self._sent:
            self._sent = [each for each in self._sent if each[0] >= self._settled]

    def _load(self, payload: Payload, step: Step) -> Any:
        try:
            if type(payload) is bytes:
                return pickle.loads(payload)
            return (
                Failure(payload) if len(payload) == 1 else inputs.load(self._client, [payload])[0]
            )
        except Exception as error:
            return self._failure(error, step)

    def _run(
        self, execution: int, step: Step, method: Callable[..., Any], values: dict[int, Any]
    ) -> None:
        """An error takes the place of the step's results, and of all that depend on them."""
        args = step.args[:]
        for place, slot in step.inputs:
            args[place] = value = values[slot]
            if type(value) is Failure:
                returned = [value] * len(step.outputs)
                break
        else:
            returned = self._call(step, method, args)
        if self._scope.has_ended:
            raise _Stopped
        if output.unfinished:
            output.finish_lines()
        for place, target in enumerate(step.outputs):  # `zip` is slow to take a keyword
            value = values[target.slot] = returned[place]
            if target.readers:
                self._send(execution, step, target, value)

    def _call(self, step: Step, method: Callable[..., Any], args: list[Any]) -> list[Any]:
        count = len(step.outputs)
        try:
            value = method(*args, **step.kwargs)
            if count == 1:
                return [value]
            if len(value) != count:
                raise ValueError(f"Expected {count} outputs, but got {len(value)} outputs")
            return list(value)
        except (SystemExit, AsyncioActorExit):
            raise
        except BaseException as error:
            return [self._failure(error, step)] * count

    def _send(self, execution: int, step: Step, target: Output, value: object) -> None:
        try:
            encoded = value if type(value) is Failure else codec.encode(self._client, value)
            if type(encoded) is Parcel:
                self._client.share(encoded)
                self._sent.append((execution, encoded))
        except Exception as error:
            encoded = self._failure(error, step)
        payload = encoded if isinstance(encoded, bytes) else encoded.payload
        frame = pack_plain((execution, target.slot, payload, self._settled))
        for reader in target.readers:
            self._pipes.outlets[reader].send(frame)

    def _failure(self, error: BaseException, step: Step) -> Failure:
        name = f"{type(self._instance).__name__}.{step.method}"
        return Failure.of(results.task_error(error, name, self._instance))
