"""A single-threaded process that forks workers, kills them and reports their exits."""

from __future__ import annotations

import contextlib
import ctypes
import gc
import importlib
import os
import select
import signal
import socket
import sys
import time
import traceback
from collections.abc import Callable, Sequence
from typing import NoReturn

from miniray._hooks import coverage_worker
from miniray._io import interpreter, machine
from miniray._io.bell import Bell
from miniray._io.reader import DescriptorReader
from miniray._wire import messages
from miniray._wire.framing import Frame
from miniray._worker import process

_PR_SET_PDEATHSIG = 1
_SAVE_COVERAGE_SECONDS = 2
_prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None


def main(head: socket.socket, settings: messages.Settings, modules: Sequence[str] = ()) -> NoReturn:
    try:
        for name in modules:
            with contextlib.suppress(Exception):  # the worker will meet the error and report it
                importlib.import_module(name)
        coverage_worker.preload()
        gc.freeze()
        _Template(head, settings, warm=bool(modules)).serve()
    except BaseException:
        traceback.print_exc()
    os._exit(0)


class _Template:
    def __init__(self, head: socket.socket, settings: messages.Settings, warm: bool) -> None:
        self._head = head
        self._reader = DescriptorReader(head)
        self._settings = settings
        self._kernel_kills = machine.kernel_kills()
        self._can_fork = not warm or len(os.listdir("/proc/self/task")) == 1
        self._pids: dict[int, int] = {}
        self._killed: set[int] = set()  # pids
        self._templates: set[int] = set()
        self._bell = Bell()
        self._stopping = False

    def serve(self) -> None:
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.signal(signal.SIGTERM, self._stop)
        signal.set_wakeup_fd(self._bell.ringing_fd, warn_on_full_buffer=False)
        poller = select.poll()
        poller.register(self._head, select.POLLIN)
        poller.register(self._bell.fd, select.POLLIN)
        try:
            while not self._reader.ended and not self._stopping:
                for fd, _ in poller.poll():
                    if fd == self._bell.fd:
                        self._bell.silence()
                        self._reap()
                    else:
                        self._reader.read()
                        for frame in self._reader.take():
                            self._obey(messages.decode(frame)[0])
        finally:
            self._end_children()

    def _stop(self, *_: object) -> None:
        self._stopping = True

    def _obey(self, order: object) -> None:
        if isinstance(order, messages.StartWorker):
            fds = self._take_descriptors(4 if order.own_output else 2)
            try:
                self._pids[order.worker] = self._fork(fds, lambda: self._become_worker(order, fds))
            except OSError as error:
                self._tell(messages.WorkerExited(order.worker, str(error)))
        elif isinstance(order, messages.StartTemplate):
            fds = self._take_descriptors(1)
            self._templates.add(self._fork(fds, lambda: self._become_template(order, fds[0])))
        elif isinstance(order, messages.KillWorker) and order.worker in self._pids:
            self._kill([order.worker])

    def _take_descriptors(self, count: int) -> list[int]:
        if self._settings.portable:
            self._tell(messages.DescriptorsReceived())
        return self._reader.take_descriptors(count)

    def _kill(self, workers: list[int]) -> None:
        if coverage_worker.wanted():
            self._let_save_coverage(workers)
        for worker in self._pids.keys() & workers:
            self._killed.add(self._pids[worker])
            _kill_group(self._pids[worker])

    def _let_save_coverage(self, workers: list[int]) -> None:
        for worker in workers:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.kill(self._pids[worker], coverage_worker.SAVE_AND_DIE)
        deadline = time.monotonic() + _SAVE_COVERAGE_SECONDS
        while self._pids.keys() & workers and time.monotonic() < deadline:
            time.sleep(0.001)
            self._reap()

    def _fork(self, fds: list[int], become: Callable[[], object]) -> int:
        """Each child leads a process group, so that what it starts can be ended with it."""
        try:
            pid = os.fork()
            if pid == 0:
                self._run_child(become)
        finally:
            for fd in fds:
                os.close(fd)
        with contextlib.suppress(OSError):
            os.setpgid(pid, pid)
        return pid

    def _run_child(self, become: Callable[[], object]) -> NoReturn:
        try:
            os.setpgid(0, 0)
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            self._head.close()
            self._bell.close()
            become()
        except BaseException:
            traceback.print_exc()
        os._exit(1)

    def _become_template(self, order: messages.StartTemplate, fd: int) -> None:
        main(socket.socket(fileno=fd), self._settings, order.modules)

    def _become_worker(self, order: messages.StartWorker, fds: list[int]) -> None:
        if _prctl:
            _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        for stream, pipe in enumerate(fds[2:], start=1):
            os.dup2(pipe, stream)
            os.close(pipe)
        del fds[2:]
        os.environ.update(order.variables)
        if order.fresh or not self._can_fork:
            for fd in *fds, *self._settings.arena_fds:
                os.set_inheritable(fd, True)
            extra = order.variables.get("PYTHONPATH", "").split(os.pathsep)
            sys.path[:0] = filter(None, extra)
            os.execv(sys.executable, interpreter.command(process.__name__, *fds))
        _reseed()
        process.main(*fds)

    def _reap(self) -> None:
        for worker, pid in list(self._pids.items()):
            ended, status = os.waitpid(pid, os.WNOHANG)
            if ended:
                del self._pids[worker]
                _kill_group(pid)
                reason = self._describe(pid, os.waitstatus_to_exitcode(status))
                self._killed.discard(pid)
                self._tell(messages.WorkerExited(worker, reason))

    def _describe(self, pid: int, code: int) -> str:
        if code >= 0:
            return f"process {pid} exited with code {code}"
        text = f"process {pid} was ended by signal {-code} ({signal.strsignal(-code)})"
        unexplained = code == -signal.SIGKILL and pid not in self._killed
        if unexplained and (kills := machine.kernel_kills()) > self._kernel_kills:
            self._kernel_kills = kills
            return f"{text}, probably by the kernel, which has run out of memory"
        return text

    def _tell(self, message: Frame) -> None:
        with contextlib.suppress(ConnectionError):
            self._head.sendall(messages.encode(message))

    def _end_children(self) -> None:
        self._kill(list(self._pids))
        for pid in self._templates:
            os.kill(pid, signal.SIGTERM)
        for pid in *self._pids.values(), *self._templates:
            os.waitpid(pid, 0)


def _kill_group(leader: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)


def _reseed() -> None:
    """Children of one template would otherwise all draw the same numbers."""
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()
    if torch := sys.modules.get("torch"):
        torch.default_generator.seed()
