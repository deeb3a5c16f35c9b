"""What every node of a graph can do."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from miniray.dag import _nested
from miniray.exceptions._warnings import RayDeprecationWarning, warn

if TYPE_CHECKING:
    from miniray.dag.compiled_dag_node import CompiledDAG

_TRANSPORTS = ("auto", "nccl", "shm", "accelerator")
_DEVICES = ("default", "cpu", "gpu", "cuda")


class TypeHint(NamedTuple):
    """How a node's tensors are to travel in a compiled graph."""

    transport: str = "auto"
    device: str = "default"

    def requires_accelerator(self) -> bool:
        return self.transport in ("nccl", "accelerator")


class _Visit:
    """One pass over a graph, with the result for each node that it has reached."""

    def __init__(self, action: Callable[[Any], Any]) -> None:
        self.action = action
        self.results: dict[str, Any] = {}
        self.has_input = False


class DAGNode:
    """A call that has not been made yet. Its arguments may hold other nodes."""

    _is_input = False

    def __init__(
        self,
        args: Sequence[Any] | None,
        kwargs: dict[str, Any] | None,
        options: dict[str, Any] | None,
        other_args_to_resolve: dict[str, Any] | None,
    ) -> None:
        self._stable_uuid = uuid.uuid4().hex
        self._bound_options = options or {}
        self.type_hint = TypeHint()
        self._attach(args or [], kwargs or {}, other_args_to_resolve or {})

    def _attach(self, args: Sequence[Any], kwargs: dict[str, Any], others: dict[str, Any]) -> None:
        self._bound_args = args
        self._bound_kwargs = kwargs
        self._bound_other_args_to_resolve = others
        self.cache_from_last_execute: dict[str, Any] = {}
        self.is_cgraph_output_node = False
        self._downstream_nodes: list[DAGNode] = []
        self._upstream_nodes = self._get_all_child_nodes()
        for node in self._upstream_nodes:
            node._downstream_nodes.append(self)

    def get_args(self) -> Sequence[Any]:
        return self._bound_args

    def get_kwargs(self) -> dict[str, Any]:
        return dict(self._bound_kwargs)

    def get_options(self) -> dict[str, Any]:
        return dict(self._bound_options)

    def get_other_args_to_resolve(self) -> dict[str, Any]:
        return dict(self._bound_other_args_to_resolve)

    def get_stable_uuid(self) -> str:
        """The same for every copy of the node."""
        return self._stable_uuid

    def execute(self, *args: Any, _ray_cache_refs: bool = False, **kwargs: Any) -> Any:
        """Make each call once, with these inputs. Returns what this node's `.remote()` does."""
        warn("DAGNode.execute() is deprecated in Ray, which will remove it.", RayDeprecationWarning)
        visit = _Visit(lambda node: node._execute_impl(*args, **kwargs))
        result = self.apply_recursive(visit)
        if _ray_cache_refs:
            self.cache_from_last_execute = visit.results
        return result

    async def get_object_refs_from_last_execute(self) -> dict[str, Any]:
        """Each node's result by its uuid, after `execute(_ray_cache_refs=True)`."""
        return dict(self.cache_from_last_execute)

    def clear_cache(self) -> None:
        self.cache_from_last_execute = {}

    def experimental_compile(
        self,
        _submit_timeout: float | None = None,
        _buffer_size_bytes: int | None = None,
        enable_asyncio: bool = False,
        _max_inflight_executions: int | None = None,
        _max_buffered_results: int | None = None,
        _overlap_gpu_communication: bool | None = None,
        _default_communicator: object = "create",
    ) -> CompiledDAG:
        """Connect the graph's actors to each other, with this node as the output."""
        from miniray.dag.compiled_dag_node import CompiledDAG

        if self.is_cgraph_output_node:
            raise ValueError(
                "It is not allowed to call `experimental_compile` on the same DAG object multiple"
                " times no matter whether `teardown` is called or not. Please reuse the existing"
                " compiled DAG or create a new one."
            )
        if _default_communicator not in ("create", None):
            raise ValueError(
                "miniray has no communicators: default_communicator must be 'create' or None,"
                f" not {_default_communicator!r}."
            )
        size = _buffer_size_bytes
        if size is not None and (not isinstance(size, int) or size < 1):
            raise ValueError(f"`buffer_size_bytes` must be a positive integer, found {size}")
        self.is_cgraph_output_node = True
        return CompiledDAG(self, enable_asyncio, _max_inflight_executions, _max_buffered_results)

    def with_tensor_transport(
        self,
        transport: str = "auto",
        device: str = "default",
        _static_shape: bool = False,
        _direct_return: bool = False,
    ) -> DAGNode:
        """Say how this node's tensors travel. Compiling refuses what needs an accelerator."""
        if device not in _DEVICES:
            valid = ", ".join(map(repr, _DEVICES))
            raise ValueError(f"Invalid device '{device}'. Valid options are: {valid}.")
        if transport not in _TRANSPORTS:
            valid = ", ".join(map(repr, _TRANSPORTS))
            raise ValueError(
                f"Invalid transport type: {transport}. Transport must be one of {valid}."
            )
        self.type_hint = TypeHint(transport, device)
        return self

    def apply_recursive(self, fn: Callable[[Any], Any] | _Visit) -> Any:
        """Call `fn` once for each node, on a copy whose children are replaced by their results."""
        visit = fn if isinstance(fn, _Visit) else _Visit(fn)
        if self._stable_uuid not in visit.results:
            if self._is_input and visit.has_input:
                raise AssertionError("Each DAG should only have one unique InputNode.")
            visit.has_input |= self._is_input
            results = {}
            for child in self._get_all_child_nodes():
                results[child] = child.apply_recursive(visit)
            copy = self._apply_and_replace_all_child_nodes(results.__getitem__)
            visit.results[self._stable_uuid] = visit.action(copy)
        return visit.results[self._stable_uuid]

    def traverse_and_apply(self, fn: Callable[[Any], object]) -> None:
        """Call `fn` on every node that is connected to this one, the nearest first."""
        reached, seen = [self], {self}
        for node in reached:
            fn(node)
            for neighbour in *node._downstream_nodes, *node._upstream_nodes:
                if neighbour not in seen:
                    seen.add(neighbour)
                    reached.append(neighbour)

    def apply_functional(
        self,
        source_input_list: Any,
        predicate_fn: Callable[[Any], object],
        apply_fn: Callable[[Any], object],
    ) -> Any:
        """A copy of any value, in which `apply_fn` has replaced the nodes that are chosen."""
        nodes = dict.fromkeys(_nested.find(source_input_list, DAGNode))
        changed = {node: apply_fn(node) if predicate_fn(node) else node for node in nodes}
        return _nested.replace(source_input_list, DAGNode, changed.__getitem__)

    def _bound_values(self) -> Iterator[Any]:
        yield from self._bound_args
        yield from self._bound_kwargs.values()
        yield from self._bound_other_args_to_resolve.values()

    def _get_toplevel_child_nodes(self) -> list[DAGNode]:
        return list(dict.fromkeys(v for v in self._bound_values() if isinstance(v, DAGNode)))

    def _get_all_child_nodes(self) -> list[DAGNode]:
        found = (node for value in self._bound_values() for node in _nested.find(value, DAGNode))
        return list(dict.fromkeys(found))

    def _apply_and_replace_all_child_nodes(self, fn: Callable[[Any], object]) -> DAGNode:
        def replaced(value: object) -> Any:
            return _nested.replace(value, DAGNode, fn)

        copy = object.__new__(type(self))
        vars(copy).update(vars(self))
        copy._attach(
            type(self._bound_args)(map(replaced, self._bound_args)),  # type: ignore[call-arg]
            {name: replaced(value) for name, value in self._bound_kwargs.items()},
            {name: replaced(value) for name, value in self._bound_other_args_to_resolve.items()},
        )
        return copy

    def _execute_impl(self, *args: Any, **kwargs: Any) -> Any:
        """Make this node's own call. Its children have been replaced by their results."""
        raise NotImplementedError

    def _label(self) -> str:
        return ""

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._label()})"

    def __getattr__(self, name: str) -> Any:
        if name == "bind":
            raise AttributeError(f".bind() cannot be used again on {type(self)}")
        if name == "remote":
            raise AttributeError(f".remote() cannot be used on {type(self)}. Use .execute().")
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
