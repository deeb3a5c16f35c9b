"""To replay a failure, call `world_for(seed).run(STEPS)`: a seed fixes every step."""

import collections

import pytest

from miniray._head.directory import Directory
from miniray._head.groups import Groups
from miniray._head.leases import Leases
from miniray._head.resources import Claim
from miniray._head.state import Head
from miniray._wire import messages
from tests.simulation.caller import Caller
from tests.simulation.cluster import ClusterWorld
from tests.simulation.holder import Holder
from tests.simulation.worker import Worker
from tests.simulation.world import World

STEPS = 600
MUST_OCCUR = """
    Allocate Publish Fulfil TakeHold HandOver Release Reconcile Fetch Resolved RequestLease
    WithdrawRequest LeaseGranted LeaseRefused LeaseRecalled ReturnLease WorkerGone SetBlocked
    CreateActor FindActor KillActor OpenChannel CloseChannel ActorUp ActorDown Constructed
    CreateGroup RemoveGroup Leaving Retire Dismiss RecallHeard Join AddNode RemoveNode Copied
    BlocksLost LossHeard Unfulfil
""".split()  # noqa: SIM905


def world_for(seed):
    return ClusterWorld(seed) if seed % 2 else World(seed)


def simulate(seeds):
    seen = collections.Counter()
    for seed in seeds:
        try:
            seen += world_for(seed).run(STEPS).seen
        except Exception as error:
            raise AssertionError(f"seed {seed}: {error!r}") from error
    return seen


def test_the_invariants_hold_over_every_kind_of_message():
    seen = simulate(range(12))
    assert [name for name in MUST_OCCUR if not seen[getattr(messages, name)]] == []


@pytest.mark.slow
@pytest.mark.parametrize("first", range(100, 2100, 100))
def test_the_invariants_hold_for_many_seeds(first):
    simulate(range(first, first + 100))


def test_a_seed_fixes_the_run():
    assert simulate([3]) == simulate([3])


def hold_without_waiting(self, ids, sender):
    self.tell(messages.TakeHold(ids))
    self.registered.update(ids)
    self.refs.update(ids)
    yield from ()


def reply_without_waiting(self, message):
    self.tell(message)
    yield from ()


def do_nothing(*_):
    pass


def broken(owner, name, replacement, verdict, quick=False):
    marks = () if quick else pytest.mark.slow
    return pytest.param(owner, name, replacement, verdict, id=name, marks=marks)


@pytest.mark.parametrize(
    ("owner", "name", "replacement", "verdict"),
    [
        broken(Holder, "adopt", hold_without_waiting, "freed while held"),
        broken(Worker, "hand_over", reply_without_waiting, "freed while held|kept when not held"),
        broken(Caller, "reconcile", do_nothing, "kept when not held"),
        broken(Directory, "drop_client", do_nothing, "kept when not held", quick=True),
        broken(Claim, "release", do_nothing, "resources do not balance", quick=True),
        broken(Leases, "announce_end", do_nothing, "not ended once", quick=True),
        broken(Groups, "lose_node", do_nothing, "a bundle outlives its node"),
        broken(Head, "_drop_creator", do_nothing, "outlives its creator|kept when not held"),
    ],
)
def test_a_broken_rule_trips_an_invariant(monkeypatch, owner, name, replacement, verdict):
    monkeypatch.setattr(owner, name, replacement)
    with pytest.raises(AssertionError, match=verdict):
        simulate(range(300))
