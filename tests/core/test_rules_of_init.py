"""Ray's rules on starting and ending a runtime. miniray is strict here."""

import importlib

import pytest

from tests.support.ray_rules import STARTS
from tests.support.runtimes import DEFAULT_INIT


@pytest.fixture(autouse=True)
def strict(monkeypatch):
    monkeypatch.setenv("MINIRAY_STRICT", "1")


@pytest.mark.slow_on_ray
@pytest.mark.parametrize("name", STARTS)
def test_refused(runtime_name, name):
    ray = importlib.import_module(runtime_name)
    options, kind, words = STARTS[name]
    try:
        with pytest.raises(Exception, match=words) as caught:
            ray.init(**DEFAULT_INIT, **options)
    finally:
        ray.shutdown()
    assert type(caught.value).__name__ == kind


@pytest.mark.slow_on_ray
def test_rules_of_a_runtimes_life(driver):
    program = """
        import os, pytest

        with pytest.raises(ray.exceptions.RaySystemError, match="has not been started yet"):
            ray.cluster_resources()
        ray.get_runtime_context()
        with pytest.raises(RuntimeError, match="twice"):
            ray.init(**INIT)

        @ray.remote
        class Idle:
            def run(self):
                return "ran"

        stale = Idle.remote()
        ray.get(stale.run.remote())
        ray.shutdown()

        assert os.path.isdir(ray.init(**{**INIT, "num_cpus": 0})["session_dir"])
        with pytest.raises(Exception, match="different cluster"):
            stale.run.remote()
        with pytest.raises(ValueError, match="not valid across Ray sessions"):
            ray.kill(stale)
        default, free = Idle.remote(), Idle.options(num_cpus=0).remote()
        ray.get(free.run.remote())
        assert ray.wait([default.run.remote()], timeout=0.2)[0] == []
    """
    driver(program).finish()
