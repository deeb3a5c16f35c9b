"""A program that pickles seeded random values while all else collects and pickles too."""

import gc
import os
import random
import signal
import sys
import threading
import weakref

import numpy as np

from miniray._wire import serialization


def trip(value):
    pickled = serialization.dump(value)
    if isinstance(pickled, bytes):
        return serialization.load(memoryview(pickled), (len(pickled),))
    return serialization.load(memoryview(b"".join(pickled.chunks)), pickled.sizes)


def disturb(*_):
    gc.collect()
    assert trip(["inner", {"value": 1}]) == ["inner", {"value": 1}]


class Scratch:
    """Only the pickler's memo holds one, so it is finalized as the memo is dropped."""

    def __reduce__(self):
        return int, ()

    __del__ = disturb


class Arrives:
    def __init__(self, reduced):
        self.reduced = reduced

    def __reduce__(self):
        return self.reduced()


def random_value(rng, depth):
    """A value, and what it should arrive as."""
    kind, count = rng.randrange(6 if depth else 4), rng.randrange(6)
    if kind == 0:
        text = "x" * rng.choice([0, 9, 5000, 200_000])
        return text, text
    if kind == 1:
        return Arrives(lambda: (list, ([Scratch() for _ in range(count)],))), [0] * count
    if kind == 2:
        return Arrives(lambda: (list, (np.arange(count),))), list(range(count))
    if kind == 3:
        return Arrives(lambda: (lambda _: count, (Scratch(),))), count
    pairs = [random_value(rng, depth - 1) for _ in range(count)]
    build = tuple if kind == 4 else lambda items: dict(enumerate(items))
    return build(value for value, _ in pairs), build(expected for _, expected in pairs)


def storm(seed):
    rng = random.Random(seed)
    for _ in range(100):
        value, expected = random_value(rng, 2)
        if rng.random() < 0.1:
            fail_in_a_cycle(value)
        assert trip(value) == expected


def fail_in_a_cycle(value):
    holder = Holder()
    holder.parts = value, threading.Lock()
    try:
        serialization.dump(holder)
    except TypeError as error:
        holder.error = error
    failed.add(holder)


class Holder:
    pass


failed = weakref.WeakSet()

if __name__ == "__main__":
    gc.freeze()  # so that a full collection is quick
    sys.unraisablehook = threading.excepthook = lambda _: os.abort()
    sys.setswitchinterval(1e-5)
    signal.signal(signal.SIGALRM, disturb)
    signal.setitimer(signal.ITIMER_REAL, 0.005, 0.005)
    other = threading.Thread(target=storm, args=(1,))
    other.start()
    storm(0)
    other.join()
    signal.setitimer(signal.ITIMER_REAL, 0)
    gc.collect()
    assert not failed, "a pickler that failed keeps its value alive"
