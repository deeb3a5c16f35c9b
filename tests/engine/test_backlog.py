"""The head's work for each waiting request does not grow with their number."""

import sys

import pytest

from miniray._wire import messages
from miniray._wire.quantities import demand_of
from tests.engine.head import QuietHead, shape


def pending_groups(head, count):
    for id_ in range(1, count + 1):
        bundles = [demand_of({"CPU": 2})]
        head.tell(messages.CreateGroup(id_, 0, bundles, "PACK", f"g{id_}", "", False))
        head.tell(messages.RequestLease(id_, shape(group=id_, CPU=1), 0, "task"))
    for id_ in range(1, count + 1):
        assert head.head.scheduler.groups.by_id[id_].state == "CREATED"
        head.tell(messages.RemoveGroup(id_))


def served_in_order(head, shapes):
    for queue, each in enumerate(shapes):
        head.tell(messages.RequestLease(queue, each, 0, "task"))
    served = []
    while grants := head.take(messages.LeaseGranted):
        for grant in grants:
            served.append(grant.queue)
            head.tell(messages.ReturnLease(grant.worker, True))
    assert served == list(range(len(shapes)))


def distinct_shapes(head, count):
    served_in_order(head, [shape(CPU=1, memory=1 + n) for n in range(count)])


def distinct_scarce_amounts(head, count):
    served_in_order(head, [shape(memory=600_000 + 97 * n) for n in range(count)])


def small_groups_behind_a_large_one(head, count):
    for id_, cpus in enumerate([1, 3, *[0.001] * count], 1):
        head.tell(messages.CreateGroup(id_, 0, [demand_of({"CPU": cpus})], "PACK", "", "", False))


def tasks_beside_requests_that_just_do_not_fit(head, count):
    head.tell(messages.CreateGroup(1, 0, [demand_of({"memory": 501})], "PACK", "", "", False))
    for queue in range(count, 2 * count):
        head.tell(messages.RequestLease(queue, shape(memory=999_500), 0, "large"))
    distinct_cpus = [shape(CPU=2 + n / 1000) for n in range(count)]
    served_in_order(head, distinct_cpus)


def calls_made(case, count):
    def note(*_):
        nonlocal calls
        calls += 1

    calls, head = 0, QuietHead(CPU=3, memory=1_000_000)
    sys.setprofile(note)
    try:
        case(head, count)
    finally:
        sys.setprofile(None)
    return calls


@pytest.mark.parametrize(
    "case",
    [
        pending_groups,
        distinct_shapes,
        distinct_scarce_amounts,
        small_groups_behind_a_large_one,
        tasks_beside_requests_that_just_do_not_fit,
    ],
)
def test_ten_times_the_requests_make_about_ten_times_the_calls(case):
    assert calls_made(case, 400) < 13 * calls_made(case, 40)


def test_a_reservation_lapses_and_returns_once_the_long_task_has_ended():
    head = QuietHead(CPU=2)

    def ask(queue, cpus):
        head.tell(messages.RequestLease(queue, shape(CPU=cpus), 0, "task"))
        return head.take(messages.LeaseGranted)

    [long] = ask(1, cpus=1)
    assert ask(2, cpus=2) == []
    head.timers.clear()
    assert ask(3, cpus=1) == []
    head.timers.pop()()
    head.catch_up()
    [small] = head.take(messages.LeaseGranted)
    head.tell(messages.ReturnLease(small.worker, True))
    [small] = ask(4, cpus=1)
    head.tell(messages.ReturnLease(long.worker, True))
    assert ask(5, cpus=1) == []
    head.tell(messages.ReturnLease(small.worker, True))
    assert [grant.queue for grant in head.take(messages.LeaseGranted)] == [2]


def test_a_nested_task_goes_before_an_older_one_of_its_size():
    head = QuietHead(CPU=1)
    head.tell(messages.RequestLease(1, shape(CPU=1), 0, "parent"))
    [parent] = head.take(messages.LeaseGranted)
    head.tell(messages.RequestLease(2, shape(CPU=1), 0, "older"))
    head.tell(messages.RequestLease(3, shape(CPU=1), parent.worker, "child"), parent.worker)
    head.tell(messages.SetBlocked(parent.worker, True), parent.worker)
    assert [grant.queue for grant in head.take(messages.LeaseGranted)] == [3]
