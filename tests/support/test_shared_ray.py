import importlib

import pytest

from tests.support.runtimes import require_real_ray


@pytest.mark.slow
@pytest.mark.timeout(180)
@pytest.mark.parametrize("lifetime", [None, "detached"])
def test_a_job_meets_nothing_of_the_one_before(shared_ray, lifetime, request):
    require_real_ray()
    ray = importlib.import_module("ray")
    request.addfinalizer(ray.shutdown)

    @ray.remote(num_cpus=1, lifetime=lifetime)
    class Left:
        pass

    shared_ray.join(namespace="same")
    node = ray.get_runtime_context().get_node_id()
    left = Left.options(name="left").remote()
    group = ray.util.placement_group([{"CPU": 1}], lifetime=lifetime)
    ray.get([left.__ray_ready__.remote(), group.ready()])
    ray.shutdown()

    shared_ray.join(namespace="same")
    assert ray.util.list_named_actors() == []
    assert ray.available_resources()["CPU"] == 4
    was_kept = ray.get_runtime_context().get_node_id() == node
    assert was_kept == (lifetime is None)
