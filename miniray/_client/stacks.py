"""Where this process is in the user's code."""

from __future__ import annotations

import collections
import os
import sys
import threading
import traceback
import weakref
from collections.abc import Iterator
from types import FrameType
from typing import Any

_NOT_THE_USERS = os.path.dirname(os.path.dirname(__file__)) + os.sep, threading.__file__, "<frozen "

loops: weakref.WeakSet[Any] = weakref.WeakSet()  # those of async actors


def of_this_process(_: object) -> tuple[tuple[str, str], ...]:
    """(name, stack) of each thread, and of each group of coroutines that wait at one place."""
    names = {thread.ident: thread.name for thread in threading.enumerate()}
    stacks = [
        (names.get(thread, f"thread {thread}"), _users_part(traceback.extract_stack(frame)))
        for thread, frame in sys._current_frames().items()
    ]
    waiting = collections.Counter(map(_users_part, _suspended()))
    stacks += [(f"{count} awaiting", stack) for stack, count in waiting.items()]
    return tuple(each for each in stacks if each[1])


def _suspended() -> Iterator[traceback.StackSummary]:
    for loop in list(loops):
        for task in sys.modules["asyncio"].all_tasks(loop):
            yield traceback.StackSummary.extract(_awaiting_frames(task.get_coro()))


def _awaiting_frames(coroutine: Any) -> Iterator[tuple[FrameType, int]]:
    while (frame := getattr(coroutine, "cr_frame", None)) and not coroutine.cr_running:
        yield frame, frame.f_lineno
        coroutine = coroutine.cr_await


def _users_part(stack: traceback.StackSummary) -> str:
    """From the user's first frame to the last, and the one that it called."""
    theirs = [index for index, frame in enumerate(stack) if _is_users(frame)]
    return "".join(traceback.format_list(stack[theirs[0] : theirs[-1] + 2])) if theirs else ""


def _is_users(frame: traceback.FrameSummary) -> bool:
    starts_a_worker = (frame.filename, frame.name) == ("<string>", "<module>")
    return not starts_a_worker and not frame.filename.startswith(_NOT_THE_USERS)
