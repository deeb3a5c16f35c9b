"""The results of a compiled graph. Each is read once, in the process that started the execution."""

from __future__ import annotations

from collections.abc import Generator
from typing import TYPE_CHECKING, Any, NoReturn

from miniray._api.objects import GraphRef, checked_timeout
from miniray.exceptions._warnings import refuse_as_ray

if TYPE_CHECKING:
    from miniray.dag._traffic import Execution
    from miniray.dag.compiled_dag_node import CompiledDAG


class _StaysHere(ValueError, TypeError):
    """Ray raises ValueError from `pickle`, and TypeError from `put` and from a call."""


class _Result:
    _once: str  # the message for a second read

    def __init__(self, graph: CompiledDAG, execution: Execution, place: int | None) -> None:
        self._graph = graph
        self._execution = execution
        self._channel_index = place
        self._place = place or 0
        self._was_asked = False

    def _ask_again(self) -> None:
        if self._place not in self._execution.unclaimed:
            raise ValueError(self._once)
        refuse_as_ray(ValueError(self._once))  # even though the first wait was cut short

    def _take(self) -> Any:
        self._execution.unclaimed.discard(self._place)
        return self._graph._value_of(self._execution, self._place)

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}({self._graph.get_id()},"
            f" execution_index={self._execution.index}, channel_index={self._channel_index})"
        )

    def __copy__(self) -> NoReturn:
        raise ValueError(f"{type(self).__name__} cannot be copied.")

    def __deepcopy__(self, _: object) -> NoReturn:
        raise ValueError(f"{type(self).__name__} cannot be deep copied.")

    def __reduce__(self) -> NoReturn:
        name = type(self).__name__
        raise _StaysHere(
            f"{name} cannot be pickled. {name} cannot be used as Ray task/actor argument."
        )

    def __del__(self) -> None:
        self._execution.unclaimed.discard(self._place)


class CompiledDAGRef(_Result, GraphRef):
    """What `execute` returns. Pass it to `get`."""

    _once = "ray.get() can only be called once on a CompiledDAGRef, and it was already called."

    def get(self, timeout: float | None = None) -> Any:
        """Without a timeout, this waits for the `get_timeout` of `DAGContext`."""
        if timeout is not None:
            timeout = float("inf") if timeout == -1 else checked_timeout(timeout)
        if self._was_asked:
            self._ask_again()
        self._was_asked = True
        self._graph._await(self._execution, timeout)
        return self._take()


class CompiledDAGFuture(_Result):
    """What `execute_async` returns. Await it."""

    _once = "CompiledDAGFuture can only be awaited upon once, and it has already been awaited upon."

    def __await__(self) -> Generator[Any, None, Any]:
        if self._was_asked:
            self._ask_again()
        self._was_asked = True
        yield from self._graph._await_async(self._execution).__await__()
        return self._take()
