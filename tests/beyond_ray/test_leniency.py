"""What Ray refuses works here, with a warning, unless MINIRAY_STRICT=1 is set."""

import os

import pytest

import miniray
from miniray.exceptions._warnings import RayWouldDifferWarning
from tests.support import ray_rules


@pytest.fixture(autouse=True)
def lenient(monkeypatch, tmp_path):
    monkeypatch.delenv("MINIRAY_STRICT", raising=False)
    monkeypatch.chdir(tmp_path)
    yield
    miniray.shutdown()


def warns(words):
    return pytest.warns(RayWouldDifferWarning, match=words)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_calls_work_and_warn_at_the_users_line(start):
    ray = start(**ray_rules.INIT)
    for name, (call, kind, words) in ray_rules.CALLS.items():
        with warns(f"Ray would raise {kind}: .*{words}") as seen:
            result = call(ray)
        assert {each.filename for each in seen} == {ray_rules.__file__}, name
        assert ray.get(result) if isinstance(result, ray.ObjectRef) else result, name


@pytest.mark.parametrize("name", ray_rules.STARTS)
def test_starts_work_and_warn(start, name):
    options, kind, words = ray_rules.STARTS[name]
    with warns(f"Ray would raise {kind}: .*{words}"):
        ray = start(**options)
    assert ray.get(ray_rules.task(ray)) == "ran"


def test_a_temp_dir_too_long_for_rays_sockets(start, tmp_path):
    with warns("AF_UNIX path length"):
        start(_temp_dir=str(tmp_path / ("x" * 60)))


def test_a_default_actor_runs_on_a_node_without_cpu(start):
    ray = start(num_cpus=0)
    with warns("never start the actor Idle"):
        assert ray.get(ray_rules.actor(ray)) == "ran"


def test_init_may_follow_get_runtime_context(start):
    miniray.get_runtime_context()
    assert not miniray.is_initialized()
    with warns("get_runtime_context"):
        assert start(num_cpus=3).cluster_resources()["CPU"] == 3


@pytest.mark.filterwarnings("error")
def test_the_context_gives_no_warning_where_ray_would_pass(start):
    miniray.get_runtime_context()
    miniray.shutdown()
    start()
    miniray.shutdown()
    assert miniray.get_runtime_context().get_node_id()


def test_asking_for_resources_starts_a_runtime():
    with warns("has not been started yet"):
        assert miniray.cluster_resources()["CPU"]


def test_killing_an_actor_of_an_earlier_run_does_nothing(start):
    stale = start().remote(type("Idle", (), {})).remote()
    miniray.shutdown()
    with warns("not valid across Ray sessions"):
        start().kill(stale)


def test_the_session_folder_exists_from_its_look_up_until_shutdown(monkeypatch, tmp_path):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with miniray.init(num_cpus=1) as context:
        assert os.listdir(tmp_path) == []
        folder = context.address_info["session_dir"]
        assert os.path.dirname(folder) == str(tmp_path)
        os.mkdir(os.path.join(folder, "logs"))
    assert context["session_dir"] == folder
    assert os.listdir(tmp_path) == []
