"""Small private helpers of Ray that other projects borrow."""

import asyncio
import warnings

__all__ = ["binary_to_hex", "get_or_create_event_loop", "hex_to_binary", "reset_ray_address"]


def binary_to_hex(identifier: bytes) -> str:
    return identifier.hex()


def hex_to_binary(hex_identifier: str) -> bytes:
    return bytes.fromhex(hex_identifier)


def get_or_create_event_loop() -> asyncio.AbstractEventLoop:
    """The running loop, or else this thread's, which is made if need be."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)
            return asyncio.get_event_loop()
    except RuntimeError:
        loop = asyncio.new_event_loop()
        asyncio.set_event_loop(loop)
        return loop


def reset_ray_address(temp_dir: str | None = None) -> None:
    """Fixtures call this to delete the file that holds Ray's last address. miniray writes none."""
