"""`start` and `stop`: a runtime that stays alive between scripts."""

from __future__ import annotations

import argparse
import contextlib
import json
import threading
from typing import Any

from miniray._io import doors
from miniray._launch import addresses, node_options, process_state, settings
from miniray._launch.driver import Driver
from miniray._launch.guest import Guest
from miniray._wire import messages

_RAYS_PORT = 6379
_STOP_SECONDS = 30


def add_commands(commands: Any) -> None:
    start = commands.add_parser("start", help="start a runtime that scripts can join")
    start.add_argument("--head", action="store_true", help="as for Ray; it is the only kind")
    start.add_argument("--port", type=int, help=f"in its address; {_RAYS_PORT} if that is free")
    start.add_argument("--num-cpus", type=int)
    start.add_argument("--num-gpus", type=int)
    start.add_argument("--memory", type=int, metavar="BYTES")
    start.add_argument("--object-store-memory", type=int, metavar="BYTES")
    start.add_argument("--resources", type=json.loads, metavar="JSON")
    start.add_argument("--labels", type=json.loads, metavar="JSON")
    start.set_defaults(command=_start)
    commands.add_parser("stop", help="stop that runtime, and no other").set_defaults(command=_stop)


def _start(options: argparse.Namespace) -> None:
    if running := addresses.find_kept():
        running.close()
        raise RuntimeError("A runtime has already been started. `python -m miniray stop` ends it.")
    process_state.fill_closed_streams()
    totals = node_options.resource_totals(
        options.num_cpus,
        options.num_gpus,
        options.resources,
        options.object_store_memory,
        options.memory,
    )
    node = node_options.describe(totals, options.labels)
    kept = settings.make(totals["object_store_memory"], None, None, None)._replace(kept=True)
    port = _default_port() if options.port is None else options.port
    runtime = Driver(settings.welcome_for_founder(kept, messages.Job(), node), port)
    runtime.leave_running()
    print(f"miniray is running at {runtime.client.settings.address}, and `init()` will join it.")


def _default_port() -> int:
    if taken := doors.knock(str(_RAYS_PORT)):
        taken.close()
    return 0 if taken else _RAYS_PORT


def _stop(_: argparse.Namespace) -> None:
    running = addresses.find_kept()
    if running is None:
        print("No runtime of `python -m miniray start` is running.")
        return
    ended = threading.Event()
    with contextlib.closing(Guest(running, messages.Job())) as guest:
        guest.client.on_head_lost = ended.set
        guest.client.tell(messages.Stop())
        if not guest.client.closed and not ended.wait(_STOP_SECONDS):
            raise RuntimeError(f"The runtime has not stopped after {_STOP_SECONDS} seconds.")
    print(f"miniray has stopped at {guest.client.settings.address}.")
