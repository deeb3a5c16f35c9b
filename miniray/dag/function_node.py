"""What `bind` makes of a remote function."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from miniray._api.remote_function import RemoteFunction
from miniray.dag.dag_node import DAGNode


class FunctionNode(DAGNode):
    """A task."""

    def __init__(
        self,
        func_body: Callable[..., Any],
        func_args: Sequence[Any],
        func_kwargs: dict[str, Any],
        func_options: dict[str, Any],
        other_args_to_resolve: dict[str, Any] | None = None,
        _function: RemoteFunction[Any] | None = None,
    ) -> None:
        self._body = func_body
        self._function = _function or RemoteFunction(func_body, func_options)
        super().__init__(func_args, func_kwargs, func_options, other_args_to_resolve)

    def _execute_impl(self, *args: Any, **kwargs: Any) -> Any:
        return self._function.remote(*self._bound_args, **self._bound_kwargs)

    def _label(self) -> str:
        return self._body.__name__
