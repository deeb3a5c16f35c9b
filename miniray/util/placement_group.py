"""Reserving resources in bundles, for the tasks and actors that are scheduled on them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from miniray._api import control as _control
from miniray._api import objects as _objects
from miniray._api import session as _session
from miniray._client.refs import ObjectRef
from miniray._wire import ids, messages
from miniray._wire.id_types import PlacementGroupID
from miniray._wire.messages import CreateGroup
from miniray._wire.quantities import RESOURCE_UNIT, Demand, demand_of, quantity_problem
from miniray.exceptions import RaySystemError
from miniray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

Bundle = dict[str, float]

VALID_PLACEMENT_GROUP_STRATEGIES = {"PACK", "SPREAD", "STRICT_PACK", "STRICT_SPREAD"}


class PlacementGroup:
    """A handle to a placement group."""

    def __init__(self, id: PlacementGroupID, bundle_cache: list[Bundle] | None = None) -> None:
        self.id = id
        self.bundle_cache = bundle_cache

    @staticmethod
    def empty() -> PlacementGroup:
        return PlacementGroup(PlacementGroupID.nil())

    @property
    def is_empty(self) -> bool:
        return self.id.is_nil()

    @property
    def bundle_specs(self) -> list[Bundle]:
        if self.bundle_cache is None:
            self.bundle_cache = list(placement_group_table(self)["bundles"].values())
        return self.bundle_cache

    @property
    def bundle_count(self) -> int:
        return len(self.bundle_specs)

    def ready(self) -> ObjectRef[PlacementGroup]:
        """A ref that is ready once the resources are reserved."""
        probe = _echo.options(scheduling_strategy=PlacementGroupSchedulingStrategy(self))
        ref: ObjectRef[PlacementGroup] = probe.remote(self)
        return ref

    def wait(self, timeout_seconds: float = 30) -> bool:
        """Whether the resources were reserved within this time."""
        if placement_group_table(self)["state"] == "PENDING":
            ready = self.ready()
            _objects.wait([ready], timeout=timeout_seconds)
            _control.cancel(ready)
        return bool(placement_group_table(self)["state"] == "CREATED")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PlacementGroup) and other.id == self.id

    def __hash__(self) -> int:
        return hash(self.id)

    def _number(self) -> int:
        number = ids.from_binary(self.id.binary(), _session.scope().client.settings.session)
        if number is None:
            raise ValueError(f"{self.id} does not belong to this run of miniray.")
        return number

    def _strategy(self, index: int, captures: bool | None) -> PlacementGroupSchedulingStrategy:
        return PlacementGroupSchedulingStrategy(self, index, captures)

    def _check_fits(self, demand: Demand, index: int) -> None:
        if not -1 <= index < self.bundle_count:
            raise ValueError(
                f"placement group bundle index {index} is invalid. Valid placement group"
                f" indexes: 0-{self.bundle_count - 1}"
            )
        bundles = self.bundle_specs if index < 0 else [self.bundle_specs[index]]
        for bundle in map(dict, map(demand_of, bundles)):
            if all(bundle.get(name, 0) >= amount for name, amount in demand):
                return
        raise ValueError(
            f"Cannot schedule with the placement group because the resource request"
            f" {_bundle_of(demand)} cannot fit into any bundles for the placement group, {bundles}."
        )


@_control.remote(num_cpus=0)
def _echo(group: PlacementGroup) -> PlacementGroup:
    return group


def placement_group(
    bundles: Sequence[Mapping[str, float]],
    strategy: str = "PACK",
    name: str = "",
    lifetime: str | None = None,
) -> PlacementGroup:
    """Ask for all of the bundles or none. It returns at once; see `ready` and `wait`."""
    _check_bundles(bundles)
    if strategy not in VALID_PLACEMENT_GROUP_STRATEGIES:
        raise ValueError(
            f"Invalid placement group strategy {strategy}."
            f" Supported strategies are: {sorted(VALID_PLACEMENT_GROUP_STRATEGIES)}."
        )
    if lifetime not in (None, "detached"):
        raise ValueError(f"Placement group `lifetime` must be None or 'detached', not {lifetime!r}")
    scope = _session.scope()
    client = scope.client
    creation = CreateGroup(
        client.next_id(),
        scope.worker,
        [demand_of(bundle) for bundle in bundles],
        strategy,
        name,
        client.settings.namespace,
        lifetime == "detached",
    )
    if not client.ask_when_settled(creation):
        raise RaySystemError(f"Failed to create placement group: name '{name}' already exists.")
    return _handle(creation.group, [_bundle_of(demand) for demand in creation.bundles])


def _check_bundles(bundles: object) -> None:
    if not isinstance(bundles, list) or not bundles:
        raise ValueError(f"Bundles must be a non-empty list of resource dictionaries: {bundles!r}")
    for bundle in bundles:
        if not isinstance(bundle, dict) or not all(
            isinstance(name, str) and isinstance(amount, int | float)
            for name, amount in bundle.items()
        ):
            raise ValueError(f"Bundles must be a list of resource dictionaries, not of {bundle!r}")
        for name, amount in bundle.items():
            if problem := quantity_problem(name, amount):
                raise ValueError(problem)
        if not any(bundle.values()):
            raise ValueError(
                f"Bundles cannot be an empty dictionary or resources with only 0 values: {bundles}"
            )


def remove_placement_group(placement_group: PlacementGroup) -> None:
    """Free the group's resources. Its actors are killed, and its tasks fail."""
    _session.scope().client.ask(messages.RemoveGroup(placement_group._number()))


def get_placement_group(placement_group_name: str) -> PlacementGroup:
    """The group of this name, in the current namespace."""
    if not placement_group_name:
        raise ValueError("Please supply a non-empty value to get_placement_group")
    wanted = _session.scope().client.settings.namespace, placement_group_name
    for creation, _ in _groups(name=wanted):
        return _handle(creation.group)
    raise ValueError(f"Failed to look up placement group with name: {placement_group_name}")


def get_current_placement_group() -> PlacementGroup | None:
    """The group in which this task or actor runs."""
    grant = _session.scope().grant
    return _handle(grant.shape.group) if grant and grant.shape.group else None


def placement_group_table(placement_group: PlacementGroup | None = None) -> dict[str, Any]:
    """A description of one group, or of every group by its id in hex."""
    if placement_group is None:
        return {row["placement_group_id"]: row for row in (_describe(*each) for each in _groups())}
    number = ids.from_binary(placement_group.id.binary(), _session.scope().client.settings.session)
    return _describe(*found[0]) if number and (found := _groups(group=number)) else {}


def _describe(creation: CreateGroup, state: str) -> dict[str, Any]:
    node = ids.node_binary(_session.scope().client.settings.session).hex()
    indices = range(len(creation.bundles))
    return {
        "placement_group_id": _handle(creation.group).id.hex(),
        "name": creation.name,
        "bundles": dict(enumerate(map(_bundle_of, creation.bundles))),
        "bundles_to_node_id": dict.fromkeys(indices, node if state == "CREATED" else ""),
        "strategy": creation.strategy,
        "state": state,
        "stats": {"scheduling_state": "FINISHED" if state == "CREATED" else state},
    }


def _groups(**query: Any) -> list[tuple[CreateGroup, str]]:
    listed = _session.scope().client.ask(messages.ListGroups(**query))
    return [(CreateGroup(*fields), state) for fields, state in listed]


def _handle(number: int, bundles: list[Bundle] | None = None) -> PlacementGroup:
    session = _session.scope().client.settings.session
    binary = ids.to_binary(number, session, PlacementGroupID.size())
    return PlacementGroup(PlacementGroupID(binary), bundles)


def _bundle_of(demand: Demand) -> Bundle:
    return {name: amount / RESOURCE_UNIT for name, amount in demand}
