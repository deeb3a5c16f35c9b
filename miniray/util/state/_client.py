"""Asking one runtime for a table, a row or a summary."""

from __future__ import annotations

import builtins
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

from miniray._dropin.absent import explanation
from miniray._insight.view import View, viewing
from miniray.exceptions import RaySystemError
from miniray.util.state import _rows, _summaries, _task_rows, common
from miniray.util.state._filters import Row, compile_filters
from miniray.util.state.common import StateResource, SummaryResource
from miniray.util.state.exception import RayStateApiException, ServerUnavailable


class _Table(NamedTuple):
    schema: type[common.StateSchema]  # its first column is the id
    read: Callable[[View], list[Row]]


_TABLES = {
    StateResource.ACTORS: _Table(common.ActorState, _rows.actors),
    StateResource.JOBS: _Table(common.JobState, _rows.jobs),
    StateResource.NODES: _Table(common.NodeState, _rows.nodes),
    StateResource.OBJECTS: _Table(common.ObjectState, _task_rows.objects),
    StateResource.PLACEMENT_GROUPS: _Table(common.PlacementGroupState, _rows.groups),
    StateResource.TASKS: _Table(common.TaskState, _task_rows.tasks),
    StateResource.WORKERS: _Table(common.WorkerState, _rows.workers),
}
_SUMMARIES = {
    SummaryResource.ACTORS: _summaries.of_actors,
    SummaryResource.OBJECTS: _summaries.of_objects,
    SummaryResource.TASKS: _summaries.of_tasks,
}


class StateApiClient:
    """With no address it asks this process's runtime, or else the one that "auto" finds."""

    def __init__(self, address: str | None = None) -> None:
        self._address = address

    def list(
        self,
        resource: StateResource,
        options: common.ListApiOptions,
        raise_on_missing_output: bool,
        _explain: bool = False,
    ) -> builtins.list[Any]:
        schema, limit = _table(resource).schema, operator.index(options.limit)
        if not 0 <= limit <= common.RAY_MAX_LIMIT_FROM_API_SERVER:
            raise RayStateApiException(
                f"Given limit {limit} is negative, or exceeds the supported limit"
                f" {common.RAY_MAX_LIMIT_FROM_API_SERVER}, which the variable"
                " RAY_MAX_LIMIT_FROM_API_SERVER sets."
            )
        is_wanted = compile_filters(options.filters, schema)
        rows = self._read(resource, options.timeout, raise_on_missing_output)
        columns = schema.list_columns(options.detail)
        chosen = sorted(filter(is_wanted, rows), key=operator.itemgetter(columns[0]))[:limit]
        return [schema(**{column: row.get(column) for column in columns}) for row in chosen]

    def get(
        self,
        resource: StateResource,
        id: str,
        options: common.GetApiOptions | None,
        _explain: bool = False,
    ) -> Any:
        """None if there is no such row. Objects, and a task's several attempts, come as a list."""
        column = _table(resource).schema.list_columns()[0]
        if not isinstance(id, str):
            raise RayStateApiException(f"An id is a string, as `.hex()` gives it, not {id!r}.")
        timeout = (options or common.GetApiOptions()).timeout
        most = common.RAY_MAX_LIMIT_FROM_API_SERVER
        query = common.ListApiOptions(most, timeout, detail=True, filters=[(column, "=", id)])
        rows = self.list(resource, query, raise_on_missing_output=False)
        return rows[0] if len(rows) == 1 and resource != StateResource.OBJECTS else rows or None

    def summary(
        self,
        resource: SummaryResource,
        *,
        options: common.SummaryApiOptions,
        raise_on_missing_output: bool,
        _explain: bool = False,
    ) -> dict[str, Any]:
        rows = self._read(StateResource(resource.value), options.timeout, raise_on_missing_output)
        return {"cluster": _SUMMARIES[resource](rows)}

    def _read(self, resource: StateResource, timeout: float, strict: bool) -> builtins.list[Row]:
        try:
            with viewing(self._address, timeout) as view:
                rows = _table(resource).read(view)
        except RaySystemError as error:
            raise ServerUnavailable(str(error)) from None
        # A task is known to both its caller and its worker, but a ref only to its holder.
        if strict and view.silent and resource == StateResource.OBJECTS:
            raise RayStateApiException(
                f"Failed to retrieve all objects: {len(view.silent)} processes did not answer."
                " Pass `raise_on_missing_output=False` for the rest."
            )
        return rows


def _table(resource: StateResource) -> _Table:
    if resource not in _TABLES:
        raise RayStateApiException(explanation(f"table of {resource.value}"))
    return _TABLES[resource]
