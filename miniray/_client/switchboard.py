"""The sockets to workers. No thread owns them: whoever waits for a reply reads it.

Only a few threads sleep on the sockets at once. Any more follow: each is woken by whoever stores
what it waits for, and so costs neither descriptors nor a wake-up for every reply.
"""

from __future__ import annotations

import contextlib
import functools
import threading
import weakref
from collections.abc import Callable
from time import monotonic
from typing import TYPE_CHECKING, Any, TypeVar

from miniray._io.bell import Bell
from miniray._io.poller import Events, Poller, is_reentered

if TYPE_CHECKING:
    from miniray._client.peer import Peer

T = TypeVar("T")
Condition = Callable[[], object]

_MOST_SLEEPERS = 8
_LONGEST_FOLLOW_SECONDS = 3600.0


class _Sleeper:
    def __init__(self) -> None:
        self.bell = Bell()
        self.thread = 0
        self.version = -1
        self.poller = Poller(())


class Switchboard:
    def __init__(self, lock: Any, on_interrupt: Callable[[], None]) -> None:
        """`on_interrupt` must see to it that `recover` runs."""
        self.lock = lock
        self.peers: dict[int, Peer] = {}
        self.version = 0
        self.active = False
        self.failures = 0
        self.sleepers: list[_Sleeper] = []
        self.fault: Callable[[], Exception] | None = None
        self.steward_thread = 0
        self.loans = 0  # how many threads have lent the lock in the middle of their work
        self.torn = False  # work under the lock was cut short, and `recover` has not run since
        self.on_interrupt = on_interrupt
        self._holds_lock = lock._is_owned
        self._spare = [_Sleeper()]
        self._all_sleepers = weakref.WeakSet(self._spare)
        self._followers: dict[threading.Lock, Condition] = {}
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
        if self._followers:
            with self.lock:
                self._wake_followers()

    def _wake_followers(self) -> None:
        for gate, done in list(self._followers.items()):
            if self.fault is not None or done():
                _open(gate)

    def rouse(self) -> None:
        """Wake every thread that waits, so that it can take an exception."""
        self.wake()
        for gate in list(self._followers):
            _open(gate)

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
                if self._followers:
                    self._wake_followers()
            except BaseException:
                self.torn = True  # first, because a second interrupt can land in any call
                self.on_interrupt()
                raise

    def _wake_all_but(self, me: _Sleeper | None) -> None:
        """This thread's other waits too: a signal handler may have run inside one."""
        for sleeper in self.sleepers[:]:
            if sleeper is not me:
                sleeper.bell.ring()

    def pump_now(self) -> None:
        with self.lock:
            self.active = True
            if self.torn:
                self.on_interrupt()
            if self._prompt_version != self.version:
                self._prompt = Poller(self.peers)
                self._prompt_version = self.version
            try:
                events = self._prompt.poll(0)
            except RuntimeError as error:
                if not is_reentered(error):
                    raise
                events = Poller(self.peers).poll(0)
            self.pump(events)

    def pump_all(self) -> None:
        """Store every reply that has been written so far."""
        with self.lock:
            for peer in list(self.peers.values()):
                self._pump_dry(peer)

    def _pump_dry(self, peer: Peer) -> None:
        while peer.fd in self.peers and peer.has_more():
            self.pump([(peer.fd, 0)])

    def recover(self) -> None:
        """Finish what an interrupted `pump` or send left."""
        for peer in list(self.peers.values()):
            peer.collect()
            peer.flush()
        self.wake()
        self.torn = False

    def is_interrupting(self) -> bool:
        """Whether this is a signal handler or a finalizer, above a user's work under the lock."""
        return bool(self._holds_lock()) and threading.get_ident() != self.steward_thread

    def without_lock(self, action: Callable[[], T]) -> T:
        """Run `action`, which needs other threads, even if this one has been interrupted.

        The lock is lent meanwhile. The steward then puts in order what the interrupted work had
        done so far, and again what it went on to do.
        """
        if not self.is_interrupting():
            return action()
        held: list[Any] = []
        releasing = map(type(self.lock)._release_save, (self.lock,))
        try:
            self.loans += 1
            held += releasing
            self.on_interrupt()
            return action()
        finally:
            self.torn = True
            try:
                self.lock._acquire_restore(*held)
            finally:
                self.loans -= 1
            self.on_interrupt()

    def wait_until(self, done: Condition, seconds: float | None) -> bool:
        """Any thread that holds the lock may call `done`."""
        if self._holds_lock() and self.is_interrupting():
            return self.without_lock(functools.partial(self.wait_until, done, seconds))
        self.active = True
        try:
            me = self._spare.pop()
        except IndexError:
            if (new := self._new_sleeper()) is None:
                return self._follow(done, seconds)
            me = new
        me.thread = threading.get_ident()
        deadline = None if seconds is None else monotonic() + seconds
        try:
            self.sleepers.append(me)
            if self.torn:
                self.on_interrupt()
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
                seconds = None if deadline is None else deadline - monotonic()
        finally:
            if me in self.sleepers:
                self.sleepers.remove(me)
            if self.fault is None:
                self._spare.append(me)
            else:
                me.bell.close()

    def _new_sleeper(self) -> _Sleeper | None:
        with self.lock:
            if len(self._all_sleepers) >= _MOST_SLEEPERS:
                return None
            sleeper = _Sleeper()
            self._all_sleepers.add(sleeper)
            return sleeper

    def _follow(self, done: Condition, seconds: float | None) -> bool:
        """The sleepers read the replies, and the steward does when they have gone."""
        deadline = monotonic() + (float("inf") if seconds is None else seconds)
        gate = threading.Lock()  # a SimpleQueue waits for ever if a handler outlasts its timeout
        try:
            self._followers[gate] = done
            while True:
                with self.lock:
                    if done():
                        return True
                if self.fault is not None:
                    raise self.fault()
                if (left := deadline - monotonic()) <= 0:
                    return False
                gate.acquire(timeout=min(left, _LONGEST_FOLLOW_SECONDS))
        finally:
            with self.lock:
                self._followers.pop(gate, None)

    def _awaits_one_call(self) -> bool:
        """With more calls out, a long spin would keep a core from one of them."""
        return sum([len(peer.inflight) for peer in list(self.peers.values())]) == 1

    def close(self) -> None:
        while self._spare:
            self._spare.pop().bell.close()


def _open(gate: threading.Lock) -> None:
    with contextlib.suppress(RuntimeError):  # it is open already
        gate.release()
