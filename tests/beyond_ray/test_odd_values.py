"""No value of any option ends the runtime: it is refused at the call, or it works."""

import contextlib
import decimal
import fractions
import inspect
import random
import sys

import numpy as np
import pytest

import miniray
from miniray._api.options import _RULES
from miniray.exceptions import RayError, RaySystemError
from miniray.util import scheduling_strategies as strategies
from tests.support.marks import slow

pytestmark = pytest.mark.filterwarnings("ignore")

SCALARS = [
    *(0, 1, -1, -2, 0.5, 1.5, 1e-9, 1e14, 1e16, 1e308, float("inf"), float("nan")),
    *(1 << 31, sys.maxsize, 1 << 63, 1 << 64, -(1 << 64), 10**400, True, False, None),
    *(np.int64(0), np.int8(1), np.int32(10**6), np.float32(0.5), np.float64(1e16), np.True_),
    *(decimal.Decimal(1), fractions.Fraction(1, 2), 1j, b"x", (1,), object()),
    *("", "x", "é", "\ud800", "\udc80", "a\0b", "%s{}", "x" * 200_000, np.str_("x")),
]
VALUES = [
    *SCALARS,
    *([], [1], {1}, np.zeros(2), int),
    *({"x": each} for each in SCALARS),
    *({each: 1} for each in SCALARS),
    *({"env_vars": {"X": each}} for each in SCALARS if isinstance(each, str)),
    *({"env_vars": {each: "x"}} for each in SCALARS if isinstance(each, str)),
]
# No worker can start with these, so they would fail every call if `init` were given them.
FATAL_TO_WORKERS = [
    {"env_vars": {"PYTHONHASHSEED": "x"}},
    {"env_vars": {"PYTHONPATH": "x" * 200_000}},
]
REFUSALS = TypeError, ValueError, AssertionError


def run():
    yield


class Plain:
    def run(self):
        yield


def settle(result):
    """Gives the work time to reach the head and a worker. Some of it can never start."""
    if isinstance(result, miniray.ObjectRefGenerator):
        result = result.completed()
    if isinstance(result, miniray.ObjectRef):
        miniray.available_resources()
        miniray.wait([result], timeout=0.02)
        miniray.cancel(result)


def with_actor(cls, **options):
    handle = cls.options(**options).remote()
    try:
        settle(handle.run.remote())
    finally:
        miniray.kill(handle)


def with_group(**options):
    group = miniray.util.placement_group(**{"bundles": [{"x": 1}], **options})
    try:
        miniray.util.placement_group_table()
        group.wait(0)
    finally:
        miniray.util.remove_placement_group(group)


def uses():
    """(name, use(value)) for every option."""
    ray = miniray
    function, cls = ray.remote(run), ray.remote(Plain)
    handle, group, ref = cls.remote(), ray.util.placement_group([{"CPU": 1}]), ray.put(1)
    node = ray.get_runtime_context().get_node_id()

    def task(**options):
        settle(ray.remote(**options)(run).remote())

    def actor(**options):
        with_actor(ray.remote(**options)(Plain))

    def method(**options):
        marked = ray.method(**options)(lambda self: None)
        with_actor(ray.remote(type("Marked", (), {"run": marked})))

    def placed(kind, **usual):
        def place(**options):
            settle(function.options(scheduling_strategy=kind(**{**usual, **options})).remote())

        return place, inspect.signature(kind).parameters

    table = {
        "task": (task, _RULES["remote functions"]),
        "actor": (actor, _RULES["actors"]),
        "method": (method, _RULES["@method"]),
        "call": (lambda **o: settle(handle.run.options(**o).remote()), _RULES["actor methods"]),
        "group": (with_group, ["bundles", "strategy", "name", "lifetime"]),
        "bundle": (lambda bundle: with_group(bundles=[bundle]), ["bundle"]),
        "in group": placed(strategies.PlacementGroupSchedulingStrategy, placement_group=group),
        "on node": placed(strategies.NodeAffinitySchedulingStrategy, node_id=node, soft=False),
        "by label": placed(strategies.NodeLabelSchedulingStrategy, hard={"x": strategies.Exists()}),
        "kill": (lambda **o: ray.kill(cls.remote(), **o), ["no_restart"]),
        "cancel": (lambda **o: ray.cancel(function.remote(), **o), ["force", "recursive"]),
        "get": (lambda **o: ray.get(function.remote().completed(), **o), ["timeout"]),
        "wait": (lambda **o: ray.wait([ref, ray.put(2)], **o), ["num_returns", "timeout"]),
        "get_actor": (lambda **o: ray.get_actor(**{"name": "x", **o}), ["name", "namespace"]),
    }
    return [(f"{kind} {name}", use, name) for kind, (use, names) in table.items() for name in names]


def check_answers(case):
    try:
        assert miniray.get(miniray.remote(num_cpus=0)(lambda: 1).remote(), timeout=30) == 1
        miniray.available_resources()
    except RayError as error:
        pytest.fail(f"{case:.200} ended the runtime: {error}")


@pytest.mark.parametrize("count", [200, slow(None)])
@pytest.mark.timeout(600)
def test_the_runtime_answers_after_any_value(start, count):
    start(num_cpus=4, num_gpus=0, resources={"x": 2})
    cases = [(*use, value) for use in uses() for value in VALUES + FATAL_TO_WORKERS]
    for label, use, name, value in random.Random(0).sample(cases, count or len(cases)):
        with contextlib.suppress(*REFUSALS, TimeoutError):
            use(**{name: value})
            check_answers(f"{label}={value!r}")
    check_answers("a refused value")


INIT_OPTIONS = [*inspect.signature(miniray.init).parameters, "_system_config"]
INIT_OPTIONS.remove("unused")


@pytest.mark.parametrize(
    ("names", "count"),
    [
        pytest.param(INIT_OPTIONS, 10, id="some"),
        *(pytest.param([name], None, id=name, marks=pytest.mark.slow) for name in INIT_OPTIONS),
    ],
)
@pytest.mark.timeout(300)
def test_init_refuses_a_value_or_gives_a_runtime_that_answers(names, count, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cases = [(name, value) for name in names for value in VALUES]
    for name, value in random.Random(0).sample(cases, count or len(cases)):
        try:
            miniray.init(**{name: value})
        except (*REFUSALS, OSError):
            assert not miniray.is_initialized()
        except RaySystemError:
            pytest.fail(f"{name}={value!r:.200} ended the runtime")
        else:
            try:
                check_answers(f"{name}={value!r}")
            finally:
                miniray.shutdown()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"memory": 1e16}, "memory must be at most"),
        ({"num_gpus": 10**30}, "GPU must be at most"),
        ({"num_returns": 10**12}, "num_returns' must be at most"),
        ({"max_calls": 1 << 64}, "max_calls' must be at most"),
        ({"resources": {1: 1}}, "name must be a string"),
        ({"resources": {"x": "1"}}, "x must be a number"),
        ({"runtime_env": {"env_vars": {"X": "\ud800"}}}, "cannot encode 'X'"),
    ],
)
def test_a_refusal_names_its_cause(start, options, words):
    with pytest.raises(REFUSALS, match=words):
        start().remote(**options)(run).remote()
    check_answers(str(options))
