"""What `status` and `stack` print."""

from __future__ import annotations

import collections
import textwrap
from collections.abc import Mapping, Sequence

from miniray._insight.attempts import Attempt, attempts
from miniray._insight.view import View
from miniray._wire.quantities import amounts_of
from miniray._wire.records import STACKS, WorkerRecord

_SILENCE = "does not answer: it is stopped, or native code holds its GIL."


def status(view: View) -> str:
    unfinished = [each for each in attempts(view) if each.state not in ("FINISHED", "FAILED")]
    jobs = [(job.number, job.pid, job.entrypoint) for job, _, ended in view.jobs if not ended]
    groups = [
        (group.name, state, group.strategy, "; ".join(map(_needs, map(amounts_of, group.bundles))))
        for group, state, *_ in view.groups
        if state != "REMOVED"
    ]
    sections = [
        f"miniray at {view.client.settings.address}",
        _table("Jobs", ("job", "pid", "command"), jobs),
        _table("Resources", ("node", "resource", "in use", "total"), _resources(view)),
        _table(
            "Actors",
            ("class", "name", "state", "pid", "restarts", "needs", "running", "queued"),
            _actors(view, unfinished),
        ),
        _table(
            "Tasks",
            ("name", "needs", "running", "queued", "without arguments"),
            _tasks(unfinished),
        ),
        _table("Placement groups", ("name", "state", "strategy", "bundles"), groups),
    ]
    sections += [f"{_title(view, client)} {_SILENCE}" for client in sorted(view.silent)]
    return "\n\n".join(sections)


def _resources(view: View) -> list[Sequence[object]]:
    rows: list[Sequence[object]] = []
    for node in view.nodes:
        for name, total in () if node.death else sorted(node.spec.resources.items()):
            if not name.startswith("node:") and name != "object_store_memory":
                used = total - node.free.get(name, 0)
                rows.append((node.spec.id[:8], name, _amount(name, used), _amount(name, total)))
    store = "object_store_memory"
    total = view.nodes[0].spec.resources[store]
    rows.append(("all", store, _amount(store, view.stored_bytes), _amount(store, total)))
    return rows


def _actors(view: View, unfinished: list[Attempt]) -> list[Sequence[object]]:
    calls = collections.defaultdict(list)
    for attempt in unfinished:
        calls[attempt.subject.actor].append(attempt)
    rows: list[Sequence[object]] = []
    for actor in view.actors.values():
        if actor.state != "DEAD":
            running = [each for each in calls[actor.id] if each.state == "RUNNING"]
            queued = sum(not a.is_constructor and a.state != "RUNNING" for a in calls[actor.id])
            names = collections.Counter(each.subject.name.rpartition(".")[2] for each in running)
            doing = ", ".join(name + f" x{n}" * (n > 1) for name, n in names.items())
            needs, pid = _needs(amounts_of(actor.shape.demand)), actor.pid or ""
            label = actor.repr_name or actor.label
            rows.append((label, actor.name, actor.state, pid, actor.restarts, needs, doing, queued))
    return rows


def _tasks(unfinished: list[Attempt]) -> list[Sequence[object]]:
    kinds: dict[tuple[str, str], list[int]] = collections.defaultdict(lambda: [0, 0, 0])
    for attempt in unfinished:
        subject = attempt.subject
        if not subject.actor:
            needs = _needs(amounts_of(subject.shape.demand)) if subject.shape else ""
            column = {"RUNNING": 0, "PENDING_ARGS_AVAIL": 2}.get(attempt.state, 1)
            kinds[subject.name, needs][column] += 1
    return [(*kind, *counts) for kind, counts in kinds.items()]


def stacks(view: View) -> str:
    fresh, _ = view.accounts(STACKS)
    parts = []
    for client in sorted(fresh.keys() | view.silent):
        if client in view.silent:
            parts.append(f"{_title(view, client)} {_SILENCE}")
        elif threads := fresh[client]:
            body = "".join(f"{name}:\n{stack}" for name, stack in threads)
            parts.append(f"{_title(view, client)}\n{textwrap.indent(body, '  ').rstrip()}")
        else:
            parts.append(f"{_title(view, client)} is idle.")
    return "\n\n".join(parts) or "No driver or worker is running."


def _title(view: View, client: int) -> str:
    process = view.workers.get(client) or WorkerRecord(client, 0, "", 0, 0, "", 0.0)
    if client in view.drivers:
        return f"Driver of job {process.job} (pid {process.pid})"
    actor = view.actors.get(process.actor)
    name = f" {actor.name!r}" if actor and actor.name else ""
    role = f"Actor {process.label}{name}" if process.actor else "Task worker"
    return f"{role} (pid {process.pid})"


def _needs(amounts: Mapping[str, float]) -> str:
    return ", ".join(f"{_amount(name, amount)} {name}" for name, amount in amounts.items())


def _amount(name: str, amount: float) -> str:
    return f"{amount / 2**30:.2f} GiB" if name.endswith("memory") else f"{round(amount, 4):g}"


def _table(title: str, heads: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    if not rows:
        return f"{title}: none"
    cells = [[" ".join(str(cell).split()) or "-" for cell in row] for row in (heads, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
    return "\n  ".join([title, *lines])
