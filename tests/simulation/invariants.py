"""What must be true of the head and its clients."""

import collections
import itertools

from miniray._store.allocator import whole_pages
from miniray._wire.payloads import ids_in


def check(world):
    """After every step."""
    _check_held_objects_exist(world)
    _check_existing_objects_are_held(world)
    _check_arena(world)
    _check_resources(world)
    _check_leases_and_names(world)


def _living(world):
    return [process for process in world.processes.values() if process.alive]


def _check_held_objects_exist(world):
    entries = world.head.directory.entries
    for process in _living(world):
        gone = process.relied_on() - entries.keys()
        assert not gone, f"freed while held: {gone} by process {process.id}"
    for id_, entry in entries.items():
        gone = set(ids_in(entry.payload or b"")) - entries.keys()
        assert not gone, f"freed while held: {gone} inside {id_}"


def _check_existing_objects_are_held(world):
    entries = world.head.directory.entries
    held, kept = collections.defaultdict(set), set()
    for id_, entry in entries.items():
        kept.update(entry.contains, [id_] if entry.holders else [])
        for holder in entry.holders:
            held[holder].add(id_)
    hosted = [worker.request for worker in world.head.scheduler.workers.values()]
    for actor in *world.head.actors.by_id.values(), *hosted:
        if actor and actor.is_for_actor and (actor.death is None or actor in hosted):
            kept.update(actor.pinned, [actor.id] if actor.creation.detached else [])
    assert entries.keys() <= kept, f"kept when not held: {entries.keys() - kept}"
    assert held.keys() <= world.processes.keys(), "kept when not held: for a dead process"
    for process in _living(world):
        if not (process.outbox or process.action or process.calls):
            extra, lost = (
                held[process.id] - process.registered,
                process.registered - held[process.id],
            )
            assert not extra, f"kept when not held: {extra} for process {process.id}"
            assert not lost, f"freed while held: the holds of process {process.id} on {lost}"


def check_apart(ranges):
    for first, second in itertools.pairwise(sorted(ranges, key=lambda each: each.start)):
        assert first.stop <= second.start, f"freed while held: {first} overlaps {second}"


def _check_arena(world):
    live, blocks = world.live_blocks(), world.head.blocks
    check_apart(live)
    used = sum(whole_pages(len(block)) for block in live)
    assert blocks.memory.used + blocks.disk.used == used, "the arena does not balance"


def _check_resources(world):
    scheduler = world.head.scheduler
    groups = scheduler.groups.by_id.values()
    claims = [worker.claim for worker in scheduler.workers.values() if worker.claim]
    claims += [claim for group in groups for claim in group.claims.values()]
    for pool in (
        *scheduler.nodes.by_id.values(),
        *(bundle for group in groups for bundle in group.bundles.values()),
    ):
        own = [claim for claim in claims if claim.pool is pool]
        for name, total in pool.total.items():
            taken = sum(claim.holding(name) for claim in own)
            assert pool.free[name] + taken == total, f"resources do not balance: {name}"
            assert taken <= total or name == "CPU", f"resources do not balance: {name} overdrawn"
        assert sum(pool.devices.values()) == pool.free.get("GPU", 0), "GPUs do not balance"
    for wish in scheduler.backlog.wishes:
        assert all(pool.lacking(wish.demand, wish) for pool in wish.pools()), "waits though it fits"


def _check_leases_and_names(world):
    lent = [link.worker.id for process in _living(world) for _, link in process.leases()]
    assert len(lent) == len(set(lent)), "a worker is on two leases"
    actors = world.head.actors
    named = [each for each in actors.by_id.values() if each.creation.name and not each.death]
    assert set(named) == set(actors.named.values()), "names and living actors differ"
    for actor in actors.by_id.values():
        assert not 0 <= actor.creation.max_restarts < actor.restarts, "restarted too often"


def check_at_rest(world):
    """When nothing more will happen, only a lack of resources excuses unfinished work."""
    for process in _living(world):
        assert not process.action, f"process {process.id} waits for an answer for ever"
    for worker in world.head.scheduler.workers.values():
        assert not worker.request or worker.request.is_for_actor, "a lease was never returned"
        is_running = world.head.jobs.by_number[worker.environment.job].driver in world.processes
        assert is_running or worker.environment.detached, "a worker outlives its job"
    scheduler = world.head.scheduler
    owners = world.head.actors.children.keys() | scheduler.groups.by_creator.keys()
    assert owners <= world.processes.keys(), "an actor or a group outlives its creator"
    if not world.head.scheduler.backlog.wishes:
        for call in world.calls:
            assert call.endings == 1 or not call.caller.alive, f"not ended once: {call}"


def check_nothing_is_left(world):
    head = world.head
    assert not head.directory.entries, f"kept when not held: {list(head.directory.entries)}"
    assert not head.scheduler.backlog.wishes, "a request is never served"
    assert not (head.actors.by_id or head.actors.named or head.actors.children)
    nodes = head.scheduler.nodes
    for pool in nodes.by_id.values():
        assert pool.free == pool.total, "resources do not balance at the end"
    assert len(head.scheduler.workers) <= nodes.cpus, "more workers stay than there are CPUs"
