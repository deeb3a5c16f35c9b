"""The nodes, each a pool of resources, and the order in which work tries them."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Iterable

from miniray._head.resources import Pool
from miniray._wire.deaths import Death
from miniray._wire.labels import ANY_NODE, matches
from miniray._wire.messages import NodeSpec, Shape
from miniray._wire.quantities import RESOURCE_UNIT, amounts_of

_SPREAD_THRESHOLD = 0.5  # as on Ray, a node that is less busy than this counts as idle
_COUNTED_AS_LOAD = "CPU", "memory"


class Nodes:
    def __init__(self, head: NodeSpec) -> None:
        self.by_id: dict[str, Pool] = {}  # including those that have been removed
        self.living: list[Pool] = []
        self.deaths: dict[str, Death] = {}
        self.cpus = 0
        self._turns = itertools.count(1)
        # Work that takes no resources has turns of its own, so that it skews nobody else's.
        self._last_turn: dict[tuple[str, bool], int] = {}
        self.head = self.add(head)

    def add(self, node: NodeSpec) -> Pool:
        resources = node.resources
        total = tuple((name, round(amount * RESOURCE_UNIT)) for name, amount in resources.items())
        devices = dict.fromkeys(range(int(resources.get("GPU", 0))), RESOURCE_UNIT)
        pool = self.by_id[node.id] = Pool(total, devices, node)
        self.living.append(pool)
        self.cpus += int(resources.get("CPU", 0))
        return pool

    def remove(self, id_: str, death: Death) -> None:
        pool = self.by_id[id_]
        self.living.remove(pool)
        self.deaths[id_] = death
        self.cpus -= int(pool.node.resources.get("CPU", 0))

    def is_alive(self, id_: str) -> bool:
        return id_ in self.by_id and id_ not in self.deaths

    def pools_for(self, shape: Shape, home: str) -> list[Pool]:
        """The pools that could ever hold the shape, best first. `home` is the asker's node."""
        pools = allowed(self.living, shape)
        if len(pools) > 1:
            pools.sort(key=lambda pool: self._rank(pool, shape, home))
        return pools

    def note_choice(self, pool: Pool, shape: Shape) -> None:
        if shape.nodes.spread and not shape.group:
            self._last_turn[pool.node.id, bool(shape.demand)] = next(self._turns)

    def _rank(self, pool: Pool, shape: Shape, home: str) -> tuple[float, ...]:
        choice, node = shape.nodes, pool.node
        fallback = [matches(each, node.labels) for each in choice.selectors].index(True)
        suits = fallback, not matches(choice.preferred, node.labels)
        wastes_a_gpu = "GPU" in pool.total and "GPU" not in dict(shape.demand)
        if choice.spread:
            last_turn = self._last_turn.get((node.id, bool(shape.demand)), 0)
            return *suits, choice.spares_gpus and wastes_a_gpu, last_turn, node.id != home
        return *suits, wastes_a_gpu, _load(pool), node.id != home

    def available(self) -> dict[str, float]:
        free = collections.Counter[str]()
        for pool in self.living:
            free.update(+collections.Counter(pool.free))
        return amounts_of(tuple(free.items()))

    def describe(self, *_: object) -> list[tuple[NodeSpec, dict[str, float], Death | None]]:
        return [(pool.node, _free(pool), self.deaths.get(id_)) for id_, pool in self.by_id.items()]


def allowed(pools: Iterable[Pool], shape: Shape) -> list[Pool]:
    """The pools that are large enough, and on a node that the shape accepts."""
    large = [pool for pool in pools if pool.could_ever_fit(shape.demand)]
    choice = shape.nodes
    if choice == ANY_NODE:
        return large
    if choice.needs_a_cpu:
        large = [pool for pool in large if "CPU" in pool.node.resources]
    suitable = [
        pool for pool in large if any(matches(each, pool.node.labels) for each in choice.selectors)
    ]
    return [pool for pool in suitable if pool.node.id == choice.favourite] or suitable


def _free(pool: Pool) -> dict[str, float]:
    return amounts_of(tuple(item for item in pool.free.items() if item[1] > 0))


def _load(pool: Pool) -> float:
    shares = [1 - pool.free[n] / pool.total[n] for n in _COUNTED_AS_LOAD if n in pool.total]
    load = max(shares, default=0.0)
    return load if load >= _SPREAD_THRESHOLD else 0.0
