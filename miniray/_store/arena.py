"""Two sparse files without names, one in memory and one on disk, as one range of offsets.

Having no names, they cannot outlive their processes or be opened by anyone else.
"""

from __future__ import annotations

import contextlib
import ctypes
import errno
import mmap
import os
import resource
import sys
from collections.abc import Iterable, Sequence

from miniray._io import machine
from miniray._store.allocator import whole_pages
from miniray._store.copying import copy
from miniray._wire.payloads import ALIGNMENT
from miniray._wire.serialization import Buffer

HEADER_SIZE = mmap.PAGESIZE
_MOST_DISK = 1 << 40
_MOST_PER_WRITE = 1 << 30
_MFD_CLOEXEC = 1
_MADV_DONTDUMP = 16


class _Window(ctypes.c_ubyte * (1 << 46)):  # type: ignore[misc]
    """Exports memory, and keeps `owners` alive for as long as any view of that memory lives."""

    owners: object


def output_flag(job: int) -> int:
    """The byte of the header that a worker sets after it has printed."""
    return 2 * job % HEADER_SIZE


def alias_flag(job: int) -> int:
    """The byte of the header by which running workers learn that `ray` stands for miniray."""
    return output_flag(job) + 1


def create_files(capacity: int, spill_directory: str | None, portable: bool) -> list[int]:
    """The descriptors of a new arena."""
    most, _ = resource.getrlimit(resource.RLIMIT_FSIZE)
    most = sys.maxsize if most == resource.RLIM_INFINITY else most - most % mmap.PAGESIZE
    with contextlib.ExitStack() as undo:
        disk = _unlinked_file(spill_directory)
        undo.callback(os.close, disk)
        memory = _unlinked_file(None) if portable else _memory_file()
        undo.callback(os.close, memory)
        volume = os.fstatvfs(disk)
        os.ftruncate(memory, min(HEADER_SIZE + whole_pages(capacity), most))
        room = whole_pages(min(volume.f_blocks * volume.f_frsize, most_to_map()))
        os.ftruncate(disk, min(room, _MOST_DISK, most))
        undo.pop_all()
    return [memory, disk]


def most_to_map() -> int:
    """For each of the two files. Under `ulimit -v` they leave the program half of its room."""
    return machine.unused_address_space() // 4


def _memory_file() -> int:
    """Some builds of Python lack `os.memfd_create`, though the C library has it."""
    create = getattr(ctypes.CDLL(None), "memfd_create", None)
    if create and (fd := create(b"miniray", _MFD_CLOEXEC)) >= 0:
        return int(fd)
    return _unlinked_file("/dev/shm" if os.access("/dev/shm", os.W_OK) else None)


def _unlinked_file(directory: str | None) -> int:
    """`tempfile` is asked only if the usual folder fails: its import is a twentieth of a start."""
    name = f"miniray-{os.urandom(8).hex()}"
    path = os.path.join(os.fsdecode(directory or os.environ.get("TMPDIR") or "/tmp"), name)
    try:
        fd = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
    except OSError:
        import tempfile

        fd, path = tempfile.mkstemp(prefix="miniray-", dir=directory)
    os.unlink(path)
    return fd


def aligned_copy(data: bytes) -> memoryview:
    """A read-only copy that starts on an alignment boundary."""
    room = bytearray(len(data) + ALIGNMENT)
    start = -ctypes.addressof(ctypes.c_char.from_buffer(room)) % ALIGNMENT
    view = memoryview(room)[start : start + len(data)]
    view[:] = data
    return view.toreadonly()


def _map(fd: int, size: int) -> mmap.mmap:
    try:
        mapping = mmap.mmap(fd, size)
    except OSError as error:
        if error.errno == errno.ENOMEM:
            error.strerror = (
                f"No address space for {size:,} bytes of the object store. Raise `ulimit -v`, or"
                " lower `object_store_memory`"
            )
        raise
    if sys.platform == "linux":  # a core dump would fill the sparse file, and then the disk
        with contextlib.suppress(OSError):
            mapping.madvise(_MADV_DONTDUMP)
    return mapping


class _File:
    def __init__(self, fd: int, start: int) -> None:
        self.fd = fd
        self.start = start
        self.end = start + os.fstat(fd).st_size
        self._mapping: mmap.mmap | None = None
        self._address = 0

    @property
    def mapping(self) -> mmap.mmap:
        if self._mapping is None:
            mapping = _map(self.fd, self.end - self.start)
            self._address = ctypes.addressof(ctypes.c_char.from_buffer(mapping))
            self._mapping = mapping
        return self._mapping

    def view(self, offset: int, size: int, owner: object) -> memoryview:
        mapping = self.mapping
        window = _Window.from_address(self._address + offset - self.start)
        window.owners = mapping, owner
        return memoryview(window).cast("B")[:size].toreadonly()

    def close(self) -> None:
        """The mapping goes with its last view, so arrays stay readable."""
        self._mapping = None
        fd, self.fd = self.fd, -1
        os.close(fd)


class Arena:
    """One process's access to the files. It takes over the descriptors."""

    def __init__(self, fds: Sequence[int]) -> None:
        self.memory = _File(fds[0], 0)
        self.disk = _File(fds[1], self.memory.end)
        try:
            self.header = memoryview(self.memory.mapping)[:HEADER_SIZE]
        except OSError:  # a mapping takes a descriptor of its own
            self.close()
            raise

    def _file(self, offset: int) -> _File:
        return self.memory if offset < self.memory.end else self.disk

    def view(self, offset: int, size: int, owner: object) -> memoryview:
        """Read-only. `owner` lives until the view, and all that is made from it, are gone."""
        return self._file(offset).view(offset, size, owner)

    def write(self, offset: int, chunks: Iterable[Buffer], warm: bool, owner: object) -> None:
        """A copy is the faster way onto resident pages, and `pwrite` onto new ones.

        `owner` lives for as long as anything still writes.
        """
        file = self._file(offset)
        position = offset - file.start
        for chunk in chunks:
            end = position + len(chunk)
            if warm and file is self.memory:
                copy(chunk, file.mapping, position, owner)
                position = end
            while position < end:
                rest = memoryview(chunk)[position - end :]
                position += os.pwrite(file.fd, rest[:_MOST_PER_WRITE], position)

    def reserve(self, offset: int, size: int) -> None:
        """Claim the disk space of a range now, or raise OSError."""
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(self.disk.fd, offset - self.disk.start, size)

    def discard(self, offset: int, size: int) -> None:
        """Give a range's pages back to the system, where it can take them."""
        file = self._file(offset)
        with contextlib.suppress(AttributeError, OSError):
            file.mapping.madvise(mmap.MADV_REMOVE, offset - file.start, size)

    def close(self) -> None:
        self.header = memoryview(bytearray(HEADER_SIZE))
        self.memory.close()
        self.disk.close()
