"""A driver that is broken, or of another version or user, harms nobody else."""

import asyncio
import contextlib
import os
import random
import socket
import subprocess
import sys

import psutil
import pytest
import uvloop

import miniray as ray
from miniray._client.scope import process
from miniray._head.connection import Connection
from miniray._launch import addresses
from miniray._launch.guest import Guest
from miniray._wire import messages
from miniray._wire.framing import pack

SHAPE = messages.Shape((), "{}", 0, -1, False)
NONSENSE = [
    b"\xc1",
    pack(("NoSuchMessage", 0, ())),
    pack(("Fetch", "question", ((),))),
    messages.encode(messages.RequestLease(1, SHAPE._replace(demand=(("CPU", "one"),)), 0, "f")),
    messages.encode(messages.CreateGroup(1, 0, [None], "PACK", "", "", False)),
    messages.encode(messages.Leaving(1, None)),
    messages.encode(messages.Retire(1)),
    messages.encode(messages.Stop()),
]


@ray.remote
class Echo:
    def pid(self):
        return os.getpid()


@pytest.fixture(scope="module")
def address():
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("MINIRAY_LOCAL", raising=False)
        context = ray.init(num_cpus=2, namespace="shared")
    with context:
        yield context.address_info["address"]


@pytest.fixture
def unharmed(address):
    """The first driver's actor is the same process after the test, and its tasks still run."""
    echo = Echo.options(name="echo").remote()
    pid = ray.get(echo.pid.remote())
    yield
    assert ray.get([echo.pid.remote(), ray.remote(lambda: 1).remote()]) == [pid, 1]
    ray.kill(echo)


@pytest.mark.parametrize("nonsense", NONSENSE, ids=range(len(NONSENSE)))
def test_nonsense_cuts_off_only_its_sender(address, unharmed, eventually, nonsense):
    guest = Guest(addresses.find(address), messages.Job(1))
    try:
        os.write(guest.client.head.fd, nonsense)
        eventually(lambda: guest.client.closed)
    finally:
        guest.close()


def test_nonsense_sent_to_another_job_s_actor_cuts_off_its_sender(address, unharmed, script):
    source = f"""
        import os
        from miniray._client.scope import process

        ray.init({address!r}, namespace="shared")
        echo = ray.get_actor("echo")
        ray.get(echo.pid.remote())
        [channel] = process.scope.client.actors.channels.values()
        os.write(channel.peer.fd, b"\\xc1")
        try:
            ray.get(echo.pid.remote())
        except ray.exceptions.RaySystemError:
            print("RESULT cut off")
    """
    program = script("miniray", source).finish()
    assert program.results == ["cut off"] and "was cut off" in program.stderr


def test_callers_that_never_join_leave_nothing_behind(address, unharmed, eventually):
    head = psutil.Process(ray.get(ray.remote(lambda: os.getppid()).remote())).parent()
    before, rng = head.num_fds(), random.Random(0)
    for greeting in b"", pack(("Join", 0, (messages.version(), 1))), *map(rng.randbytes, range(20)):
        with addresses.find(address) as sock:
            sock.sendall(greeting)
    Guest(addresses.find(address), messages.Job(1)).close()
    eventually(lambda: head.num_fds() <= before)


def test_another_version_is_told_both(address, unharmed, monkeypatch):
    monkeypatch.setattr(ray, "__version__", "99.0")
    with pytest.raises(RuntimeError, match=r"it runs miniray 0\..*this process miniray 99\.0"):
        Guest(addresses.find(address), messages.Job(1))


@pytest.mark.skipif(os.geteuid() != 0 or sys.platform != "linux", reason="needs root on Linux")
def test_another_user_is_turned_away(address, unharmed):
    program = """
import os, socket, sys
os.setuid(65534)
with socket.socket(socket.AF_UNIX) as sock:
    sock.connect("\\0miniray-0/" + sys.argv[1])
    print(sock.recv(100))
"""
    if process.scope.client.settings.portable:
        pytest.skip("there the folder keeps other users out")
    command = [sys.executable, "-c", program, address.partition(":")[2]]
    assert subprocess.run(command, capture_output=True, text=True).stdout == "b''\n"


@pytest.mark.parametrize("count", [1, 6000], ids=["one read", "several"])
def test_the_end_of_a_client_that_left_messages_unread_is_seen(count):
    async def hear_until_the_end():
        near, far = socket.socketpair()
        heard, ended = [], asyncio.Event()
        with contextlib.closing(Connection(near)) as connection:
            connection.listen(lambda message, _: heard.append(message), ended.set)
            connection.writer.send(messages.encode(messages.Warn("never read")))
            with far:
                far.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 18)
                far.sendall(messages.encode(messages.ListActors()) * count)
            await asyncio.wait_for(ended.wait(), 10)
        return heard

    assert len(uvloop.run(hear_until_the_end())) == count


@pytest.mark.parametrize("victim", ["miniray-outlet", "miniray-relay", "miniray-steward"])
def test_ctrl_c_as_a_thread_starts_leaves_nothing_of_a_join(address, script, victim):
    source = f"""
        import gc, signal, threading
        import psutil

        def start(thread, start=threading.Thread.start):
            start(thread)
            if thread.name == {victim!r}:
                signal.raise_signal(signal.SIGINT)

        threading.Thread.start, before = start, psutil.Process().num_fds()
        try:
            ray.init({address!r})
        except KeyboardInterrupt:
            print("RESULT", threading.active_count())
        gc.collect()
        print("RESULT", psutil.Process().num_fds() - before)
    """
    program = script("miniray", source).finish()
    assert program.results == ["1", "0"] and not program.stderr
