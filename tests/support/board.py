"""Signals and counters shared between processes through files."""

import os
import time


def make_board(folder):
    # A local class is pickled by value, so workers need not be able to import the tests.
    class Board:
        def __init__(self, folder):
            self.folder = folder

        def mark(self, name):
            """Add one to the counter `name` and return its value."""
            with open(os.path.join(self.folder, name), "ab") as file:
                file.write(b".")
            return self.count(name)

        def count(self, name):
            path = os.path.join(self.folder, name)
            return os.path.getsize(path) if os.path.exists(path) else 0

        def wait(self, name, count=1):
            """Block until the counter reaches `count`, or the test is over."""
            deadline = time.monotonic() + 25
            while self.count(name) < count and not self.count("test-over"):
                if time.monotonic() > deadline:
                    raise RuntimeError(f"{name!r} never reached {count}")
                time.sleep(0.01)

    folder.mkdir()
    return Board(str(folder))
