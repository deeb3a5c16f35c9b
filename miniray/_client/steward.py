"""Each client's background thread.

It hears the head, and does all that is not the plain path of a call: leases, retries, backlogs,
calls that waited on arguments. No signal handler runs on it, so that code needs no care about
Ctrl-C. It also reads replies, but only when no other thread has been about to.
"""

from __future__ import annotations

import collections
import heapq
import itertools
import select
import threading
from collections.abc import Callable
from time import monotonic  # by name, so that a test's frozen clock does not stop our timers
from typing import TYPE_CHECKING

from miniray._io import signals
from miniray._io.bell import Bell
from miniray._io.poller import Events
from miniray._io.writer import Writer

if TYPE_CHECKING:
    from miniray._client.switchboard import Switchboard

Job = Callable[[], object]

_STANDBY_SECONDS = 0.002


class Steward:
    def __init__(self, board: Switchboard, on_crash: Callable[[BaseException], None]) -> None:
        self._board = board
        self._on_crash = on_crash
        self._bell = Bell()
        self._jobs: collections.deque[Job] = collections.deque()
        self._rung = False
        self._timers: list[tuple[float, int, Job]] = []
        self._order = itertools.count()
        self._readers: dict[int, Job] = {self._bell.fd: self._bell.silence}
        self._backlogs: dict[int, Writer] = {}
        self._polls_built_for = -1
        self._standby_until = 0.0
        self._stopping = False
        self._thread = threading.Thread(target=self._run, name="miniray-steward", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping = True
        self._bell.ring()
        if self._thread.is_alive() and not self.is_this_thread():
            self._thread.join()
        self._bell.close()
        self._jobs.clear()
        self._timers.clear()

    def post(self, job: Job) -> None:
        """Run `job` soon, under the client's lock. Safe from any thread, and from finalizers."""
        self._jobs.append(job)
        if not self._rung:
            self._bell.ring()

    def read_replies_now(self) -> None:
        """Read replies from now on: somebody waits for one and will not be reading."""
        self._board.active = False
        if self._standby_until:
            self._standby_until = 0.0
            self._bell.ring()

    def is_this_thread(self) -> bool:
        return threading.current_thread() is self._thread

    # These are for the steward's own thread, or before it starts.

    def later(self, seconds: float, job: Job) -> None:
        heapq.heappush(self._timers, (monotonic() + seconds, next(self._order), job))

    def watch(self, fd: int, on_readable: Job) -> None:
        self._readers[fd] = on_readable
        self._polls_built_for = -1

    def flush_when_writable(self, fd: int, writer: Writer) -> None:
        if not writer.flush():
            self._backlogs[fd] = writer
            self._polls_built_for = -1

    def forget(self, fd: int) -> None:
        self._readers.pop(fd, None)
        self._backlogs.pop(fd, None)
        self._polls_built_for = -1

    def _run(self) -> None:
        self._board.steward_thread = threading.get_ident()
        signals.block_in_this_thread()
        try:
            while not self._stopping:
                self._turn()
        except BaseException as error:
            self._on_crash(error)

    def _turn(self) -> None:
        board = self._board
        if self._polls_built_for != board.version:
            self._build_polls()
        now = monotonic()
        if now >= self._standby_until:
            self._standby_until = now + _STANDBY_SECONDS if board.active else 0.0
            board.active = False
        wake_at = self._standby_until or None
        poll = self._without_peers if wake_at else self._with_peers
        if self._timers:
            wake_at = min(self._timers[0][0], wake_at or self._timers[0][0])
        self._rung = False
        timeout = None if wake_at is None else max(0.0, wake_at - now) * 1000
        events = poll.poll(0 if self._jobs else timeout)
        self._rung = True
        if poll is self._without_peers and not board.sleepers and not events:
            events = self._with_peers.poll(0)
        self._serve(events)

    def _serve(self, events: Events) -> None:
        board = self._board
        for fd, _ in events:
            if fd in self._readers:
                self._readers[fd]()
        now = monotonic()
        while self._timers and self._timers[0][0] <= now:
            self._jobs.append(heapq.heappop(self._timers)[2])
        replies = [event for event in events if event[0] in board.peers]
        if not replies and not self._jobs:
            return
        with board.lock:
            for fd, _ in replies:
                if fd in self._backlogs and self._backlogs[fd].flush():
                    self.forget(fd)
            board.pump([event for event in replies if event[1] != select.POLLOUT])
            for _ in range(len(self._jobs)):
                self._jobs.popleft()()

    def _build_polls(self) -> None:
        self._polls_built_for = self._board.version
        self._without_peers, self._with_peers = select.poll(), select.poll()
        for fd in self._readers:
            self._without_peers.register(fd, select.POLLIN)
        for fd in *self._readers, *self._board.peers:
            self._with_peers.register(fd, select.POLLIN)
        for fd in self._backlogs:
            self._without_peers.register(fd, select.POLLOUT)
            self._with_peers.register(fd, select.POLLIN | select.POLLOUT)
