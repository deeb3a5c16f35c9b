"""A graph with several results."""

from __future__ import annotations

from typing import Any

from miniray.dag.dag_node import DAGNode


class MultiOutputNode(DAGNode):
    """Makes `execute` return a list, with a ref for each of these nodes."""

    def __init__(
        self,
        args: list[Any] | tuple[Any, ...],
        other_args_to_resolve: dict[str, Any] | None = None,
    ) -> None:
        if not isinstance(args, list | tuple):
            raise ValueError(f"Invalid input type for `args`, {type(args)}. Give a list of nodes.")
        super().__init__(list(args), {}, {}, other_args_to_resolve)

    def _execute_impl(self, *args: Any, **kwargs: Any) -> Any:
        return self._bound_args

    def _label(self) -> str:
        return ", ".join(map(repr, self._bound_args))
