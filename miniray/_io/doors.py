"""Named Unix sockets that only their own user can use.

On Linux the names are abstract, so they go with their process. Elsewhere they are files in a
private folder, where one that a killed process has left is replaced.
"""

from __future__ import annotations

import contextlib
import os
import socket
import stat
import struct
import sys

_CONNECT_SECONDS = 10


def is_portable() -> bool:
    return sys.platform != "linux" or os.environ.get("MINIRAY_PORTABLE") == "1"


def _prefix() -> str:
    own = f"miniray-{os.geteuid()}"
    if not is_portable():
        return f"\0{own}/"
    folder = f"/tmp/{own}"  # TMPDIR may be too long for a socket's path
    os.makedirs(folder, mode=0o700, exist_ok=True)
    found = os.lstat(folder)
    if found.st_uid != os.geteuid() or found.st_mode != stat.S_IFDIR | 0o700:
        raise PermissionError(f"{folder} must be a folder that only this user can enter.")
    return f"{folder}/"


def open_door(name: str) -> socket.socket:
    """A listening socket. Raises OSError if the name is in use."""
    path = _prefix() + name
    if is_portable():
        if sock := knock(name):
            sock.close()
        else:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(path)
    with contextlib.ExitStack() as undo:
        listener = undo.enter_context(socket.socket(socket.AF_UNIX))
        listener.bind(path)
        listener.listen(socket.SOMAXCONN)
        undo.pop_all()
    return listener


def close(listener: socket.socket) -> None:
    if isinstance(path := listener.getsockname(), str):
        with contextlib.suppress(OSError):
            os.unlink(path)
    listener.close()


def knock(name: str) -> socket.socket | None:
    """A connection to that door, if this user has it open."""
    sock = socket.socket(socket.AF_UNIX)
    with contextlib.suppress(OSError):
        sock.settimeout(_CONNECT_SECONDS)
        sock.connect(_prefix() + name)
        if is_same_user(sock):
            return sock
    sock.close()
    return None


def names() -> set[str]:
    """Of this user's doors. Some may no longer answer."""
    try:
        prefix = _prefix()
        if is_portable():
            return set(os.listdir(prefix))
        with open("/proc/net/unix", errors="replace") as table:
            found = [line.partition(f" @{prefix[1:]}")[2] for line in table]
    except OSError:
        return set()
    return {name.strip() for name in found if name}


def is_same_user(sock: socket.socket) -> bool:
    """Anybody can reach an abstract name. A file is guarded by its folder."""
    if sys.platform != "linux":
        return True
    credentials = sock.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("iII"))
    return bool(struct.unpack("iII", credentials)[1] == os.geteuid())
