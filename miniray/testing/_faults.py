"""One chosen fault in a running actor. All but `arm` runs inside that actor."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Callable
from typing import Any

import msgpack

import miniray
from miniray._client.scope import current_scope
from miniray._wire import calls

OnReply = Callable[[Callable[[], None]], None]


class _Intercepted:
    """A caller whose last reply to one call goes through `on_reply`."""

    def __init__(self, caller: Any, on_reply: OnReply) -> None:
        self._caller, self._on_reply = caller, on_reply

    def reply(self, frame: bytes) -> None:
        if msgpack.unpackb(frame, raw=True)[0] == calls.YIELDED:
            self._caller.reply(frame)
        else:
            self._on_reply(lambda: self._caller.reply(frame))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._caller, name)


def _at_call(number: int, method: str | None, on_call: Callable[[Any], Any]) -> None:
    """When that call arrives, `on_call` gets its caller, and returns the one to reply to."""
    scope = current_scope()
    assert scope is not None
    executor, count = scope.executor(), itertools.count(1)

    def intercept(run: Callable[..., Any]) -> Callable[..., Any]:
        def counting(caller: Any, binding: Any, frame: Any) -> Any:
            name = binding.routine.method
            counts = name == method if method else not name.startswith("__ray_")
            if counts and next(count) == number:
                caller = on_call(caller)
            return run(caller, binding, frame)

        return counting

    executor.run, executor.run_async = intercept(executor.run), intercept(executor.run_async)


def _die(*_: object) -> None:
    miniray.kill(miniray.get_runtime_context().current_actor, no_restart=False)
    raise SystemExit(1)  # in local mode the thread is still here


def kill(_: object, number: int, method: str | None, after: bool) -> None:
    _at_call(number, method, (lambda caller: _Intercepted(caller, _die)) if after else _die)


def delay(_: object, number: int, method: str | None, seconds: float) -> None:
    def send_later(send: Callable[[], None]) -> None:
        timer = threading.Timer(seconds, send)
        timer.daemon = True
        timer.start()

    _at_call(number, method, lambda caller: _Intercepted(caller, send_later))


def arm(
    actor: Any, fault: Callable[..., None], number: int, method: str | None, detail: Any
) -> None:
    if not isinstance(actor, miniray.actor.ActorHandle):
        raise TypeError(f"A fault needs an actor's handle, not {actor!r}.")
    if not isinstance(number, int) or number < 1:
        raise ValueError(f"Calls are counted from 1, so `call` cannot be {number!r}.")
    if method is not None and method not in dir(actor):
        raise ValueError(f"{actor!r} has no method {method!r}.")
    miniray.get(actor.__ray_call__.remote(fault, number, method, detail))
