"""A cluster for each module: a head with the module's HEAD, and a node for each of its NODES."""

import contextlib
import importlib
import os

import pytest

# Ray would otherwise take half a minute to notice a node that was killed.
_QUICK_HEALTH_CHECKS = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500}


@pytest.fixture(scope="module")
def ray(runtime_name):
    """The runtime's module. It is `cluster` that connects it."""
    return importlib.import_module(runtime_name)


@pytest.fixture(scope="module")
def start_cluster(ray):
    @contextlib.contextmanager
    def start(**head):
        tuning = {**_QUICK_HEALTH_CHECKS, **head.pop("_system_config", {})}
        head = {"include_dashboard": False, "_system_config": tuning, **head}
        cluster_utils = importlib.import_module(f"{ray.__name__}.cluster_utils")
        cluster = cluster_utils.Cluster(True, head_node_args=head, enable_token_auth=False)
        try:
            yield cluster
        finally:
            ray.shutdown()
            cluster.shutdown()

    return start


@pytest.fixture(scope="module")
def cluster(request, start_cluster):
    """`cluster.named` has the id of each of NODES, and of "head"."""
    with start_cluster(**getattr(request.module, "HEAD", {"num_cpus": 0})) as cluster:
        cluster.named = {"head": cluster.head_node.node_id}
        for name, options in getattr(request.module, "NODES", {}).items():
            cluster.named[name] = cluster.add_node(**options).node_id
        cluster.connect()
        yield cluster


@pytest.fixture
def ids(ray, cluster, eventually):
    """The nodes' ids by name, once earlier tests have given back every CPU."""
    eventually(lambda: ray.available_resources().get("CPU") == ray.cluster_resources().get("CPU"))
    return cluster.named


@pytest.fixture
def add_node(cluster):
    """Adds a node that lasts until the test ends, at most."""
    added = []

    def add(**options):
        added.append(cluster.add_node(**options))
        return added[-1]

    yield add
    for node in cluster.worker_nodes.intersection(added):
        cluster.remove_node(node)
    cluster.wait_for_nodes()


@pytest.fixture
def remove_node(cluster):
    def remove(node, **options):
        cluster.remove_node(node, **options)
        cluster.wait_for_nodes()

    return remove


@pytest.fixture
def where(ray, cluster, board):
    """A task that returns its node. Given a `gate`, it counts "began" and waits for the gate."""

    @ray.remote
    def where(*_, gate=None):
        if gate:
            board.mark("began")
            board.wait(gate)
        return ray.get_runtime_context().get_node_id()

    return where


@pytest.fixture
def resident(ray, cluster, board, own):
    """resident(**options) starts an actor."""

    @ray.remote
    class Resident:
        def where(self, gate=None):
            if gate:
                board.mark("began")
                board.wait(gate)
            return ray.get_runtime_context().get_node_id()

        def pid(self):
            return os.getpid()

        def run(self, function, *arguments):
            return function(*arguments)

    return lambda **options: own(Resident.options(**options).remote())


@pytest.fixture
def strategies(sub):
    return sub("util.scheduling_strategies")


@pytest.fixture
def on(strategies):
    """The options for affinity to a node."""

    def options(node_id, soft=False, **more):
        strategy = strategies.NodeAffinitySchedulingStrategy(node_id, soft, **more)
        return {"scheduling_strategy": strategy}

    return options


@pytest.fixture
def inside(strategies):
    """The options for a place in a group."""
    strategy = strategies.PlacementGroupSchedulingStrategy
    return lambda group, index=-1: {"scheduling_strategy": strategy(group, index)}


@pytest.fixture
def group(ray, cluster):
    """Makes a placement group that is removed when the test ends."""
    made = []

    def make(*arguments, **options):
        made.append(ray.util.placement_group(*arguments, **options))
        return made[-1]

    yield make
    for each in made:
        ray.util.remove_placement_group(each)


@pytest.fixture
def is_pending(ray):
    seconds = 1 if ray.__name__ == "ray" else 0.1
    return lambda ref: not ray.wait([ref], timeout=seconds)[0]
