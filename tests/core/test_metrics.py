"""`util.metrics`: Ray's rules everywhere, and the values where they can be read."""

import math
import pickle
import threading

import pytest

from miniray.testing import read_metric


@pytest.fixture
def metrics(ray, sub):
    return sub("util.metrics")


@pytest.fixture
def readable(runtime_name):
    if runtime_name == "ray":
        pytest.skip("Ray gives its values only to Prometheus")


@pytest.mark.parametrize(
    "use, error",
    [
        (lambda m: m.Counter(""), ValueError),
        (lambda m: m.Counter("a", tag_keys=["k"]), TypeError),
        (lambda m: m.Counter("a", tag_keys=(1,)), TypeError),
        (lambda m: m.Counter("a").inc(0), ValueError),
        (lambda m: m.Counter("a").inc("1"), TypeError),
        (lambda m: m.Counter("a", tag_keys=("k",)).inc(), ValueError),
        (lambda m: m.Counter("a", tag_keys=("k",)).inc(tags={"k": 1}), TypeError),
        (lambda m: m.Gauge("b").set_default_tags({"k": "v"}), ValueError),
        (lambda m: m.Gauge("b", tag_keys=("k",)).set_default_tags({"k": 1}), TypeError),
        (lambda m: m.Gauge("b").set([1]), TypeError),
        (lambda m: m.Histogram("c"), ValueError),
        (lambda m: m.Histogram("c", boundaries=[0, 1]), ValueError),
        (lambda m: m.Histogram("c", boundaries=[1]).observe(None), TypeError),
    ],
)
def test_bad_input(metrics, use, error):
    with pytest.raises(error):
        use(metrics)


def test_a_bad_name_warns(metrics):
    with pytest.warns(UserWarning, match="Invalid metric name"):
        metrics.Counter("1st", tag_keys=("unchecked",)).inc()
    with pytest.warns(FutureWarning, match="contains a :"):
        metrics.Gauge("a:b")


def test_info_and_copies(metrics):
    sizes = metrics.Histogram("sizes", "in bytes", [1, 2], ("k",)).set_default_tags({"k": "v"})
    info = {"name": "sizes", "description": "in bytes", "tag_keys": ("k",), "boundaries": [1, 2]}
    assert sizes.info == {**info, "default_tags": {"k": "v"}}
    assert pickle.loads(pickle.dumps(sizes)).info == {**info, "default_tags": {}}


def test_a_counter_adds_up_over_processes_and_tags(readable, ray, metrics):
    served = metrics.Counter("served", tag_keys=("route",))
    assert read_metric("served") is None
    serve = ray.remote(lambda route: served.inc(2, {"route": route}))
    ray.get([serve.remote(route) for route in "aab" * 5])
    served.set_default_tags({"route": "b"}).inc()
    assert read_metric("served") == 31
    assert [read_metric("served", {"route": route}) for route in "abc"] == [20, 11, None]


def test_a_gauge_gives_the_latest_value_even_of_a_dead_actor(readable, ray, metrics):
    depth = metrics.Gauge("depth")

    @ray.remote
    class Diver:
        async def dive(self):
            depth.set(3)
            depth.set(None)

    depth.set(9)
    diver = Diver.remote()
    ray.get(diver.dive.remote())
    ray.kill(diver)
    assert read_metric("depth") == 3


def test_a_histogram_fills_buckets(readable, ray, metrics):
    waits = metrics.Histogram("waits", boundaries=[1, 10])
    ray.get([ray.remote(lambda x: waits.observe(x)).remote(x) for x in (0.5, 1, 50)])
    assert read_metric("waits") == (3, 51.5, {1: 2, 10: 0, math.inf: 1})
    metrics.Gauge("waits").set(1)
    with pytest.raises(ValueError, match="differ in their kind"):
        read_metric("waits")


def test_values_arrive_while_a_call_runs(readable, ray, metrics, board, eventually):
    beats = metrics.Counter("beats")

    @ray.remote
    def beat():
        threads = [threading.Thread(target=beats.inc) for _ in range(4)]
        for thread in threads:
            thread.start()
        board.wait("seen")

    running = beat.remote()
    eventually(lambda: read_metric("beats") == 4)
    board.mark("seen")
    ray.get(running)
