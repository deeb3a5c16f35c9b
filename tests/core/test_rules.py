"""Ray's rules, warnings and wording. miniray is strict here."""

import logging

import pytest

from tests.support import ray_rules
from tests.support.ray_rules import actor, group, task, within

INIT = ray_rules.INIT


@pytest.fixture(scope="module", autouse=True)
def strict():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MINIRAY_STRICT", "1")
        yield


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("name", ray_rules.CALLS)
def test_refused(ray, name):
    call, kind, words = ray_rules.CALLS[name]
    with pytest.raises(Exception, match=words or None) as caught:
        call(ray)
    assert type(caught.value).__name__ == kind


@pytest.mark.parametrize(
    ("options", "held"),
    [
        ({"memory": 1 << 20}, {"memory": 1 << 20}),
        ({"resources": {}}, {}),
        ({"num_gpus": 0}, {"CPU": 1}),
    ],
)
@pytest.mark.slow_on_ray
def test_which_options_make_an_actor_hold_a_cpu(ray, own, options, held):
    @ray.remote(**options)
    class Holder:
        def held(self):
            return ray.get_runtime_context().get_assigned_resources()

    assert ray.get(own(Holder.remote()).held.remote()) == held


@pytest.mark.slow_on_ray
def test_a_default_actor_waits_in_a_bundle_without_cpu(ray):
    with group(ray, {"disk": 1}, {"CPU": 1}) as made:
        waiting = actor(ray, scheduling_strategy=within(ray, made, 0))
        assert ray.get(actor(ray, scheduling_strategy=within(ray, made, 1))) == "ran"
        assert ray.wait([waiting], timeout=0.2)[0] == []


@pytest.mark.slow_on_ray
def test_a_captured_child_must_fit_the_group(ray):
    @ray.remote
    def parent():
        ray.remote(num_cpus=2)(lambda: None).remote()

    with group(ray, {"CPU": 1}) as made, pytest.raises(ValueError, match="cannot fit into any"):
        ray.get(parent.options(scheduling_strategy=within(ray, made, -1, True)).remote())


def test_gpus_in_fractions_are_refused_at_the_call_and_not_before(ray):
    greedy = ray.remote(num_gpus=1.25)(lambda: None)
    with pytest.raises(ValueError, match="GPU resource quantities >1 must"):
        greedy.remote()


def test_a_group_takes_no_strategy_and_keeps_its_zeros(ray):
    with group(ray, {"disk": 1, "CPU": 0}, strategy=None) as made:
        assert made.bundle_specs == [{"disk": 1, "CPU": 0}]
        assert ray.util.placement_group_table(made)["strategy"] == "PACK"


def test_an_unknown_group_is_never_ready_and_may_be_removed(ray, sub):
    unknown = sub("util.placement_group").PlacementGroup(ray.PlacementGroupID.from_random())
    assert not unknown.wait(0)
    ray.util.remove_placement_group(unknown)


@pytest.mark.parametrize("name", ["job_id", "node_id"])
def test_old_properties_of_the_context_warn(ray, sub, name):
    context = ray.get_runtime_context()
    warning = sub("util.annotations").RayDeprecationWarning
    with pytest.warns(warning, match=rf"Use get_{name}\(\) instead"):
        assert getattr(context, name).hex() == getattr(context, f"get_{name}")()


@pytest.mark.parametrize(
    "options", [{"placement_group": None}, {"placement_group_capture_child_tasks": True}]
)
def test_old_options_for_groups_warn_at_the_call(ray, options):
    variant = ray.remote(lambda: "ran").options(**options)
    with pytest.warns(DeprecationWarning, match=f"{min(options)} parameter is deprecated"):
        assert ray.get(variant.remote()) == "ran"


def test_object_store_memory_in_a_bundle_warns(ray):
    with pytest.warns(DeprecationWarning, match="for bundles is deprecated"):
        made = ray.util.placement_group([{"object_store_memory": 1e14}])
    ray.util.remove_placement_group(made)


def test_a_task_id_knows_its_job(ray):
    task_id = ray.get(ray.remote(lambda: ray.get_runtime_context().get_task_id()).remote())
    assert ray.TaskID.from_hex(task_id).job_id().hex() == ray.get_runtime_context().get_job_id()


def test_the_environment_sets_the_default_retries(ray, monkeypatch, tmp_path):
    @ray.remote(retry_exceptions=True)
    def fail():
        with open(tmp_path / "tries", "a") as tries:
            tries.write("x")
        raise KeyError

    with monkeypatch.context() as patch:
        patch.setenv("RAY_TASK_MAX_RETRIES", "0")
        ref = fail.remote()
        patch.setenv("RAY_TASK_MAX_RETRIES", "3")  # Ray keeps the last value that it has seen
        task(ray)
    with pytest.raises(KeyError):
        ray.get(ref)
    assert (tmp_path / "tries").read_text() == "x"


def test_wording(ray):
    with pytest.raises(TypeError, match=r"got a single ray\.ObjectRef"):
        ray.wait(ray.put(1))
    with pytest.raises(ValueError, match='"" is not a valid namespace'):
        actor(ray, namespace="")
    with pytest.raises(ValueError, match="If you're using multi-threaded actors"):
        actor(ray, max_concurrency=2, allow_out_of_order_execution=False)
    with pytest.raises(ValueError, match="-1 or a positive integer, where -1 represents infinity"):
        task(ray, max_retries=-2)
    with pytest.raises(TypeError, match=r"subclass 'Child' of actor class '.*Parent'"):

        class Child(ray.remote(type("Parent", (), {}))):
            pass


@pytest.mark.slow_on_ray
def test_a_failed_constructor_names_the_actor(ray):
    @ray.remote
    class Broken:
        def __init__(self):
            raise KeyError

        def __repr__(self):
            return "half made"

    handle = Broken.remote()
    words = rf"actor_id={handle._actor_id.hex()}, repr=half made\)"
    with pytest.raises(ray.exceptions.RayActorError, match=words):
        ray.get(handle.__ray_ready__.remote())


def test_the_layout_of_a_failed_argument(ray):
    words = r"\n  At least one .*\nray\.exceptions\.RayTaskError: "
    with pytest.raises(ZeroDivisionError, match=words):
        ray.get(ray.remote(lambda value: value).remote(ray.remote(lambda: 1 / 0).remote()))


def test_a_refused_allocation_is_a_memory_error(ray):
    with pytest.raises(MemoryError):
        ray.get(ray.remote(lambda: bytearray(1 << 60)).remote())


def test_an_error_class_that_cannot_be_extended_is_logged(ray, runtime_name, caplog, monkeypatch):
    class Sealed(Exception):
        def __init_subclass__(cls):
            raise TypeError("sealed")

    def fail():
        raise Sealed

    monkeypatch.setattr(logging.getLogger(runtime_name), "propagate", True)
    with pytest.raises(ray.exceptions.RayTaskError) as caught:
        ray.get(ray.remote(fail).remote())
    assert type(caught.value.cause).__name__ == "Sealed"
    assert "`ray_task_error.cause`" in caplog.text
