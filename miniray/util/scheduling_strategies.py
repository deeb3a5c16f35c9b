"""Values for the `scheduling_strategy` option, beside "DEFAULT" and "SPREAD"."""

from __future__ import annotations

from typing import TYPE_CHECKING

from miniray._client.scope import Scope
from miniray._placing import Strategy
from miniray._wire import ids
from miniray._wire.messages import Shape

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

    def _place(self, shape: Shape, scope: Scope) -> Shape:
        group, index = self.placement_group, self.placement_group_bundle_index
        if group is None or group.is_empty:
            if index != -1:
                raise ValueError("If placement group is not set, the bundle index must be -1.")
            return shape
        captures = self.placement_group_capture_child_tasks
        if captures is None:
            captures = bool(scope.heritage.group)
        group._check_fits(shape.demand, index)
        return shape._replace(group=group._number(), bundle=index, captures_children=captures)


class NodeAffinitySchedulingStrategy(Strategy):
    """Run on the node with this id or, if it is `soft`, on any."""

    def __init__(
        self,
        node_id: str,
        soft: bool,
        _spill_on_unavailable: bool = False,
        _fail_on_unavailable: bool = False,
    ) -> None:
        if _fail_on_unavailable:
            raise ValueError("miniray cannot honour _fail_on_unavailable. Use real Ray for it.")
        self.node_id = node_id if isinstance(node_id, str) else node_id.hex()
        self.soft = soft
        if len(self.node_id) != 56 or set(self.node_id.lower()) - set("0123456789abcdef"):
            raise ValueError(f"Invalid node_id {node_id!r}: a node's id is 56 hexadecimal digits.")

    def _place(self, shape: Shape, scope: Scope) -> Shape:
        if self.soft or self.node_id == ids.node_binary(scope.client.settings.session).hex():
            return shape
        return shape._replace(impossible=f"there is no node {self.node_id}, and soft is False.")
