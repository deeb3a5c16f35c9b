"""Those who wait for resources, and whose turn it is.

A wish that does not fit is shelved under a resource that it lacks, and is looked at again only
when enough of that has come free. So waiting costs nothing, however many wait.

A wish that fits need not wait behind one that does not. But then small tasks could overtake a
large wish for ever. So when one is about to, the pool is reserved for the older wish, provided
that the end of the running tasks would make room for it. A reservation lapses, since a task may
never end, and is made again, for longer, once the tasks that outlasted it are no obstacle.
"""

from __future__ import annotations

import bisect
import heapq
import itertools
from collections.abc import Callable, Iterable, Iterator

from miniray._head.resources import Claim, Pool
from miniray._wire.quantities import Demand

Later = Callable[[float, Callable[[], None]], None]
Shelf = tuple[str, int]  # a resource, and the least of it that its wishes ask for

_FIRST_RESERVATION_SECONDS = 0.25
_RESERVATION_GROWTH = 4
_SIGNIFICANT_BITS = 5  # amounts that agree in these share a shelf, so there are few shelves


class Wish:
    """Of a worker's request or of a placement group."""

    def __init__(self, demand: Demand, depth: int) -> None:
        self.demand = demand
        self.depth = depth
        self.serial = 0
        self.shelves: list[tuple[Pool, Shelf]] = []
        self.reservation_seconds = _FIRST_RESERVATION_SECONDS
        self.outlasted_by: set[Claim] = set()

    def describe(self) -> str:
        raise NotImplementedError

    def pools(self) -> list[Pool]:
        """Those that could ever hold it."""
        raise NotImplementedError

    def take_from(self, pool: Pool) -> bool:
        raise NotImplementedError

    def __lt__(self, other: Wish) -> bool:
        """Deeper wishes go first: they finish the tasks that are blocked on them."""
        return (other.depth, self.serial) < (self.depth, other.serial)


class Backlog:
    def __init__(self, later: Later) -> None:
        """After an action of `later`, `serve` must be called."""
        self.wishes: dict[Wish, None] = {}
        self._later = later
        self._serials = itertools.count(1)
        self._untried: list[Wish] = []
        self._shelves: dict[Pool, dict[Shelf, list[Wish]]] = {}
        self._reserved: dict[Wish, Pool] = {}

    def add(self, wish: Wish) -> None:
        wish.serial = next(self._serials)
        self.wishes[wish] = None
        heapq.heappush(self._untried, wish)

    def remove(self, wish: Wish) -> None:
        self.wishes.pop(wish, None)
        self._unshelve(wish)
        if pool := self._reserved.pop(wish, None):
            pool.reserve(None, ())

    def reconsider(self, wishes: Iterable[Wish]) -> None:
        """Their pools have changed."""
        for wish in wishes:
            heapq.heappush(self._untried, wish)

    def first_in_line(self, pool: Pool) -> Iterator[Wish]:
        """Two of each shelf, so that one is somebody else's."""
        for wishes in self._shelves.get(pool, {}).values():
            yield from wishes[:2]

    def serve(self) -> None:
        while (grown := [pool for pool in self._shelves if pool.grown]) or self._untried:
            for pool in grown:
                pool.grown = False
            self.reconsider(wish for wish, pool in self._reserved.items() if pool in grown)
            unmet: dict[Wish, None] = {}
            while wish := self._next(grown):
                self._unshelve(wish)
                if wish in self.wishes and wish not in unmet and not self._grant(wish, unmet):
                    unmet[wish] = None
            for wish in unmet:
                self._shelve(wish)

    def _next(self, grown: list[Pool]) -> Wish | None:
        fronts = [
            wishes[0]
            for pool in grown
            for (name, least), wishes in self._shelves.get(pool, {}).items()
            if pool.spare(name) >= least
        ]
        first = min(fronts, default=None)
        if self._untried and (first is None or self._untried[0] < first):
            return heapq.heappop(self._untried)
        return first

    def _grant(self, wish: Wish, unmet: Iterable[Wish]) -> bool:
        for pool in wish.pools():
            if pool.reserved_for is None and not pool.lacking(wish.demand):
                others = [*self.first_in_line(pool), *itertools.islice(unmet, 1)]
                self._protect(pool, [each for each in others if _overtakes(wish, each, pool)])
            if wish.take_from(pool):
                self.remove(wish)
                return True
        return False

    def _protect(self, pool: Pool, overtaken: list[Wish]) -> None:
        hopeful = [each for each in overtaken if each not in self._reserved and _near(each, pool)]
        if hopeful:
            wish = min(hopeful, key=lambda each: each.serial)
            pool.reserve(wish, wish.demand)
            self._reserved[wish] = pool
            serial = wish.serial
            self._later(wish.reservation_seconds, lambda: self._lapse(wish, serial))

    def _lapse(self, wish: Wish, serial: int) -> None:
        if wish.serial == serial and (pool := self._reserved.pop(wish, None)):
            pool.reserve(None, ())
            wish.outlasted_by = set(pool.claims)
            wish.reservation_seconds *= _RESERVATION_GROWTH

    def _shelve(self, wish: Wish) -> None:
        for pool in wish.pools():
            # With nothing lacking, a group's shares did not fit the GPUs, or room has just come.
            amounts = dict(wish.demand)
            name = (pool.lacking(wish.demand, wish) or sorted(amounts, key="GPU".__ne__))[0]
            dropped = max(0, amounts[name].bit_length() - _SIGNIFICANT_BITS)
            shelf = name, amounts[name] >> dropped << dropped
            bisect.insort(self._shelves.setdefault(pool, {}).setdefault(shelf, []), wish)
            wish.shelves.append((pool, shelf))

    def _unshelve(self, wish: Wish) -> None:
        while wish.shelves:
            pool, shelf = wish.shelves.pop()
            shelves = self._shelves[pool]
            del shelves[shelf][bisect.bisect_left(shelves[shelf], wish)]
            if not shelves[shelf]:
                del shelves[shelf]
            if not shelves:
                del self._shelves[pool]


def _overtakes(wish: Wish, other: Wish, pool: Pool) -> bool:
    contested = dict(wish.demand).keys() & dict(other.demand)
    return other.serial < wish.serial and bool(contested) and pool in other.pools()


def _near(wish: Wish, pool: Pool) -> bool:
    """Whether it lacks only what running tasks hold, other than those known to be long."""
    brief = [each for each in pool.claims if not each.lasting and each not in wish.outlasted_by]
    return all(
        pool.free[name] + sum(claim.holding(name) for claim in brief) >= amount
        for name, amount in wish.demand
    )
