"""Putting the process under the explorer's control, and setting it up for each run."""

from __future__ import annotations

import contextlib
import functools
import gc
import io
import random
import sys
from collections.abc import Callable, Iterator
from typing import Any

from miniray._api import session
from miniray._api.handles import ActorHandle
from miniray._client import waiting
from miniray._client.refs import ObjectRef
from miniray._client.scope import process
from miniray._explore import client, stand_ins
from miniray._explore.keeper import Keeper
from miniray._explore.runtime import ExploringRuntime
from miniray._explore.schedule import Schedule
from miniray._explore.world import world
from miniray._io import machine

_LOW_BITS = 0xFFFF


class Stage:
    """There is one for a process, however many use it."""

    def __init__(self) -> None:
        self._users = 0
        self._undo = contextlib.ExitStack()
        self._after_run = contextlib.ExitStack()
        self._schedule: Schedule | None = None
        self._first_runtime: object = None
        self._roll_back: Callable[[], None] | None = None

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        if not self._users:
            self._install()
        self._users += 1
        try:
            yield
        finally:
            self._users -= 1
            if not self._users:
                self._undo.close()

    def _install(self) -> None:
        undo, usual_block = self._undo, waiting._block

        def block(owner: Any, *args: Any) -> bool:
            is_ours = isinstance(owner, client.ExploringClient)
            return (client.block if is_ours else usual_block)(owner, *args)

        undo.callback(Keeper().stop)
        stand_ins.install(undo)
        for reading in "available_memory", "gpu_count":  # the same for every run, and quick
            stand_ins.replace(undo, machine, reading, functools.cache(getattr(machine, reading)))
        stand_ins.replace(undo, waiting, "_block", block)
        stand_ins.replace(undo, ObjectRef, "__hash__", lambda ref: ref._id & _LOW_BITS)
        stand_ins.replace(undo, ActorHandle, "__hash__", lambda it: hash(it._ray_actor))
        undo.callback(lambda: session.shutdown() if world.runtime else None)

    @contextlib.contextmanager
    def starting_runtimes(self, cpus: int | None) -> Iterator[None]:
        """Inside, `init` starts an exploring runtime with `cpus` as its default, or if None not."""
        before = session.stand_in
        session.stand_in = session.StandIn(ExploringRuntime, cpus) if cpus else None
        try:
            yield
        finally:
            session.stand_in = before

    @property
    def has_ordinary_runtime(self) -> bool:
        return process.scope is not None and world.runtime is None

    def begin(self, schedule: Schedule, is_first: bool, is_known_to_use_ray: bool = False) -> None:
        """The first run of a test notes how things stand, and later ones go back to that."""
        if is_first:
            runtime: Any = world.runtime
            self._first_runtime, self._roll_back = runtime, runtime and runtime.mark()
        else:
            self.clear_up()
        self._after_run.close()
        self._seed(schedule.plan.seed)
        if gc.isenabled():  # or finalizers would run at moments that no token can name
            gc.disable()
            self._after_run.callback(gc.enable)
        self._schedule = schedule
        world.arm(schedule)
        if is_known_to_use_ray or not is_first:
            world.engage()

    def _seed(self, seed: int) -> None:
        self._after_run.callback(random.setstate, random.getstate())
        random.seed(seed)
        if numpy_random := sys.modules.get("numpy.random"):
            self._after_run.callback(numpy_random.set_state, numpy_random.get_state())
            numpy_random.seed(seed)

    def end(self) -> None:
        world.pause()
        self._after_run.close()

    def clear_up(self) -> None:
        """Undo what the last run did to the runtime. Nobody is to hear of that work's errors."""
        if (last := self._schedule) is None:
            return
        self._schedule = None
        with contextlib.redirect_stderr(io.StringIO()), contextlib.ExitStack() as undo:
            undo.callback(world.pause)
            world.arm(Schedule(last.plan))
            world.engage(settle=False)
            with world.lock:
                world.end_threads(lambda strand: strand.job.root is last.root)
            if world.runtime is not self._first_runtime:
                session.shutdown()
            elif self._roll_back:
                self._roll_back()
            world.switch()

    def release(self) -> None:
        """Let what a test has left run freely."""
        self.end()
        self._schedule = self._first_runtime = self._roll_back = None
        world.release()


stage = Stage()
