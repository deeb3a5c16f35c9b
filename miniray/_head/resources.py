"""Counting resources: of the machine, or of one bundle of a placement group."""

from __future__ import annotations

from collections.abc import Iterable

from miniray._wire.quantities import RESOURCE_UNIT, Demand


class Pool:
    def __init__(self, total: Demand, devices: dict[int, int]) -> None:
        """`devices` gives the share of each GPU that the pool owns."""
        self.total = dict(total)
        self.free = dict(total)
        self.devices = dict(devices)

    def could_ever_fit(self, demand: Demand) -> bool:
        return all(self.total.get(name, 0) >= amount for name, amount in demand)

    def lacking(self, demand: Demand) -> set[str]:
        short = {name for name, amount in demand if self.free.get(name, 0) < amount}
        if self._pick_devices(dict(demand).get("GPU", 0)) is None:
            short.add("GPU")
        return short

    def claim(self, demand: Demand) -> Claim | None:
        if self.lacking(demand):
            return None
        devices = self._pick_devices(dict(demand).get("GPU", 0)) or {}
        self.adjust(demand, devices, -1)
        return Claim(self, demand, devices)

    def adjust(self, demand: Iterable[tuple[str, int]], devices: dict[int, int], sign: int) -> None:
        for name, amount in demand:
            self.free[name] += sign * amount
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
    def __init__(self, pool: Pool, demand: Demand, devices: dict[int, int]) -> None:
        self.pool = pool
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
        self.pool.adjust(self.demand, self.devices, 1)
