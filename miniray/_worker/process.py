"""A worker as a process of its own."""

from __future__ import annotations

import atexit
import faulthandler
import gc
import os
import signal
import socket
import sys
import threading
from typing import NoReturn

from miniray._client import accounts
from miniray._client import scope as scopes
from miniray._client.client import Client
from miniray._client.head_link import HeadLink
from miniray._dropin import alias
from miniray._hooks import coverage_worker
from miniray._hooks import runtime_env as _runtime_env
from miniray._io import machine
from miniray._io.poller import Poller
from miniray._store.arena import Arena, output_flag
from miniray._wire import messages
from miniray._worker import output, setup_hooks, title
from miniray._worker.caller import Caller
from miniray._worker.worker import Worker

# Ignored by default and hardly ever used, so it takes nothing from the user's code.
_CANCEL_SIGNAL = signal.SIGURG


def main(link_fd: int, answers_fd: int) -> NoReturn:
    gc.enable()
    head = HeadLink(socket.socket(fileno=link_fd), socket.socket(fileno=answers_fd))
    welcome = _read_welcome(head)
    settings, job = welcome.settings, welcome.job
    for fd in link_fd, answers_fd, *settings.arena_fds:
        os.set_inheritable(fd, False)
    client = Client(welcome, head, Arena(settings.arena_fds))
    alias.follow(client)
    sys.path[:] = dict.fromkeys([*job.path, *sys.path])
    save_coverage = coverage_worker.start()
    if coverage_worker.wanted():
        Caller.before_each_reply(save_coverage)

    def leave(code: int) -> NoReturn:
        try:
            save_coverage()
        finally:
            os._exit(code)

    client.on_head_lost = lambda: leave(1)
    scope = scopes.process.scope = scopes.Scope(client, welcome.client, welcome.runtime_env)
    _route_output(scope)

    serving_thread = threading.get_ident()
    worker = Worker(scope, lambda: signal.pthread_kill(serving_thread, _CANCEL_SIGNAL))
    signal.signal(_CANCEL_SIGNAL, lambda *_: worker.raise_if_cancelled())
    sys.unraisablehook = worker.on_unraisable
    if sys.breakpointhook is sys.__breakpointhook__:
        sys.breakpointhook = _breakpoint
    worker.on_actor = title.show_actor
    os.register_at_fork(after_in_child=worker.abandon)
    client.dispatch(head.events.take())
    client.steward.start()
    machine.offer_to_the_kernel_first()
    problem = _runtime_env.apply(welcome.runtime_env)
    hook_failure = None if problem else setup_hooks.run(welcome.runtime_env)
    head.tell(messages.WorkerReady(scope.worker, problem, os.getpid(), hook_failure))

    code = worker.serve()
    worker.close()
    atexit._run_exitfuncs()
    output.finish_lines()
    accounts.leave_behind(client)
    leave(code)


def _breakpoint(*args: object, **kwargs: object) -> object:
    if os.environ.get("PYTHONBREAKPOINT"):  # it is off, or names a debugger that needs no terminal
        return sys.__breakpointhook__(*args, **kwargs)
    raise RuntimeError(
        "breakpoint() cannot stop here: a worker process has no terminal. Use local mode, where"
        " tasks and actors run in the driver: set MINIRAY_LOCAL=1, or call init(local_mode=True)."
    )


def _read_welcome(head: HeadLink) -> messages.Welcome:
    events = head.events
    while not events.inbox:
        if events.ended:
            os._exit(1)
        Poller([head.fd]).poll()
        events.read()
    return messages.as_welcome(messages.decode(events.inbox.pop(0))[0])


def _route_output(scope: scopes.Scope) -> None:
    def label() -> str:
        running = scope.current_call
        return scope.actor.label if scope.actor else running[1].name if running else "worker"

    def tell_driver() -> None:
        scope.client.arena.header[output_flag(scope.client.job.number)] = 1

    if scope.client.job.log_to_driver:
        output.capture(label, tell_driver)
    else:
        output.silence()
    faulthandler.enable(sys.stderr.fileno())
