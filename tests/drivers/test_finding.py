"""Addresses, "auto", and the commands `start` and `stop`."""

import os
import subprocess
import sys

import psutil
import pytest

import miniray as ray
from miniray.cluster_utils import Cluster
from miniray.exceptions import RaySystemError
from miniray.exceptions._warnings import RayWouldDifferWarning
from tests.support.marks import slow

pytestmark = pytest.mark.usefixtures("alone")

WHICH = 'print("RESULT", ray.init({}).address_info["address"])'


@pytest.fixture(autouse=True, params=["0", slow("1")])
def portable(request, monkeypatch):
    monkeypatch.setenv("MINIRAY_PORTABLE", request.param)
    monkeypatch.delenv("MINIRAY_LOCAL", raising=False)
    yield
    ray.shutdown()


@pytest.fixture
def command(alone):
    def run(*arguments, status=0):
        done = subprocess.run(
            [sys.executable, "-m", "miniray", *arguments], capture_output=True, text=True
        )
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr

    yield run
    run("stop")


def processes_of_runtime():
    template = psutil.Process(ray.get(ray.remote(lambda: os.getppid()).remote()))
    return [template.parent(), template, *template.children()]


def test_auto_finds_a_running_program_and_no_address_starts_another(script, monkeypatch):
    with pytest.raises(ConnectionError, match="Could not find any running"):
        ray.init("auto")
    address = ray.init(num_cpus=1).address_info["address"]
    forms = '"auto"', repr(address), repr(address.replace("127.0.0.1", "localhost")), ""
    *joined, [own] = [script("miniray", WHICH.format(form)).finish().results for form in forms]
    assert joined == [[address]] * 3 and own != address
    monkeypatch.setenv("RAY_ADDRESS", "local")
    assert script("miniray", WHICH.format('"auto"')).finish().results != [address]
    monkeypatch.setenv("RAY_ADDRESS", address)
    assert script("miniray", WHICH.format("")).finish().results == [address]


def test_with_no_address_a_process_and_its_children_join_its_cluster(script):
    cluster = Cluster(initialize_head=True)
    try:
        assert ray.init().address_info["address"] == cluster.address
        assert script("miniray", WHICH.format("")).finish().results == [cluster.address]
        ray.shutdown()
        with pytest.warns(RayWouldDifferWarning, match="num_cpus"):
            assert ray.init(num_cpus=3).address_info["address"] != cluster.address
    finally:
        ray.shutdown()
        cluster.shutdown()
    assert "MINIRAY_CLUSTER" not in os.environ


def test_a_started_runtime_keeps_actors_between_scripts_and_stop_ends_only_it(
    command, script, eventually, alive
):
    assert "No runtime" in command("stop")
    assert "running at" in command("start", "--head", "--port=0", '--resources={"shelf": 2}')
    assert "already been started" in command("start", status=1)
    source = """
        @ray.remote
        class Tally:
            count = 0

            def add(self):
                self.count += 1
                return self.count

        ray.init(namespace="tallies")
        tally = Tally.options(name="t", lifetime="detached", get_if_exists=True).remote()
        print("RESULT", ray.get(tally.add.remote()), ray.cluster_resources()["shelf"])
    """
    assert [script("miniray", source).finish().results for _ in "12"] == [["1 2.0"], ["2 2.0"]]
    bystander = script("miniray", WHICH.format('"local"') + "\nimport time; time.sleep(600)")
    eventually(lambda: bystander.results)
    ray.init()
    processes = processes_of_runtime()
    assert "has stopped" in command("stop")
    assert not any(alive(each.pid) for each in processes[1:])
    eventually(lambda: not alive(processes[0].pid))
    with pytest.raises(RaySystemError, match=r"runtime at 127\.0\.0\.1:\d+ has ended"):
        ray.get(ray.remote(lambda: 1).remote())
    ray.shutdown()
    ray.init(bystander.results[0])
    assert ray.get(ray.remote(lambda: 1).remote()) == 1


def test_a_killed_runtime_blocks_no_later_start(command, eventually, alive):
    command("start", "--port=0", "--num-cpus=1")
    port = ray.init().address_info["address"].partition(":")[2]
    processes = processes_of_runtime()
    processes[0].kill()
    eventually(lambda: not any(alive(each.pid) for each in processes))
    ray.shutdown()
    assert f":{port}," in command("start", f"--port={port}", "--num-cpus=2")
    ray.init()
    assert ray.cluster_resources()["CPU"] == 2


@pytest.mark.parametrize("option", ["--num-cpus=-1", slow("--resources=[1]"), slow("--port=70000")])
def test_start_names_a_bad_option(command, option):
    text = command("start", option, status=1)
    assert text.startswith("miniray: ") and "Traceback" not in text
