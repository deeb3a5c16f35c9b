"""`init` and `shutdown`."""

from __future__ import annotations

import atexit
import os
from collections.abc import Mapping
from typing import Any, Protocol

from miniray._api.context import BaseContext, remove_session_dir, start_on_ray
from miniray._client.client import Client
from miniray._client.scope import Scope, current_scope, process, thread_scope
from miniray._io.lock import Lock
from miniray._launch import job_environment, process_state
from miniray._launch import settings as _settings
from miniray._launch.driver import Driver
from miniray._wire import ids


class _Runtime(Protocol):
    client: Client

    def close(self) -> None: ...


_lock = Lock()
_driver: _Runtime | None = None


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
    _temp_dir: str | None = None,
    **unused: Any,
) -> BaseContext:
    """Start a runtime on this machine.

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
        _settings.check_address(address)
        start_on_ray.check(ignore_reinit_error)
        start: Any = Driver
        if local_mode or os.environ.get("MINIRAY_LOCAL") == "1":
            from miniray._launch.local import LocalDriver as start
        process_state.fill_closed_streams()
        if logs := job_environment.logging_config_of(logging_config):
            logs._apply()
        settings = _settings.make(
            _settings.resource_totals(num_cpus, num_gpus, resources, object_store_memory, _memory),
            labels,
            job_config,
            namespace,
            job_environment.compose(runtime_env, job_config, logs),
            log_to_driver,
            object_spilling_directory,
            _temp_dir,
            unused.get("_system_config"),
        )
        _driver = driver = start(settings)
        process.scope = Scope(driver.client, ids.DRIVER, settings.runtime_env)
        process_state.catch_sigterm()
        return BaseContext(driver.client, shutdown, _temp_dir)


def shutdown(_exiting_interpreter: bool = False, *, wait_for_processes: bool = False) -> None:
    """End the runtime, and always wait for its processes. Arrays that were fetched stay readable.

    In a task or an actor it does nothing.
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
            remove_session_dir(driver.client)
            process_state.release_sigterm()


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


os.register_at_fork(after_in_child=_forget_in_child)
atexit.register(shutdown)  # now, so that the program's own exit handlers run before it
