"""A graph whose actors pass values straight to each other."""

from __future__ import annotations

import collections
import contextlib
import functools
import logging
import math
import threading
import uuid
from concurrent.futures import Future
from typing import Any, NoReturn

import miniray
from miniray._api import session as _session
from miniray._dropin.absent import explanation
from miniray.dag import _stage
from miniray.dag._pipes import Pipes, named_pipes, start_thread
from miniray.dag._plan import OWNER, Plan, plan_for
from miniray.dag._refs import CompiledDAGFuture, CompiledDAGRef
from miniray.dag._traffic import CLOSED, Execution, Traffic
from miniray.dag.context import DAGContext
from miniray.dag.dag_node import DAGNode
from miniray.dag.output_node import MultiOutputNode
from miniray.exceptions import (
    RayCgraphCapacityExceeded,
    RayChannelError,
    RayChannelTimeoutError,
    RayError,
)

_MISCALLED = "dag.execute() or dag.execute_async() must be called with"


def _limit(name: str, given: int | None) -> int:
    limit: int = getattr(DAGContext.get_current(), name) if given is None else given
    if not isinstance(limit, int) or limit < 1:
        raise ValueError(f"`_{name}` must be a positive integer, found {limit!r}")
    return limit


def _seconds(timeout: float) -> float:
    return math.inf if timeout == -1 else timeout


def _start_stages(plan: Plan, folder: str) -> None:
    started = []
    for party, actor in enumerate(plan.actors):
        links = [link for link in plan.links if party in link]
        steps = plan.steps[party]
        started.append(actor.__ray_call__.remote(_stage.start, steps, folder, links, party))
    miniray.wait(started, num_returns=len(started))
    miniray.get(started)


def _connect(plan: Plan) -> Traffic:
    miniray.get([actor.__ray_ready__.remote() for actor in plan.actors])
    with named_pipes(plan.links) as folder:
        traffic = Traffic(_session.scope().client, plan, Pipes(folder, plan.links, OWNER))
        try:
            _start_stages(plan, folder)
        except BaseException:
            traffic.hang_up(RayChannelError(CLOSED))
            raise
    return traffic


class CompiledDAG:
    """Made by `experimental_compile`. It ends at `teardown`, or once it and its refs are gone."""

    def __init__(
        self,
        output: DAGNode,
        enable_asyncio: bool,
        max_inflight_executions: int | None,
        max_buffered_results: int | None,
    ) -> None:
        self._id = uuid.uuid4().hex
        self._enable_asyncio = enable_asyncio
        self._max_inflight = _limit("max_inflight_executions", max_inflight_executions)
        self._max_buffered = _limit("max_buffered_results", max_buffered_results)
        self._get_timeout = _seconds(DAGContext.get_current().get_timeout)
        self._returns_list = isinstance(output, MultiOutputNode)
        self._plan = plan = plan_for(output)
        self._arg_count = max([key + 1 for key in plan.inputs if isinstance(key, int)], default=0)
        # Ray reads results in order and on demand, and its two limits count by that: an execution
        # is in flight until it or a later one is asked for, and then buffered until it is read.
        self._inflight: collections.deque[Execution] = collections.deque()
        self._buffered: list[set[int]] = []
        self._lock = threading.RLock()
        self._is_teardown = False
        self._traffic = _connect(plan)
        if enable_asyncio:
            start_thread(functools.partial(self._traffic.wait_for_actors, math.inf))

    def get_id(self) -> str:
        return self._id

    @property
    def is_teardown(self) -> bool:
        return self._is_teardown

    def execute(self, /, *args: Any, **kwargs: Any) -> Any:
        """Start one execution. Returns a ref, or for a `MultiOutputNode` a list of them."""
        if self._enable_asyncio:
            raise ValueError("Use execute_async if enable_asyncio=True")
        if len(self._inflight) >= self._max_inflight and (dropped := self._dropped_at_front()):
            self._await(dropped, None)
        return self._submit(CompiledDAGRef, args, kwargs)

    async def execute_async(self, /, *args: Any, **kwargs: Any) -> Any:
        """Start one execution. Returns a future, or for a `MultiOutputNode` a list of them."""
        if not self._enable_asyncio:
            raise ValueError("Use execute if enable_asyncio=False")
        while len(self._inflight) >= self._max_inflight and (dropped := self._dropped_at_front()):
            await self._await_async(dropped)
        return self._submit(CompiledDAGFuture, args, kwargs)

    def teardown(self, kill_actors: bool = False) -> None:
        """End the graph, and wait until each actor has finished the step that it is in."""
        if self._is_teardown:
            return
        traffic, seconds = self._traffic, _seconds(DAGContext.get_current().teardown_timeout)
        while (dropped := self._dropped_at_front()) and traffic.wait_for(dropped, seconds):
            self._leave_flight(dropped)  # it was started for its effects
        self._is_teardown = True
        traffic.hang_up(RayChannelError(CLOSED))
        for execution in list(self._inflight):
            execution.fail(RayChannelError(CLOSED))
        if not traffic.wait_for_actors(seconds) and not kill_actors:
            logging.getLogger(__name__).warning(
                "An actor is still in a step of %s, %s s after teardown().", self, seconds
            )
        for actor in self._plan.actors if kill_actors else ():
            with contextlib.suppress(RayError):  # the runtime has been shut down
                miniray.kill(actor)

    def visualize(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(explanation("drawings of graphs"))

    def _submit(self, kind: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if len(args) != self._arg_count:
            raise ValueError(f"{_MISCALLED} {self._arg_count} positional args, got {len(args)}")
        plan, values = self._plan, []
        for key, target in plan.inputs.items():
            if isinstance(key, str) and key not in kwargs:
                raise ValueError(f"{_MISCALLED} kwarg `{key}`")
            values.append((target, kwargs[key] if isinstance(key, str) else args[key]))
        with self._lock:
            if len(self._inflight) >= self._max_inflight and not self._traffic.closed:
                raise RayCgraphCapacityExceeded(
                    f"The compiled graph can't have more than {self._max_inflight} in-flight"
                    f" executions, and you currently have {len(self._inflight)} in-flight"
                    " executions. Retrieve an output using ray.get before submitting more requests"
                    " or increase `_max_inflight_executions`. It is an option of"
                    " `experimental_compile`."
                )
            execution = Execution(self._traffic.next_index, len(plan.results))
            if self._enable_asyncio:
                execution.signal = Future()
                execution.signal.set_running_or_notify_cancel()  # no waiter may cancel it
            self._traffic.send(execution, values)
            self._inflight.append(execution)
        if self._returns_list:
            return [kind(self, execution, place) for place in range(len(plan.results))]
        return kind(self, execution, None)

    def _dropped_at_front(self) -> Execution | None:
        with self._lock:
            return self._inflight[0] if self._inflight and not self._inflight[0].unclaimed else None

    def _await(self, execution: Execution, timeout: float | None) -> None:
        if self._buffered or (self._inflight and self._inflight[0] is not execution):
            self._check_buffer(execution)
        if not self._traffic.wait_for(execution, self._get_timeout if timeout is None else timeout):
            raise RayChannelTimeoutError(
                "The execution has not finished in time. If it is expected to take long, pass a"
                " timeout, or increase RAY_CGRAPH_get_timeout which is currently"
                f" {self._get_timeout} seconds."
            )
        self._leave_flight(execution)

    async def _await_async(self, execution: Execution) -> None:
        import asyncio

        if not execution.ready and execution.signal:
            await asyncio.wrap_future(execution.signal)
        self._leave_flight(execution)

    def _in_flight_up_to(self, last: Execution) -> list[Execution]:
        return [each for each in self._inflight if each.index <= last.index]

    def _check_buffer(self, execution: Execution) -> None:
        with self._lock:
            ahead = self._in_flight_up_to(execution)
            if ahead and len(self._buffered) + len(ahead) > self._max_buffered:
                self._buffered = list(filter(None, self._buffered))
                count = len(self._buffered) + sum(bool(each.unclaimed) for each in ahead[:-1])
                if count >= self._max_buffered:
                    raise RayCgraphCapacityExceeded(
                        f"The compiled graph can't have more than {self._max_buffered} buffered"
                        f" results, and you currently have {count} buffered results. Call"
                        " `ray.get()` on CompiledDAGRef's (or await on CompiledDAGFuture's) to"
                        " retrieve results, or increase `_max_buffered_results` if buffering is"
                        " desired, note that this will increase driver memory usage."
                    )

    def _leave_flight(self, last: Execution) -> None:
        with self._lock:
            self._buffer_up_to(last)

    def _buffer_up_to(self, last: Execution) -> None:
        """Not inlined: on Python 3.12 and 3.13, Ctrl-C in a loop can skip the exit of a `with`."""
        while self._inflight and self._inflight[0].index <= last.index:
            execution = self._inflight.popleft()
            if (execution is not last or self._returns_list) and not self._enable_asyncio:
                self._buffered.append(execution.unclaimed)

    def _value_of(self, execution: Execution, place: int) -> Any:
        return self._traffic.value_of(execution, self._plan.results[place])

    def __repr__(self) -> str:
        return f"CompiledDAG({self._id})"

    def __del__(self) -> None:
        if traffic := vars(self).get("_traffic"):
            traffic.hang_up(RayChannelError(CLOSED))
