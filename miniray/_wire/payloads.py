"""The forms in which a value travels.

    bytes                            a small pickle that refers to nothing else
    (error,)                         a failure: the pickled exception
    (body, sizes, ref_ids, block)    anything else

`body` holds a pickle and then its out-of-band buffers, of the given `sizes`, each aligned.
It is bytes, or with a `block` id an offset into the arena. `ref_ids` are the refs inside.
"""

from __future__ import annotations

import pickle
from typing import Any

Payload = bytes | tuple[Any, ...]

INLINE_LIMIT = 100 * 1024
ALIGNMENT = 64


def failure_payload(error: BaseException) -> Payload:
    return (pickle.dumps(error),)


def ids_in(payload: Payload) -> tuple[int, ...]:
    """What must stay held for the payload to be readable."""
    if isinstance(payload, bytes) or len(payload) == 1:
        return ()
    _, _, ref_ids, block = payload
    return (*ref_ids, block) if block else tuple(ref_ids)


def is_failure(payload: Payload) -> bool:
    return not isinstance(payload, bytes) and len(payload) == 1


def block_of(payload: Payload) -> int:
    """0 for a value that is not in the arena."""
    return 0 if isinstance(payload, bytes) or len(payload) == 1 else int(payload[3])
