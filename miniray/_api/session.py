"""`init` and `shutdown`."""

from __future__ import annotations

import atexit
import contextlib
import os
import socket
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, Protocol

from miniray._api.context import BaseContext, remove_session_dir, start_on_ray
from miniray._client.client import Client
from miniray._client.scope import Scope, current_scope, process, thread_scope
from miniray._io.lock import Lock
from miniray._launch import addresses, job_environment, process_state
from miniray._launch import settings as _settings
from miniray._launch.driver import Driver
from miniray._launch.node_options import describe, resource_totals
from miniray._wire.ids import FOUNDER
from miniray._wire.pickling import definitions
from miniray.exceptions._warnings import refuse_as_ray


class _Runtime(Protocol):
    @property
    def client(self) -> Client: ...

    def close(self) -> None: ...


class StandIn(NamedTuple):
    """What `init` starts while schedules are explored."""

    start: Callable[[Any], _Runtime]
    default_cpus: int


stand_in: StandIn | None = None
_lock = Lock()
_driver: _Runtime | None = None
after_last_shutdown: list[Callable[[], object]] = []


def init(
    address: str | None = None,
    *,
    num_cpus: float | None = None,
    num_gpus: int | None = None,
    resources: Mapping[str, float] | None = None,
    labels: Mapping[str, str] | None = None,
    object_store_memory: float | None = None,
    object_spilling_directory: str | None = None,
    local_mode: bool = False,
    ignore_reinit_error: bool = False,
    job_config: object = None,
    logging_config: object = None,
    log_to_driver: bool | None = None,
    namespace: str | None = None,
    runtime_env: Mapping[str, Any] | None = None,
    _memory: float | None = None,
    _node_name: str | None = None,
    _temp_dir: str | None = None,
    **unused: Any,
) -> BaseContext:
    """Start a runtime on this machine, or join the one at `address`.

    Ray's other options are accepted if they have no meaning here, and otherwise refused by name.
    With `local_mode`, or MINIRAY_LOCAL=1, tasks and actors run on threads of this process.
    """
    global _driver
    _settings.check_unused(unused)
    with _lock:
        if running := current_scope():
            if ignore_reinit_error:
                return BaseContext(running.client, shutdown)
            raise RuntimeError(
                "Maybe you called ray.init twice by accident? This error can be suppressed by"
                " passing in 'ignore_reinit_error=True' or by calling 'ray.shutdown()' first."
            )
        start_on_ray.check(ignore_reinit_error)
        process_state.fill_closed_streams()
        logs = job_environment.logging_config_of(logging_config)
        environment = job_environment.compose(runtime_env, job_config, logs)
        job = _settings.make_job(job_config, namespace, environment, log_to_driver)
        only_for_a_new_runtime = {
            "num_cpus and num_gpus": num_gpus if num_cpus is None else num_cpus,
            "resources": resources,
            "labels": labels,
            "object_store_memory": object_store_memory,
            "object_spilling_directory": object_spilling_directory,
            "_memory": _memory,
            "_system_config": unused.get("_system_config") or None,
            "local_mode": local_mode or None,
        }
        driver: _Runtime
        if running_runtime := _find_runtime(address, only_for_a_new_runtime):
            from miniray._launch.guest import Guest

            driver = Guest(running_runtime, job)
        else:
            start: Any = Driver
            if stand_in:
                start = stand_in.start
                num_cpus = stand_in.default_cpus if num_cpus is None else num_cpus
            elif local_mode or os.environ.get("MINIRAY_LOCAL") == "1":
                from miniray._launch.local import LocalDriver as start
            totals = resource_totals(num_cpus, num_gpus, resources, object_store_memory, _memory)
            node = describe(totals, labels, _node_name)
            settings = _settings.make(
                totals["object_store_memory"],
                object_spilling_directory,
                _temp_dir,
                unused.get("_system_config"),
            )
            driver = start(_settings.welcome_for_founder(settings, job, node))
        _driver, client = driver, driver.client
        process.scope = Scope(client, client.job.driver, job.runtime_env)
        process_state.catch_sigterm()
        if logs:
            logs._apply()
        return BaseContext(client, shutdown, _temp_dir)


def _find_runtime(address: str | None, options: dict[str, object]) -> socket.socket | None:
    """A connection to the runtime that `init` is to join, which cannot honour these `options`."""
    address = addresses.chosen(address)
    if address == "local" or ((options["local_mode"] or stand_in) and not address):
        return None
    found = addresses.find(address) if address else addresses.find_standing()
    given = next((name for name, value in options.items() if value is not None), None)
    if found is None or given is None:
        return found
    found.close()
    error = ValueError(f"When connecting to an existing cluster, {given} must not be provided.")
    if address:
        raise error
    refuse_as_ray(error)
    return None


def shutdown(_exiting_interpreter: bool = False, *, wait_for_processes: bool = False) -> None:
    """End the runtime, and always wait for its processes. Arrays that were fetched stay readable.

    A driver that has joined a runtime ends only its own job. In a task or an actor it does nothing.
    """
    if thread_scope.get():
        return
    start_on_ray.happened = False
    if driver := _driver:
        driver.client.without_lock(_close)  # a signal handler may have interrupted the client
    else:
        _close()


def _close() -> None:
    global _driver
    with _lock:
        driver, _driver = _driver, None
        if driver is not None:
            process.scope = None
            driver.close()
            if driver.client.job.driver == FOUNDER:
                remove_session_dir(driver.client)
            process_state.release_sigterm()


@contextlib.contextmanager
def set_aside() -> Iterator[None]:
    """Inside, it is as if no runtime were running."""
    global _driver
    before = _driver, process.scope, definitions.by_id
    _driver = process.scope = definitions.by_id = None
    try:
        yield
    finally:
        _driver, process.scope, definitions.by_id = before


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
    process.scope, _driver, _lock = None, None, Lock()
    process_state.release_sigterm()


def _exit() -> None:
    shutdown()
    for action in after_last_shutdown:
        action()


os.register_at_fork(after_in_child=_forget_in_child)
atexit.register(_exit)  # now, so that the program's own exit handlers run before it
