"""What must be true of a cluster's nodes."""

from miniray._head.requests import Request
from miniray._head.resources import Pool
from miniray._wire.labels import matches


def check(world):
    """After every step."""
    scheduler = world.head.scheduler
    for worker in scheduler.workers.values():
        _check_worker(scheduler.nodes, worker)
    for group in scheduler.groups.by_id.values():
        if group.state != "REMOVED":
            _check_group(scheduler.nodes, group)
    for wish in scheduler.backlog.wishes:
        if isinstance(wish, Request) and wish.shape.nodes.fails_without_a_node:
            assert wish.pools(), "waits for a node that will never come"
        assert all(pool.node.id not in scheduler.nodes.deaths for pool, *_ in wish.shelves)


def _check_worker(nodes, worker):
    node = nodes.by_id[worker.environment.node].node
    assert nodes.is_alive(node.id) or worker.leaving, "a worker outlives its node"
    if worker.claim:
        assert worker.claim.pool.node is node, "on the wrong node: its resources are elsewhere"
    if worker.request:
        selectors = worker.request.shape.nodes.selectors
        assert any(matches(each, node.labels) for each in selectors), "on the wrong node"


def _check_group(nodes, group):
    creation = group.creation
    hosts = {index: bundle.node for index, bundle in group.bundles.items()}
    assert all(nodes.is_alive(node.id) for node in hosts.values()), "a bundle outlives its node"
    assert (group.state == "CREATED") == (len(hosts) == len(creation.bundles))
    assert group.state != "PENDING" or not hosts, "a group is placed in part"
    assert group.state == "CREATED" or not group.plan(nodes.living, Pool.spare), (
        "waits though it fits"
    )
    distinct = len({node.id for node in hosts.values()})
    assert creation.strategy != "STRICT_PACK" or distinct <= 1, "on the wrong node: not packed"
    assert creation.strategy != "STRICT_SPREAD" or distinct == len(hosts), "not spread"
    assert all(matches(creation.selectors[i], node.labels) for i, node in hosts.items())
    assert len({node.labels.get(creation.same_label) for node in hosts.values()}) <= 1


def check_gone(world, node):
    """When the head answers its removal."""
    workers = world.head.scheduler.workers.values()
    assert all(each.environment.node != node for each in workers), "a worker outlives its node"
    world.live_blocks()
    for block in world.blocks:
        assert node not in world.head.locations.nodes_of(block), "a copy outlives its node"
