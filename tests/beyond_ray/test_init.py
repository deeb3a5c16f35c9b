"""Each of init's options is honoured, without meaning, or refused by name."""

import inspect
import os
import types

import psutil
import pytest

import miniray as ray
from miniray._launch import settings as _settings
from tests.support.runtimes import require_real_ray


def test_every_option_of_ray_is_known():
    require_real_ray()
    import ray as real

    ours = {*inspect.signature(ray.init).parameters}
    known = ours | _settings.WITHOUT_MEANING | _settings.NEEDS_RAY
    assert {*inspect.signature(real.init).parameters} - known == {"kwargs"}


def test_options_are_honoured(start, monkeypatch, tmp_path):
    monkeypatch.setenv("RAY_ADDRESS", "local")
    job = types.SimpleNamespace(ray_namespace="job", runtime_env={"env_vars": {"A": "1"}})
    start(
        job_config=job,
        labels={"zone": "a"},
        _memory=10**9,
        object_spilling_directory=str(tmp_path / "spill"),
        dashboard_port=1234,
        _redis_password="secret",
        logging_config=None,
    )
    assert ray.get_runtime_context().namespace == "job"
    assert ray.get(ray.remote(lambda: os.environ["A"]).remote()) == "1"
    assert ray.cluster_resources()["memory"] == 10**9
    assert ray.nodes()[0]["Labels"]["zone"] == "a"
    assert (tmp_path / "spill").is_dir()


@pytest.mark.parametrize(
    "options, error, text",
    [
        ({"address": "ray://elsewhere.invalid:10001"}, ConnectionError, "real Ray"),
        ({"runtime_env": {"pip": ["numpy"]}}, ValueError, "'pip'.*real Ray"),
        ({"enable_resource_isolation": True}, ValueError, "enable_resource_isolation.*real Ray"),
        ({"num_cpu": 1}, RuntimeError, "Unknown keyword.*num_cpu"),
        ({"num_cpus": 1.5}, ValueError, "whole numbers"),
        ({"num_cpus": "1"}, TypeError, "CPU"),
        ({"resources": {"CPU": 1}}, ValueError, "CPU"),
        ({"namespace": ""}, ValueError, "namespace"),
    ],
)
def test_a_refusal_names_the_cause_and_starts_nothing(start, options, error, text):
    descriptors = psutil.Process().num_fds()
    with pytest.raises(error, match=text):
        start(**options)
    assert not ray.is_initialized() and psutil.Process().num_fds() <= descriptors


def test_an_address_in_the_environment_must_lead_to_a_runtime(start, monkeypatch, tmp_path):
    monkeypatch.setenv("RAY_TMPDIR", str(tmp_path))
    monkeypatch.setenv("RAY_ADDRESS", "auto")
    with pytest.raises(ConnectionError, match="RAY_ADDRESS"):
        start()
    assert start(address="local").is_initialized()
