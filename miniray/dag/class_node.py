"""What `bind` makes of an actor class, and of a method."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from miniray._api.actor_class import ActorClass
from miniray._api.handles import ActorHandle
from miniray.dag.constants import (
    BIND_INDEX_KEY,
    IS_CLASS_METHOD_OUTPUT_KEY,
    PARENT_CLASS_NODE_KEY,
    PREV_CLASS_METHOD_CALL_KEY,
)
from miniray.dag.dag_node import DAGNode

_bind_indexes = itertools.count()


class ClassNode(DAGNode):
    """An actor that each `execute` starts anew. Its methods run in the order of their `bind`."""

    def __init__(
        self,
        cls: type,
        cls_args: Sequence[Any],
        cls_kwargs: dict[str, Any],
        cls_options: dict[str, Any],
        other_args_to_resolve: dict[str, Any] | None = None,
        _actor_class: ActorClass[Any] | None = None,
    ) -> None:
        self._body = cls
        self._actor_class = _actor_class or ActorClass(cls, cls_options)
        self._last_call: ClassMethodNode | None = None
        super().__init__(cls_args, cls_kwargs, cls_options, other_args_to_resolve)
        if any(node._is_input for node in self._upstream_nodes):
            raise ValueError(
                "InputNode handles user dynamic input the DAG, and cannot be used as args, kwargs,"
                " or other_args_to_resolve in ClassNode constructor because it is not available at"
                " class construction or binding time."
            )

    def __getattr__(self, name: str) -> Any:
        if "_body" not in vars(self) or (name == "bind" and not hasattr(self._body, name)):
            return super().__getattr__(name)
        getattr(self._body, name)  # it raises if the class has no such method
        return _UnboundClassMethodNode(self, name, {})

    def _execute_impl(self, *args: Any, **kwargs: Any) -> Any:
        return self._actor_class.remote(*self._bound_args, **self._bound_kwargs)

    def _label(self) -> str:
        return self._body.__name__


class _UnboundClassMethodNode:
    def __init__(self, actor: ClassNode, method_name: str, options: dict[str, Any]) -> None:
        self._actor = actor
        self._method_name = method_name
        self._options = options

    def options(self, **options: Any) -> _UnboundClassMethodNode:
        return _UnboundClassMethodNode(self._actor, self._method_name, options)

    def bind(self, /, *args: Any, **kwargs: Any) -> ClassMethodNode:
        actor = self._actor
        others = {PARENT_CLASS_NODE_KEY: actor, PREV_CLASS_METHOD_CALL_KEY: actor._last_call}
        actor._last_call = ClassMethodNode(self._method_name, args, kwargs, self._options, others)
        return actor._last_call

    def __getattr__(self, name: str) -> Any:
        if name == "remote":
            raise AttributeError(".remote() cannot be used on ClassMethodNodes. Use .bind().")
        raise AttributeError(f"A method of a ClassNode has no attribute {name!r}")


class ClassMethodNode(DAGNode):
    """A call of an actor's method, or one result of a call that has several."""

    def __init__(
        self,
        method_name: str,
        method_args: Sequence[Any],
        method_kwargs: dict[str, Any],
        method_options: dict[str, Any],
        other_args_to_resolve: dict[str, Any],
    ) -> None:
        self._method_name = method_name
        super().__init__(method_args, method_kwargs, method_options, other_args_to_resolve)

    def get_method_name(self) -> str:
        return self._method_name

    @property
    def is_class_method_output(self) -> bool:
        return bool(self._bound_other_args_to_resolve.get(IS_CLASS_METHOD_OUTPUT_KEY))

    @property
    def is_class_method_call(self) -> bool:
        return not self.is_class_method_output

    @property
    def class_method_call(self) -> ClassMethodNode | None:
        """The call of which this is one result."""
        return self._bound_args[0] if self.is_class_method_output else None

    @property
    def output_idx(self) -> int | None:
        return self._bound_args[1] if self.is_class_method_output else None

    @property
    def num_returns(self) -> Any:
        if call := self.class_method_call:
            return call.num_returns
        if (count := self._bound_options.get("num_returns")) is not None:
            return count
        if isinstance(self._actor, ClassNode):
            return getattr(getattr(self._actor._body, self._method_name), "__ray_num_returns__", 1)
        return getattr(self._actor, self._method_name)._num_returns

    @property
    def _actor(self) -> Any:
        return self._bound_other_args_to_resolve[PARENT_CLASS_NODE_KEY]

    def _get_actor_handle(self) -> ActorHandle[Any] | None:
        return self._actor if isinstance(self._actor, ActorHandle) else None

    def _get_bind_index(self) -> int:
        return int(self._bound_other_args_to_resolve[BIND_INDEX_KEY])

    def _execute_impl(self, *args: Any, **kwargs: Any) -> Any:
        if self.is_class_method_output:
            return self._bound_args[0][self.output_idx]
        method = getattr(self._actor, self._method_name).options(**self._bound_options)
        return method.remote(*self._bound_args, **self._bound_kwargs)

    def _label(self) -> str:
        return self._method_name


def _bind_method(
    actor: ActorHandle[Any],
    name: str,
    args: Sequence[Any],
    kwargs: dict[str, Any],
    options: dict[str, Any],
) -> ClassMethodNode | tuple[ClassMethodNode, ...]:
    """The node of a call on a running actor, or a node for each of its results."""
    others = {
        PARENT_CLASS_NODE_KEY: actor,
        PREV_CLASS_METHOD_CALL_KEY: None,
        BIND_INDEX_KEY: next(_bind_indexes),
    }
    call = ClassMethodNode(name, args, kwargs, options, others)
    if not isinstance(call.num_returns, int) or call.num_returns < 2:
        return call
    others = {PARENT_CLASS_NODE_KEY: actor, IS_CLASS_METHOD_OUTPUT_KEY: True}
    return tuple(
        ClassMethodNode(f"return_idx_{place}", (call, place), {}, {}, others)
        for place in range(call.num_returns)
    )
