"""What a timeout, `ps` and `breakpoint()` tell a person who is looking for a fault."""

import os
import sys

import psutil
import pytest

from miniray.exceptions import GetTimeoutError


def timeout_of(ray, refs):
    with pytest.raises(GetTimeoutError, match=r"^Get timed out: some object\(s\) not") as caught:
        ray.get(refs, timeout=0)
    return str(caught.value)


def test_a_timeout_follows_a_task_to_what_holds_it_up(ray, board):
    @ray.remote
    def load():
        board.mark("began")
        board.wait("go")

    @ray.remote
    def train(data):
        pass

    running = load.remote()
    board.wait("began")
    assert timeout_of(ray, running).endswith("The ref waits for load(), which is running.")
    unplaced = load.options(num_gpus=1).remote()
    assert timeout_of(ray, [ray.put(0), train.remote(unplaced), running]).endswith(
        "Pending: 2 of 3 refs. The first waits for train(), which needs the result of load(),"
        " which is queued for a worker with {'CPU': 1.0, 'GPU': 1.0}."
    )
    board.mark("go")


def test_a_timeout_says_where_a_call_stands_at_its_actor(ray, board):
    @ray.remote
    class Shard:
        def slow(self):
            board.mark("began")
            board.wait("go")

        def quick(self, *inputs):
            pass

    shard = Shard.remote()
    slow, quick = shard.slow.remote(), shard.quick.remote()
    board.wait("began")
    assert "Shard.slow(), which its actor has been sent" in timeout_of(ray, slow)
    assert "Shard.quick(), which is queued behind Shard.slow()" in timeout_of(ray, quick)
    unplaced = Shard.options(num_cpus=0, resources={"disk": 1}).remote().quick.remote()
    assert "has not started: it is waiting for {'disk': 1.0}" in timeout_of(ray, unplaced)
    shard.quick.options(name="first").remote(unplaced)
    assert "behind first(), which needs the result of" in timeout_of(ray, shard.quick.remote())
    board.mark("go")


def test_a_timeout_on_a_borrowed_ref_says_so(start):
    ray = start()

    @ray.remote
    def borrow(refs):
        try:
            ray.get(refs[0], timeout=0)
        except GetTimeoutError as error:
            return str(error)

    never = borrow.options(num_gpus=1).remote([])
    assert "another process made" in ray.get(borrow.remote([never]))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux lets a process name itself")
@pytest.mark.parametrize("variables", [{}, {"PYTHONHASHSEED": "1"}], ids=["forked", "fresh"])
def test_ps_names_an_actor(start, variables):
    ray = start()

    @ray.remote(runtime_env={"env_vars": variables})
    class Shard:
        def pid(self):
            return os.getpid()

    shard = Shard.remote()
    process = psutil.Process(ray.get(shard.pid.remote()))
    assert process.name() == "ray::Shard"
    assert process.cmdline()[:2] == ["ray::Shard", "(miniray)"]


def test_breakpoint_in_a_worker_points_to_local_mode(start, monkeypatch):
    monkeypatch.delenv("PYTHONBREAKPOINT", raising=False)
    ray = start()

    @ray.remote
    def stop():
        breakpoint()
        return "went on"

    with pytest.raises(RuntimeError, match="MINIRAY_LOCAL=1"):
        ray.get(stop.remote())
    switched_off = stop.options(runtime_env={"env_vars": {"PYTHONBREAKPOINT": "0"}})
    assert ray.get(switched_off.remote()) == "went on"
