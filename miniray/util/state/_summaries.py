"""Counting rows by group, in the forms that Ray gives."""

from __future__ import annotations

import collections
from collections.abc import Callable
from typing import Any

from miniray.util.state._filters import Row

Summary = dict[str, Any]


def of_tasks(tasks: list[Row]) -> Summary:
    def describe(name: str, group: list[Row]) -> Summary:
        counts = _counts(group, "state")
        return {"func_or_class_name": name, "type": group[0]["type"], "state_counts": counts}

    types = collections.Counter(task["type"] for task in tasks)
    return {
        "summary": _by(tasks, "name", describe),
        "total_tasks": types["NORMAL_TASK"],
        "total_actor_tasks": types["ACTOR_TASK"],
        "total_actor_scheduled": types["ACTOR_CREATION_TASK"],
        "summary_by": "func_name",
    }


def of_actors(actors: list[Row]) -> Summary:
    def describe(name: str, group: list[Row]) -> Summary:
        return {"class_name": name, "state_counts": _counts(group, "state")}

    summary = _by(actors, "class_name", describe)
    return {"summary": summary, "total_actors": len(actors), "summary_by": "class"}


def of_objects(objects: list[Row]) -> Summary:
    def describe(_: str, group: list[Row]) -> Summary:
        return {
            **_totals(group),
            "total_num_workers": len(_counts(group, "pid")),
            "total_num_nodes": len(_counts(group, "ip")),
            "task_state_counts": _counts(group, "task_status"),
            "task_attempt_number_counts": _counts(group, "attempt_number"),
            "ref_type_counts": _counts(group, "reference_type"),
        }

    summary = _by(objects, "call_site", describe)
    return {
        "summary": summary,
        **_totals(objects),
        "callsite_enabled": "disabled" not in summary,
        "summary_by": "callsite",
    }


def _totals(objects: list[Row]) -> Summary:
    size = sum(max(each["object_size"], 0) for each in objects)
    return {"total_objects": len(objects), "total_size_mb": size / 2**20}


def _by(rows: list[Row], column: str, describe: Callable[[str, list[Row]], Summary]) -> Summary:
    groups = collections.defaultdict(list)
    for row in rows:
        groups[row[column]].append(row)
    return {key: describe(key, group) for key, group in groups.items()}


def _counts(rows: list[Row], column: str) -> dict[str, int]:
    return dict(collections.Counter(str(row[column]) for row in rows))
