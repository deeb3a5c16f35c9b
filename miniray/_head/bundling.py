"""Choosing a node for each bundle of a placement group."""

from __future__ import annotations

import collections
from collections.abc import Callable, Container, Iterable, Mapping, Sequence

from miniray._head.resources import Pool
from miniray._wire.labels import matches
from miniray._wire.messages import CreateGroup
from miniray._wire.quantities import Demand

Room = Callable[[Pool, str], int]  # how much of a resource a node can give
Plan = dict[int, Pool]


def plan(creation: CreateGroup, placed: Mapping[int, Pool], nodes: list[Pool], room: Room) -> Plan:
    """A node for each bundle that is not yet `placed`, or nothing if one has no place."""
    if not (label := creation.same_label):
        return _plan_on(creation, placed, nodes, room)
    values = [pool.node.labels.get(label) for pool in placed.values() or nodes]
    for value in dict.fromkeys(filter(None, values)):
        alike = [pool for pool in nodes if pool.node.labels.get(label) == value]
        if found := _plan_on(creation, placed, alike, room):
            return found
    return {}


def _plan_on(
    creation: CreateGroup, placed: Mapping[int, Pool], nodes: list[Pool], room: Room
) -> Plan:
    choices = choices_of(creation, placed, nodes, room)
    if creation.strategy in ("PACK", "STRICT_PACK"):
        whole = sum_of(creation.bundles[index] for index in choices)
        hosts = [
            pool
            for pool in nodes
            if all(pool in each for each in choices.values()) and _fits(whole, pool, room)
        ]
        if hosts:
            wanted = [pool for pool in hosts if pool.node.id == creation.preferred_node]
            host = max(wanted or hosts, key=lambda pool: _roominess(whole, pool, room))
            return dict.fromkeys(choices, host)
        if creation.strategy == "STRICT_PACK":
            return {}
    return _one_by_one(creation, choices, list(placed.values()), room)


def choices_of(
    creation: CreateGroup, placed: Container[int], nodes: list[Pool], room: Room
) -> dict[int, list[Pool]]:
    """For each bundle that is not yet `placed`, the nodes that could take it alone."""
    return {
        index: [
            pool for pool in nodes if _fits(bundle, pool, room) and _accepts(creation, index, pool)
        ]
        for index, bundle in enumerate(creation.bundles)
        if index not in placed
    }


def _one_by_one(
    creation: CreateGroup, choices: dict[int, list[Pool]], used: Sequence[Pool], room: Room
) -> Plan:
    """The bundles with the fewest choices go first, and of those the largest."""
    bundles, counts = creation.bundles, collections.Counter(used)
    promised = collections.Counter[tuple[Pool, str]]()
    sign = 1 if creation.strategy == "PACK" else -1
    result: Plan = {}

    def left(pool: Pool, name: str) -> int:
        return room(pool, name) - promised[pool, name]

    for index in sorted(choices, key=lambda i: (len(choices[i]), -sum(dict(bundles[i]).values()))):
        bundle = bundles[index]
        scores = {
            pool: (sign * counts[pool], _roominess(bundle, pool, left))
            for pool in choices[index]
            if _fits(bundle, pool, left)
            and not (counts[pool] and creation.strategy == "STRICT_SPREAD")
        }
        if not scores:
            return {}
        pool = result[index] = max(scores, key=scores.__getitem__)
        counts[pool] += 1
        promised.update({(pool, name): amount for name, amount in bundle})
    return result


def _accepts(creation: CreateGroup, index: int, pool: Pool) -> bool:
    return not creation.selectors or matches(creation.selectors[index], pool.node.labels)


def sum_of(bundles: Iterable[Demand]) -> Demand:
    total = collections.Counter[str]()
    for bundle in bundles:
        total.update(dict(bundle))
    return tuple(total.items())


def _fits(demand: Demand, pool: Pool, room: Room) -> bool:
    return all(room(pool, name) >= amount for name, amount in demand)


def _roominess(demand: Demand, pool: Pool, room: Room) -> float:
    return sum(1 - amount / room(pool, name) for name, amount in demand)
