"""A run's progress as plain lines, for a pipe or a log."""

import errno
import math
import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from time import monotonic
from typing import Any, TextIO

STOPPING = "Saving after this iteration. Interrupt again to quit at once, without saving."

_SECONDS_BETWEEN_LINES = 0.5


def say(line: str) -> None:
    _print(line, sys.stdout)


def complain(line: str) -> None:
    _print(f"rl: {line}", sys.stderr)


def _print(line: str, stream: TextIO) -> None:
    """A run must still save when Ctrl-C has ended its `tee`, or its terminal has closed."""
    try:
        print(line, file=stream, flush=True)
    except OSError as error:
        if error.errno not in (errno.EPIPE, errno.EIO):
            raise
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())


def format_reward(reward: float | None) -> str:
    if reward is None:
        return "-"
    return format(reward, ".1f" if abs(reward) >= 10 else ".3g")


class Progress:
    """Plain lines, at most two a second, but always the last and those with an evaluation."""

    def __init__(self) -> None:
        self._shown_at = -math.inf
        self._unshown: Mapping[str, Any] | None = None

    def show(self, result: Mapping[str, Any]) -> None:
        self._unshown = result
        if "evaluation" in result or monotonic() - self._shown_at >= _SECONDS_BETWEEN_LINES:
            self._flush()

    def saved(self, iteration: int) -> None:
        """Only the live display shows this."""

    def stopping(self) -> None:
        """Called from a signal handler, which may have interrupted a `print`."""
        with suppress(OSError):
            os.write(2, f"rl: {STOPPING}\n".encode())

    def abandon(self) -> None:
        """Called from a signal handler, as the process ends."""

    def close(self) -> None:
        self._flush()

    def _flush(self) -> None:
        result, self._unshown, self._shown_at = self._unshown, None, monotonic()
        if result is not None:
            steps, seconds = result["timesteps_total"], result["time_total_s"]
            evaluated = ""
            if evaluation := result.get("evaluation"):
                evaluated = f"  evaluation {format_reward(evaluation.get('episode_reward_mean'))}"
            say(
                f"iteration {result['training_iteration']:>4}"
                f"  steps {steps:>9,}"
                f"  episodes {result['episodes_total']:>6,}"
                f"  mean reward {format_reward(result.get('episode_reward_mean')):>7}"
                f"  {seconds:>6.1f} s"
                f"  {steps / seconds:>7,.0f} steps/s"
                f"{evaluated}"
            )


class Quiet(Progress):
    def show(self, result: Mapping[str, Any]) -> None:
        pass
