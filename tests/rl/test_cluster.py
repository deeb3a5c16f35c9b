"""Training on two real Ray nodes, both on loopback."""

import json

import pytest

from tests.support.driver import Driver

PRELUDE = """
import hashlib, json
import gymnasium as gym
from ray.cluster_utils import Cluster
import rl

class Shifted(gym.Wrapper):  # Only this script knows it.
    def __init__(self, config):
        super().__init__(gym.make("CartPole-v1"))

    def step(self, action):
        observation, *rest = self.env.step(action)
        return observation + 0.01, *rest

def report(value):
    print("RESULT", json.dumps(value))

def digest(trainer):
    arrays = trainer.get_policy().get_weights().values()
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()

def nodes(trainer):
    return trainer.workers.foreach_worker(lambda w: ray.get_runtime_context().get_node_id())[1:]

# Where workers claim no CPU, Ray may put both on one node.
PLACED = {"seed": 0, "num_workers": 2, "num_cpus_per_worker": 1}
NODE = {"num_cpus": 1, "object_store_memory": 100_000_000}
cluster = Cluster(initialize_head=True, head_node_args={**NODE, "include_dashboard": False})
second = cluster.add_node(**NODE)
"""

NOTED_ENV = """
import pathlib, sys
import gymnasium as gym

FOLDER = pathlib.Path(__file__).parent

class Noted(gym.Wrapper):
    def __init__(self, config):
        super().__init__(gym.make("CartPole-v1"))
        if config.worker_index and (ray := sys.modules.get("ray")):
            (FOLDER / f"node-{ray.get_runtime_context().get_node_id()}").touch()
"""


@pytest.fixture
def on_cluster(both_runtimes, tmp_path):
    started = []

    def run(source):
        started.append(Driver("ray", tmp_path, PRELUDE + source + "cluster.shutdown()", "file"))
        return [json.loads(line) for line in started[-1].finish().results]

    yield run
    for driver in started:
        driver.close()


@pytest.mark.slow
@pytest.mark.timeout(180)
def test_workers_on_two_nodes_give_the_weights_of_the_miniray_run(on_cluster):
    ours, nodes, theirs = on_cluster("""
for runtime, options in [("miniray", {"num_cpus": 2}), ("ray", {"address": cluster.address})]:
    rl.init(runtime, **options)
    with rl.PPOTrainer(PLACED, Shifted) as trainer:
        steps = [trainer.train()["timesteps_total"] for _ in range(2)]
        if runtime == "ray":
            report(nodes(trainer))
        report([steps, digest(trainer)])
    rl.shutdown()
""")
    assert len(set(nodes)) == 2
    assert ours == theirs


@pytest.mark.slow
@pytest.mark.timeout(180)
def test_the_command_sends_an_env_file_to_the_cluster_at_its_address(on_cluster, tmp_path):
    (tmp_path / "envs").mkdir()
    (tmp_path / "envs" / "noted.py").write_text(NOTED_ENV)
    ours, theirs = on_cluster("""
import subprocess, sys
train = [sys.executable, "-m", "rl", "train", "PPO", "--env", "envs/noted.py:Noted", "--seed", "0"]
with open("placed.json", "w") as file:
    json.dump({"config": PLACED}, file)
remote = ["--config", "placed.json", "--address", cluster.address]
for out, flags in [("here", []), ("there", remote)]:
    subprocess.run([*train, "--iterations", "2", "--out", out, *flags], check=True)
    with rl.PPOTrainer({"num_workers": 0}, "CartPole-v1") as trainer:
        trainer.restore(out)
        report(digest(trainer))
""")
    assert ours == theirs
    assert len(list((tmp_path / "envs").glob("node-*"))) == 2


@pytest.mark.slow
@pytest.mark.timeout(180)
def test_training_goes_on_when_a_node_is_lost(on_cluster):
    before, after, trained = on_cluster("""
rl.init("ray", address=cluster.address)
# Batches too large to travel inline, so that some are lost with the node's object store.
config = {"ignore_worker_failures": True, "sample_batch_size": 500, "training_intensity": None}
with rl.ApexTrainer(config | PLACED, Shifted) as trainer:
    trainer.train()
    report(nodes(trainer))
    trainer.optimizer.step()
    cluster.remove_node(second)
    cluster.add_node(**NODE)
    results = [trainer.train() for _ in range(5)]
    report(nodes(trainer))
    report([result["info"]["num_steps_trained"] for result in results])
rl.shutdown()
""")
    assert (len(set(before)), len(set(after)), len({*before, *after})) == (2, 2, 3)
    assert trained[-1] > trained[0]
