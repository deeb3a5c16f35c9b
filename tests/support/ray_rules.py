"""Calls that Ray refuses, and that miniray refuses only under MINIRAY_STRICT=1."""

import contextlib
import sys

import numpy as np

INIT = {"num_cpus": 2, "resources": {"disk": 8, "TPU": 4, "NPU": 2, "HPU": 1}}


def task(ray, **options):
    return ray.remote(lambda: "ran").options(**options).remote()


def actor(ray, **options):
    class Idle:
        def run(self):
            return "ran"

    return ray.remote(Idle).options(**options).remote().run.remote()


@contextlib.contextmanager
def group(ray, *bundles, **options):
    made = ray.util.placement_group(list(bundles), **options)
    try:
        yield made
    finally:
        ray.util.remove_placement_group(made)


def within(ray, made, *args):
    return ray.util.scheduling_strategies.PlacementGroupSchedulingStrategy(made, *args)


def _actor_in_a_bundle_without_cpu(ray):
    with group(ray, {"disk": 1}) as made:
        return ray.get(actor(ray, scheduling_strategy=within(ray, made)))


def _make_group(ray, bundle, **options):
    with group(ray, bundle, **options) as made:
        return made


def _wait_for_a_removed_group(ray):
    return _make_group(ray, {"disk": 1}).wait(1) is False


def _method_in_an_undefined_group(ray):
    class Grouped:
        @ray.method(concurrency_group="absent")
        def stray(self):
            pass

    return ray.remote(Grouped).remote().__ray_ready__.remote()


def _on_the_nil_node(ray):
    strategy = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy("f" * 56, soft=True)
    return task(ray, scheduling_strategy=strategy)


# name: (call, the name of the error's class, words of its message)
CALLS = {
    "actor in a bundle without cpu": (
        _actor_in_a_bundle_without_cpu,
        "ValueError",
        "Idle with the placement group because the actor requires 1 CPU for creation",
    ),
    "index without a group": (
        lambda ray: task(ray, placement_group_bundle_index=1),
        "ValueError",
        "the value of bundle index must be -1",
    ),
    "resource called bundle": (
        lambda ray: task(ray, resources={"bundle": 0}),
        "ValueError",
        "should not include `bundle`",
    ),
    "bundle of bundle": (
        lambda ray: _make_group(ray, {"bundle": 1}),
        "RaySystemError",
        "system reserved resource",
    ),
    "three tpus": (
        lambda ray: task(ray, resources={"TPU": 3}),
        "ValueError",
        "not a supported chip configuration",
    ),
    "half an hpu": (
        lambda ray: task(ray, resources={"HPU": 0.5}),
        "ValueError",
        "must be whole numbers",
    ),
    "npus in fractions": (
        lambda ray: task(ray, resources={"NPU": 1.5}),
        "ValueError",
        "NPU resource quantities >1 must",
    ),
    "npus in fractions in a bundle": (
        lambda ray: _make_group(ray, {"NPU": 1.5}),
        "ValueError",
        "NPU resource quantities >1 must",
    ),
    "numpy quantity": (
        lambda ray: task(ray, resources={"disk": np.int8(1)}),
        "ValueError",
        "only be ints or floats",
    ),
    "resource beyond ascii": (
        lambda ray: ray.cancel(task(ray, resources={"mémoire": 1})) is None,
        "UnicodeEncodeError",
        "ascii",
    ),
    "surrogate in a name": (lambda ray: task(ray, name="\ud800"), "UnicodeEncodeError", "utf-8"),
    "number as a label": (lambda ray: task(ray, _labels={"a": 1}), "ValueError", "must be string"),
    "maxsize retries": (
        lambda ray: task(ray, max_retries=sys.maxsize),
        "OverflowError",
        "too large to convert",
    ),
    "maxsize pending calls": (
        lambda ray: actor(ray, max_pending_calls=sys.maxsize),
        "OverflowError",
        "too large to convert",
    ),
    "maxsize timeout": (
        lambda ray: ray.get(ray.put(1), timeout=sys.maxsize),
        "OverflowError",
        "too large to convert",
    ),
    "nan timeout": (lambda ray: ray.get(ray.put(1), timeout=float("nan")), "ValueError", "NaN"),
    "undefined concurrency group": (_method_in_an_undefined_group, "AssertionError", ""),
    "group named none": (lambda ray: _make_group(ray, {"disk": 1}, name=None), "TypeError", "None"),
    "wait for a removed group": (_wait_for_a_removed_group, "Exception", "does not exist"),
    "nil node": (_on_the_nil_node, "ValueError", "valid hex string"),
    "actor id of the driver": (
        lambda ray: ray.get_runtime_context().actor_id is None,
        "AssertionError",
        "only available when the process is a",
    ),
}

# name: (options of init, the name of the error's class, words of its message)
STARTS = {
    "relative temp dir": ({"_temp_dir": "relative"}, "ValueError", "must be absolute path"),
    "system config": ({"_system_config": "fast"}, "TypeError", "must be a dict"),
    "head resource": (
        {"resources": {"node:__internal_head__": 1}},
        "ValueError",
        "reserved resource name",
    ),
    "vast resource": ({"resources": {"disk": 1e18}}, "ValueError", "must be at most"),
    "numpy total": ({"resources": {"disk": np.int64(2)}}, "AssertionError", "numpy.int64"),
    "store beyond memory": (
        {"object_store_memory": 1 << 44, "_memory": 1 << 30},
        "ValueError",
        "object store",
    ),
}
