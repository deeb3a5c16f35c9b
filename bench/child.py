"""The measuring side of `bench.fresh`. It imports little, so as to weigh little."""

import json
import os


def report(result: object) -> None:
    """Send `result` to the parent, and return when the parent has finished with this process."""
    channel = int(os.environ["BENCH_CHANNEL"])
    with open(channel, "wb", closefd=False) as stream:
        stream.write(json.dumps(result).encode() + b"\n")
    os.read(channel, 1)
