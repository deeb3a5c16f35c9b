"""Python's ways to wait and to tell the time, made to take turns.

On a thread that is not a strand, each does what the original does.
"""

from __future__ import annotations

import _thread
import asyncio.selector_events
import contextlib
import os
import pkgutil
import queue
import selectors
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from typing import Any, NoReturn

from miniray._client.scope import thread_scope
from miniray._explore.clock import SECOND
from miniray._explore.jobs import Job, is_minirays, is_pythons, site_of
from miniray._explore.strands import Killed, Kind, Strand
from miniray._explore.world import world

_READINGS_BEFORE_A_NAP = 1000  # a loop that only watches the clock must see it move
_READINGS_IN_A_MILLISECOND = 100
# They measure or limit real time.
_LEFT_ALONE = ("_pytest", "pytest_timeout", "xdist", "execnet", "coverage", "miniray._explore")
_USUAL_ALIASES = {"monotonic": ("_time", "time"), "time": ("_time", "now")}


class _Function:
    """Like a built-in function, it does not become a method, and it pickles by name."""

    def __init__(self, module: Any, name: str, replacement: Callable[..., Any]) -> None:
        self.__module__, self.__name__, self.__qualname__ = module.__name__, name, name
        self.original, self._replacement = getattr(module, name), replacement

    def __call__(self, *args: Any) -> Any:
        return self._replacement(self.original, *args)

    def __reduce__(self) -> tuple[Any, ...]:
        return pkgutil.resolve_name, (f"{self.__module__}:{self.__name__}",)


def _sleep(original: Callable[[float], None], seconds: float) -> None:
    if world.strand() is None or not seconds >= 0:
        original(seconds)
    else:
        world.block(Kind.SLEEP, lambda: False, seconds)


class _Readings:
    turn = count = 0

    @classmethod
    def now(cls) -> int:
        if not (world.schedule and world.strand()):
            return world.clock.now()
        cls.turn, cls.count = world.turns, cls.count + 1 if cls.turn == world.turns else 0
        if cls.count > _READINGS_BEFORE_A_NAP:
            world.block(Kind.SLEEP, lambda: False, 0.001)
            cls.turn, cls.count = world.turns, _READINGS_BEFORE_A_NAP - _READINGS_IN_A_MILLISECOND
        return world.clock.read()


_TIME: dict[str, Callable[..., Any]] = {
    "sleep": _sleep,
    "time": lambda _: world.clock.wall(_Readings.now()) / SECOND,
    "time_ns": lambda _: world.clock.wall(_Readings.now()),
    **dict.fromkeys(("monotonic", "perf_counter"), lambda _: _Readings.now() / SECOND),
    **dict.fromkeys(("monotonic_ns", "perf_counter_ns"), lambda _: _Readings.now()),
}


class Lock:
    """The `threading` module builds its conditions, events and semaphores on this."""

    __slots__ = ("__weakref__", "_is_awaited", "_real")

    def __init__(self) -> None:
        self._real, self._is_awaited = _thread.allocate_lock(), False

    def acquire(self, blocking: bool = True, timeout: float = -1) -> bool:
        if not blocking or timeout < -1 or world.strand() is None:
            return self._real.acquire(blocking, timeout)
        deadline = None if timeout < 0 else world.clock.now() + timeout * SECOND
        while not self._real.acquire(False):
            self._is_awaited = True
            left = None if deadline is None else max(0, deadline - world.clock.now()) / SECOND
            if not world.block(Kind.LOCK, lambda: not self._real.locked(), left) and left == 0:
                return False
        return True

    def release(self) -> None:
        self._real.release()
        if self._is_awaited:
            world.poke()

    def locked(self) -> bool:
        return self._real.locked()

    __enter__ = acquire

    def __exit__(self, *_: object) -> None:
        self.release()

    def _at_fork_reinit(self) -> None:
        self._real = _thread.allocate_lock()

    def __repr__(self) -> str:
        return repr(self._real)

    def __reduce__(self) -> NoReturn:
        raise TypeError("cannot pickle '_thread.lock' object")


class RLock(threading._PyRLock):  # type: ignore[name-defined]
    def __reduce__(self) -> NoReturn:
        raise TypeError("cannot pickle '_thread.RLock' object")


class _Selector(selectors.PollSelector):
    """An event loop's own pipe is the one file that it can wait for in turn."""

    is_woken = False

    def select(self, timeout: float | None = None) -> list[Any]:
        strand = world.strand()
        if strand and len(self.get_map()) > 1:
            world.escape(f"{strand.job} has an event loop that waits for I/O")
            strand = None
        if strand is None:
            return super().select(timeout)
        if self.is_woken or (timeout is not None and timeout <= 0):
            world.switch()
            strand.just_waited = True
        else:
            world.block(Kind.EVENTS, lambda: self.is_woken, timeout)
        was_woken, self.is_woken = self.is_woken, False
        return super().select(0) if was_woken else []


def _make_loop(original: Callable[..., None], loop: Any, selector: Any = None) -> None:
    if selector is not None:
        return original(loop, selector)
    ours, call_soon = _Selector(), type(loop).call_soon_threadsafe
    original(loop, ours)

    def call_soon_threadsafe(*args: Any, **kwargs: Any) -> Any:
        handle = call_soon(loop, *args, **kwargs)
        ours.is_woken = True
        world.poke()
        return handle

    loop.call_soon_threadsafe = call_soon_threadsafe


def _start_thread(original: Callable[..., None], thread: threading.Thread) -> None:
    """A thread that a strand starts is a strand too."""
    starter = world.strand() if world.schedule else None
    if starter and thread.name.startswith("miniray-"):
        world.escape("it uses a compiled graph or a second runtime")
    if starter is None or world.schedule is None or thread.ident is not None:
        return original(thread)
    frame: Any = sys._getframe(2)
    while frame.f_back and is_pythons(frame):
        frame = frame.f_back
    world.schedule.threads += not is_minirays(frame)
    strand = Strand(Job("a thread", world.enter(), site_of(frame)), starter.worker)
    run, scope = thread.run, thread_scope.get()

    def run_in_turn() -> None:
        del thread.run
        thread_scope.set(scope)
        world.become(strand)
        try:
            strand.raise_if_due()
            run()
        except Killed:
            pass
        except BaseException:
            thread._invoke_excepthook(thread)  # type: ignore[attr-defined]
        finally:
            world.leave(strand)

    thread.run = run_in_turn  # type: ignore[method-assign]
    world.outsiders.adopted[thread] = strand
    with world.lock:
        world.outside_turns(lambda: original(thread))
        world.line_up(strand)


def _join_thread(
    original: Callable[..., None], thread: threading.Thread, timeout: float | None = None
) -> None:
    strand = world.outsiders.adopted.get(thread)
    if strand is None or world.strand() in (None, strand):
        original(thread, timeout)
    elif world.block(Kind.LOCK, lambda: strand.has_ended, timeout and max(0, timeout)):
        original(thread)


def _is_alive(original: Callable[..., bool], thread: threading.Thread) -> bool:
    if (strand := world.outsiders.adopted.get(thread)) is None:
        return original(thread)
    return not strand.has_ended


def _start_process(original: Callable[..., None], process: Any, *args: Any, **kwargs: Any) -> None:
    original(process, *args, **kwargs)
    world.outsiders.processes.append(process)


def _crash_worker(reason: str) -> None:
    """What would end a worker's process ends only the worker."""
    if (strand := world.strand()) and strand.worker:
        strand.worker.crash(reason)


def _exit(original: Callable[[int], NoReturn], code: int) -> NoReturn:
    _crash_worker(f"it exited with code {code}")
    original(code)


def _kill(original: Callable[[int, int], None], pid: int, number: int) -> None:
    if pid == os.getpid() and number in (signal.SIGKILL, signal.SIGTERM):
        _crash_worker(f"it was killed by {signal.Signals(number).name}")
        if world.strand():
            raise RuntimeError(
                "While schedules are explored a worker's pid is the driver's own. Use ray.kill, or"
                " mark the test with miniray_explore(0)."
            )
    original(pid, number)


def _after_fork_in_parent() -> None:
    world.outsiders.has_forked = True


def _after_fork_in_child() -> None:
    world.this_thread.strand = world.schedule = None
    world.clock.run()


os.register_at_fork(after_in_parent=_after_fork_in_parent, after_in_child=_after_fork_in_child)


def replace(undo: contextlib.ExitStack, owner: Any, name: str, value: object) -> None:
    if name in vars(owner):
        undo.callback(setattr, owner, name, vars(owner)[name])
    else:
        undo.callback(delattr, owner, name)
    setattr(owner, name, value)


def _wrap(undo: contextlib.ExitStack, cls: type, name: str, wrapper: Callable[..., Any]) -> None:
    original = getattr(cls, name)

    def method(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs)

    method.__name__, method.__wrapped__ = name, original  # type: ignore[attr-defined]
    replace(undo, cls, name, method)


def install(undo: contextlib.ExitStack) -> None:
    """Also under the names by which loaded modules have imported them."""
    changes: list[tuple[tuple[str, ...], object, object]] = [
        (("Lock", "_allocate_lock"), threading.Lock, Lock),
        (("RLock",), threading.RLock, RLock),
    ]
    for name, replacement in _TIME.items():
        function = _Function(time, name, replacement)
        changes.append(((name, *_USUAL_ALIASES.get(name, ())), function.original, function))
    for module_name, module in list(sys.modules.items()):
        if type(module) is type(sys) and not module_name.startswith((*_LEFT_ALONE, "_thread")):
            for names, original, stand_in in changes:
                for name in names:
                    if vars(module).get(name) is original:
                        replace(undo, module, name, stand_in)
    replace(undo, threading, "_allocate_lock", Lock)
    replace(undo, queue, "SimpleQueue", queue._PySimpleQueue)  # type: ignore[attr-defined]
    replace(undo, os, "_exit", _Function(os, "_exit", _exit))
    replace(undo, os, "kill", _Function(os, "kill", _kill))
    _wrap(undo, threading.Thread, "start", _start_thread)
    _wrap(undo, threading.Thread, "join", _join_thread)
    _wrap(undo, threading.Thread, "is_alive", _is_alive)
    _wrap(undo, subprocess.Popen, "__init__", _start_process)
    _wrap(undo, asyncio.selector_events.BaseSelectorEventLoop, "__init__", _make_loop)
