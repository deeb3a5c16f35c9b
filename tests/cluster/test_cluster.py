"""`Cluster`'s own methods, and what the runtime says of its nodes."""

import pytest

pytestmark = pytest.mark.slow_on_ray


def test_a_cluster_without_a_head_has_no_address(sub):
    cluster = sub("cluster_utils").Cluster()
    assert (cluster.address, cluster.head_node, cluster.list_all_nodes()) == (None, None, [])
    with pytest.raises(AssertionError):
        cluster.connect()
    cluster.shutdown()
    with pytest.raises(RuntimeError, match="Cannot connect to uninitialized cluster"):
        sub("cluster_utils").Cluster(connect=True)


def test_the_first_node_is_the_head_and_nodes_need_no_driver(ray, sub):
    cluster = sub("cluster_utils").Cluster(enable_token_auth=False)
    try:
        head, other = cluster.add_node(include_dashboard=False), cluster.add_node()
        assert not ray.is_initialized()
        assert (cluster.head_node, cluster.worker_nodes) == (head, {other})
        assert cluster.list_all_nodes() == [head, other]
        assert (head.head, other.head) == (True, False)
        assert cluster.address == cluster.gcs_address == head.address == other.gcs_address
        assert head.unique_id != other.unique_id
        assert cluster.remaining_processes_alive() and other.any_processes_alive()
        cluster.remove_node(other)
        cluster.wait_for_nodes()
        assert cluster.list_all_nodes() == [head] and not other.any_processes_alive()
        with pytest.raises(KeyError):
            cluster.remove_node(other)
    finally:
        cluster.shutdown()
    assert (cluster.address, cluster.list_all_nodes()) == (None, [])
    assert not head.any_processes_alive()


def test_nodes_describe_themselves_alive_and_dead(ray, start_cluster, eventually):
    with start_cluster() as cluster:
        cluster.connect(namespace="mine")
        assert cluster.connected and ray.get_runtime_context().namespace == "mine"
        head = cluster.head_node
        assert ray.get_runtime_context().get_node_id() == head.node_id
        other = cluster.add_node(
            num_cpus=2,
            num_gpus=1,
            resources={"disk": 3},
            labels={"zone": "a"},
            memory=1e9,
            object_store_memory=1e8,
        )

        def row(node):
            [found] = [each for each in ray.nodes() if each["NodeID"] == node.node_id]
            return found

        address = f"node:{other.node_ip_address}"
        labels = {"zone": "a", "ray.io/node-id": other.node_id}
        assert row(other)["Labels"] == other.node_labels == labels
        assert row(other)["Resources"] == {
            "CPU": 2,
            "GPU": 1,
            "disk": 3,
            "memory": 1e9,
            "object_store_memory": 1e8,
            address: 1,
        }
        assert row(head)["Resources"].items() >= {"CPU": 1, "node:__internal_head__": 1}.items()
        assert row(head)["Resources"]["object_store_memory"] == 150 << 20
        assert (row(other)["Alive"], row(other)["DeathReason"]) == (True, 0)
        totals = {"CPU": 3, "GPU": 1, "disk": 3, address: 2, "node:__internal_head__": 1}
        assert ray.cluster_resources().items() >= totals.items()
        eventually(lambda: ray.available_resources() == ray.cluster_resources())

        cluster.remove_node(other)
        cluster.wait_for_nodes()
        dead = {"Alive": False, "alive": False, "Resources": {}, "Labels": labels, "DeathReason": 1}
        assert row(other).items() >= dead.items()
        assert ray.cluster_resources() == row(head)["Resources"]
        eventually(lambda: ray.available_resources() == ray.cluster_resources())


def test_bad_requests_are_refused_and_harm_nothing(ray, start_cluster):
    with start_cluster() as cluster:
        with pytest.raises(TypeError, match="unexpected keyword argument 'cpus'"):
            cluster.add_node(cpus=1)
        with pytest.raises((AssertionError, ValueError), match="CPU"):
            cluster.add_node(resources={"CPU": 1})
        with pytest.raises(ValueError, match="only be set on the head node"):
            cluster.add_node(_system_config={"task_retry_delay_ms": 1})
        for option in {"num_cpus": 1}, {"labels": {"zone": "a"}}, {"resources": {"disk": 1}}:
            with pytest.raises(ValueError, match="must not be provided"):
                ray.init(cluster.address, **option)
        cluster.connect()
        with pytest.raises(AssertionError):
            cluster.connect()
        assert len(ray.nodes()) == len(cluster.list_all_nodes()) == 1
        with pytest.raises(ValueError, match="Removing a node that is connected to this Ray"):
            cluster.remove_node(cluster.head_node)
        assert not ray.is_initialized()


def test_a_plain_init_joins_the_cluster_and_the_nodes_outlive_a_driver(
    ray, start_cluster, monkeypatch
):
    with start_cluster() as cluster:
        other = cluster.add_node(resources={"disk": 1})
        ray.init(cluster.address)
        ray.shutdown()
        monkeypatch.delenv("RAY_ADDRESS")
        ray.init(None if ray.__name__ == "miniray" else cluster.address)  # Ray would join any Ray
        where = ray.remote(lambda: ray.get_runtime_context().get_node_id())
        assert ray.get(where.options(resources={"disk": 1}).remote()) == other.node_id


def test_a_nodes_variables_reach_its_workers_alone(ray, start_cluster):
    @ray.remote
    def read():
        import os

        return os.environ.get("RACK")

    with start_cluster() as cluster:
        cluster.add_node(num_cpus=0, resources={"disk": 1}, env_vars={"RACK": "7"})
        cluster.connect()
        there = read.options(num_cpus=0, resources={"disk": 1})
        assert ray.get([read.remote(), there.remote()]) == [None, "7"]
