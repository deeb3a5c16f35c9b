"""The name under which `ps` and `top` show an actor's process. Only Linux has one."""

from __future__ import annotations

import contextlib
import ctypes
import sys

_PR_SET_NAME = 15
_ARGUMENTS_START = 45  # its place among the fields that follow the name in /proc/self/stat


def _find_arguments() -> range:
    """The memory from which the kernel reads the command line. Python uses a copy."""
    with contextlib.suppress(OSError, ValueError), open("/proc/self/stat", "rb") as file:
        fields = file.read().rpartition(b")")[2].split()
        start, end = map(int, fields[_ARGUMENTS_START : _ARGUMENTS_START + 2])
        if start:
            return range(start, end)
    with contextlib.suppress(OSError, ValueError), open("/proc/self/cmdline", "rb") as file:
        start = ctypes.c_size_t.in_dll(ctypes.CDLL(None), "program_invocation_name").value
        return range(start, start + len(file.read()))  # a sandbox's kernel may not give the fields
    return range(0)


_arguments = _find_arguments()
_prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None


def show_actor(label: str) -> None:
    name = f"ray::{label}".encode(errors="replace")
    if _prctl:
        _prctl(_PR_SET_NAME, name)
    if room := len(_arguments):
        line = (name + b"\0(miniray)")[: room - 1]
        ctypes.memmove(_arguments.start, line.ljust(room, b"\0"), room)
