"""Reserving resources in bundles, for the tasks and actors that are scheduled on them."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from miniray._api import control as _control
from miniray._api import objects as _objects
from miniray._api import ray_rules, selectors
from miniray._api import session as _session
from miniray._api.placing import Work, choose_nodes
from miniray._client.refs import ObjectRef
from miniray._client.scope import Scope
from miniray._wire import ids, messages
from miniray._wire.id_types import PlacementGroupID
from miniray._wire.labels import NODE_ID
from miniray._wire.messages import CreateGroup, Shape
from miniray._wire.quantities import amounts_of, check_quantity, check_request, demand_of
from miniray.exceptions import RaySystemError
from miniray.exceptions._warnings import refuse_as_ray, warn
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
        probe = _echo.options(scheduling_strategy=_OnceComplete(self))
        ref: ObjectRef[PlacementGroup] = probe.remote(self)
        return ref

    def wait(self, timeout_seconds: float = 30) -> bool:
        """Whether the resources were reserved within this time."""
        state = placement_group_table(self).get("state")
        if state == "REMOVED":
            refuse_as_ray(Exception(f"Placement group {self.id} does not exist."))
        if state in ("PENDING", "RESCHEDULING"):
            ready = self.ready()
            _objects.wait([ready], timeout=timeout_seconds)
            _control.cancel(ready)
        return bool(placement_group_table(self).get("state") == "CREATED")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PlacementGroup) and other.id == self.id

    def __hash__(self) -> int:
        return hash(self.id)

    def _number(self) -> int:
        number = _number_in_this_run(self)
        if number is None:
            raise ValueError(f"{self.id} does not belong to this run of miniray.")
        return number

    def _strategy(self, index: int, captures: bool | None) -> PlacementGroupSchedulingStrategy:
        return PlacementGroupSchedulingStrategy(self, index, captures)


class _OnceComplete(PlacementGroupSchedulingStrategy):
    def _place(self, shape: Shape, scope: Scope, work: Work) -> Shape:
        """A spread task never reuses a worker that was leased before the group lost a node."""
        shape, may_lose = super()._place(shape, scope, work), scope.client.settings.is_cluster
        return choose_nodes(shape, needs_every_bundle=True, spread=may_lose)


@_control.remote(num_cpus=0, max_retries=-1)
def _echo(group: PlacementGroup) -> PlacementGroup:
    return group


def placement_group(
    bundles: Sequence[Mapping[str, float]],
    strategy: str | None = None,
    name: str = "",
    lifetime: str | None = None,
    _soft_target_node_id: str | None = None,
    bundle_label_selector: list[dict[str, str]] | None = None,
    topology_strategy: dict[str, str] | None = None,
) -> PlacementGroup:
    """Ask for all of the bundles or none. It returns at once; see `ready` and `wait`."""
    _check_bundles(bundles)
    strategy, same_label = _strategies(strategy, topology_strategy)
    if lifetime not in (None, "detached"):
        raise ValueError(
            "Placement group `lifetime` argument must be either `None` or 'detached'."
            f" Got {lifetime!r}."
        )
    if not isinstance(name, str):
        refuse_as_ray(TypeError(f"A placement group's name must be a string, not {type(name)}."))
        name = str(name or "")
    ray_rules.check_text(name)
    if _soft_target_node_id and strategy != "STRICT_PACK":
        raise ValueError(
            f"_soft_target_node_id currently only works with STRICT_PACK, not with {strategy}."
        )
    if _soft_target_node_id and not re.fullmatch("[0-9a-f]{56}", str(_soft_target_node_id)):
        raise ValueError(f"Invalid hex ID of _soft_target_node_id: {_soft_target_node_id!r}.")
    bundle_selectors = selectors.parse_for_bundles(bundle_label_selector, len(bundles))
    scope = _session.scope()
    client = scope.client
    creation = CreateGroup(
        client.next_id(),
        scope.worker,
        [demand_of(bundle) for bundle in bundles],
        strategy,
        name,
        client.job.namespace,
        lifetime == "detached",
        bundle_selectors,
        str(_soft_target_node_id or ""),
        same_label,
    )
    if not client.ask_when_settled(creation):
        raise RaySystemError(
            f"Failed to create placement group because name '{name}' already exists."
        )
    specs = [{name: float(amount) for name, amount in bundle.items()} for bundle in bundles]
    return _handle(creation.group, specs)


def _strategies(strategy: object, topology: object) -> tuple[str, str]:
    """The strategy among nodes, and the label, if any, in which all those nodes must agree."""
    labels: dict[Any, Any] = {}
    if topology is not None:
        if strategy is not None:
            raise ValueError("`strategy` and `topology_strategy` cannot both be specified.")
        if not isinstance(topology, dict):
            raise ValueError(f"`topology_strategy` must be a dict, not {type(topology)}.")
        labels = dict(topology)
        strategy = labels.pop(NODE_ID, None)
    strategy = "PACK" if strategy is None else strategy
    if not isinstance(strategy, str) or strategy not in VALID_PLACEMENT_GROUP_STRATEGIES:
        raise ValueError(
            f"Invalid placement group strategy {strategy}."
            f" Supported strategies are: {sorted(VALID_PLACEMENT_GROUP_STRATEGIES)}."
        )
    if len(labels) > 1:
        raise ValueError(f"`topology_strategy` takes at most one topology label beside {NODE_ID}.")
    for label, packing in labels.items():
        if not label or not isinstance(label, str):
            raise ValueError(f"`topology_strategy` keys must be non-empty strings, not {label!r}.")
        if packing != "STRICT_PACK":
            raise ValueError(f"For {label!r}, only 'STRICT_PACK' is supported, not {packing!r}.")
    return strategy, next(iter(labels), "")


def _check_bundles(bundles: object) -> None:
    if not isinstance(bundles, list):
        raise ValueError(f"Placement group bundles must be a list, got {type(bundles)}.")
    if not bundles:
        raise ValueError(f"Bundles must be a non-empty list of resource dictionaries: {bundles!r}")
    for bundle in bundles:
        if not isinstance(bundle, dict) or not all(
            isinstance(name, str) and isinstance(amount, int | float)
            for name, amount in bundle.items()
        ):
            raise ValueError(
                f"Bundles must be a non-empty list of resource dictionaries: {bundle!r}"
            )
        for name, amount in bundle.items():
            check_quantity(name, amount)
            ray_rules.check_fraction(name, amount)
        check_request(bundle)
        if "bundle" in bundle:
            refuse_as_ray(RaySystemError("bundle is a system reserved resource."))
        if "object_store_memory" in bundle:
            text = "Setting 'object_store_memory' for bundles is deprecated: it reserves nothing."
            warn(text, DeprecationWarning)
        if not any(bundle.values()):
            raise ValueError(
                f"Bundles cannot be an empty dictionary or resources with only 0 values: {bundles}"
            )


def remove_placement_group(placement_group: PlacementGroup) -> None:
    """Free the group's resources. Its actors are killed, and its tasks fail."""
    if not isinstance(placement_group, PlacementGroup):
        raise TypeError(f"Expected a PlacementGroup, not {type(placement_group)}.")
    if number := _number_in_this_run(placement_group):
        _session.scope().client.ask(messages.RemoveGroup(number))


def get_placement_group(placement_group_name: str) -> PlacementGroup:
    """The group of this name, in the current namespace."""
    if not placement_group_name:
        raise ValueError("Please supply a non-empty value to get_placement_group")
    wanted = _session.scope().client.job.namespace, str(placement_group_name)
    for creation, *_ in _groups(name=wanted):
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
    number = _number_in_this_run(placement_group)
    return _describe(*found[0]) if number and (found := _groups(group=number)) else {}


def _describe(
    creation: CreateGroup, state: str, nodes: Sequence[str], progress: str
) -> dict[str, Any]:
    return {
        "placement_group_id": _handle(creation.group).id.hex(),
        "name": creation.name,
        "bundles": dict(enumerate(map(amounts_of, creation.bundles))),
        "bundles_to_node_id": dict(enumerate(nodes)),
        "strategy": creation.strategy,
        "state": state,
        "stats": {"scheduling_state": progress},
    }


def _groups(**query: Any) -> list[tuple[CreateGroup, str, Sequence[str], str]]:
    listed = _session.scope().client.ask(messages.ListGroups(**query))
    return [(CreateGroup(*fields), state, nodes, how) for fields, state, nodes, how in listed]


def _number_in_this_run(group: PlacementGroup) -> int | None:
    return ids.from_binary(group.id.binary(), _session.scope().client.settings.session)


def _handle(number: int, bundles: list[Bundle] | None = None) -> PlacementGroup:
    session = _session.scope().client.settings.session
    binary = ids.to_binary(number, session, PlacementGroupID.size())
    return PlacementGroup(PlacementGroupID(binary), bundles)
