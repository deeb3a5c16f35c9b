"""Counting resources: of a node, or of one bundle of a placement group."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Sequence
from typing import Protocol

from miniray._wire.messages import NodeSpec
from miniray._wire.quantities import RESOURCE_UNIT, Demand


class Claimant(Protocol):
    def describe(self) -> str: ...


class Pool:
    def __init__(self, total: Demand, devices: dict[int, int], node: NodeSpec) -> None:
        """`devices` gives the share of each GPU that the pool owns."""
        self.node = node
        self.total = dict(total)
        self.free = dict(total)
        self.devices = dict(devices)
        self.claims: set[Claim] = set()
        self.held_for_long = collections.Counter[str]()  # by actors and groups
        self.grown: set[str] = set()  # what has come free since those who wait last looked
        self.refills = 0  # counts the times that something has come free
        self._reserved: dict[str, int] = {}
        self.reserved_for: object = None

    def reserve(self, claimant: object, demand: Demand) -> None:
        """Until the next reservation, others get only what is free beyond `demand`."""
        self.grown.update(self._reserved)
        self.refills += 1
        self.reserved_for, self._reserved = claimant, dict(demand)

    def spare(self, name: str, claimant: object = None) -> int:
        kept = 0 if claimant is self.reserved_for else self._reserved.get(name, 0)
        return self.free.get(name, 0) - kept

    def could_ever_fit(self, demand: Demand) -> bool:
        return all(self.total.get(name, 0) >= amount for name, amount in demand)

    def lacking(self, demand: Demand, claimant: object = None) -> list[str]:
        short = [name for name, amount in demand if self.spare(name, claimant) < amount]
        if "GPU" not in short and self._pick_devices(dict(demand).get("GPU", 0)) is None:
            short.append("GPU")
        return short

    def claim(self, demand: Demand, claimant: Claimant, lasting: bool) -> Claim | None:
        """A claim is `lasting` unless it ends with a task."""
        if self.lacking(demand, claimant):
            return None
        devices = self._pick_devices(dict(demand).get("GPU", 0)) or {}
        self.adjust(demand, devices, -1)
        return Claim(self, claimant, demand, devices, lasting)

    def adjust(self, demand: Iterable[tuple[str, int]], devices: dict[int, int], sign: int) -> None:
        for name, amount in demand:
            self.free[name] += sign * amount
            if sign > 0:
                self.grown.add(name)
                self.refills += 1
        for device, share in devices.items():
            self.devices[device] += sign * share

    def _pick_devices(self, amount: int) -> dict[int, int] | None:
        """Whole GPUs are exclusive; a fraction goes on the fullest device that it fits."""
        if amount == 0:
            return {}
        share, count = min(amount, RESOURCE_UNIT), -(-amount // RESOURCE_UNIT)
        fitting = sorted((free, device) for device, free in self.devices.items() if free >= share)
        return {device: share for _, device in fitting[:count]} if len(fitting) >= count else None


class Claim:
    def __init__(
        self, pool: Pool, claimant: Claimant, demand: Demand, devices: dict[int, int], lasting: bool
    ) -> None:
        pool.claims.add(self)
        pool.held_for_long.update(dict(demand) if lasting else {})
        self.pool = pool
        self.claimant = claimant
        self.lasting = lasting
        self.demand = demand
        self.devices = devices
        self.lending = False

    def lend_cpus(self, lending: bool) -> None:
        """Taking them back never waits, so for a while the pool may be overdrawn."""
        if lending != self.lending:
            self.lending = lending
            cpus = [item for item in self.demand if item[0] == "CPU"]
            self.pool.adjust(cpus, {}, 1 if lending else -1)

    def holding(self, name: str) -> int:
        return 0 if name == "CPU" and self.lending else dict(self.demand).get(name, 0)

    def release(self) -> None:
        self.lend_cpus(False)
        self.pool.claims.remove(self)
        self.pool.held_for_long.subtract(dict(self.demand) if self.lasting else {})
        self.pool.adjust(self.demand, self.devices, 1)


def claim_together(wanted: Sequence[tuple[Pool, Demand]], claimant: Claimant) -> list[Claim]:
    """Lasting claims: all of them or none."""
    claims: list[Claim] = []
    grown = {pool: set(pool.grown) for pool in {pool for pool, _ in wanted}}
    for pool, demand in wanted:
        if claim := pool.claim(demand, claimant, lasting=True):
            claims.append(claim)
            continue
        for claim in claims:
            claim.release()
        for each, names in grown.items():
            each.grown = names
        return []
    return claims
