"""Training on three virtual nodes, one of which is removed."""

import importlib

import pytest

import rl

slow = pytest.mark.slow

PLACED = {"seed": 0, "num_workers": 2, "num_cpus_per_worker": 1, "ignore_worker_failures": True}
# Batches too large to travel inline, so that some are lost with the node.
_LARGE = {"sample_batch_size": 3000, "timesteps_per_iteration": 6000}


@pytest.fixture
def cluster(runtime_name):
    """The head has no CPU. Each of the other two nodes could hold both workers."""
    ray = importlib.import_module(runtime_name)
    head = {"num_cpus": 0, "include_dashboard": False}
    cluster_utils = importlib.import_module(f"{runtime_name}.cluster_utils")
    cluster = cluster_utils.Cluster(True, head_node_args=head, enable_token_auth=False)
    try:
        for _ in range(2):
            cluster.add_node(num_cpus=2)
        yield cluster
    finally:
        rl.shutdown()
        ray.shutdown()
        cluster.shutdown()


@pytest.mark.slow_on_ray
@pytest.mark.parametrize(
    ("trainer_class", "config"),
    [
        pytest.param(rl.PPOTrainer, {}, id="PPO"),
        pytest.param(rl.A3CTrainer, {"timesteps_per_iteration": 500}, id="A3C", marks=slow),
        pytest.param(rl.DQNTrainer, {}, id="DQN", marks=slow),
        pytest.param(rl.ApexTrainer, _LARGE | {"training_intensity": None}, id="Apex", marks=slow),
    ],
)
def test_training_survives_the_loss_of_a_node(cluster, runtime_name, trainer_class, config):
    ray = rl.init(runtime_name, address=cluster.address)

    def nodes_of_workers():
        return trainer.workers.foreach_worker(lambda _: ray.get_runtime_context().get_node_id())[1:]

    with trainer_class(PLACED | config, "CartPole-v1") as trainer:
        results = [trainer.train()]
        before = nodes_of_workers()
        lost, kept = sorted(cluster.worker_nodes, key=lambda node: node.node_id != before[0])
        cluster.remove_node(lost, allow_graceful=False)
        with pytest.warns(RuntimeWarning, match="failed and is replaced"):
            results += [trainer.train() for _ in range(3)]
        assert nodes_of_workers() == [kept.node_id] * 2
        # An iteration ends on steps sampled, which may be before a new shard has warmed up.
        trained = results[-1]["info"]["num_steps_trained"]
        assert any(trainer.train()["info"]["num_steps_trained"] > trained for _ in range(50))
    sampled = [result["timesteps_total"] for result in results]
    assert sampled == sorted(set(sampled))
