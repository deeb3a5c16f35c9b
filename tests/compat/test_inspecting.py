"""What Ray shows without its dashboard, on both runtimes."""

import os
import sys

import psutil
import pytest


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux lets a process name itself")
def test_ps_names_an_actor(ray, own):
    @ray.remote
    class Shard:
        def pid(self):
            return os.getpid()

    pid = ray.get(own(Shard.remote()).pid.remote())
    assert psutil.Process(pid).cmdline()[0].startswith("ray::Shard")


@pytest.mark.slow_on_ray
def test_the_timeline_has_an_event_for_a_task(ray, eventually):
    @ray.remote
    def traced():
        pass

    ray.get(ref := traced.remote())

    def events():
        return [each for each in ray.timeline() if each["cat"] == "task::traced"]

    eventually(events)
    [event] = events()
    assert event.keys() == {"cat", "name", "pid", "tid", "ts", "dur", "ph", "cname", "args"}
    assert (event["ph"], event["args"]["task_id"]) == ("X", ref.task_id().hex())
    assert event["name"] == f"{__name__}.traced"
    assert event["tid"].startswith("worker:")
