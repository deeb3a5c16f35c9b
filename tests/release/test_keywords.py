"""The release's keywords that a `**options` hides from the signatures in `names.txt`."""

import numpy as np
import pytest

import miniray
import rl
from tests.rl.manager_toys import Table

pytestmark = pytest.mark.filterwarnings("ignore:placement_group parameter")

_ANY_WORK = {"enable_task_events": True, "name": "name", "_labels": {}}
_CALL = {
    "num_returns": 1,
    "retry_exceptions": False,
    "_generator_backpressure_num_objects": 1,
    "_num_objects_per_yield": 1,
}
_PLACING = {
    "accelerator_type": None,
    "fallback_strategy": None,
    "label_selector": None,
    "memory": 0,
    "num_cpus": 1,
    "num_gpus": 0,
    "placement_group": None,
    "placement_group_bundle_index": -1,
    "placement_group_capture_child_tasks": False,
    "resources": {},
    "runtime_env": {},
    "scheduling_strategy": "DEFAULT",
}
_ACTOR = {
    "allow_out_of_order_execution": False,
    "enable_tensor_transport": None,
    "get_if_exists": False,
    "lifetime": "non_detached",
    "max_concurrency": 1,
    "max_pending_calls": -1,
    "max_restarts": 0,
    "max_task_retries": 0,
    "namespace": "space",
    "object_store_memory": None,
    "_actor_generator_backpressure_num_objects": -1,
}
_METHOD = {**_CALL, "concurrency_group": None, "max_task_retries": 0, "tensor_transport": None}
_INIT = """
    cgroup_path configure_logging dashboard_host dashboard_port enable_resource_isolation
    include_dashboard logging_config logging_format logging_level proxy_server_url
    system_reserved_cpu system_reserved_memory _driver_object_store_memory
    _enable_object_reconstruction _metrics_export_port _node_ip_address _node_name
    _plasma_directory _redis_password _redis_username _skip_env_hook _system_config
    _tracing_startup_hook
"""
_HOOKS = """
    validate_config get_initial_state get_policy_class before_init make_workers
    make_policy_optimizer after_init before_train_step after_optimizer_step collect_metrics_fn
    after_train_result before_evaluate_fn
"""
_MANAGER = {
    "action_sampling_type": "epsilon_greedy",
    "env_kwargs": {},
    "epsilon": 0.5,
    "gamma": 0.9,
    "model_kwargs": {},
    "num_episodes": None,
    "num_steps": 2,
    "remote_min_returns": 1,
    "remote_time_out": 1,
    "seed": 0,
    "special_env": False,
    "temperature": 1,
    "use_ray": False,
    "weights": {"q_values": np.zeros(2)},
}


@pytest.fixture(scope="module")
def started():
    miniray.init(num_cpus=2, **dict.fromkeys(_INIT.split()))
    yield
    miniray.shutdown()


def test_the_options_of_tasks(started):
    options = {**_ANY_WORK, **_CALL, **_PLACING, "max_retries": 0}
    task = miniray.remote(max_calls=0, **options)(lambda: 1)
    assert miniray.get(task.options(**options).remote()) == 1


def test_the_options_of_actors_and_their_methods(started):
    options = {**_ANY_WORK, **_PLACING, **_ACTOR}

    @miniray.remote(concurrency_groups=None, **options)
    class Actor:
        @miniray.method(enable_task_events=True, **_METHOD)
        def one(self):
            return 1

    actor = Actor.options(**options).remote()
    assert miniray.get(actor.one.options(**_ANY_WORK, **_METHOD).remote()) == 1


def test_the_hooks_of_a_trainer():
    hooks = dict.fromkeys(_HOOKS.split())
    built = rl.build_trainer("Built", rl.PPOPolicy, **hooks)
    updated = built.with_updates(name="New", default_policy=None, default_config={"a": 1}, **hooks)
    assert (updated.__name__, updated.default_config["a"]) == ("New", 1)


def test_the_options_of_the_sample_manager():
    with rl.SampleManager(Table, "CartPole-v1", 1, 2, **_MANAGER) as manager:
        assert len(manager.get_data()["action"]) == 2
