"""`init` and `shutdown`."""

from __future__ import annotations

import atexit
import os
import sys
import threading
import uuid
from collections.abc import Mapping
from typing import Any

from miniray import _machine, _options, _runtime_env
from miniray._client.scope import Scope, current_scope, process
from miniray._driver import Driver
from miniray._store import arena
from miniray._wire import messages
from miniray._wire.ids import DRIVER

NODE_ADDRESS = "127.0.0.1"
_STORE_SHARE_OF_MEMORY = 0.3

_lock = threading.RLock()
_driver: Driver | None = None


class BaseContext:
    """What `init` returns. As a context manager it shuts the runtime down."""

    def __enter__(self) -> BaseContext:
        return self

    def __exit__(self, *_: object) -> None:
        shutdown()


def init(
    address: str | None = None,
    *,
    num_cpus: float | None = None,
    num_gpus: int | None = None,
    resources: Mapping[str, float] | None = None,
    object_store_memory: float | None = None,
    ignore_reinit_error: bool = False,
    include_dashboard: bool | None = None,
    log_to_driver: bool | None = None,
    namespace: str | None = None,
    runtime_env: Mapping[str, Any] | None = None,
) -> BaseContext:
    """Start a runtime on this machine."""
    global _driver
    with _lock:
        if is_initialized():
            if ignore_reinit_error:
                return BaseContext()
            raise RuntimeError(
                "Maybe you called ray.init twice by accident? This error can be suppressed by"
                " passing in 'ignore_reinit_error=True' or by calling 'ray.shutdown()' first."
            )
        if address not in (None, "local"):
            raise ValueError(f"miniray runs on one machine. Use real Ray to reach {address!r}.")
        totals = _resource_totals(num_cpus, num_gpus, resources, object_store_memory)
        environment = _runtime_env.merge(_runtime_env.EMPTY, _runtime_env.validate(runtime_env))
        portable = sys.platform != "linux" or os.environ.get("MINIRAY_PORTABLE") == "1"
        settings = messages.Settings(
            session=os.urandom(20),
            namespace=namespace or str(uuid.uuid4()),
            resources=totals,
            gpu_names=_machine.visible_gpus() or [str(i) for i in range(int(totals.get("GPU", 0)))],
            gpus_named=_machine.visible_gpus() is not None,
            runtime_env=environment,
            log_to_driver=log_to_driver is not False,
            portable=portable,
            arena_fds=arena.create_files(int(totals["object_store_memory"]), None, portable),
        )
        _driver = Driver(settings)
        process.scope = Scope(_driver.client, DRIVER, environment)
        atexit.register(shutdown)
    return BaseContext()


def _resource_totals(
    num_cpus: float | None,
    num_gpus: int | None,
    custom: Mapping[str, float] | None,
    store: float | None,
) -> dict[str, float]:
    memory = _machine.available_memory()
    store = int(memory * _STORE_SHARE_OF_MEMORY if store is None else store)
    totals = {
        "CPU": _machine.cpu_count() if num_cpus is None else num_cpus,
        "GPU": _machine.gpu_count() if num_gpus is None else num_gpus,
        "memory": max(memory - store, 0),
        "object_store_memory": store,
        f"node:{NODE_ADDRESS}": 1,
        "node:__internal_head__": 1,
        **(custom or {}),
    }
    for name, amount in totals.items():
        if problem := _options.quantity_problem(name, amount):
            raise ValueError(problem)
    return {name: float(amount) for name, amount in totals.items() if amount}


def shutdown(_exiting_interpreter: bool = False, *, wait_for_processes: bool = False) -> None:
    """End the runtime and all its processes. Arrays that were fetched stay readable."""
    global _driver
    with _lock:
        driver, _driver = _driver, None
        if driver is not None:
            process.scope = None
            atexit.unregister(shutdown)
            driver.close()


def is_initialized() -> bool:
    return current_scope() is not None


def scope() -> Scope:
    """The caller's scope. The first use of the API starts a runtime if there is none."""
    found = current_scope()
    if found is None:
        init(ignore_reinit_error=True)
        return scope()
    return found


def _forget_in_child() -> None:
    global _driver, _lock
    if process.scope is not None:
        process.scope.client.abandon()
    process.scope, _driver, _lock = None, None, threading.RLock()


os.register_at_fork(after_in_child=_forget_in_child)
