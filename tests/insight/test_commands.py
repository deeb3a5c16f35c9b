"""`python -m miniray status` and `stack`."""

import asyncio
import subprocess
import sys

import pytest

from miniray._insight import reports
from miniray._insight.view import viewing
from tests.support.scripts import CHECKOUT


def command(*arguments):
    line = [sys.executable, "-m", "miniray", *arguments]
    return subprocess.run(line, cwd=CHECKOUT, capture_output=True, text=True)


@pytest.fixture
def busy(start, board):
    """The address of a runtime with an actor and a task at work, and more that wait."""
    ray = start()

    def stay_here():
        board.mark("began")
        board.wait("go")

    @ray.remote(num_cpus=1)
    class Shard:
        def fit(self):
            stay_here()

    shard, load = Shard.options(name="left").remote(), ray.remote(stay_here).options(name="load")
    work = [shard.fit.remote() for _ in range(3)] + [load.remote() for _ in range(4)]
    work.append(Shard.options(num_gpus=1).remote())
    board.wait("began", 2)
    yield ray.init(ignore_reinit_error=True)["address"], ray.util.state.list_actors()[0].pid
    board.mark("go")


def test_status_shows_resources_actors_and_queues(busy):
    address, pid = busy
    printed = command("status", "--address", address).stdout
    lines = [" ".join(line.split()) for line in printed.splitlines()]
    assert any(line.endswith(" CPU 2 2") for line in lines), printed
    assert f"Shard left ALIVE {pid} 0 1 CPU fit 2" in lines
    assert "Shard - PENDING_CREATION - 0 1 CPU, 1 GPU - 0" in lines
    assert "load 1 CPU 1 3 0" in lines


def test_stack_shows_where_each_worker_is(busy):
    address, pid = busy
    parts = command("stack", "--address", address).stdout.split("\n\n")
    [actor] = [part for part in parts if part.startswith(f"Actor Shard 'left' (pid {pid})")]
    [task] = [part for part in parts if part.startswith("Task worker") and "idle" not in part]
    assert actor.index("in fit") < actor.index("in stay_here")
    assert "in stay_here" in task and "executor.py" not in task


def test_stack_shows_where_an_async_actor_awaits(start):
    ray = start()

    @ray.remote
    class Server:
        async def listen(self):
            await asyncio.Event().wait()

    server = Server.remote()
    server.listen.remote(), server.listen.remote()
    ray.get(server.__ray_ready__.remote())
    with viewing(None) as view:
        assert "in listen" in reports.stacks(view).partition("2 awaiting:")[2]


def test_a_wrong_address_is_an_error():
    result = command("status", "--address", "nowhere")
    assert result.returncode == 1 and "Could not find" in result.stderr
