"""Waiting for an optimizer to get somewhere."""

import time


def step_until(optimizer, condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never became true"
        optimizer.step()
