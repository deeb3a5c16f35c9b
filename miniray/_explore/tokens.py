"""A plan as one word, for `--miniray-replay`."""

from __future__ import annotations

import base64
import struct
import zlib

from miniray._explore.schedule import Plan

_VERSION = 1
_HEADER = struct.Struct("<BHH")  # the version and two flags, CPUs, the seed
_DEPARTURE = struct.Struct("<I")


def _check(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(4, "little")[:2]


def write(plan: Plan) -> str:
    flags = _VERSION << 2 | plan.faults << 1 | plan.slow_workers
    data = _HEADER.pack(flags, plan.cpus, plan.seed)
    data += b"".join(map(_DEPARTURE.pack, sorted(plan.departures)))
    return base64.b32encode(data + _check(data)).decode().rstrip("=").lower()


def read(token: str) -> Plan:
    word = token.strip()
    try:
        whole = base64.b32decode(word + "=" * (-len(word) % 8), casefold=True)
        data = whole[:-2]
        flags, cpus, seed = _HEADER.unpack_from(data)
        codes = frozenset(code for (code,) in _DEPARTURE.iter_unpack(data[_HEADER.size :]))
        is_whole = whole[-2:] == _check(data) and flags >> 2 == _VERSION
    except (ValueError, struct.error):
        is_whole = False
    if not is_whole:
        raise ValueError(
            f"{token!r} is not a replay token of this version of miniray. Copy the whole word that"
            " follows --miniray-replay= in the report."
        )
    return Plan(cpus, bool(flags & 2), bool(flags & 1), seed, codes)
