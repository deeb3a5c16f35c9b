"""The one interpreter that `init` starts. It forks the template and becomes the head."""

from __future__ import annotations

import contextlib
import functools
import gc
import os
import resource
import socket

import uvloop

from miniray._head.guests import Guests
from miniray._head.processes import THREAD_VARIABLE, Processes
from miniray._head.server import Server
from miniray._io import signals
from miniray._io.reader import Reader
from miniray._store.arena import Arena
from miniray._wire import messages
from miniray._worker import template

_MOST_DESCRIPTORS = 1 << 16


def main(link_fd: int, answers_fd: int, *door_fds: int) -> None:
    signals.reset_inherited()
    link, answers = socket.socket(fileno=link_fd), socket.socket(fileno=answers_fd)
    listeners = [socket.socket(fileno=fd) for fd in door_fds]
    founder = _read_welcome(answers)
    settings = founder.settings
    threads_fixed = THREAD_VARIABLE in os.environ
    os.environ.setdefault(THREAD_VARIABLE, "1")
    _raise_descriptor_limit()
    to_template, to_head = socket.socketpair()
    gc.freeze()  # or the collector's writes would unshare these pages in every worker
    gc.enable()
    template_pid = os.fork()
    if template_pid == 0:
        for sock in link, answers, to_template, *listeners:
            sock.close()
        template.main(to_head, settings)
    to_head.close()

    async def serve() -> None:
        host = functools.partial(Processes, template=to_template, threads_fixed=threads_fixed)
        server = Server(founder, Arena(settings.arena_fds), host)
        with contextlib.closing(Guests(server, listeners)):
            await server.serve(link, answers)

    uvloop.run(serve())
    os.waitpid(template_pid, 0)
    os._exit(0)


def _read_welcome(sock: socket.socket) -> messages.Welcome:
    reader = Reader(sock)
    while not reader.inbox:
        if reader.ended:
            os._exit(0)
        reader.read()
    return messages.as_welcome(messages.decode(reader.inbox[0])[0])


def _raise_descriptor_limit() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for wanted in _MOST_DESCRIPTORS, 10240:  # macOS may allow no more than 10240
        limit = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, limit), hard))
            return
