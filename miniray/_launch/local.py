"""Local mode: the same head, protocol and workers, on threads of the driver's process.

The workers share the driver's client, so a ref or a handle means the same on every thread.
"""

from __future__ import annotations

import asyncio
import contextlib
import ctypes
import functools
import json
import os
import socket
import sys
import threading
import time
import traceback
from collections.abc import Callable
from typing import Any, TextIO

import uvloop

from miniray._client.client import Client
from miniray._client.head_link import HeadLink
from miniray._client.scope import Scope, thread_scope
from miniray._head.effects import Environment
from miniray._head.server import Server
from miniray._hooks import runtime_env as _runtime_env
from miniray._launch.process_state import set_variable
from miniray._store.arena import Arena
from miniray._wire import messages
from miniray._wire.ids import FOUNDER
from miniray._wire.pickling import definitions
from miniray._worker import setup_hooks
from miniray._worker.worker import Worker
from miniray.exceptions import RuntimeEnvSetupError

_EXIT_SECONDS = 0.2
_SHARED_ENVIRONMENT = (
    "In local mode every task and actor shares the driver's environment, so only `init` can be"
    " given a runtime_env."
)


class Threads:
    """Hosts each worker on a thread. Its methods run on the head's thread."""

    def __init__(self, server: Server, client: Client) -> None:
        self._server = server
        self._client = client
        self._loop = asyncio.get_running_loop()
        self._workers: dict[int, Worker] = {}
        self.threads: dict[int, threading.Thread] = {}
        self._run_hooks_once = functools.cache(setup_hooks.run)  # the workers are one process
        self._hooks_lock = threading.Lock()

    def start(self, worker: int, environment: Environment, label: str) -> int:
        scope = Scope(self._client, worker, environment.runtime_env)
        self._workers[worker] = Worker(scope, lambda: self._interrupt(worker))
        self.threads[worker] = threading.Thread(
            target=self._serve,
            args=(scope, self._workers[worker]),
            name=f"miniray-{label}",
            daemon=True,
        )
        self.threads[worker].start()
        return FOUNDER

    def _serve(self, scope: Scope, worker: Worker) -> None:
        thread_scope.set(scope)
        reason = "its thread failed"
        try:
            with self._hooks_lock:
                ready = readiness(scope, self._run_hooks_once)
            self._client.tell(ready)
            reason = f"its thread exited with code {worker.serve()}"
        except BaseException:
            if not self._client.closed:
                traceback.print_exc()
        finally:
            worker.close()
            self.threads.pop(scope.worker, None)
            with contextlib.suppress(RuntimeError):  # the head has stopped
                self._loop.call_soon_threadsafe(self._exited, scope.worker, reason)

    def _interrupt(self, id_: int) -> None:
        """It lands at the thread's next bytecode, so not inside a sleep or a C call."""
        worker, thread = self._workers.get(id_), self.threads.get(id_)
        if worker and thread and thread.ident and worker.claim_interrupt():
            raise_in = ctypes.pythonapi.PyThreadState_SetAsyncExc
            raise_in(ctypes.c_ulong(thread.ident), ctypes.py_object(KeyboardInterrupt))
            self._client.wake_waiters()

    def kill(self, worker: int) -> None:
        """A thread cannot be killed. It is cut off, and ends when its running call does."""
        if worker in self._workers:
            self._workers[worker].cut_off()
            self._loop.call_soon(self._exited, worker, "it was killed")

    def _exited(self, worker: int, reason: str) -> None:
        if self._workers.pop(worker, None):
            self._server.worker_exited(worker, reason)

    def note_imports(self, message: messages.Imported) -> None:
        """Every thread already has them."""

    def close(self) -> None:
        while self._workers:
            self._workers.popitem()[1].cut_off()


class _DriverOnly:
    """A stream that drops what workers write, for `log_to_driver=False`."""

    def __init__(self, stream: TextIO) -> None:
        self.stream = stream

    def write(self, text: str) -> int:
        return len(text) if thread_scope.get() else self.stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


class LocalDriver:
    def __init__(self, welcome: messages.Welcome) -> None:
        """Takes over the arena's descriptors."""
        self._welcome = welcome
        self._undo = contextlib.ExitStack()
        self._host: Threads | None = None
        link, far_link = socket.socketpair()
        answers, far_answers = socket.socketpair()
        self.client = Client(welcome, HeadLink(link, answers), Arena(welcome.settings.arena_fds))
        self._head = threading.Thread(
            target=self._run_head, args=(far_link, far_answers), name="miniray-head", daemon=True
        )
        self._head.start()
        try:
            definitions.by_id = {}
            self.client.steward.start()
            enter_environment(welcome.job, self._undo)
        except BaseException:
            self.close()
            raise

    def _run_head(self, link: socket.socket, answers: socket.socket) -> None:
        def place(server: Server) -> Threads:
            self._host = Threads(server, self.client)
            return self._host

        async def serve() -> None:
            await Server(self._welcome, self.client.arena, place).serve(link, answers)

        with link, answers, contextlib.closing(uvloop.new_event_loop()) as loop:
            loop.run_until_complete(serve())

    def close(self) -> None:
        self.client.hang_up()
        self._head.join()
        self.client.close()
        deadline = time.monotonic() + _EXIT_SECONDS
        for thread in list(self._host.threads.values() if self._host else ()):
            thread.join(max(0.0, deadline - time.monotonic()))
        definitions.by_id = None
        self._undo.close()


def enter_environment(job: messages.Job, undo: contextlib.ExitStack) -> None:
    """The job's `runtime_env` applies to this whole process until `undo` closes."""
    environment = json.loads(job.runtime_env)
    for name, value in _runtime_env.expand(environment.get("env_vars", {})).items():
        undo.callback(set_variable(name, value))
    if "working_dir" in environment:
        undo.callback(os.chdir, os.getcwd())
    length = len(sys.path)
    problem = _runtime_env.apply(job.runtime_env)
    for path in sys.path[: len(sys.path) - length]:
        undo.callback(_forget_path, path)
    if problem:
        raise RuntimeEnvSetupError(problem)
    for name in () if job.log_to_driver else ("stdout", "stderr"):
        setattr(sys, name, _DriverOnly(getattr(sys, name)))
        undo.callback(_unwrap_stream, name)


def readiness(scope: Scope, run_hooks: Callable[[str], str | None]) -> messages.WorkerReady:
    runtime_env = scope.inherited.runtime_env
    if runtime_env != scope.client.job.runtime_env:
        return messages.WorkerReady(scope.worker, _SHARED_ENVIRONMENT, os.getpid())
    ready = messages.WorkerReady(scope.worker, None, os.getpid())
    return ready._replace(hook_failure=run_hooks(runtime_env))


def _forget_path(path: str) -> None:
    if path in sys.path:
        sys.path.remove(path)


def _unwrap_stream(name: str) -> None:
    if isinstance(stream := getattr(sys, name), _DriverOnly):
        setattr(sys, name, stream.stream)
