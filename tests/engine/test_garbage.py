"""Bytes that are no message, on each socket of a running runtime."""

import pytest

PROGRAM = """
import os
from miniray._client.scope import current_scope

ray.init(num_cpus=1)

@ray.remote
class Vandal:
    def ping(self):
        return True

    def spoil_link(self):
        os.write(current_scope().client.head.fd, GARBAGE)
        ray.available_resources()

    def spoil_replies(self):
        scope = current_scope()
        [fd] = scope.client.workers[scope.worker].__self__._callers
        os.write(fd, GARBAGE)

actor = Vandal.remote()
ray.get(actor.ping.remote())
client = current_scope().client
[calls_fd] = client.board.peers
try:
    {attempt}
except Exception as error:
    print("RESULT", type(error).__name__, repr(str(error)))
ray.shutdown()
ray.init(num_cpus=1)
assert ray.get(ray.remote(lambda: 1).remote()) == 1
"""
SOCKETS = {
    "driver-to-head": "os.write(client.head.fd, GARBAGE); ray.available_resources()",
    "worker-to-head": "ray.get(actor.spoil_link.remote())",
    "caller-to-worker": "os.write(calls_fd, GARBAGE); ray.get(actor.ping.remote())",
    "worker-to-caller": "ray.get(actor.spoil_replies.remote())",
}
UNDECODABLE, TEXT = b"\xc1", b"GET / HTTP/1.1\r\n"  # the text decodes, as numbers


@pytest.mark.parametrize("garbage", [TEXT, pytest.param(UNDECODABLE, marks=pytest.mark.slow)])
@pytest.mark.parametrize("socket", SOCKETS)
def test_garbage_gives_an_error_that_names_it(driver, socket, garbage):
    program = driver(f"GARBAGE = {garbage!r}\n" + PROGRAM.format(attempt=SOCKETS[socket])).finish()
    [error] = program.results
    assert error.split()[0] in ("RaySystemError", "ActorDiedError", "ProtocolError")
    assert "not a message" in error + program.stderr
