"""What local mode is for. The core cases check that it is otherwise the same."""

import asyncio
import os
import sys
import threading
from unittest import mock

import psutil
import pytest

import miniray as ray
from miniray.exceptions import ActorDiedError, RuntimeEnvSetupError


def price():
    return 1


@ray.remote
def quote():
    return price()


@ray.remote
class Shop:
    async def quote(self):
        await asyncio.sleep(0)
        return price(), os.getpid()


def test_patches_reach_tasks_and_async_actors_and_record_their_calls(start, monkeypatch):
    monkeypatch.setenv("MINIRAY_LOCAL", "1")
    children = psutil.Process().children()
    start()
    assert ray.get(quote.remote()) == 1
    with mock.patch(f"{__name__}.price", return_value=5) as patched:
        assert ray.get([quote.remote(), Shop.remote().quote.remote()]) == [5, (5, os.getpid())]
    assert patched.call_count == 2 and psutil.Process().children() == children


def test_mocks_and_classes_travel_by_identity_but_data_is_copied(start):
    start(local_mode=True)

    class Tally:
        total = 0

    @ray.remote
    def use(values):
        values["notify"]("hello")
        values["items"].append(1)
        type(values["tally"]).total += 1

    values = {"notify": mock.Mock(), "items": [], "tally": Tally()}
    ray.get([use.remote(values), use.remote(ray.put(values))])
    assert values["notify"].call_args_list == [mock.call("hello")] * 2
    assert Tally.total == 2 and values["items"] == []


def test_breakpoint_stops_in_the_task_s_own_frame(start, monkeypatch):
    start(local_mode=True)
    seen = []
    monkeypatch.setattr(sys, "breakpointhook", lambda: seen.append(sys._getframe(1).f_locals["x"]))
    ray.get(ray.remote(lambda x: breakpoint()).remote(42))
    assert seen == [42]


def test_kill_fails_the_calls_and_starts_no_more(start, board):
    start(local_mode=True)

    @ray.remote
    class Stuck:
        def run(self):
            board.mark("started")
            board.wait("go")
            board.mark("ended")

    stuck = Stuck.remote()
    refs = [stuck.run.remote(), stuck.run.remote()]
    board.wait("started")
    [thread] = [each for each in threading.enumerate() if each.name == "miniray-Stuck"]
    ray.kill(stuck)
    for ref in refs:
        with pytest.raises(ActorDiedError):
            ray.get(ref)
    board.mark("go")
    thread.join()
    assert (board.count("started"), board.count("ended")) == (1, 1)


def test_an_async_actor_s_end_leaves_no_task_pending(start, board):
    start(local_mode=True)

    @ray.remote
    class Sleeper:
        async def sleep(self):
            board.mark("started")
            try:
                await asyncio.sleep(600)
            except asyncio.CancelledError:
                board.mark("cancelled")
                raise

    sleeper = Sleeper.remote()
    ref = sleeper.sleep.remote()
    board.wait("started")
    ray.kill(sleeper)
    board.wait("cancelled")
    with pytest.raises(ActorDiedError):
        ray.get(ref)


def test_only_the_job_can_have_an_environment_and_shutdown_leaves_nothing(start, eventually):
    def census():
        return threading.active_count(), psutil.Process().num_fds(), dict(os.environ)

    start(local_mode=True).shutdown()  # the event loop's library keeps a pipe from its first use
    before = census()
    start(local_mode=True, runtime_env={"env_vars": {"SHOP": "open"}})
    read = ray.remote(lambda: os.environ["SHOP"])
    shop = Shop.remote()
    assert ray.get([read.remote(), shop.quote.remote()])[0] == "open"
    with pytest.raises(RuntimeEnvSetupError, match="local mode"):
        ray.get(read.options(runtime_env={"env_vars": {"SHOP": "shut"}}).remote())
    ray.shutdown()
    eventually(lambda: census() == before)
