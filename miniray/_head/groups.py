"""Placement groups: resources set aside from the machine, in bundles."""

from __future__ import annotations

import collections

from miniray._head.resources import Claim, Pool
from miniray._wire.messages import CreateGroup, Shape
from miniray._wire.quantities import Demand


class Group:
    def __init__(self, creation: CreateGroup) -> None:
        self.creation = creation
        self.state = "PENDING"
        self.claims: list[Claim] = []
        self.bundles: list[Pool] = []

    @property
    def total_demand(self) -> Demand:
        total = collections.Counter[str]()
        for bundle in self.creation.bundles:
            total.update(dict(bundle))
        return tuple(total.items())

    @property
    def needs_more_nodes(self) -> bool:
        return self.creation.strategy == "STRICT_SPREAD" and len(self.creation.bundles) > 1


class Groups:
    def __init__(self, machine: Pool) -> None:
        self._machine = machine
        self.by_id: dict[int, Group] = {}
        self.pending: list[Group] = []

    def create(self, creation: CreateGroup) -> bool:
        """False if the name is taken."""
        if creation.name and any(
            (group.creation.name, group.creation.namespace) == (creation.name, creation.namespace)
            for group in self.by_id.values()
            if group.state != "REMOVED"
        ):
            return False
        group = self.by_id[creation.group] = Group(creation)
        self.pending.append(group)
        return True

    def reserve_pending(self) -> None:
        self.pending = [group for group in self.pending if not self._reserve(group)]

    def _reserve(self, group: Group) -> bool:
        if group.needs_more_nodes:
            return False
        for demand in group.creation.bundles:
            claim = self._machine.claim(demand)
            if claim is None:
                self._release(group)
                return False
            group.claims.append(claim)
        group.bundles = [Pool(claim.demand, claim.devices) for claim in group.claims]
        group.state = "CREATED"
        return True

    def remove(self, id_: int) -> None:
        if group := self.by_id.get(id_):
            group.state = "REMOVED"
            group.bundles = []
            self._release(group)
            if group in self.pending:
                self.pending.remove(group)

    def is_removed(self, id_: int) -> bool:
        return bool(id_) and (id_ not in self.by_id or self.by_id[id_].state == "REMOVED")

    def made_by(self, creator: int) -> list[int]:
        """The groups that end with `creator`."""
        return [
            id_
            for id_, group in self.by_id.items()
            if group.creation.creator == creator
            and not group.creation.detached
            and group.state != "REMOVED"
        ]

    def pools_for(self, shape: Shape) -> list[Pool]:
        if not shape.group:
            return [self._machine]
        bundles = self.by_id[shape.group].bundles
        return bundles if shape.bundle < 0 else bundles[shape.bundle : shape.bundle + 1]

    @staticmethod
    def _release(group: Group) -> None:
        while group.claims:
            group.claims.pop().release()
