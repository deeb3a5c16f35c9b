"""The sockets to workers. No thread owns them: whoever waits for a reply reads it."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from miniray._io.bell import Bell
from miniray._io.poller import Events, Poller

if TYPE_CHECKING:
    from miniray._client.peer import Peer


class _Sleeper:
    def __init__(self) -> None:
        self.bell = Bell()
        self.thread = 0
        self.version = -1
        self.poller = Poller(())


class Switchboard:
    def __init__(self, lock: threading.RLock, on_interrupt: Callable[[], None]) -> None:
        """`on_interrupt` must see to it that `recover` runs."""
        self.lock = lock
        self.peers: dict[int, Peer] = {}
        self.version = 0
        self.active = False
        self.failures = 0
        self.sleepers: list[_Sleeper] = []
        self.fault: Callable[[], Exception] | None = None
        self._on_interrupt = on_interrupt
        self._torn = False  # a `pump` was cut short, and `recover` has not run since
        self._spare = [_Sleeper()]
        self._prompt = Poller(())
        self._prompt_version = 0

    def add(self, peer: Peer) -> None:
        self.peers[peer.fd] = peer
        self.version += 1
        self.wake()

    def remove(self, peer: Peer) -> None:
        if self.peers.get(peer.fd) is peer:
            del self.peers[peer.fd]
            self.version += 1
            self.wake()

    def wake(self) -> None:
        """Have the other threads that wait look again. A wake-up always follows a change."""
        for sleeper in self.sleepers[:]:
            if sleeper.thread != threading.get_ident():
                sleeper.bell.ring()

    def pump(self, events: Events, me: _Sleeper | None = None) -> None:
        """Store the replies on these sockets. The lock must be held."""
        for fd, _ in events:
            try:
                peer = self.peers.get(fd)
                if peer is not None:
                    peer.collect()
                elif me is not None and fd == me.bell.fd:
                    me.bell.silence()
                    continue
                if len(self.sleepers) > (me is not None):
                    self._wake_all_but(me)
            except BaseException:
                self._torn = True  # first, because a second interrupt can land in any call
                self._on_interrupt()
                raise

    def _wake_all_but(self, me: _Sleeper | None) -> None:
        """This thread's other waits too: a signal handler may have run inside one."""
        for sleeper in self.sleepers[:]:
            if sleeper is not me:
                sleeper.bell.ring()

    def pump_now(self) -> None:
        with self.lock:
            self.active = True
            if self._torn:
                self._on_interrupt()
            if self._prompt_version != self.version:
                self._prompt = Poller(self.peers)
                self._prompt_version = self.version
            self.pump(self._prompt.poll(0))

    def pump_all(self) -> None:
        """Store every reply that has been written so far."""
        with self.lock:
            for peer in list(self.peers.values()):
                self._pump_dry(peer)

    def _pump_dry(self, peer: Peer) -> None:
        while peer.fd in self.peers and peer.has_more():
            self.pump([(peer.fd, 0)])

    def recover(self) -> None:
        """Finish what an interrupted `pump` left."""
        for peer in list(self.peers.values()):
            peer.collect()
        self.wake()
        self._torn = False

    def wait_until(self, done: Callable[[], object], seconds: float | None) -> bool:
        self.active = True
        try:
            me = self._spare.pop()
        except IndexError:
            me = _Sleeper()
        me.thread = threading.get_ident()
        deadline = None if seconds is None else time.monotonic() + seconds
        try:
            self.sleepers.append(me)
            if self._torn:
                self._on_interrupt()
            while True:
                if done():
                    return True
                if self.fault is not None:
                    raise self.fault()
                if me.version != self.version:
                    with self.lock:
                        me.poller = Poller([*self.peers, me.bell.fd], self._awaits_one_call)
                        me.version = self.version
                if seconds is not None and seconds < 0:
                    return False
                events = me.poller.wait(seconds)
                with self.lock:
                    self.pump(events, me)
                seconds = None if deadline is None else deadline - time.monotonic()
        finally:
            if me in self.sleepers:
                self.sleepers.remove(me)
            if self.fault is None:
                self._spare.append(me)
            else:
                me.bell.close()

    def _awaits_one_call(self) -> bool:
        """With more calls out, a long spin would keep a core from one of them."""
        return sum([len(peer.inflight) for peer in list(self.peers.values())]) == 1

    def close(self) -> None:
        while self._spare:
            self._spare.pop().bell.close()
