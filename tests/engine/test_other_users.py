"""Another user of the machine has no way into a runtime."""

import os
import socket
import subprocess
import sys

import psutil
import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

OTHER_USER = 65534
ARENA_NAMES = "memfd:miniray", "miniray-"
PROGRAM = """
import time

ray.init(num_cpus=1, object_store_memory=80 << 20)

@ray.remote
class Keeper:
    def keep(self, value):
        self.value = value

actor, secret = Keeper.remote(), ray.put(b"secret" * 100_000)
ray.get([actor.keep.remote(secret), ray.remote(lambda value: len(value)).remote(secret)])
print("RESULT ready")
time.sleep(600)
"""


@pytest.fixture(params=["0", pytest.param("1", marks=pytest.mark.slow)], ids=["native", "portable"])
def processes(request, driver, eventually, monkeypatch):
    monkeypatch.setenv("MINIRAY_PORTABLE", request.param)
    program = driver(PROGRAM)
    eventually(lambda: program.results)
    return [psutil.Process(program.process.pid), *program.descendants()]


def arena_paths(process):
    links = [entry.path for entry in os.scandir(f"/proc/{process.pid}/fd")]
    return [link for link in links if os.path.basename(os.readlink(link)).startswith(ARENA_NAMES)]


def test_no_socket_is_of_the_network_and_no_file_of_the_arena_has_a_name(processes):
    sockets = [each for process in processes for each in process.net_connections("all")]
    assert sockets
    assert {each.family for each in sockets} == {socket.AF_UNIX}
    assert {os.stat(path).st_nlink for each in processes for path in arena_paths(each)} == {0}


def opens(path, user):
    done = subprocess.run(
        ["/bin/sh", "-c", ': < "$0"', path],
        user=user,
        group=user,
        extra_groups=[],
        cwd="/",
        env={"LC_ALL": "C"},
        capture_output=True,
        text=True,
    )
    assert not done.returncode or "Permission denied" in done.stderr, done.stderr
    return not done.returncode


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
def test_another_user_cannot_open_the_arena_or_list_the_sockets(processes):
    for process in processes:
        assert opens(f"/proc/{process.pid}/status", OTHER_USER)
        for path in f"/proc/{process.pid}/fd", *arena_paths(process):
            assert opens(path, os.geteuid())
            assert not opens(path, OTHER_USER)
