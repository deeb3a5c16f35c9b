"""Values for the `scheduling_strategy` option, beside "DEFAULT" and "SPREAD"."""

from __future__ import annotations

from typing import TYPE_CHECKING

from miniray._api.placing import INDEX_WITHOUT_GROUP, Strategy, Work, fit_in_group
from miniray._api.runtime_context import get_runtime_context
from miniray._client.scope import Scope
from miniray._wire import ids
from miniray._wire.messages import Shape
from miniray._wire.quantities import demand_of
from miniray.exceptions._warnings import refuse_as_ray

if TYPE_CHECKING:
    from miniray.util.placement_group import PlacementGroup


class PlacementGroupSchedulingStrategy(Strategy):
    """Run on the resources of a placement group: of one bundle, or with index -1 of any."""

    def __init__(
        self,
        placement_group: PlacementGroup | None,
        placement_group_bundle_index: int = -1,
        placement_group_capture_child_tasks: bool | None = None,
    ) -> None:
        self.placement_group = placement_group
        self.placement_group_bundle_index = placement_group_bundle_index
        self.placement_group_capture_child_tasks = placement_group_capture_child_tasks

    def _place(self, shape: Shape, scope: Scope, work: Work) -> Shape:
        group, index = self.placement_group, self.placement_group_bundle_index
        if group is not None and not hasattr(group, "_number"):
            raise TypeError(f"placement_group must be a PlacementGroup or None, not {type(group)}.")
        if group is None or group.is_empty:
            if index != -1:
                raise ValueError(INDEX_WITHOUT_GROUP)
            return shape
        number, bundles = group._number(), group.bundle_specs
        if index not in range(-1, len(bundles)):
            raise ValueError(
                f"placement group bundle index {index!r} is invalid. Valid placement group"
                f" indexes: 0-{len(bundles) - 1}"
            )
        captures = self.placement_group_capture_child_tasks
        captures = bool(scope.inherited.group if captures is None else captures)
        shape = shape._replace(group=number, bundle=int(index), captures_children=captures)
        return fit_in_group(shape, list(map(demand_of, bundles)), work)


class NodeAffinitySchedulingStrategy(Strategy):
    """Run on the node with this id or, if it is `soft`, on any."""

    def __init__(
        self,
        node_id: str,
        soft: bool,
        _spill_on_unavailable: bool = False,
        _fail_on_unavailable: bool = False,
    ) -> None:
        if _spill_on_unavailable and not soft:
            raise ValueError("_spill_on_unavailable cannot be set when soft is False.")
        if _fail_on_unavailable:
            raise ValueError("miniray cannot honour _fail_on_unavailable. Use real Ray for it.")
        self.node_id = node_id.hex() if hasattr(node_id, "hex") else str(node_id)
        self.soft = soft
        invalid = f"Invalid node_id {self.node_id!r}. Node ID must be a valid hex string"
        if len(self.node_id) != 56 or set(self.node_id.lower()) - set("0123456789abcdef"):
            raise ValueError(f"{invalid} of 56 digits.")
        if self.node_id.lower() == "f" * 56:
            refuse_as_ray(ValueError(f"{invalid} other than the nil id."))

    def _place(self, shape: Shape, scope: Scope, work: Work) -> Shape:
        if self.soft or self.node_id == ids.node_binary(scope.client.settings.session).hex():
            return shape
        return shape._replace(impossible=f"there is no node {self.node_id}, and soft is False.")


class _Operator:
    def _accepts(self, label: str | None) -> bool:
        raise NotImplementedError


class _Membership(_Operator):
    def __init__(self, *values: str) -> None:
        if not values or not all(isinstance(value, str) for value in values):
            raise ValueError(f"{type(self).__name__} takes one or more strings, not {values!r}.")
        self.values = list(values)


class In(_Membership):
    """The label has one of these values."""

    def _accepts(self, label: str | None) -> bool:
        return label in self.values


class NotIn(_Membership):
    """The label has none of these values."""

    def _accepts(self, label: str | None) -> bool:
        return label not in self.values


class Exists(_Operator):
    """The node has the label."""

    def _accepts(self, label: str | None) -> bool:
        return label is not None


class DoesNotExist(_Operator):
    """The node lacks the label."""

    def _accepts(self, label: str | None) -> bool:
        return label is None


LabelMatchExpressionsT = dict[str, In | NotIn | Exists | DoesNotExist]


class NodeLabelSchedulingStrategy(Strategy):
    """Run on a node whose labels match `hard`. With one node, `soft` has nothing to choose."""

    def __init__(
        self, hard: LabelMatchExpressionsT | None, *, soft: LabelMatchExpressionsT | None = None
    ) -> None:
        if not hard and not soft:
            raise ValueError(
                "The `hard` and `soft` parameter of NodeLabelSchedulingStrategy cannot both be"
                " empty."
            )
        self.hard, self.soft = hard or {}, soft or {}
        for given in self.hard, self.soft:
            if not isinstance(given, dict) or not all(
                isinstance(key, str) and isinstance(test, _Operator) for key, test in given.items()
            ):
                raise ValueError(f'Expected a map such as {{"key": In("value")}}, not {given!r}.')

    def _place(self, shape: Shape, scope: Scope, work: Work) -> Shape:
        labels = get_runtime_context().get_node_labels()
        for key, test in self.hard.items():
            if not test._accepts(labels.get(key)):
                return shape._replace(impossible=f"the only node's label {key!r} does not match.")
        return shape


SchedulingStrategyT = (
    str
    | PlacementGroupSchedulingStrategy
    | NodeAffinitySchedulingStrategy
    | NodeLabelSchedulingStrategy
    | None
)
