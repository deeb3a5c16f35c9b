"""The owner's side of a compiled graph: sending inputs, and collecting results as they come."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from time import monotonic, sleep
from typing import Any

import miniray
from miniray._client import codec
from miniray._client.client import Client
from miniray._client.scope import current_scope
from miniray._client.values import Failure, Parcel
from miniray._wire.framing import pack_plain
from miniray._wire.payloads import Payload, ids_in
from miniray._worker import inputs
from miniray.dag._pipes import Pipes
from miniray.dag._plan import Output, Plan
from miniray.exceptions import ActorDiedError, RayActorError, RayChannelError, RayError

CLOSED = "Channel closed."

_LENDING_DELAY_SECONDS = 0.002
_TURN_SECONDS = 0.001  # how soon a thread sees a result that another has read
_PROBE_SECONDS = 5.0  # for a call that asks why an actor has left the graph


class Execution:
    """`ready`: every result has come, or an error has, which is then what all of them raise."""

    ready = False
    failure: Failure | None = None
    signal: Future[None] | None = None  # for those who await it

    def __init__(self, index: int, results: int) -> None:
        self.index = index
        self.payloads: dict[int, Payload] = {}
        self.inputs: list[Parcel] = []
        self.holds: list[object] = []
        self.unclaimed = set(range(results))  # the refs that have been neither read nor dropped

    def finish(self) -> None:
        self.ready = True
        if self.signal:
            with contextlib.suppress(InvalidStateError):  # it has been set already
                self.signal.set_result(None)

    def fail(self, error: RayError) -> None:
        self.failure = self.failure or Failure.of(error)
        self.finish()


class Traffic:
    def __init__(self, client: Client, plan: Plan, pipes: Pipes) -> None:
        self.closed = False
        self.next_index = 0
        self._client = client
        self._actors = plan.actors
        self._result_count = len(set(plan.results))
        self._pipes = pipes
        self._running: dict[int, Execution] = {}
        self._settled = 0
        self._reading = threading.Lock()
        self._read_is_unfinished = False  # it stays set if Ctrl-C cuts a read short

    def send(self, execution: Execution, values: list[tuple[Output, object]]) -> None:
        self._client.check_not_forked()
        frames = []
        for target, value in values:
            encoded: Any = codec.encode(self._client, value)
            if type(encoded) is Parcel:
                self._client.share(encoded)
                execution.inputs.append(encoded)
                encoded = encoded.payload
            frame = pack_plain((execution.index, target.slot, encoded, self._settled))
            frames.append((frame, target.readers))
        try:
            self._running[execution.index] = execution
            self.next_index += 1
            if self.closed:
                raise RayChannelError(CLOSED)
            for frame, readers in frames:
                for reader in readers:
                    self._pipes.outlets[reader].send(frame)
        except BaseException:  # after Ctrl-C, some actors have the input and others never will
            self.hang_up(RayChannelError(CLOSED))
            raise

    def value_of(self, execution: Execution, slot: int) -> Any:
        client = self._client
        if client.behind[0]:
            client.catch_up()
        if execution.failure:
            raise execution.failure.error()
        payload = execution.payloads[slot]
        if type(payload) is bytes:
            return codec.decode(client, payload)
        return inputs.load(client, [payload])[0]

    def wait_for(self, execution: Execution, seconds: float) -> bool:
        """A task lends its CPUs if this takes more than a moment."""
        if not execution.ready:
            self._take_turn(min(seconds, _LENDING_DELAY_SECONDS), execution)
        if execution.ready:
            return True
        scope = current_scope()
        with scope.blocked() if scope else contextlib.nullcontext():
            return self._wait_until(lambda: execution.ready, seconds, execution)

    def wait_for_actors(self, seconds: float) -> bool:
        """Wait until each actor has left the graph."""
        return self._wait_until(lambda: len(self._pipes.ended) == len(self._actors), seconds)

    def _wait_until(
        self, done: Callable[[], bool], seconds: float, awaited: Execution | None = None
    ) -> bool:
        deadline = monotonic() + seconds
        while not done():
            left = deadline - monotonic()
            self._take_turn(min(max(left, 0), 1), awaited)
            if left <= 0:
                return done()
        return True

    def _take_turn(self, seconds: float, awaited: Execution | None) -> None:
        if self._reading.locked():
            sleep(min(seconds, _TURN_SECONDS))
            return
        with self._reading:
            if not (awaited and awaited.ready):
                self._read(seconds)

    def _read(self, seconds: float) -> None:
        pipes = self._pipes
        was_cut_short, self._read_is_unfinished = self._read_is_unfinished, True
        if was_cut_short:
            pipes.recover()
        else:
            pipes.receive(seconds)
        for index, slot, payload, _ in pipes.inbox:
            if execution := self._running.get(index):
                self._store(execution, slot, payload)
        pipes.inbox.clear()
        if pipes.ended and not self.closed:
            self.hang_up(self._death_of(pipes.ended[0]))
        self._read_is_unfinished = False

    def _store(self, execution: Execution, slot: int, payload: Payload) -> None:
        """Doing this twice, after Ctrl-C, is harmless."""
        if type(payload) is not bytes:
            if len(payload) == 1:
                execution.failure = execution.failure or Failure(payload)
                execution.finish()
            else:
                execution.holds.append(self._client.adopt(ids_in(payload)))
        execution.payloads[slot] = payload
        if len(execution.payloads) == self._result_count:
            execution.finish()
            execution.inputs.clear()
            self._settled = execution.index + 1
            self._running.pop(execution.index, None)

    def _death_of(self, party: int) -> RayError:
        actor = self._actors[party]
        try:
            probe = actor.__ray_ready__.options(max_task_retries=1).remote()
            miniray.get(probe, timeout=_PROBE_SECONDS)
        except RayActorError as error:
            return error
        except RayError as error:
            if self._client.closed:
                return RayChannelError(f"{CLOSED} {error}")
        cause = f"{actor} is restarted, but no longer in the graph. Compile a new graph."
        return ActorDiedError(cause, actor._actor_id.hex())

    def hang_up(self, error: RayError) -> None:
        """Tell the actors to leave. The executions that have not finished fail."""
        self.closed = True
        self._pipes.hang_up()
        while self._running:
            with contextlib.suppress(KeyError):  # another thread has taken the last
                self._running.popitem()[1].fail(error)

    def __del__(self) -> None:
        self._pipes.close()
