"""The kinds of work, each with the model of its right answer.

An operation makes its calls and returns a `Claim`. Ctrl-C may cut short either the operation or
the claim's `observe`, which is then run again.
"""

import copy
import itertools
import random
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import miniray as ray
from bench.soak import programs
from bench.soak.programs import describe, filled
from miniray.exceptions import (
    NodeDiedError,
    OwnerDiedError,
    RayActorError,
    TaskCancelledError,
    WorkerCrashedError,
)

_LENGTHS = (1, 500, 12_000, 13_000, 250_000)  # the object store takes over between the middle two


class Claim(NamedTuple):
    observe: Callable[[], object]
    expected: object
    if_killed: tuple[type[Exception], ...] = ()  # right answers too, while workers are killed


def _gives(refs: Any, expected: object, *if_killed: type[Exception]) -> Claim:
    return Claim(lambda: ray.get(refs), expected, if_killed)


def _raises(ref: Any, kind: type[Exception]) -> Claim:
    def observe() -> object:
        try:
            return ray.get(ref)
        except kind:
            return kind

    return Claim(observe, kind)


class Work:
    def __init__(self, seed: int, folder: Path) -> None:
        self._random = random.Random(seed)
        self._number = itertools.count(1).__next__
        self._folder = folder
        self._ledgers: list[Any] = [programs.Ledger.remote() for _ in range(2)]  # type: ignore[attr-defined]
        self._waiters: list[Any] = [programs.Waiter.remote() for _ in range(2)]  # type: ignore[attr-defined]
        self._operations = {
            self.tasks: 6,
            self.task_without_retries: 2,
            self.task_that_raises: 2,
            self.task_retried_on_error: 1,
            self.nested_tasks: 1,
            self.chain: 3,
            self.many_returns: 2,
            self.wait_loop: 2,
            self.array_argument: 4,
            self.array_result: 4,
            self.ref_in_argument: 3,
            self.ref_in_result: 3,
            self.ordered_calls: 6,
            self.async_calls: 4,
            self.handle_in_argument: 2,
            self.short_lived_actor: 1,
            self.generator: 3,
            self.cancelled_task: 1,
            self.cancelled_async_call: 1,
        }
        self.stormy = False
        self.loses_nodes = False
        self.was_killed: Callable[[int], bool] = lambda pid: False

    def for_bystanders(self, seed: int) -> "Work":
        """Work for handlers and threads. It uses the same actors, and upsets no other's model."""
        aside = copy.copy(self)
        aside._random = random.Random(seed)
        aside._operations = {
            aside.tasks: 1,
            aside.task_that_raises: 1,
            aside.chain: 1,
            aside.wait_loop: 1,
            aside.array_argument: 2,
            aside.array_result: 2,
            aside.ref_in_argument: 1,
            aside.actor_calls: 6,
            aside.put_and_get: 4,
        }
        return aside

    def choose(self, count: int) -> list[Callable[[], Claim]]:
        return self._random.choices([*self._operations], [*self._operations.values()], k=count)

    def elders(self) -> set[int]:
        """The processes of an actor of each kind, to be spared so that a leak in them shows."""
        return set(ray.get([actor.pid.remote() for actor in self.elder_actors()]))

    def elder_actors(self) -> list[Any]:
        return [self._ledgers[0], self._waiters[0]]

    def await_actors(self) -> None:
        ray.get([actor.pid.remote() for actor in self._ledgers + self._waiters])

    def _numbers(self, most: int) -> list[int]:
        return [self._number() for _ in range(self._random.randint(2, most))]

    def _array(self) -> tuple[int, int]:
        return self._number(), self._random.choice(_LENGTHS)

    def tasks(self) -> Claim:
        numbers = self._numbers(60)
        return _gives([programs.add.remote(n, 1) for n in numbers], [n + 1 for n in numbers])

    def task_without_retries(self) -> Claim:
        number = self._number()
        ref = programs.add.options(max_retries=0).remote(number, seconds=0.002)
        return _gives(ref, number, WorkerCrashedError, NodeDiedError)

    def task_that_raises(self) -> Claim:
        return _raises(programs.add.remote(programs.fail.remote(self._number())), KeyError)

    def task_retried_on_error(self) -> Claim:
        number = self._number()
        mark = self._folder / str(number)
        ref = programs.succeed_at_second_attempt.remote(str(mark), number)

        def observe() -> object:
            answer = ray.get(ref)
            mark.unlink(missing_ok=True)
            return answer

        return Claim(observe, number)

    def nested_tasks(self) -> Claim:
        n = self._random.randint(2, 4)
        return _gives(programs.fibonacci.remote(n), n - 1)

    def chain(self) -> Claim:
        numbers, ref = self._numbers(12), ray.put(0)
        for number in numbers:
            actor = self._random.choice(self._ledgers + self._waiters)
            ref = actor.echo.remote(programs.add.remote(ref, number))
        return _gives(ref, sum(numbers))

    def many_returns(self) -> Claim:
        (start, length), count = self._array(), self._random.randint(2, 4)
        refs: Any = programs.count_up.options(num_returns=count).remote(start, count, length)
        expected = [(n, n, length) for n in range(start, start + count)]
        return _gives([programs.describe_array.remote(ref) for ref in refs], expected)

    def wait_loop(self) -> Claim:
        numbers = self._numbers(10)
        refs = [programs.add.remote(number, seconds=0.0005) for number in numbers]

        def observe() -> object:
            seen, rest = [], refs
            while rest:
                [ready], rest = ray.wait(rest)
                seen.append(ray.get(ready, timeout=0))
            return sorted(seen)

        return Claim(observe, numbers)

    def array_argument(self) -> Claim:
        number, length = self._array()
        array = filled(number, length)
        ref = programs.describe_array.remote(ray.put(array) if number % 2 else array)
        array[:] = -1
        return _gives(ref, (number, number, length))

    def array_result(self) -> Claim:
        number, length = self._array()
        ref = programs.make_array.remote(number, length)
        if number % 2:
            ref = self._random.choice(self._ledgers).echo.remote(ref)
        return Claim(lambda: describe(ray.get(ref)), (number, number, length))

    def ref_in_argument(self) -> Claim:
        number, length = self._array()
        pending = self._random.random() < 0.5
        ref = (
            programs.make_array.remote(number, length)
            if pending
            else ray.put(filled(number, length))
        )
        reader = self._random.choice([programs, *self._waiters])
        return _gives(reader.describe_inside.remote({"ref": ref}), (number, number, length))

    def ref_in_result(self) -> Claim:
        """A finished object outlives its maker, but not that one's node. A promise may not."""
        (number, length), pending = self._array(), self._random.random() < 0.5
        box = programs.box_array.remote(number, length, pending)
        box = self._random.choice(self._ledgers).echo.remote(box)
        return Claim(
            lambda: describe(ray.get(ray.get(box)["ref"])),
            (number, number, length),
            (OwnerDiedError,) if pending or self.loses_nodes else (),
        )

    def ordered_calls(self) -> Claim:
        """Each call runs once and in order, and only a kill makes the actor start afresh."""
        numbers, ledger = self._numbers(60), self._random.choice(self._ledgers)
        refs = [ledger.append.remote(number) for number in numbers]

        def out_of_order() -> object:
            steps = zip(numbers, itertools.pairwise(ray.get(refs)), strict=False)
            return [
                (number, before)
                for number, ((old_pid, _), (pid, before)) in steps
                if before != (number if pid == old_pid else None)
                or (pid != old_pid and not self.was_killed(old_pid))
            ]

        return Claim(out_of_order, [])

    def actor_calls(self) -> Claim:
        numbers, actor = self._numbers(5), self._random.choice(self._ledgers + self._waiters)
        return _gives([actor.echo.remote(number) for number in numbers], numbers)

    def put_and_get(self) -> Claim:
        number, length = self._array()
        ref = ray.put(filled(number, length))
        return Claim(lambda: describe(ray.get(ref)), (number, number, length))

    def async_calls(self) -> Claim:
        numbers, waiter = self._numbers(30), self._random.choice(self._waiters)
        return _gives([waiter.echo.remote(n, n % 3 / 1000) for n in numbers], numbers)

    def handle_in_argument(self) -> Claim:
        number = self._number()
        return _gives(programs.ask.remote(self._random.choice(self._waiters), number), number)

    def short_lived_actor(self) -> Claim:
        number = self._number()
        actor = programs.Ledger.options(max_restarts=0).remote()  # type: ignore[attr-defined]
        return _gives(programs.ask.remote(actor, number), number, RayActorError)

    def generator(self) -> Claim:
        """As with any iterator, Ctrl-C can lose the one item that `next` was handing over."""
        (start, length), count = self._array(), self._random.randint(0, 6)
        source: Any = programs.count_up
        if self._random.random() < 0.6:  # a throttled task would keep its CPU from earlier claims
            method, ahead = (
                self._random.choice(self._waiters).count_up,
                self._random.choice([-1, 1, 2]),
            )
            source = method.options(_generator_backpressure_num_objects=ahead)
        stream = source.remote(start, count, length)
        expected = [(n, n, length) for n in range(start, start + count)]
        refs: list[Any] = []
        attempts = itertools.count()

        def observe() -> object:
            interrupts = next(attempts)
            refs.extend(stream)
            seen = [describe(array) for array in ray.get(refs)]
            in_order = seen == [item for item in expected if item in seen]
            return expected if in_order and len(seen) >= count - interrupts else seen

        return Claim(observe, expected)

    def cancelled_task(self) -> Claim:
        force = self._random.random() < 0.2 and self.stormy  # it kills a worker
        ref = programs.never_end.remote(not force and self._random.random() < 0.3)
        ray.wait([ref], timeout=self._random.choice([0, 0.002, 0.02]))
        ray.cancel(ref, force=force)
        return _raises(ref, TaskCancelledError)

    def cancelled_async_call(self) -> Claim:
        ref = self._random.choice(self._waiters).never_end.remote()
        ray.wait([ref], timeout=self._random.choice([0, 0.002]))
        ray.cancel(ref)
        return _raises(ref, TaskCancelledError)

    def is_interruptible(self, operation: Callable[[], Claim]) -> bool:
        """A call that never ends must get its `cancel`."""
        return operation not in (self.cancelled_task, self.cancelled_async_call)
