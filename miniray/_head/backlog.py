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

_FIRST_RESERVATION_SECONDS = 0.25
_RESERVATION_GROWTH = 4
_SIGNIFICANT_BITS = 5  # amounts that agree in these share a shelf, so there are few shelves


class Wish:
    """What waits for resources: a request for a worker, or a placement group."""

    def __init__(self, demand: Demand, depth: int) -> None:
        self.demand = demand
        self.depth = depth  # how deeply the work that asks is nested in other work
        self.serial = 0  # its place in the order of arrival
        self.shelves: list[tuple[Pool, str, int]] = []
        self.reservation_seconds = _FIRST_RESERVATION_SECONDS
        self.outlasted_by: set[Claim] = set()

    def describe(self) -> str:
        raise NotImplementedError

    def pools(self) -> list[Pool]:
        """The pools that could ever hold it."""
        raise NotImplementedError

    def take_from(self, pool: Pool) -> bool:
        raise NotImplementedError

    def __lt__(self, other: Wish) -> bool:
        """Deeper wishes go first: they finish the tasks that are blocked on them."""
        return (other.depth, self.serial) < (self.depth, other.serial)


class Backlog:
    def __init__(self, later: Later) -> None:
        """`later` sets a timer, and must call `serve` after the timer's action."""
        self.wishes: dict[Wish, None] = {}
        self._later = later
        self._serials = itertools.count(1)
        self._untried: list[Wish] = []
        # By pool, by resource, and by the least of it that the shelf's wishes ask for.
        self._shelves: dict[Pool, dict[str, dict[int, list[Wish]]]] = {}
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
        """Try these wishes again, because their pools have changed."""
        for wish in wishes:
            heapq.heappush(self._untried, wish)

    def first_in_line(self, pool: Pool, demand: Demand) -> Iterator[Wish]:
        """The first wishes that lack any of these resources.

        It gives two from each shelf, since the caller may have to pass over its own.
        """
        for name, _ in demand:
            for wishes in self._shelves.get(pool, {}).get(name, {}).values():
                yield from wishes[:2]

    def serve(self) -> None:
        while (grown := {p: p.grown for p in self._shelves if p.grown}) or self._untried:
            for pool in grown:
                pool.grown = set()
            self.reconsider(wish for wish, pool in self._reserved.items() if pool in grown)
            unmet: dict[Wish, None] = {}
            while wish := self._next(grown):
                self._unshelve(wish)
                if wish in self.wishes and wish not in unmet and not self._grant(wish, unmet):
                    unmet[wish] = None
            for wish in unmet:
                self._shelve(wish)

    def _next(self, grown: dict[Pool, set[str]]) -> Wish | None:
        fronts = [
            wishes[0]
            for pool, names in grown.items()
            for name in names
            for least, wishes in self._shelves.get(pool, {}).get(name, {}).items()
            if pool.spare(name) >= least
        ]
        first = min(fronts, default=None)
        if self._untried and (first is None or self._untried[0] < first):
            return heapq.heappop(self._untried)
        return first

    def _grant(self, wish: Wish, unmet: Iterable[Wish]) -> bool:
        for pool in wish.pools():
            if pool.reserved_for is None and not pool.lacking(wish.demand):
                others = [*self.first_in_line(pool, wish.demand), *itertools.islice(unmet, 1)]
                self._protect(pool, [each for each in others if _overtakes(wish, each, pool)])
            if wish.take_from(pool):
                self.remove(wish)
                return True
        return False

    def _protect(self, pool: Pool, overtaken: list[Wish]) -> None:
        hopeful = [
            each
            for each in overtaken
            if each not in self._reserved and not _beyond_tasks(each, pool)
        ]
        if hopeful:
            wish = min(hopeful, key=lambda each: each.serial)
            pool.reserve(wish, wish.demand)
            self._reserved[wish] = pool
            serial = wish.serial
            self._later(wish.reservation_seconds, lambda: self._lapse(wish, serial))

    def _lapse(self, wish: Wish, serial: int) -> None:
        if wish.serial == serial and (pool := self._reserved.pop(wish, None)):
            pool.reserve(None, ())
            wish.outlasted_by = {claim for claim in pool.claims if not claim.lasting}
            wish.reservation_seconds *= _RESERVATION_GROWTH

    def _shelve(self, wish: Wish) -> None:
        amounts = dict(wish.demand)
        for pool in wish.pools():
            # With nothing lacking, a reservation has just ended, or a group's shares of GPUs do
            # not fit the devices.
            name = (
                _beyond_tasks(wish, pool)
                or pool.lacking(wish.demand, wish)
                or sorted(pool.grown & amounts.keys())
                or ["GPU"]
            )[0]
            dropped = max(0, amounts[name].bit_length() - _SIGNIFICANT_BITS)
            least = amounts[name] >> dropped << dropped
            shelves = self._shelves.setdefault(pool, {}).setdefault(name, {})
            bisect.insort(shelves.setdefault(least, []), wish)
            wish.shelves.append((pool, name, least))

    def _unshelve(self, wish: Wish) -> None:
        while wish.shelves:
            pool, name, least = wish.shelves.pop()
            shelves = self._shelves[pool][name]
            del shelves[least][bisect.bisect_left(shelves[least], wish)]
            if not shelves[least]:
                del shelves[least]
            if not shelves:
                del self._shelves[pool][name]
            if not self._shelves[pool]:
                del self._shelves[pool]


def _overtakes(wish: Wish, other: Wish, pool: Pool) -> bool:
    """False if `other` would fit too: then it has merely lost its turn to a deeper wish."""
    if other.serial > wish.serial or pool not in other.pools():
        return False
    return bool(dict(wish.demand).keys() & dict(other.demand) and pool.lacking(other.demand))


def _beyond_tasks(wish: Wish, pool: Pool) -> list[str]:
    """What it would still lack if every running task ended, other than those known to be long."""
    long = [claim for claim in wish.outlasted_by if claim in pool.claims]
    return [
        name
        for name, amount in wish.demand
        if pool.total[name] - pool.held_for_long[name] - sum(each.holding(name) for each in long)
        < amount
    ]
