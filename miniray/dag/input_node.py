"""The nodes that stand for the arguments of `execute`."""

from __future__ import annotations

from typing import Any

from miniray.dag.dag_node import DAGNode

_ENTERED = "__in_context_manager__"
_RESULT_TYPE = "result_type_string"
_BAD_KEY = "Please only use int index or str as first-level key to access fields of dag input."


def _name_of(kind: object) -> str | None:
    if not isinstance(kind, type):
        return None if kind is None else str(kind)
    return f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins.")


class DAGInputData:
    """The input of a graph that was not given exactly one argument: index it by place or name."""

    def __init__(self, /, *args: Any, **kwargs: Any) -> None:
        self._args = list(args)
        self._kwargs = kwargs

    def __getitem__(self, key: int | str) -> Any:
        if not isinstance(key, int | str):
            raise ValueError(_BAD_KEY)
        return self._args[key] if isinstance(key, int) else self._kwargs[key]


class InputNode(DAGNode):
    """The whole input. Use it in a `with` statement; `node[0]` and `node.name` are its parts."""

    _is_input = True

    def __init__(
        self,
        *args: Any,
        input_type: type | dict[int | str, type] | None = None,
        _other_args_to_resolve: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        if args or kwargs:
            raise ValueError("InputNode should not take any args or kwargs.")
        self.input_type = input_type
        self.input_attribute_nodes: dict[int | str, InputAttributeNode] = {}
        super().__init__([], {}, {}, _other_args_to_resolve)
        if isinstance(input_type, type):
            self.set_context(_RESULT_TYPE, _name_of(input_type))

    def set_context(self, key: str, val: Any) -> None:
        self._bound_other_args_to_resolve[key] = val

    def get_result_type(self) -> str | None:
        return self._bound_other_args_to_resolve.get(_RESULT_TYPE)

    def __enter__(self) -> InputNode:
        self.set_context(_ENTERED, True)
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def __getattr__(self, key: str) -> InputAttributeNode:
        if key.startswith("__"):
            raise AttributeError(f"'InputNode' object has no attribute {key!r}")
        return self._part(key, "__getattr__")

    def __getitem__(self, key: int | str) -> InputAttributeNode:
        if not isinstance(key, int | str):
            raise AssertionError(_BAD_KEY)
        return self._part(key, "__getitem__")

    def _part(self, key: int | str, accessor: str) -> InputAttributeNode:
        if key not in self.input_attribute_nodes:
            kind = self.input_type.get(key) if isinstance(self.input_type, dict) else None
            self.input_attribute_nodes[key] = InputAttributeNode(
                self, key, accessor, _name_of(kind)
            )
        return self.input_attribute_nodes[key]

    def _execute_impl(self, /, *args: Any, **kwargs: Any) -> Any:
        if not self._bound_other_args_to_resolve.get(_ENTERED):
            raise AssertionError(
                "InputNode is a singleton instance that should be only used in context manager:"
                " write `with InputNode() as node:`."
            )
        return args[0] if len(args) == 1 and not kwargs else DAGInputData(*args, **kwargs)


class InputAttributeNode(DAGNode):
    """One argument of `execute`, or a field of its only argument."""

    def __init__(
        self,
        dag_input_node: InputNode,
        key: int | str,
        accessor_method: str,
        input_type: str | None = None,
    ) -> None:
        others = {"dag_input_node": dag_input_node, "key": key, "accessor_method": accessor_method}
        super().__init__([], {}, {}, {**others, _RESULT_TYPE: input_type})

    @property
    def key(self) -> Any:
        return self._bound_other_args_to_resolve["key"]

    def get_result_type(self) -> str | None:
        return self._bound_other_args_to_resolve.get(_RESULT_TYPE)

    def _execute_impl(self, *args: Any, **kwargs: Any) -> Any:
        others = self._bound_other_args_to_resolve
        whole = others["dag_input_node"]
        if others["accessor_method"] == "__getattr__" and not isinstance(whole, DAGInputData):
            return getattr(whole, self.key)
        return whole[self.key]

    def _label(self) -> str:
        return repr(self.key)
