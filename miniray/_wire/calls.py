"""What a caller and a worker say to each other. Plain tuples, because this is the hot path."""

from __future__ import annotations

from typing import Final, NamedTuple

from miniray._wire.framing import Frame, not_a_message

# Caller to worker.
CALL: Final = 0  # call id, routine key, arguments, ((slot, payload), ...)
ROUTINE: Final = 1  # key, Routine
CODE: Final = 2  # digest, payload of a function
FORGET: Final = 3  # the digest of code to drop with its routines, or None for all of this caller's
LEASE: Final = 4  # Grant under which the following tasks run

# Places in a CALL frame.
CALL_ID: Final = 1
CALL_ARGUMENTS: Final = 3
CALL_INPUTS: Final = 4

# Worker to caller. An anchor is an id, or 0, that holds a payload's ids for the caller.
RESULT: Final = 0  # call id, payload, anchor
RESULTS: Final = 1  # call id, ((payload, anchor), ...), None
YIELDED: Final = 2  # call id, (payload, anchor), index
RETRYABLE: Final = 3  # call id, failure payload, the error in one line

# Values of Routine.returns, beside a count.
STREAMING: Final = -1
DYNAMIC: Final = -2

TICKET_BYTES: Final = 8
NO_ARGUMENTS: Final = b""


class Routine(NamedTuple):
    """What is called, and how. Sent once per connection; calls name it by a key."""

    name: str
    function_name: str
    code: bytes  # the digest of a task's function
    method: str
    returns: int
    retry_on: bool | bytes  # or the pickled exception classes
    max_calls: int
    concurrency_group: str | None
    backpressure: int
    module: str = ""
    recorded: bool = True


def check_replies(frames: list[Frame]) -> None:
    for frame in frames:
        if type(frame) is not tuple or len(frame) != 4:
            raise not_a_message(frame) from None
