"""The calls that an optimizer has under way, to actors that may fail and be replaced."""

from collections.abc import Iterator
from enum import Enum, auto
from time import monotonic
from types import ModuleType
from typing import Any, NamedTuple

from rl.supervision.supervisor import Supervisor

_SECONDS_BETWEEN_LOOKS_FOR_A_HANG = 0.25


class Kind(Enum):
    SAMPLE = auto()
    REPLAY = auto()
    ADD = auto()
    # Returns nothing, and is kept so that its error is noticed.
    NOTICE = auto()


class _Flight(NamedTuple):
    kind: Kind
    actor: Any
    detail: Any  # a SAMPLE's ref of its batch, or an ADD's number of rows


class InFlight:
    """An actor counts as hung when it has calls under way and ends none within the timeout."""

    def __init__(
        self, api: ModuleType, workers: Supervisor, shards: Supervisor | None = None
    ) -> None:
        self._api, self._workers, self._shards = api, workers, shards
        self._flights: dict[Any, _Flight] = {}
        self._silent_since: dict[Any, float] = {}

    def add(self, ref: Any, kind: Kind, actor: Any, detail: Any = None) -> None:
        self._flights[ref] = _Flight(kind, actor, detail)

    def of(self, *kinds: Kind, among: list[Any] | None = None) -> list[Any]:
        """The refs of the calls of these kinds."""
        flights = self._flights
        if among is None:
            return [ref for ref, flight in flights.items() if flight.kind in kinds]
        return [ref for ref in among if ref in flights and flights[ref].kind in kinds]

    def actors(self, kind: Kind) -> list[Any]:
        return [flight.actor for flight in self._flights.values() if flight.kind is kind]

    def poll(self, awaited: list[Any], how_many: int = 1) -> list[Any]:
        """Wait a while for `how_many` of `awaited`, deal with hangs, and return all ended calls."""
        api = self._api
        api.wait(awaited, num_returns=how_many, timeout=_SECONDS_BETWEEN_LOOKS_FOR_A_HANG)
        now, refs = monotonic(), list(self._flights)
        ready, unready = api.wait(refs, num_returns=len(refs), timeout=0)
        if (timeout := self._workers.timeout) is not None:
            silent = {self._flights[ref].actor for ref in unready}
            silent -= {self._flights[ref].actor for ref in ready}
            self._silent_since = {actor: self._silent_since.get(actor, now) for actor in silent}
            for actor in [a for a, since in self._silent_since.items() if now - since > timeout]:
                self._replace(actor, self._supervisor_of(actor).hang(actor))
        return list(ready)

    def take(self, refs: list[Any]) -> Iterator[tuple[_Flight, Any]]:
        """Ended calls with their results, except those whose actor has failed.

        A call whose argument was lost, with the node that held it, has that error as its result.
        """
        exceptions = self._api.exceptions
        try:
            results = self._api.get(refs) if refs else []
        except exceptions.RayError:
            results = None
        if results is not None:
            yield from zip([self._flights.pop(ref) for ref in refs], results, strict=True)
            return
        for ref in refs:
            if (flight := self._flights.get(ref)) is None:
                continue
            try:
                result = self._api.get(ref)
            except exceptions.RayError as error:
                result = error
                is_lost = isinstance(getattr(error, "cause", error), exceptions.ObjectLostError)
                if not (is_lost and self._workers.tolerant):
                    # A shard runs no code of the user's: what it raises, a new one would too.
                    is_shard = self._supervisor_of(flight.actor) is self._shards
                    if is_shard and isinstance(error, exceptions.RayTaskError):
                        raise
                    self._replace(flight.actor, error)
                    continue
            yield self._flights.pop(ref), result

    def forget_replaced(self) -> None:
        current = {*self._workers.actors, *(self._shards.actors if self._shards else ())}
        self._flights = {ref: f for ref, f in self._flights.items() if f.actor in current}

    def _supervisor_of(self, actor: Any) -> Supervisor:
        return self._shards if self._shards and actor in self._shards.actors else self._workers

    def _replace(self, actor: Any, error: Exception) -> None:
        self._supervisor_of(actor).replace(actor, error)
        self.forget_replaced()
