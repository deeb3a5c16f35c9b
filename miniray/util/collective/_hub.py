"""The actor through which the members of every group meet. A runtime has one, made on first use.

Each operation is a *meeting*: some ranks each bring a parcel, and leave with those that they want.
"""

from __future__ import annotations

import asyncio
import collections
import concurrent.futures
import os
import sys
import time
from typing import Any, NamedTuple

import miniray
from miniray._client.scope import current_scope
from miniray.exceptions import RayActorError
from miniray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

_NAME = "miniray.collective"
_LOOK_SECONDS = 0.1
_MOST_WAITERS = 100_000


class Whereabouts(NamedTuple):
    """Enough to tell whether a member is alive. A handle would do too, but would keep it alive."""

    pid: int
    thread: int

    @staticmethod
    def of_this_worker(_actor: object = None) -> Whereabouts:
        scope = current_scope()
        return Whereabouts(os.getpid(), scope.serving_thread if scope else 0)

    def is_alive(self) -> bool:
        if self.pid == os.getpid():  # local mode
            return self.thread in sys._current_frames()
        try:
            os.kill(self.pid, 0)
        except OSError:
            return False
        return True


class Seat(NamedTuple):
    """A member's place in a group. A later group may have the same name, but not the same id."""

    group: bytes
    world_size: int
    rank: int
    backend: str
    timeout_ms: float


class Visit(NamedTuple):
    ranks: tuple[int, ...]  # who meets
    purpose: str  # the operation, on which they must agree
    parcel: Any
    wanted: tuple[int, ...]  # whose parcels this member takes away
    seconds: float
    is_private: bool = False  # only a sender and a receiver meet; `ranks` has them in that order

    @property
    def lane(self) -> tuple[int, ...]:
        """Meetings of one lane take place in turn."""
        return self.ranks if self.is_private else ()


class _Meeting:
    def __init__(self) -> None:
        self.visits: dict[int, Visit] = {}
        self.over = asyncio.get_running_loop().create_future()  # its result is an error, or None

    def end(self, error: Exception | None) -> None:
        if not self.over.done():
            self.over.set_result(error)


class _Group:
    def __init__(self, name: str, world_size: int) -> None:
        self.id = os.urandom(16)
        self.name = name
        self.world_size = world_size
        self.members: dict[int, Whereabouts | concurrent.futures.Future[Whereabouts]] = {}
        self.left: set[int] = set()
        self._meetings: dict[tuple[tuple[int, ...], int], _Meeting] = {}
        self._turns: collections.Counter[tuple[tuple[int, ...], int]] = collections.Counter()

    def admit(self, rank: int, member: Whereabouts) -> None:
        """Add a member while the group is forming. It may replace one that died meanwhile."""
        self.members[rank] = member
        self._turns[(), rank] = 0

    def why_gone(self, rank: int) -> str | None:
        if rank in self.left:
            return "has destroyed the group"
        member = self.members.get(rank)
        if isinstance(member, concurrent.futures.Future):
            if not member.done():
                return None
            if error := member.exception():
                return "has died" if isinstance(error, RayActorError) else None
            member = member.result()
        return "has died" if member and not member.is_alive() else None

    def is_deserted(self) -> bool:
        return all(map(self.why_gone, self.members))

    async def meet(self, rank: int, visit: Visit) -> list[Any]:
        self._turns[visit.lane, rank] += 1
        key = visit.lane, self._turns[visit.lane, rank]
        meeting = self._meetings.get(key) or self._meetings.setdefault(key, _Meeting())
        meeting.visits[rank] = visit
        if len(meeting.visits) == len(visit.ranks):
            del self._meetings[key]
            meeting.end(self._disagreement(meeting))
        deadline = time.monotonic() + visit.seconds
        while not meeting.over.done():
            await asyncio.wait([meeting.over], timeout=_LOOK_SECONDS)
            if not meeting.over.done() and (error := self._hindrance(meeting, visit, deadline)):
                meeting.end(error)
        if error := meeting.over.result():
            raise type(error)(*error.args)
        return [meeting.visits[each].parcel for each in visit.wanted]

    def _disagreement(self, meeting: _Meeting) -> Exception | None:
        purposes = {visit.purpose: rank for rank, visit in sorted(meeting.visits.items())}
        if len(purposes) == 1:
            return None
        told = "; ".join(f"rank {rank} is in {purpose}" for purpose, rank in purposes.items())
        return RuntimeError(f"The members of the collective group {self.name!r} disagree: {told}.")

    def _hindrance(self, meeting: _Meeting, visit: Visit, deadline: float) -> Exception | None:
        what = f"{visit.purpose} in the collective group {self.name!r}"
        missing = [rank for rank in visit.ranks if rank not in meeting.visits]
        for rank in missing:
            if why := self.why_gone(rank):
                return RuntimeError(f"Cannot finish {what}: rank {rank} {why}.")
        if time.monotonic() > deadline:
            return TimeoutError(
                f"Timed out after {visit.seconds:g} s of {what}, without {missing}."
            )
        return None


class Hub:
    def __init__(self) -> None:
        self._groups: dict[bytes, _Group] = {}
        self._forming: dict[str, _Group] = {}
        # By namespace and name, and then by actor id.
        self._declared: dict[tuple[str, str], dict[str, Seat]] = {}

    async def join(
        self, name: str, world_size: int, rank: int, member: Whereabouts, seconds: float
    ) -> bytes:
        """Returns the group's id, once all its members have joined."""
        group = self._forming.get(name)
        if group is None or group.is_deserted():
            group = self._forming[name] = self._new_group(name, world_size)
        if group.world_size != world_size or (rank in group.members and not group.why_gone(rank)):
            raise RuntimeError(
                f"Rank {rank} of {world_size} cannot join the collective group {name!r}, which is"
                f" forming with {group.world_size} ranks and already has {sorted(group.members)}."
            )
        group.admit(rank, member)
        if len(group.members) == world_size:
            del self._forming[name]
        try:
            visit = Visit(tuple(range(world_size)), "the rendezvous", None, (), seconds)
            await group.meet(rank, visit)
        except TimeoutError:
            group.left.add(rank)
            if self._forming.get(name) is group:
                del self._forming[name]
            raise
        return group.id

    def declare(
        self,
        key: tuple[str, str],
        members: dict[str, tuple[int, miniray.ObjectRef[Whereabouts]]],
        backend: str,
        timeout_ms: float,
    ) -> bool:
        """`key` is a namespace and a name. False if it is taken."""
        group = self._new_group(key[1], len(members))
        if key in self._declared:
            return False
        seats = self._declared[key] = {}
        for actor, (rank, whereabouts) in members.items():
            group.members[rank] = whereabouts.future()
            seats[actor] = Seat(group.id, len(members), rank, backend, timeout_ms)
        return True

    def take_seat(self, key: tuple[str, str], actor: str | None, member: Whereabouts) -> Any:
        """None if no such group was declared for this actor."""
        if seat := self._declared.get(key, {}).get(actor or ""):
            self._groups[seat.group].members[seat.rank] = member
        return seat

    async def meet(self, group: bytes, rank: int, visit: Visit) -> list[Any]:
        return await self._groups[group].meet(rank, visit)

    def leave(self, group: bytes, rank: int) -> None:
        self._groups[group].left.add(rank)
        self._forget_declaration(group)

    def withdraw(self, key: tuple[str, str]) -> None:
        """For another backend's group, which the hub knows only by its declaration."""
        self._declared.pop(key, None)

    def _new_group(self, name: str, world_size: int) -> _Group:
        for deserted in [each for each in self._groups.values() if each.is_deserted()]:
            del self._groups[deserted.id]
            self._forget_declaration(deserted.id)
        group = _Group(name, world_size)
        self._groups[group.id] = group
        return group

    def _forget_declaration(self, group: bytes) -> None:
        for key, seats in list(self._declared.items()):
            if next(iter(seats.values())).group == group:
                del self._declared[key]


def find() -> Any:
    """None if there has been no group yet."""
    try:
        return miniray.get_actor(_NAME, namespace=_NAME)
    except ValueError:
        return None


def find_or_start() -> Any:
    """It runs on the head's node, so that the loss of another node ends only that node's groups."""
    if hub := find():
        return hub
    nodes = [node for node in miniray.nodes() if node["Alive"]]
    home = max(nodes, key=lambda node: "node:__internal_head__" in node["Resources"])
    remote_hub: Any = miniray.remote(Hub)
    return remote_hub.options(
        name=_NAME,
        namespace=_NAME,
        get_if_exists=True,
        lifetime="detached",
        num_cpus=0,
        max_concurrency=_MOST_WAITERS,
        scheduling_strategy=NodeAffinitySchedulingStrategy(home["NodeID"], soft=True),
    ).remote()
