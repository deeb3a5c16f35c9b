"""`python -m bench soak`: storms of kills alternate with calms, in which no error is excused.

Half of the time is spent on a runtime of one node, and half on a cluster.
"""

import argparse
import contextlib
import faulthandler
import gc
import os
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import psutil

import miniray as ray
from bench.processes import family
from bench.soak import programs, vitals
from bench.soak.bystanders import Crowd, Handlers
from bench.soak.chaos import Interrupter, Killer
from bench.soak.stalls import Stalls
from bench.soak.visitors import Drivers, Nodes
from bench.soak.work import Claim, Work
from miniray.cluster_utils import Cluster
from miniray.exceptions import RaySystemError

_HANG_SECONDS = 60
_SETTLE_SECONDS = 10
_OPERATIONS_AT_ONCE = 24
_LONGEST_CYCLE_SECONDS = 10
_FEWEST_CYCLES = 2
_STORM_SHARE = 0.7
_OPTIONS: dict[str, Any] = {
    "num_cpus": 2,
    "_system_config": {"task_retry_delay_ms": 20},  # or storms would be idle
}
_PROCESSES_AT_REST = 10  # driver, head, two templates, four actors and two idle workers


def _expect_progress() -> None:
    """Unless this is called again in time, print every thread's stack and exit with status 1."""
    faulthandler.dump_traceback_later(_HANG_SECONDS, exit=True, file=sys.__stderr__ or 2)


class _Runtime(NamedTuple):
    head: psutil.Process
    template: psutil.Process
    address: str
    cluster: Cluster | None


@contextlib.contextmanager
def _started(as_cluster: bool = False) -> Iterator[_Runtime]:
    _expect_progress()
    others = psutil.Process().children()
    cluster = Cluster(True, head_node_args=_OPTIONS) if as_cluster else None
    try:
        context = ray.init(cluster.address) if cluster else ray.init(**_OPTIONS)
        [head] = [child for child in psutil.Process().children() if child not in others]
        [template] = head.children()
        yield _Runtime(head, template, context.address_info["address"], cluster)
    finally:
        ray.shutdown()
        if cluster:
            cluster.shutdown()


class _Soak:
    def __init__(self, seed: int, folder: Path, runtime: _Runtime) -> None:
        self._head = runtime.head
        self._work = Work(seed, folder)
        self._elders = self._work.elders()
        self._work.was_killed = self._was_killed
        self._work.loses_nodes = runtime.cluster is not None
        self.killer = Killer(seed, runtime.template, self._elders)
        self.drivers = Drivers(seed, self._fail, runtime.address)
        self.nodes = Nodes(seed, self._fail, runtime.cluster) if runtime.cluster else None
        self.interrupter = Interrupter(seed)
        self._aside = self._work.for_bystanders(seed + 1)
        self.handlers = Handlers(seed, lambda: self._work_aside("a signal handler"))
        self.crowd = Crowd(lambda: self._work_aside("a thread"))
        self.stalls = Stalls(folder, self._work.elder_actors(), self._fail)
        self._stdout = sys.stdout
        self._wrong_aside: list[str] = []
        self.operations = self.excused = self.wrong = 0
        self.failures: list[str] = []
        self.samples: list[vitals.Sample] = []

    def run(self, seconds: float) -> None:
        began = time.monotonic()
        cycle = min(_LONGEST_CYCLE_SECONDS, seconds / _FEWEST_CYCLES)
        while (left := began + seconds - time.monotonic()) > 0 or len(
            self.samples
        ) < _FEWEST_CYCLES:
            length = min(cycle, left) if len(self.samples) >= _FEWEST_CYCLES else cycle
            even = len(self.samples) % 2 == 0
            with self.interrupter.installed():
                storm = length * _STORM_SHARE
                with self._burst_if(not even), self._storm(storm):
                    self._work_for(storm, stormy=True)
                self._settle()
                half_calm = (length - storm) / 2
                with self.stalls.of_a_caller(by_signal=even), self.stalls.of_stdout():
                    self._work_for(half_calm, stormy=False)
                with self._burst_if(even):
                    self._work_for(half_calm, stormy=False)
            self._settle()
            if cycle == _LONGEST_CYCLE_SECONDS:
                self._await_rest()
            self._take_sample(time.monotonic() - began)

    @contextlib.contextmanager
    def _storm(self, seconds: float) -> Iterator[None]:
        with contextlib.ExitStack() as faults:
            for source in self.killer, self.drivers, self.nodes:
                if source:
                    faults.enter_context(source.storm(seconds))
            yield

    def _was_killed(self, pid: int) -> bool:
        """Which workers went with a node is not known."""
        return pid in self.killer.victims or (self._work.loses_nodes and self._work.stormy)

    def _burst_if(self, wanted: bool) -> contextlib.AbstractContextManager[None]:
        return self.crowd.burst() if wanted else contextlib.nullcontext()

    def _work_for(self, seconds: float, stormy: bool) -> None:
        deadline = time.monotonic() + seconds
        self._work.stormy = stormy
        with self.handlers.firing():
            self._work_once(stormy)
            while time.monotonic() < deadline:
                self._work_once(stormy)

    def _work_once(self, stormy: bool) -> None:
        _expect_progress()
        work = self._work
        claims = [
            (each, self.interrupter.persist(each) if work.is_interruptible(each) else each())
            for each in work.choose(_OPERATIONS_AT_ONCE)
        ]
        for operation, claim in claims:
            self._check(operation.__name__, claim, stormy)

    def _work_aside(self, where: str) -> None:
        """Ctrl-C passes through, to the step that the handler came in on. It may not print."""
        [operation] = self._aside.choose(1)
        name = f"{operation.__name__}, in {where},"
        try:
            claim = operation()
            if (seen := claim.observe()) != claim.expected:
                self._wrong_aside.append(f"{name} gave {seen}, and not {claim.expected}")
        except Exception:
            self._wrong_aside.append(f"{name} raised:\n{traceback.format_exc()}")

    def _check(self, name: str, claim: Claim, stormy: bool) -> None:
        self.operations += 1
        try:
            seen = self.interrupter.persist(claim.observe)
        except Exception as error:
            if stormy and isinstance(error, claim.if_killed):
                self.excused += 1
                return
            seen = f"{type(error).__name__}: {error}"
        if seen != claim.expected:
            self.wrong += 1
            self._fail(f"{name} gave {seen}, and not {claim.expected}")

    def _settle(self) -> None:
        """With no work out, every CPU and every byte of the object store must come back."""
        _expect_progress()
        while self._wrong_aside:
            self.wrong += 1
            self._fail(self._wrong_aside.pop(0))
        self._await(lambda: not any(map(psutil.pid_exists, self.killer.victims)))
        self._work.await_actors()
        gc.collect()
        if not self._await(lambda: ray.available_resources() == ray.cluster_resources()):
            self._fail(f"only {ray.available_resources()} is free, of {ray.cluster_resources()}")

    def _await_rest(self) -> None:
        """Surplus workers linger for a second or two, and would blur the figures."""
        if not self._await(lambda: len(family(os.getpid())) <= _PROCESSES_AT_REST):
            self._fail(f"{len(family(os.getpid()))} processes remain with no work out")

    @staticmethod
    def _await(condition: Callable[[], bool]) -> bool:
        deadline = time.monotonic() + _SETTLE_SECONDS
        while not (met := condition()) and time.monotonic() < deadline:
            time.sleep(0.02)
        return met

    def _fail(self, text: str) -> None:
        self.failures.append(text)
        print(f"FAILED: {text}", file=self._stdout, flush=True)

    def _take_sample(self, seconds: float) -> None:
        self.samples.append(vitals.sample(self._head, self._elders))
        row = {"seconds": seconds, "operations": self.operations, **self.samples[-1]}
        if len(self.samples) == 1:
            print(*row, sep="  ")
        cells = [f"{value:{len(name)}.{int('MB' in name)}f}" for name, value in row.items()]
        print(*cells, sep="  ", flush=True)


def _death_gives_errors(victim: psutil.Process) -> bool:
    """Both to a call that was out and to a later one, and it leaves no process behind."""
    _expect_progress()
    pending = programs.never_end.remote(False)
    ray.wait([pending], timeout=0.1)
    family = psutil.Process().children(recursive=True)
    victim.kill()
    errors = 0
    for step in (lambda: ray.get(pending)), (lambda: ray.get(programs.add.remote(1))):
        try:
            step()
        except RaySystemError:
            errors += 1
    ray.shutdown()
    while any(map(_is_alive, family)):
        time.sleep(0.02)
    return errors == 2


def _is_alive(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def _report(soak: _Soak) -> bool:
    print(
        f"\n{soak.operations:,} operations under {soak.killer.count:,} kills and"
        f" {soak.interrupter.count:,} Ctrl-Cs: {soak.wrong} wrong answers, and"
        f" {soak.excused:,} errors that a kill allows.\n"
        f"Beside them: {soak.handlers.count:,} operations in signal handlers,"
        f" {soak.crowd.count:,} on other threads, and {soak.stalls.count:,} stalled readers.\n"
        f"{soak.drivers.count:,} other drivers and {soak.nodes.count if soak.nodes else 0:,} nodes"
        " came and went."
    )
    trends = vitals.trends(soak.samples)
    for name, (early, late, flat) in trends.items():
        print(f"{name}: {early:.1f} early, {late:.1f} late: {'flat' if flat else 'GROWING'}")
    if not trends:
        print("The run was too short to tell whether memory, descriptors and processes are flat.")
    return not soak.failures and all(flat for *_, flat in trends.values())


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="python -m bench soak", description=__doc__)
    parser.add_argument("--minutes", type=float, default=4.0)
    parser.add_argument("--seed", type=int, default=0, help="fixes the work, but not its timing")
    options = parser.parse_args(argv)
    if not options.minutes > 0:
        parser.error("--minutes must be above 0")
    os.environ["RAY_IGNORE_UNHANDLED_ERRORS"] = "1"  # Ctrl-C abandons calls that were to fail
    passed = True
    try:
        for as_cluster in False, True:
            print("\nOn a cluster:" if as_cluster else "On one node:")
            with tempfile.TemporaryDirectory() as folder, _started(as_cluster) as runtime:
                soak = _Soak(options.seed, Path(folder), runtime)
                soak.run(options.minutes * 30)
                passed &= _report(soak)
        for name in "head", "template":
            with _started() as runtime:
                errors = _death_gives_errors(getattr(runtime, name))
            print(f"Killing the {name} gave {'errors' if errors else 'NO ERROR'}.")
            passed &= errors
    finally:
        faulthandler.cancel_dump_traceback_later()
    print("Passed." if passed else "FAILED.")
    return int(not passed)
