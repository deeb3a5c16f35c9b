"""How a runtime is found.

A runtime listens at two *doors*, which are named Unix sockets. The first is named after the port
in its address. That address looks like Ray's, because programs take it apart, but there is no TCP.

The second door is for "auto". Its name says who started the runtime, and when. As on Ray, processes
with different temporary folders do not find each other that way.
"""

from __future__ import annotations

import binascii
import contextlib
import errno
import os
import socket
import time

from miniray._io import doors

HOST = "127.0.0.1"
CLUSTER_VARIABLE = "MINIRAY_CLUSTER"  # a Cluster's address, for its process and their children
_PORTS = range(20_000, 65_536)
_ATTEMPTS = 20


def _neighbourhood() -> str:
    """The start of the second door's name, which stands for the temporary folder."""
    folder = os.environ.get("RAY_TMPDIR") or os.environ.get("TMPDIR") or "/tmp"
    return f"{binascii.crc32(os.fsencode(os.path.normpath(folder))):08x}"


def open_doors(port: int, kept: bool) -> tuple[str, list[socket.socket]]:
    """A new runtime's address and its listening sockets. Port 0 is any that is free."""
    role = "kept" if kept else f"{time.time_ns()}-{os.getpid()}"
    with contextlib.ExitStack() as undo:
        advert = doors.open_door(f"{_neighbourhood()}-{role}")
        undo.callback(doors.close, advert)
        port, listener = _open_port(port)
        undo.pop_all()
    return f"{HOST}:{port}", [listener, advert]


def _open_port(wanted: int) -> tuple[int, socket.socket]:
    if not isinstance(wanted, int) or not 0 <= wanted < _PORTS.stop:
        raise ValueError(f"A port must be a number from 0 to {_PORTS[-1]}, not {wanted!r}.")
    for _ in range(1 if wanted else _ATTEMPTS):
        port = wanted or _PORTS[int.from_bytes(os.urandom(4), "big") % len(_PORTS)]
        try:
            return port, doors.open_door(str(port))
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
    raise OSError(errno.EADDRINUSE, f"Another runtime has the address {HOST}:{port}")


def find_kept() -> socket.socket | None:
    """The runtime of `python -m miniray start`."""
    return doors.knock(f"{_neighbourhood()}-kept")


def find_standing() -> socket.socket | None:
    """A runtime that was started for others to join. An `init` with no address joins it."""
    return _find_at(os.environ.get(CLUSTER_VARIABLE, "")) or find_kept()


def find(address: str) -> socket.socket:
    """Raises `ConnectionError` if there is none, as Ray does. Programs catch that class."""
    sock = (find_standing() or _find_any()) if address == "auto" else _find_at(address)
    if sock:
        return sock
    origin = "RAY_ADDRESS" if address == os.environ.get("RAY_ADDRESS") else "address"
    raise ConnectionError(
        f"Could not find any running Ray instance ({origin}={address!r}). miniray joins only its"
        " own runtimes, on this machine: start one with `python -m miniray start`, or with"
        ' address="local". Use real Ray for a real cluster.'
    )


def _find_at(address: str) -> socket.socket | None:
    host, _, port = address.rpartition(":")
    is_here = host in (HOST, "localhost", "[::1]", socket.gethostname())
    return doors.knock(port) if is_here and port.isdecimal() else None


def _find_any() -> socket.socket | None:
    """The parent process's, or else the newest."""
    near = [name for name in doors.names() if name.startswith(f"{_neighbourhood()}-")]
    near.sort(key=lambda name: (name.endswith(f"-{os.getppid()}"), name), reverse=True)
    return next(filter(None, map(doors.knock, near)), None)


def chosen(address: str | None) -> str | None:
    """As on Ray, RAY_ADDRESS is used if the address is missing or "auto"."""
    if not isinstance(address, str | None):
        raise TypeError(f"address must be a string, not {type(address)}.")
    if address in (None, "", "auto"):
        return os.environ.get("RAY_ADDRESS") or address
    return address
