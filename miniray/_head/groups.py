"""Placement groups: resources set aside from the nodes, in bundles.

With one node, a group waits in the backlog like any other wish. In a cluster it may need room on
several nodes at once, so it is planned afresh whenever something has come free.
"""

from __future__ import annotations

from collections.abc import Iterable

from miniray._head import bundling
from miniray._head.backlog import Backlog, Wish
from miniray._head.nodes import Nodes, allowed
from miniray._head.resources import Claim, Pool, claim_together
from miniray._wire.messages import CreateGroup, ListGroups, Shape


class Group(Wish):
    def __init__(
        self, creation: CreateGroup, only: Pool | None, backlog: Backlog, depth: int
    ) -> None:
        """`only` is the node of a runtime that can have no other."""
        super().__init__(bundling.sum_of(creation.bundles), depth)
        self.creation = creation
        self.kind = repr(creation._replace(group=0, creator=0, name=""))  # same for equal requests
        self.state = "PENDING"
        self.claims: dict[int, Claim] = {}  # by bundle: what it has taken from its node
        self.bundles: dict[int, Pool] = {}  # by bundle: the same, as a pool for the members
        self.members: dict[Wish, None] = {}  # the leases and the living actors that are for it
        self.awaits_tasks = False  # in a cluster: it would fit if the running tasks ended
        self._backlog = backlog
        self._only = [only] if only and self.plan([only], _all_of) else []

    def describe(self) -> str:
        return f"placement group {self.creation.name}".strip()

    def plan(self, nodes: list[Pool], room: bundling.Room) -> bundling.Plan:
        placed = {index: claim.pool for index, claim in self.claims.items()}
        return bundling.plan(self.creation, placed, nodes, room)

    def pools(self) -> list[Pool]:
        return self._only

    def take_from(self, pool: Pool) -> bool:
        return self.take(dict.fromkeys(range(len(self.creation.bundles)), pool))

    def take(self, plan: bundling.Plan) -> bool:
        claims = claim_together([(plan[i], self.creation.bundles[i]) for i in plan], self)
        if claims:
            for index, claim in zip(plan, claims, strict=True):
                self.claims[index] = claim
                self.bundles[index] = Pool(claim.demand, claim.devices, claim.pool.node)
            self.state = "CREATED"
            self._backlog.reconsider(self.members)
        return bool(claims)

    def give_up(self, indices: Iterable[int]) -> None:
        for index in indices:
            self.claims.pop(index).release()
            del self.bundles[index]

    def summary(self) -> tuple[CreateGroup, str, list[str]]:
        pools = map(self.bundles.get, range(len(self.creation.bundles)))
        return self.creation, self.state, [pool.node.id if pool else "" for pool in pools]


class Groups:
    def __init__(self, nodes: Nodes, backlog: Backlog, is_cluster: bool) -> None:
        self._nodes = nodes
        self._only = None if is_cluster else nodes.head
        self._backlog = backlog
        self.by_id: dict[int, Group] = {}
        self._named: dict[tuple[str, str], Group] = {}
        self.by_creator: dict[int, set[int]] = {}  # those that end with their creator
        # In a cluster: the groups that wait, each with the nodes' state when it was last tried.
        self.unplaced: dict[Group, object] = {}

    def create(self, creation: CreateGroup, depth: int) -> bool:
        """False if the name is taken."""
        name = creation.namespace, creation.name
        if name in self._named:
            return False
        group = self.by_id[creation.group] = Group(creation, self._only, self._backlog, depth)
        if creation.name:
            self._named[name] = group
        if not creation.detached:
            self.by_creator.setdefault(creation.creator, set()).add(creation.group)
        self._queue(group)
        return True

    def _queue(self, group: Group) -> None:
        self._backlog.add(group)
        if self._only is None:
            self.unplaced[group] = None

    def place_across_nodes(self) -> None:
        nodes = self._nodes.living
        now = [(pool, pool.refills) for pool in nodes] if self.unplaced else None
        # Many that wait are alike. So a kind that does not fit is planned once, and noted here
        # with its `awaits_tasks`.
        failed: dict[object, bool] = {}
        for group in [each for each, tried in self.unplaced.items() if tried != now]:
            kind = group if group.claims else group.kind
            if kind not in failed and group.take(group.plan(nodes, Pool.spare)):
                self._backlog.remove(group)
                del self.unplaced[group]
                continue
            if kind not in failed:
                failed[kind] = bool(group.plan(nodes, _room_once_tasks_end))
            self.unplaced[group], group.awaits_tasks = now, failed[kind]

    def lose_node(self, node: str) -> None:
        for group in self.by_id.values():
            if lost := [index for index, pool in group.bundles.items() if pool.node.id == node]:
                group.give_up(lost)
                group.state = "RESCHEDULING"
                self._queue(group)

    def remove(self, id_: int) -> list[Wish]:
        """Returns its members."""
        if not id_ or self.is_removed(id_):
            return []
        group = self.by_id[id_]
        creation, group.state = group.creation, "REMOVED"
        self._backlog.remove(group)
        self.unplaced.pop(group, None)
        self._named.pop((creation.namespace, creation.name), None)
        if not creation.detached:
            self.by_creator[creation.creator].remove(id_)
            if not self.by_creator[creation.creator]:
                del self.by_creator[creation.creator]
        group.give_up(list(group.claims))
        return list(group.members)

    def is_removed(self, id_: int) -> bool:
        return bool(id_) and (id_ not in self.by_id or self.by_id[id_].state == "REMOVED")

    def describe(self, _: int, query: ListGroups) -> list[tuple[CreateGroup, str, list[str], str]]:
        groups: Iterable[Group | None] = self.by_id.values()
        if query.group or query.name:
            groups = [self._named.get(query.name) if query.name else self.by_id.get(query.group)]
        return [(*group.summary(), self._progress(group)) for group in groups if group]

    def _progress(self, group: Group) -> str:
        """Ray's `scheduling_state`, which judges the bundles together only if they are strict."""
        if group.state in ("CREATED", "REMOVED"):
            return "FINISHED" if group.state == "CREATED" else group.state
        creation, nodes = group.creation, self._nodes.living
        if creation.strategy.startswith("STRICT"):
            feasible = bool(group.plan(nodes, _all_of))
        else:
            feasible = all(bundling.choices_of(creation, group.claims, nodes, _all_of).values())
        return "NO_RESOURCES" if feasible else "INFEASIBLE"

    def join(self, id_: int, member: Wish) -> None:
        if id_ in self.by_id:
            self.by_id[id_].members[member] = None

    def leave(self, id_: int, member: Wish) -> None:
        if id_ in self.by_id:
            self.by_id[id_].members.pop(member, None)

    def pools_for(self, shape: Shape) -> list[Pool]:
        group = self.by_id[shape.group]
        if shape.nodes.needs_every_bundle and group.state != "CREATED":
            return []
        bundles = group.bundles
        indices = sorted(bundles) if shape.bundle < 0 else bundles.keys() & {shape.bundle}
        return allowed([bundles[index] for index in indices], shape)


def _all_of(pool: Pool, name: str) -> int:
    return pool.total.get(name, 0)


def _room_once_tasks_end(pool: Pool, name: str) -> int:
    return _all_of(pool, name) - pool.held_for_long[name]
