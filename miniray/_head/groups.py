"""Placement groups: resources set aside from the machine, in bundles."""

from __future__ import annotations

import collections

from miniray._head.backlog import Backlog, Wish
from miniray._head.resources import Claim, Pool
from miniray._wire.messages import CreateGroup, ListGroups, Shape


class Group(Wish):
    def __init__(self, creation: CreateGroup, machine: Pool, backlog: Backlog, depth: int) -> None:
        total = collections.Counter[str]()
        for bundle in creation.bundles:
            total.update(dict(bundle))
        super().__init__(tuple(total.items()), depth)
        self.creation = creation
        self.state = "PENDING"
        self.claims: list[Claim] = []
        self.bundles: list[Pool] = []
        self.members: dict[Wish, None] = {}  # the leases and the living actors that are for it
        self._machine = machine
        self._backlog = backlog

    @property
    def needs_more_nodes(self) -> bool:
        return self.creation.strategy == "STRICT_SPREAD" and len(self.creation.bundles) > 1

    def describe(self) -> str:
        return f"placement group {self.creation.name}".strip()

    def pools(self) -> list[Pool]:
        fits = self._machine.could_ever_fit(self.demand) and not self.needs_more_nodes
        return [self._machine] if fits else []

    def take_from(self, pool: Pool) -> bool:
        self.claims = pool.claim(self.creation.bundles, self, lasting=True)
        if self.claims:
            self.bundles = [Pool(claim.demand, claim.devices) for claim in self.claims]
            self.state = "CREATED"
            self._backlog.reconsider(self.members)
        return bool(self.claims)


class Groups:
    def __init__(self, machine: Pool, backlog: Backlog) -> None:
        self._machine = machine
        self._backlog = backlog
        self.by_id: dict[int, Group] = {}
        self._named: dict[tuple[str, str], Group] = {}
        self.by_creator: dict[int, set[int]] = {}  # those that end with their creator

    def create(self, creation: CreateGroup, depth: int) -> bool:
        """False if the name is taken."""
        name = creation.namespace, creation.name
        if name in self._named:
            return False
        group = self.by_id[creation.group] = Group(creation, self._machine, self._backlog, depth)
        if creation.name:
            self._named[name] = group
        if not creation.detached:
            self.by_creator.setdefault(creation.creator, set()).add(creation.group)
        self._backlog.add(group)
        return True

    def remove(self, id_: int) -> list[Wish]:
        """Returns its members."""
        if not id_ or self.is_removed(id_):
            return []
        group = self.by_id[id_]
        creation, group.state, group.bundles = group.creation, "REMOVED", []
        self._backlog.remove(group)
        self._named.pop((creation.namespace, creation.name), None)
        if not creation.detached:
            self.by_creator[creation.creator].remove(id_)
            if not self.by_creator[creation.creator]:
                del self.by_creator[creation.creator]
        while group.claims:
            group.claims.pop().release()
        return list(group.members)

    def is_removed(self, id_: int) -> bool:
        return bool(id_) and (id_ not in self.by_id or self.by_id[id_].state == "REMOVED")

    def describe(self, _: int, query: ListGroups) -> list[tuple[CreateGroup, str]]:
        if query.group or query.name:
            found = self._named.get(query.name) if query.name else self.by_id.get(query.group)
            return [(found.creation, found.state)] if found else []
        return [(group.creation, group.state) for group in self.by_id.values()]

    def join(self, id_: int, member: Wish) -> None:
        if id_ in self.by_id:
            self.by_id[id_].members[member] = None

    def leave(self, id_: int, member: Wish) -> None:
        if id_ in self.by_id:
            self.by_id[id_].members.pop(member, None)

    def pools_for(self, shape: Shape) -> list[Pool]:
        if not shape.group:
            return [self._machine]
        bundles = self.by_id[shape.group].bundles
        return bundles if shape.bundle < 0 else bundles[shape.bundle : shape.bundle + 1]
