"""Values for the `scheduling_strategy` option, beside "DEFAULT" and "SPREAD"."""

from __future__ import annotations

from typing import TYPE_CHECKING

from miniray._api.placing import INDEX_WITHOUT_GROUP, Strategy, Work, choose_nodes, fit_in_group
from miniray._client.scope import Scope
from miniray._wire.labels import Condition, matches, only_node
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
        if _fail_on_unavailable and soft:
            raise ValueError("_fail_on_unavailable cannot be set when soft is True.")
        self._spill_on_unavailable = _spill_on_unavailable
        self._fail_on_unavailable = _fail_on_unavailable
        self.node_id = node_id.hex() if hasattr(node_id, "hex") else str(node_id)
        self.soft = soft
        invalid = f"Invalid node_id {self.node_id!r}. Node ID must be a valid hex string"
        if len(self.node_id) != 56 or set(self.node_id.lower()) - set("0123456789abcdef"):
            raise ValueError(f"{invalid} of 56 digits.")
        if self.node_id.lower() == "f" * 56:
            refuse_as_ray(ValueError(f"{invalid} other than the nil id."))

    def _place(self, shape: Shape, scope: Scope, work: Work) -> Shape:
        id_ = self.node_id.lower()
        if self._spill_on_unavailable:
            return choose_nodes(shape, preferred=only_node(id_))
        if self.soft:
            return choose_nodes(shape, favourite=id_)
        there = tuple(only_node(id_) + each for each in shape.nodes.selectors)
        fails = bool(self._fail_on_unavailable)
        return choose_nodes(
            shape, selectors=there, fails_without_a_node=True, fails_when_busy=fails
        )


class _Operator:
    _wanted: bool

    def _condition(self, key: str) -> Condition:
        return key, self._wanted, None


class _Membership(_Operator):
    def __init__(self, *values: str) -> None:
        subject = f"the {type(self).__name__} operator"
        if not values:
            raise ValueError(f"The variadic parameter of {subject} must be a non-empty tuple.")
        for index, value in enumerate(values):
            if not isinstance(value, str):
                raise ValueError(
                    f"Type of value in position {index} for {subject} must be str, not {value!r}."
                )
        self.values = list(values)

    def _condition(self, key: str) -> Condition:
        return key, self._wanted, tuple(self.values)


class In(_Membership):
    """The label has one of these values."""

    _wanted = True


class NotIn(_Membership):
    """The label has none of these values."""

    _wanted = False


class Exists(_Operator):
    """The node has the label."""

    _wanted = True


class DoesNotExist(_Operator):
    """The node lacks the label."""

    _wanted = False


LabelMatchExpressionsT = dict[str, In | NotIn | Exists | DoesNotExist]


def _check_tests(name: str, tests: object) -> None:
    if not isinstance(tests, dict):
        raise ValueError(f'The {name} parameter must be a map, such as {{"zone": In("a")}}.')
    for key, test in tests.items():
        if not isinstance(key, str):
            raise ValueError(f"The map key of the {name} parameter must be of type str: {key!r}.")
        if not isinstance(test, _Operator):
            raise ValueError(
                f"{name}[{key!r}] must be one of the `In`, `NotIn`, `Exists` or `DoesNotExist`"
                f" operators, not {test!r}."
            )


class NodeLabelSchedulingStrategy(Strategy):
    """Run on a node whose labels match `hard` and, if one of those has room, `soft`."""

    def __init__(
        self, hard: LabelMatchExpressionsT | None, *, soft: LabelMatchExpressionsT | None = None
    ) -> None:
        if not hard and not soft:
            raise ValueError(
                "The `hard` and `soft` parameter of NodeLabelSchedulingStrategy cannot both be"
                " empty."
            )
        self.hard, self.soft = hard or {}, soft or {}
        _check_tests("hard", self.hard)
        _check_tests("soft", self.soft)

    def _place(self, shape: Shape, scope: Scope, work: Work) -> Shape:
        hard, soft = (
            tuple(test._condition(key) for key, test in tests.items())
            for tests in (self.hard, self.soft)
        )
        client = scope.client
        hopeless = not client.settings.is_cluster and not matches(hard, client.node.labels)
        return choose_nodes(
            shape,
            selectors=tuple(hard + each for each in shape.nodes.selectors),
            preferred=soft,
            fails_without_a_node=hopeless or shape.nodes.fails_without_a_node,
        )


SchedulingStrategyT = (
    str
    | PlacementGroupSchedulingStrategy
    | NodeAffinitySchedulingStrategy
    | NodeLabelSchedulingStrategy
    | None
)
