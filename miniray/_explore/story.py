"""A schedule, or a standstill, in words."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from miniray._explore.jobs import BACKGROUND, Job, Site
from miniray._explore.schedule import CLOCK, Departure, Event, Schedule
from miniray._explore.strands import Kind, Strand, Wait

STARTS, REPLIES, YIELDS = "starts", "replies", "yields an item"
BEFORE, AFTER = "before the call starts", "after the call has run, and before it replies"

_MOST_LINES = 12
_MOST_EVENTS = 5
_DELAYS = {STARTS: "is slow to start", REPLIES: "is slow to reply", YIELDS: "is slow to yield"}


def _some(lines: list[str], most: int, indent: str) -> list[str]:
    rest = [f"... and {len(lines) - most} more"] if len(lines) > most else []
    return [indent + line for line in (*lines[:most], *rest)]


def _origin(job: Job) -> str:
    return (
        f"{'called' if job.label.endswith(')') else 'started'} by {job.parent} at {job.site}"
        if job.site
        else ""
    )


def of_departures(departures: list[Departure]) -> list[str]:
    lines = []
    for number, departure in enumerate(departures[:_MOST_LINES], 1):
        job, verb, site = departure.event
        if departure.is_fault:
            lines.append(f"{number}. The worker of {job} dies {verb}. The call is retried.")
        else:
            lines.append(f"{number}. {job} {_DELAYS.get(verb, 'is held up')}.")
        if place := f"at {site}" if site else _origin(job):
            lines.append(f"   It is {place}")
        if meanwhile := _notable(departure.meanwhile):
            lines += "   Meanwhile:", *_some(meanwhile, _MOST_EVENTS, "     ")
    if len(departures) > _MOST_LINES:
        lines.append(f"... and {len(departures) - _MOST_LINES} more")
    return lines


def _notable(events: list[Event]) -> list[str]:
    """The first move of each job, and the test's last."""
    firsts: dict[Job, Event] = {}
    for event in events:
        if event.job.parent is None:
            firsts.pop(event.job, None)
        firsts.setdefault(event.job, event)
    return [_sentence(event) for event in firsts.values()]


def _sentence(event: Event) -> str:
    job, verb, site = event
    if job.label == CLOCK:
        return "time passes, until a sleep ends or a timeout expires"
    if site:
        return f"{job} {verb} at {site}"
    return ", ".join(filter(None, (f"{job} {verb}", _origin(job))))


def of_waits(heading: str, schedule: Schedule, parked: Mapping[Strand, Wait], runtime: Any) -> str:
    waits: list[tuple[Job, str]] = []
    for strand, wait in parked.items():
        pending = [ref for ref in wait.refs if ref._value is None]
        causes = [str(job) for ref in pending[:3] if (job := runtime.job_behind(ref))]
        what = f" for {', '.join(causes)}" if causes else ""
        what = " for a lock or a thread" if wait.kind is Kind.LOCK else what
        verb = "sleeps" if wait.kind is Kind.SLEEP else "waits"
        verb = "is running" if wait.kind is Kind.TURN else verb
        waits += [(job, f"{verb}{what}{_at(site)}") for job, site in strand.activities()]
    if runtime:
        waits += [(job, f"cannot start: {why}") for job, why in runtime.waiting_calls()]
    waits.sort(key=lambda each: (each[0].root is not schedule.root, each[0].path))
    lines = [f"{job} {text}" for job, text in waits if job is not BACKGROUND]
    return "\n".join([heading, *_some(lines, 2 * _MOST_LINES, "  ")])


def _at(site: Site | None) -> str:
    return f", at {site}" if site else ""
