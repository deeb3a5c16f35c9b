"""From the options of a task or an actor to the shape of the worker that it needs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from miniray._api import ray_rules, selectors
from miniray._api.options import Options, value_or
from miniray._client.scope import Scope
from miniray._hooks import runtime_env as _runtime_env
from miniray._wire.labels import ANY_NODE, NODE_ID
from miniray._wire.messages import CreateGroup, ListGroups, Shape
from miniray._wire.quantities import RESOURCE_UNIT, Demand, amounts_of, check_request, demand_of
from miniray.exceptions._warnings import follows_ray, refuse_as_ray, warn

_ONE_CPU = ("CPU", RESOURCE_UNIT)
_OLD_GROUP_OPTIONS = {
    "placement_group": ("default",),
    "placement_group_bundle_index": (-1,),
    "placement_group_capture_child_tasks": (None, False),
}
INDEX_WITHOUT_GROUP = "If placement group is not set, the value of bundle index must be -1."


class Work(NamedTuple):
    """A task or an actor that is being placed."""

    label: str
    starts_on_a_cpu: bool = False  # Ray starts a default actor only where there is one


class Strategy:
    """A scheduling strategy other than the two that are named by strings."""

    def _place(self, shape: Shape, scope: Scope, work: Work) -> Shape:
        raise NotImplementedError


def shape_of_task(scope: Scope, options: Options, label: str) -> Shape:
    return _shape_of(scope, options, Work(label))


def shape_of_actor(scope: Scope, options: Options, label: str) -> Shape:
    """An actor holds one CPU by default if it asks for anything but memory, and otherwise none."""
    asks = options.get("resources") or any(
        options.get(name) is not None for name in ("num_cpus", "num_gpus", "accelerator_type")
    )
    shape = _shape_of(scope, options, Work(label, starts_on_a_cpu=not asks))
    if scope.client.settings.is_cluster and not shape.group:
        scattered = not shape.demand and shape.nodes == ANY_NODE  # Ray picks a node at random
        if scattered:
            shape = choose_nodes(shape, spread=True, spares_gpus=not asks)
        return choose_nodes(shape, needs_a_cpu=not asks)
    if asks or shape.group or "CPU" in scope.client.node.resources:
        return shape
    return _wait_for_a_cpu(shape, label, "node")


def _shape_of(scope: Scope, options: Options, work: Work) -> Shape:
    inherited = scope.inherited
    runtime_env = _runtime_env.merge(inherited.runtime_env, options.get("runtime_env", {}))
    shape = Shape(_demand(options, 0 if work.starts_on_a_cpu else 1), runtime_env, 0, -1, False)
    strategy = options.get("scheduling_strategy")
    if options.get("label_selector") or options.get("fallback_strategy"):
        shape = _select_nodes(shape, options)
    if strategy == "SPREAD" and scope.client.settings.is_cluster:
        shape = choose_nodes(shape, spread=True)
    group = options.get("placement_group", "default")
    index = options.get("placement_group_bundle_index", -1)
    if not hasattr(strategy, "placement_group"):
        for name, unset in _OLD_GROUP_OPTIONS.items():
            if name in options and options[name] not in unset:
                text = "Use scheduling_strategy=PlacementGroupSchedulingStrategy(...) instead."
                warn(f"{name} parameter is deprecated. {text}", DeprecationWarning)
    if group not in ("default", None):
        strategy = group._strategy(index, options.get("placement_group_capture_child_tasks"))
    if isinstance(strategy, Strategy):
        return strategy._place(shape, scope, work)
    if strategy is None and inherited.group and group == "default":
        shape = shape._replace(group=inherited.group, captures_children=True)
        return fit_in_group(shape, _inherited_bundles(scope), work, named=False)
    if strategy is None and index != -1:
        refuse_as_ray(ValueError(INDEX_WITHOUT_GROUP))
    return shape


def choose_nodes(shape: Shape, **choice: Any) -> Shape:
    return shape._replace(nodes=shape.nodes._replace(**choice))


def _select_nodes(shape: Shape, options: Options) -> Shape:
    """A node that is named by its id will never be added, so nothing waits for it."""
    first = selectors.parse(options.get("label_selector"))
    every = first, *selectors.parse_fallbacks(options.get("fallback_strategy"))
    named = all(any(key == NODE_ID and wanted for key, wanted, _ in each) for each in every)
    return choose_nodes(shape, selectors=every, fails_without_a_node=named)


def _demand(options: Options, default_cpus: int) -> Demand:
    resources = {
        "CPU": value_or(options, "num_cpus", default_cpus),
        "GPU": value_or(options, "num_gpus", 0),
        "memory": int(value_or(options, "memory", 0)),
    }
    if custom := options.get("resources"):
        ray_rules.check_resources(custom)
        resources.update(custom)
    if accelerator := options.get("accelerator_type"):
        resources[f"accelerator_type:{accelerator}"] = 0.001
    check_request(resources)
    return demand_of(resources)


_last_inherited: tuple[tuple[bytes, int], Sequence[Demand]] = (b"", 0), ()


def _inherited_bundles(scope: Scope) -> Sequence[Demand]:
    global _last_inherited
    key, bundles = _last_inherited
    wanted = scope.client.settings.session, scope.inherited.group
    if key != wanted:
        [(fields, *_)] = scope.client.ask(ListGroups(scope.inherited.group))
        bundles = CreateGroup(*fields).bundles
        _last_inherited = wanted, bundles
    return bundles


def fit_in_group(shape: Shape, bundles: Sequence[Demand], work: Work, named: bool = True) -> Shape:
    """Refuses work that no bundle could ever hold. `named`: the call gave the group itself."""
    usable = bundles if shape.bundle < 0 else [bundles[shape.bundle]]
    if not _fits(shape.demand, usable):
        error = _misfit(work, f"the resource request {amounts_of(shape.demand)}", usable)
        if named:
            raise error
        refuse_as_ray(error)
    elif work.starts_on_a_cpu and not _fits((_ONE_CPU,), usable):
        if _fits((_ONE_CPU,), bundles):
            return _wait_for_a_cpu(shape, work.label, "bundle")
        refuse_as_ray(_misfit(work, "the actor requires 1 CPU for creation, but it", bundles))
    return shape


def _fits(demand: Demand, bundles: Sequence[Demand]) -> bool:
    return any(
        all(bundle.get(name, 0) >= amount for name, amount in demand)
        for bundle in map(dict, bundles)
    )


def _misfit(work: Work, reason: str, bundles: Sequence[Demand]) -> ValueError:
    return ValueError(
        f"Cannot schedule {work.label} with the placement group because {reason} cannot fit into"
        f" any bundles for the placement group, {list(map(amounts_of, bundles))}."
    )


def _wait_for_a_cpu(shape: Shape, label: str, place: str) -> Shape:
    if follows_ray(
        f"Ray would never start the actor {label}: it needs a {place} with a CPU, or num_cpus=0."
    ):
        return shape._replace(demand=(_ONE_CPU, *shape.demand))
    return shape
