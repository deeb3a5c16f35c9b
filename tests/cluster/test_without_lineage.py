"""The setting that turns rebuilding off."""

import pytest

pytestmark = pytest.mark.slow_on_ray

HEAD = {"num_cpus": 0, "_system_config": {"lineage_pinning_enabled": False}}


def test_a_lost_object_stays_lost(ray, add_node, remove_node):
    node = add_node()
    ref = ray.remote(lambda: bytes(1 << 20)).remote()
    ray.wait([ref], fetch_local=False)
    remove_node(node)
    with pytest.raises(ray.exceptions.ObjectLostError, match="LINEAGE_DISABLED"):
        ray.get(ref)
