"""What comes and goes during a storm: other drivers, and nodes."""

import contextlib
import random
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path

from miniray.cluster_utils import Cluster, Node

_MEAN_SECONDS_BETWEEN_CHANGES = 0.15
_MOST_EXTRA_NODES = 3
_LONGEST_STAY_SECONDS = 0.5


class _Visits:
    """A thread that repeats `_visit` for the length of a storm, and at least once."""

    def __init__(self, seed: int, fail: Callable[[str], None]) -> None:
        self._random = random.Random(seed)
        self._fail = fail
        self.count = 0

    @contextlib.contextmanager
    def storm(self, seconds: float) -> Iterator[None]:
        thread = threading.Thread(target=self._repeat, args=(seconds,), daemon=True)
        thread.start()
        yield
        thread.join()

    def _repeat(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        try:
            self._visit()
            while time.monotonic() < deadline:
                self._visit()
            self._clear()
        except Exception:
            self._fail(traceback.format_exc())

    def _visit(self) -> None:
        raise NotImplementedError

    def _clear(self) -> None:
        pass


class Nodes(_Visits):
    def __init__(self, seed: int, fail: Callable[[str], None], cluster: Cluster) -> None:
        super().__init__(seed, fail)
        self._cluster = cluster
        self._extra: list[Node] = []

    def _visit(self) -> None:
        if self._random.randrange(_MOST_EXTRA_NODES) < len(self._extra):
            self._remove_one()
        else:
            self._extra.append(self._cluster.add_node(num_cpus=self._random.randint(1, 2)))
        time.sleep(self._random.expovariate(1 / _MEAN_SECONDS_BETWEEN_CHANGES))

    def _remove_one(self) -> None:
        node = self._extra.pop(self._random.randrange(len(self._extra)))
        self._cluster.remove_node(node, allow_graceful=self._random.random() < 0.5)
        self.count += 1

    def _clear(self) -> None:
        while self._extra:
            self._remove_one()


class Drivers(_Visits):
    """Each checks work of its own. Half of them exit, and half get SIGKILL."""

    def __init__(self, seed: int, fail: Callable[[str], None], address: str) -> None:
        super().__init__(seed, fail)
        self._address = address

    def _visit(self) -> None:
        seed = str(self._random.getrandbits(32))
        with subprocess.Popen(
            [sys.executable, "-m", "bench.soak.guest", self._address, seed],
            cwd=Path(__file__).parents[2],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        ) as guest:
            assert guest.stdout
            guest.stdout.readline()
            time.sleep(self._random.uniform(0, _LONGEST_STAY_SECONDS))
            if self._random.random() < 0.5:
                guest.kill()
            guest.communicate()
        self.count += 1
        if guest.returncode not in (0, -signal.SIGKILL):
            self._fail(f"another driver ended with status {guest.returncode}")
