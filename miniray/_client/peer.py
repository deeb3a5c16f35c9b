"""A caller's connection to one worker.

Ctrl-C may stop this code anywhere. Storing a reply twice is harmless, and a reply leaves the
inbox only once it is stored. A call is recorded, put in the outbox and given its ticket in one
step that no signal handler can divide.
"""

from __future__ import annotations

import functools
import socket
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from miniray._client.values import Parcel, Value, payload_of
from miniray._io.reader import Reader
from miniray._io.writer import Writer
from miniray._wire import calls
from miniray._wire.calls import CALL, RESULT
from miniray._wire.framing import pack, pack_plain
from miniray._wire.payloads import Payload, ids_in

if TYPE_CHECKING:
    from miniray._client.call import Call, Target
    from miniray._client.client import Client
    from miniray._client.code import Code

_MOST_ROUTINES = 256
_MOST_CODE_BYTES = 4 << 20


class Peer:
    tickets: Any = None

    def __init__(self, client: Client, worker: int, fd: int) -> None:
        self.worker = worker
        self.fd = fd
        self.inflight: dict[int, Call] = {}
        self.on_replies: Callable[[int], None] | None = None
        self.takes_calls = True
        self._client = client
        self._sock = socket.socket(fileno=fd)
        self._sock.setblocking(False)
        self._reader = Reader(self._sock)
        me = weakref.proxy(self)  # in a cycle, the reader's buffer would long outlive the socket
        self.writer = Writer(self._sock, lambda: client.steward.post(me.flush))
        self._routines: dict[int, bytes] = {}  # the digest of each one's code
        self._code: dict[bytes, weakref.ref[Parcel] | None] = {}
        self._code_bytes = 0
        self._receiving = client.objects.receiving
        self._open = True
        client.board.add(self)

    def frame(self, call: Call) -> bytes:
        target = call.target
        if target.key not in self._routines:
            self._define(target)
        inputs = call.dependencies
        if inputs:
            inputs = [(slot, payload_of(self._client.settled(ref))) for slot, ref in inputs]  # type: ignore[misc]
        return pack_plain((CALL, call.id, target.key, call.arguments, inputs))

    def send(self, call: Call, ticket: bytes = b"") -> None:
        outbox, key = self.writer.outbox, call.target.key
        try:
            if call.dependencies or key not in self._routines:
                ledger = [self.frame(call)]
            else:
                ledger = [pack_plain((CALL, call.id, key, call.arguments, ()))]
            entry = (ledger,)
            # While a signal handler waited, the peer may have ended, or the call have been sent
            # or cancelled. From this check to the ticket there is no call and no jump.
            if self.takes_calls and call.peer is None and call.ref._value is None:
                call.peer = self
                self.inflight[call.id] = call
                outbox += entry
                if ticket:
                    self.tickets.next_ticket = ticket
                self.writer.start(ledger)
            elif not self.takes_calls:
                self._client.steward.post(functools.partial(call.target.route.retry, call))
        except BaseException:
            self._client.board.torn = True
            self._client.board.on_interrupt()
            if ticket:  # its ref never reached the user, so nobody else could free the worker
                self._client.cancel(call.ref, force=False, recursive=True)
            raise

    def _define(self, target: Target) -> None:
        code, routine = target.code, target.routine
        if code is not None and code.digest not in self._code:
            frame = pack((calls.CODE, code.digest, payload_of(code.value)))
            self.writer.send(frame)
            self._code_bytes += len(frame)
            self._code[code.digest] = self._watch(code)
        self.writer.send(pack((calls.ROUTINE, target.key, routine)))
        self._routines[target.key] = routine.code
        if len(self._routines) > _MOST_ROUTINES or self._code_bytes > _MOST_CODE_BYTES:
            self._client.steward.post(self._forget_definitions)

    def _watch(self, code: Code) -> weakref.ref[Parcel] | None:
        """Code that is large, or holds refs, leaves the worker when its function is dropped."""
        if not isinstance(code.value, Parcel) or not ids_in(code.value.payload):
            return None
        forget, post = functools.partial(self._forget_code, code.digest), self._client.steward.post
        return weakref.ref(code.value, lambda _: post(forget))

    def _forget_code(self, digest: bytes) -> None:
        if self._open:
            self._code.pop(digest, None)
            for key in [key for key, code in self._routines.items() if code == digest]:
                del self._routines[key]
            self.writer.send(pack((calls.FORGET, digest)))

    def _forget_definitions(self) -> None:
        """Bound what the worker remembers, unless an interrupted `send` may rely on it."""
        if self._routines and not self._client.board.loans:
            self._code_bytes = 0
            self._routines.clear()
            self._code.clear()
            self.writer.send(pack((calls.FORGET, None)))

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
                continue  # stored before an interrupt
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

    def _store_unusual(self, call: Call, kind: int, payload: Any, extra: Any) -> None:
        client = self._client
        if kind == calls.YIELDED:
            assert call.stream is not None
            call.stream.add(extra, self._value(*payload))
            return
        if kind == calls.RETRYABLE:
            if call.last_error is not payload:
                client.steward.post(functools.partial(self._retry, call, payload, extra))
                call.last_error = payload
            return
        if kind == calls.RESULTS:
            for ref, result in zip([call.ref, *call.more_refs], payload, strict=True):
                if ref._value is None or ref._call is not None:
                    client.resolve(ref, self._value(*result), is_reply=True)
        elif call.ref._call is not None:
            value = self._value(payload, extra)
            for ref in *call.more_refs, call.ref:
                client.resolve(ref, value, is_reply=True)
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

    def _retry(self, call: Call, error: Payload, summary: str) -> None:
        if call.peer is not self or self.inflight.pop(call.id, None) is None:
            return
        if call.take_retry(raised=True):
            self._client.retries.schedule(call, summary)
        else:
            call.fail(self._client.unseen_errors.track(error))
        if self.on_replies is not None:
            self.on_replies(0)

    def flush(self) -> None:
        """For the steward."""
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
        self._open = self.takes_calls = False
        self.inflight.clear()
        self._receiving.discard(self)
        self._code.clear()
        self.on_replies = None
        self._sock.close()
        self._reader.close()
