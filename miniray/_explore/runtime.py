"""Local mode with no sockets and no threads of its own: the same head, driven by the world."""

from __future__ import annotations

import collections
import contextlib
import copy
import functools
import itertools
import sys
from collections.abc import Callable, Iterator
from typing import Any

import msgpack

from miniray._client.scope import Scope
from miniray._client.values import Failure
from miniray._explore.client import ExploringClient, job_behind
from miniray._explore.jobs import Job, Move
from miniray._explore.routes import Line
from miniray._explore.strands import Kind
from miniray._explore.workers import ExploringWorker
from miniray._explore.world import world
from miniray._head.actors import Actor
from miniray._head.effects import Environment
from miniray._head.state import Head
from miniray._launch import local
from miniray._store.arena import HEADER_SIZE, Arena
from miniray._wire import messages
from miniray._wire.deaths import Death, on_purpose
from miniray._wire.framing import Frame, pack
from miniray._wire.ids import FOUNDER
from miniray._wire.pickling import definitions
from miniray._worker import setup_hooks
from miniray.exceptions import RaySystemError, TaskCancelledError

# Others can see these, or change their answers, so there is a switch before each.
_SEEN_BY_OTHERS = (
    messages.FindActor, messages.CreateActor, messages.KillActor, messages.ListActors,
    messages.CreateGroup, messages.RemoveGroup, messages.AvailableResources,
    messages.WriteNote, messages.ReadNotes, messages.EraseNotes,
)  # fmt: skip
_ROUND_ID = 1 << 16  # see `_align_ids`
_EXIT_SECONDS = 0.2
_OVER = on_purpose("its schedule is over")


def _as_received(data: bytes) -> Any:
    return msgpack.unpackb(
        data, use_list=False, strict_map_key=False, unicode_errors="surrogatepass"
    )


class _Link:
    """In place of a `HeadLink`."""

    fd = -1

    def __init__(self, head: Head) -> None:
        self.lock = world.lock
        self._head = head
        self._inbox: collections.deque[tuple[Frame, Callable[[object], None]]] = collections.deque()
        self._open = True

    def tell(self, message: Frame, answer: Callable[[object], None] = lambda _: None) -> None:
        with self.lock:
            if self._open and not isinstance(message, messages.Imported):
                self._inbox.append((message, answer))
                if len(self._inbox) == 1:  # or this is a finalizer, inside the head's work
                    world.outside_turns(self._drain)
        world.poke()

    def _drain(self) -> None:
        while self._inbox:
            message, answer = self._inbox[0]
            try:
                self._head.handle(FOUNDER, message, answer)
            finally:
                self._inbox.popleft()

    def ask(self, message: Frame) -> Any:
        is_atomic = self.lock._is_owned() and isinstance(message, messages.WriteNote)
        if isinstance(message, _SEEN_BY_OTHERS) and not is_atomic:
            world.enter()
            world.switch()
        answers: list[Any] = []
        with self.lock:
            self.tell(message, answers.append)
            if not answers:
                world.outside_turns(world.do_chores)
        if not answers:
            raise RaySystemError("miniray was shut down.")
        return _as_received(pack((answers[0],)))[0]

    def hang_up(self) -> None:
        self._open = False

    close = hang_up

    def abandon(self, why: str) -> None:
        self._open = False


class ExploringRuntime:
    def __init__(self, welcome: messages.Welcome) -> None:
        """Takes over the arena's descriptors."""
        self._arena = arena = Arena(welcome.settings.arena_fds)
        memory, disk = range(HEADER_SIZE, arena.memory.end), range(arena.disk.start, arena.disk.end)
        self._head = Head(self, welcome, memory, disk)
        self.client = ExploringClient(welcome, _Link(self._head), arena)
        self._workers = self.client.hosted
        self._dying: list[ExploringWorker] = []
        self._run_hooks_once = functools.cache(setup_hooks.run)
        self._undo = contextlib.ExitStack()
        try:
            definitions.by_id = {}
            local.enter_environment(welcome.job, self._undo)
            world.runtime = self
            world.enter()
        except BaseException:
            self.close()
            raise

    # For the world.

    def moves(self) -> Iterator[Move]:
        while self._dying and all(strand.has_ended for strand in self._dying[-1].strands()):
            self._dying.pop().close()
        yield from self.client.pool.moves()
        for worker in list(self._workers.values()):
            if worker.has_work():
                yield from worker.moves()

    def waiting_calls(self) -> Iterator[tuple[Job, str]]:
        yield from self.client.waiting_calls()
        for worker in self._workers.values():
            yield from worker.waiting_calls()

    job_behind = staticmethod(job_behind)

    # The head's effects.

    def send(self, client: int, message: Frame) -> None:
        frame = _as_received(messages.encode(message))
        self.client.steward.post(functools.partial(self.client.dispatch, [frame]))

    def introduce(self, caller: int, message: Frame, worker: int, tickets: bool) -> None:
        self.send(caller, message)

    def start_worker(self, worker: int, environment: Environment, label: str) -> int:
        scope = Scope(self.client, worker, environment.runtime_env)
        self._workers[worker] = ExploringWorker(self, scope)
        self.client.steward.post(
            lambda: self.client.tell(local.readiness(scope, self._run_hooks_once))
        )
        return FOUNDER

    def kill_worker(self, worker: int) -> None:
        if worker in self._workers:
            self._workers[worker].cut_off()
            self.client.steward.post(lambda: self.worker_exited(worker, "it was killed"))

    def call_later(self, seconds: float, action: Callable[[], None]) -> None:
        self.client.steward.later(seconds, action)

    def warn(self, text: str, job: int) -> None:
        print(f"miniray warning: {text}", file=sys.stderr)

    def reserve_disk(self, offset: int, size: int) -> None:
        self._arena.reserve(offset, size)

    def discard_pages(self, offset: int, size: int) -> None:
        self._arena.discard(offset, size)

    # Workers' ends.

    def worker_exited(self, id_: int, reason: str) -> None:
        if worker := self._workers.pop(id_, None):
            worker.cut_off()
            self._dying.append(worker)
            world.outside_turns(lambda: self._head.worker_exited(id_, reason))

    def can_lose(self, worker: int) -> bool:
        """An actor must have a restart left, and a task must not take actors down with it."""
        request = self._head.scheduler.workers[worker].request
        if isinstance(request, Actor):
            return request.may_restart
        return not self._head.has_dependants(worker)

    def end_worker(self, worker: int, death: Death) -> None:
        self._head.scheduler.kill(self._head.scheduler.workers[worker], death)

    # Between schedules.

    def mark(self) -> Callable[[], None]:
        """Returns what puts the runtime back as it is now, but for the state of its actors."""
        first = self._align_ids()
        self._flush_metrics()
        notes = copy.deepcopy(self._head.notes.books)

        def roll_back() -> None:
            with world.lock:
                self._end_work_since(first)
            world.settle()
            self._flush_metrics()
            self._head.notes.books = copy.deepcopy(notes)
            self.client.unseen_errors.forget()
            self.client.objects.release_dropped()
            self._align_ids()

        return roll_back

    def _flush_metrics(self) -> None:
        if series := sys.modules.get("miniray.util._series"):
            series.start_afresh(self.client)

    def _align_ids(self) -> int:
        """Refs hash by the low bits of their ids, so that each run orders a set of them alike."""
        first = self.client.next_id() // _ROUND_ID * _ROUND_ID + _ROUND_ID
        self.client.next_id = itertools.count(first).__next__
        return first

    def _end_work_since(self, first: int) -> None:
        client, head = self.client, self._head
        for call in [each for each in client.unfinished_calls() if each.id >= first]:
            if call.target.actor is None:
                call.cancelled = True
                if call.target.route.withdraw(call):
                    call.fail(Failure.of(TaskCancelledError()))
                elif isinstance(call.peer, Line):
                    self.end_worker(call.peer.worker, _OVER)
            elif call.target.actor._id >= first:
                call.cancelled = True
        for actor in [each for each in head.actors.by_id.values() if each.id >= first]:
            head.actors.destroy(actor, _OVER)
        client.constructors = {id_: job for id_, job in client.constructors.items() if id_ < first}
        for group in [id_ for id_ in head.scheduler.groups.by_id if id_ >= first]:
            client.tell(messages.RemoveGroup(group))
            del head.scheduler.groups.by_id[group]

    def close(self) -> None:
        with world.lock:
            self.client.hang_up()
            world.runtime = None
            workers = [*self._workers.values(), *self._dying]
            self._workers.clear()
            threads = {}
            for worker in workers:
                worker.cut_off()
                threads.update(worker.strands())
        others = [each for each in threads if each is not world.this_thread.strand]
        if others:
            world.block(Kind.RESULT, lambda: all(each.has_ended for each in others), _EXIT_SECONDS)
        for strand in others:
            if strand.has_ended:
                threads[strand].join()
        for worker in workers:
            worker.close()
        self.client.close()
        definitions.by_id = None
        self._undo.close()
