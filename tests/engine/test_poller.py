"""When a waiter spins and when it sleeps, on a clock that only its yields move."""

from types import SimpleNamespace

import pytest

from miniray._io import poller

TICK = 10e-6


def waits_that_sleep(monkeypatch, reply_seconds, patient, waits):
    now = slept = 0

    def tick():
        nonlocal now
        now += TICK

    def poll(timeout):
        nonlocal slept
        slept += timeout != 0
        return [(3, 1)] if timeout != 0 or now >= due else []

    monkeypatch.setattr(poller, "time", SimpleNamespace(perf_counter=lambda: now))
    monkeypatch.setattr(poller, "os", SimpleNamespace(sched_yield=tick))
    waiter = poller.Poller((), lambda: patient)
    waiter.poll = poll
    for _ in range(waits):
        due = now + reply_seconds
        assert waiter.wait(None) == [(3, 1)]
    return slept, now


@pytest.mark.parametrize(
    ("reply_seconds", "patient", "sleeps"),
    [(50e-6, False, 0), (300e-6, True, 0), (300e-6, False, 100), (1, True, 100)],
)
def test_only_a_quick_reply_is_awaited_awake(reply_seconds, patient, sleeps, monkeypatch):
    assert waits_that_sleep(monkeypatch, reply_seconds, patient, 100)[0] == sleeps


def test_spinning_all_but_stops_when_calls_are_long(monkeypatch):
    _, seconds_spun = waits_that_sleep(monkeypatch, 1, True, 10_000)
    assert seconds_spun / 10_000 < 5e-6


def loop_between_calls(monkeypatch, gap_seconds, calls):
    """How many calls found the loop asleep, and for how long it spun."""
    now = slept = 0
    due = []

    def tick():
        nonlocal now
        now += TICK

    monkeypatch.setattr(poller, "monotonic", lambda: now)
    monkeypatch.setattr(poller, "os", SimpleNamespace(sched_yield=tick))
    spinner = poller.LoopSpinner(due.append)
    for _ in range(calls):
        spinner.spin()
        next_call = now + gap_seconds
        while due and now < next_call:
            due.pop()()
        assert len(due) <= 1
        slept += not due
    return slept, now


def test_an_event_loop_stays_awake_between_quick_calls(monkeypatch):
    assert loop_between_calls(monkeypatch, 50e-6, 100)[0] == 0


def test_an_event_loop_all_but_stops_spinning_when_calls_are_rare(monkeypatch):
    slept, seconds_spun = loop_between_calls(monkeypatch, 1, 10_000)
    assert slept == 10_000 and seconds_spun / 10_000 < 5e-6
