"""A caller's connection to one worker.

Ctrl-C may stop this code anywhere. Storing a reply twice is harmless, and a reply leaves the
inbox only once it is stored. A call is recorded after it is sent: if that is cut short, its
ref never reached the user, and its reply is ignored.
"""

from __future__ import annotations

import functools
import socket
import sys
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from miniray._client.values import Parcel, Value, payload_of
from miniray._io.reader import Reader
from miniray._io.writer import Writer
from miniray._wire import calls, messages
from miniray._wire.calls import CALL, RESULT
from miniray._wire.framing import pack, pack_plain
from miniray._wire.payloads import Payload

if TYPE_CHECKING:
    from miniray._client.call import Call, Target
    from miniray._client.client import Client

_MOST_ROUTINES = 256


class Peer:
    def __init__(self, client: Client, worker: int, fd: int) -> None:
        self.worker = worker
        self.fd = fd
        self.inflight: dict[int, Call] = {}
        self.on_replies: Callable[[int], None] | None = None
        self._client = client
        self._sock = socket.socket(fileno=fd)
        self._sock.setblocking(False)
        self._reader = Reader(self._sock)
        me = weakref.proxy(self)  # in a cycle, the reader's buffer would long outlive the socket
        self.writer = Writer(self._sock, lambda: client.steward.post(me._flush_later))
        self._routines: set[int] = set()
        # Kept alive, because the worker may load it only for a later call with the same digest.
        self._code: dict[bytes, Value] = {}
        self._receiving = client.objects.receiving
        self._open = True
        client.board.add(self)

    def frame(self, call: Call, ticket: int) -> bytes:
        target = call.target
        if target.key not in self._routines:
            self._define(target)
        inputs = call.dependencies
        if inputs:
            inputs = [(slot, payload_of(ref._value)) for slot, ref in inputs]  # type: ignore[arg-type,misc]
        return pack_plain((CALL, call.id, target.key, ticket, call.arguments, inputs))

    def send(self, call: Call, ticket: int = 0) -> None:
        self.writer.send(self.frame(call, ticket))
        call.peer = self
        self.inflight[call.id] = call

    def tidy_definitions(self) -> None:
        """Bound what the worker remembers. No frame may have been made and not yet sent."""
        if len(self._routines) > _MOST_ROUTINES:
            self._routines.clear()
            self._code.clear()
            self.writer.send(pack((calls.FORGET,)))

    def _define(self, target: Target) -> None:
        code = target.code
        if code is not None and code.digest not in self._code:
            self.writer.send(pack((calls.CODE, code.digest, payload_of(code.value))))
            self._code[code.digest] = code.value
        self.writer.send(pack((calls.ROUTINE, target.key, target.routine)))
        self._routines.add(target.key)

    def collect(self) -> None:
        reader = self._reader
        reader.read()
        if reader.inbox:
            try:
                self._store(reader.inbox)
            except (TypeError, ValueError):
                calls.check_replies(reader.inbox)
                raise
        if reader.ended:
            self._client.board.remove(self)  # the head will say what became of the worker

    def has_more(self) -> bool:
        return self._reader.has_more()

    def _store(self, inbox: list[Any]) -> None:
        inflight = self.inflight
        count = len(inbox)
        for kind, id_, payload, extra in inbox:
            call = inflight.get(id_)
            if call is None:
                self._discard(kind, id_, payload, extra)
                continue
            ref = call.ref
            if kind == RESULT and type(payload) is bytes and not ref._watchers and not call.stream:
                ref._value = payload
                ref._call = None
                inflight.pop(id_, None)
            else:
                self._store_unusual(call, kind, payload, extra)
        if self.on_replies is not None:
            self.on_replies(count)
        if self._receiving:
            self._receiving.discard(self)
        inbox.clear()
        if len(self._routines) > _MOST_ROUTINES:
            self.tidy_definitions()

    def _discard(self, kind: int, call: int, payload: Any, extra: Any) -> None:
        """Let go of what the head holds for us on account of a reply that nobody awaits."""
        if kind == calls.RESULTS:
            results = payload
        elif kind == calls.YIELDED:
            results = [payload]
            self._client.tell(messages.Consumed(self.worker, call, sys.maxsize))
        else:
            results = [(payload, extra)]
        for _, anchor in results:
            if anchor:
                self._client.objects.granted(anchor)

    def _store_unusual(self, call: Call, kind: int, payload: Any, extra: Any) -> None:
        client = self._client
        if kind == calls.YIELDED:
            assert call.stream is not None
            call.stream.add(extra, self._value(*payload))
            return
        if kind == calls.RETRYABLE:
            if call.last_error is not payload:
                client.steward.post(functools.partial(self._retry, call, payload))
                call.last_error = payload
            return
        if kind == calls.RESULTS:
            for ref, result in zip([call.ref, *call.more_refs], payload, strict=True):
                if ref._value is None or ref._call is not None:
                    client.resolve(ref, self._value(*result))
        elif call.ref._call is not None:
            value = self._value(payload, extra)
            for ref in *call.more_refs, call.ref:
                client.resolve(ref, value)
        if call.stream:
            call.stream.signal_change()
        self.inflight.pop(call.id, None)

    def _value(self, payload: Payload, anchor: int) -> Value:
        if isinstance(payload, bytes):
            return payload
        if len(payload) == 1:
            return self._client.unseen_errors.track(payload)
        if not anchor:
            return Parcel(payload, None)
        self._receiving.add(self)
        return Parcel(payload, self._client.objects.granted(anchor))

    def _retry(self, call: Call, error: Payload) -> None:
        if call.peer is not self or self.inflight.pop(call.id, None) is None:
            return
        if call.take_retry():
            call.target.route.retry(call)
        else:
            call.fail(self._client.unseen_errors.track(error))
        if self.on_replies is not None:
            self.on_replies(0)

    def _flush_later(self) -> None:
        if self._open and self.fd in self._client.board.peers:
            self._client.steward.flush_when_writable(self.fd, self.writer)

    def finish(self) -> list[Call]:
        """Take the last replies of a worker that will send no more. Returns the unanswered."""
        self._reader.read_all()
        self._store(self._reader.inbox)
        unanswered = list(self.inflight.values())
        self.close()
        if unanswered:
            self._client.objects.reconcile(self.worker)
        self._client.board.wake()
        return unanswered

    def close(self) -> None:
        if self._open:
            self._client.steward.forget(self.fd)
            self._client.board.remove(self)
            self.abandon()

    def abandon(self) -> None:
        self._open = False
        self.inflight.clear()
        self._receiving.discard(self)
        self._code.clear()
        self.on_replies = None
        self._sock.close()
        self._reader.close()
