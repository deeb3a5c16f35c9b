"""The state API's functions."""

from __future__ import annotations

from typing import Any, NoReturn, Protocol, TypeVar

from miniray._client.refs import ObjectRef
from miniray._dropin.absent import explanation
from miniray.util.state import common
from miniray.util.state._client import StateApiClient as StateApiClient
from miniray.util.state.common import (
    DEFAULT_LIMIT,
    DEFAULT_RPC_TIMEOUT,
    Filters,
    StateResource,
    SummaryResource,
)
from miniray.util.state.exception import RayStateApiException

State = TypeVar("State")
Found = TypeVar("Found", covariant=True)


class _Lister(Protocol[State]):
    def __call__(
        self,
        address: str | None = ...,
        filters: Filters | None = ...,
        limit: int = ...,
        timeout: float = ...,
        detail: bool = ...,
        raise_on_missing_output: bool = ...,
    ) -> list[State]: ...


class _Getter(Protocol[Found]):
    def __call__(
        self, id: str | ObjectRef[Any], address: str | None = ..., timeout: float = ...
    ) -> Found | None: ...


def _named(function: Any, name: str) -> Any:
    """So that it prints, and pickles, as a function of this module."""
    function.__name__ = function.__qualname__ = name
    return function


def _lister(resource: StateResource) -> Any:
    def list_rows(
        address: str | None = None,
        filters: Filters | None = None,
        limit: int = DEFAULT_LIMIT,
        timeout: float = DEFAULT_RPC_TIMEOUT,
        detail: bool = False,
        raise_on_missing_output: bool = True,
        _explain: bool = False,
    ) -> list[Any]:
        """The first `limit` rows, by id, that pass every (column, "=" or "!=", value) filter."""
        options = common.ListApiOptions(limit, timeout, detail, filters)
        return StateApiClient(address).list(resource, options, raise_on_missing_output)

    return _named(list_rows, f"list_{resource.value}")


def _getter(resource: StateResource, name: str) -> Any:
    def get_row(
        id: Any,
        address: str | None = None,
        timeout: float = DEFAULT_RPC_TIMEOUT,
        _explain: bool = False,
    ) -> Any:
        """What has this id, in detail, or None."""
        if resource == StateResource.TASKS and isinstance(id, ObjectRef):
            id = id.task_id().hex()
        return StateApiClient(address).get(resource, id, common.GetApiOptions(timeout))

    return _named(get_row, name)


def _summarizer(resource: SummaryResource) -> Any:
    def summarize(
        address: str | None = None,
        timeout: float = DEFAULT_RPC_TIMEOUT,
        raise_on_missing_output: bool = True,
        _explain: bool = False,
    ) -> dict[str, Any]:
        """How many there are of each kind and state, under the key "cluster"."""
        return StateApiClient(address).summary(
            resource,
            options=common.SummaryApiOptions(timeout),
            raise_on_missing_output=raise_on_missing_output,
        )

    return _named(summarize, f"summarize_{resource.value}")


list_actors: _Lister[common.ActorState] = _lister(StateResource.ACTORS)
list_jobs: _Lister[common.JobState] = _lister(StateResource.JOBS)
list_nodes: _Lister[common.NodeState] = _lister(StateResource.NODES)
list_objects: _Lister[common.ObjectState] = _lister(StateResource.OBJECTS)
list_placement_groups: _Lister[common.PlacementGroupState] = _lister(StateResource.PLACEMENT_GROUPS)
list_tasks: _Lister[common.TaskState] = _lister(StateResource.TASKS)
list_workers: _Lister[common.WorkerState] = _lister(StateResource.WORKERS)

get_actor: _Getter[common.ActorState] = _getter(StateResource.ACTORS, "get_actor")
get_job: _Getter[common.JobState] = _getter(StateResource.JOBS, "get_job")
get_node: _Getter[common.NodeState] = _getter(StateResource.NODES, "get_node")
get_objects: _Getter[list[common.ObjectState]] = _getter(StateResource.OBJECTS, "get_objects")
get_placement_group: _Getter[common.PlacementGroupState] = _getter(
    StateResource.PLACEMENT_GROUPS, "get_placement_group"
)
get_task: _Getter[common.TaskState] = _getter(StateResource.TASKS, "get_task")
get_worker: _Getter[common.WorkerState] = _getter(StateResource.WORKERS, "get_worker")

summarize_actors = _summarizer(SummaryResource.ACTORS)
summarize_objects = _summarizer(SummaryResource.OBJECTS)
summarize_tasks = _summarizer(SummaryResource.TASKS)

# These can be imported, and say that they are absent when they are called.
list_cluster_events = _lister(StateResource.CLUSTER_EVENTS)
list_runtime_envs = _lister(StateResource.RUNTIME_ENVS)


def get_log(*args: object, **kwargs: object) -> NoReturn:
    raise RayStateApiException(explanation("log files"))


list_logs = get_log
