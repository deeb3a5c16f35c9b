"""From `init`'s options to what is fixed for the life of a runtime, or of a job."""

from __future__ import annotations

import os
import sys
import uuid
from collections.abc import Mapping
from typing import Any

from miniray._hooks import runtime_env as _runtime_env
from miniray._io.doors import is_portable
from miniray._launch import addresses, tuning
from miniray._store import arena
from miniray._wire.ids import FOUNDER
from miniray._wire.messages import Job, NodeSpec, Settings, Welcome
from miniray.exceptions._warnings import refuse_as_ray, warn

_LONGEST_ENTRYPOINT = 200
NODE_ADDRESS = addresses.HOST
_LONGEST_SOCKET_PATH = 107 if sys.platform == "linux" else 103
_RAYS_SOCKET = "/session_0000-00-00_00-00-00_000000_{pid}/sockets/plasma_store"

# They set up parts of Ray that are not here: the dashboard, Redis, its own logs and internals.
WITHOUT_MEANING = frozenset({
    "include_dashboard", "dashboard_host", "dashboard_port", "proxy_server_url",
    "configure_logging", "logging_level", "logging_format", "_driver_object_store_memory",
    "_enable_object_reconstruction", "_metrics_export_port", "_node_ip_address",
    "_plasma_directory", "_redis_password", "_redis_username", "_skip_env_hook", "_system_config",
})  # fmt: skip
NEEDS_RAY = frozenset({
    "cgroup_path", "enable_resource_isolation", "system_reserved_cpu",
    "system_reserved_memory", "_tracing_startup_hook",
})  # fmt: skip


def check_unused(options: Mapping[str, Any]) -> None:
    if unknown := [name for name in options if name not in WITHOUT_MEANING | NEEDS_RAY]:
        raise RuntimeError(f"Unknown keyword argument(s): {', '.join(unknown)}")
    for name, value in options.items():
        if name in NEEDS_RAY and value:
            raise ValueError(f"miniray cannot honour init({name}=...). Use real Ray for it.")
    if not isinstance(options.get("_system_config") or {}, dict):
        refuse_as_ray(TypeError("The _system_config must be a dict."))


def check_namespace(namespace: object) -> None:
    if not isinstance(namespace, str | None):
        raise TypeError("namespace must be None or a string.")
    if namespace == "":
        raise ValueError('"" is not a valid namespace. Pass None to not specify a namespace.')


def checked_runtime_env(runtime_env: Mapping[str, Any] | None) -> dict[str, Any]:
    checked = _runtime_env.validate(runtime_env)
    for key in _runtime_env.unknown_keys(checked):
        warn(f"runtime_env[{key!r}] is not a field of Ray's, and has no effect.", UserWarning)
    for name, value in checked.get("env_vars", {}).items():
        try:
            os.fsencode(name + value)
        except UnicodeEncodeError:
            raise ValueError(f"runtime_env['env_vars'] cannot encode {name!r}={value!r}.") from None
    return checked


def _check_temp_dir(temp_dir: str) -> None:
    if not isinstance(temp_dir, str | bytes | os.PathLike):
        raise TypeError(f"_temp_dir must be a path, not {type(temp_dir)}.")
    most = _LONGEST_SOCKET_PATH
    if not os.path.isabs(temp_dir):
        refuse_as_ray(ValueError("temp_dir must be absolute path or None."))
    elif len(os.fsencode(temp_dir)) + len(_RAYS_SOCKET.format(pid=os.getpid())) > most:
        refuse_as_ray(
            OSError(f"AF_UNIX path length cannot exceed {most} bytes: _temp_dir is too long.")
        )


def make_job(
    job_config: Any,
    namespace: str | None,
    runtime_env: Mapping[str, Any] | None,
    log_to_driver: bool | None,
) -> Job:
    """Its number is 1, as the founder's is. The head renumbers a job that joins later."""
    if namespace is None:
        namespace = getattr(job_config, "ray_namespace", None)
    check_namespace(namespace)
    if log_to_driver is None:
        log_to_driver = os.environ.get("RAY_LOG_TO_DRIVER", "1").lower() not in ("0", "false")
    return Job(
        number=1,
        namespace=namespace or str(uuid.uuid4()),
        runtime_env=_runtime_env.merge(_runtime_env.EMPTY, checked_runtime_env(runtime_env)),
        detached_by_default=getattr(job_config, "default_actor_lifetime", None) == "detached",
        log_to_driver=bool(log_to_driver),
        pid=os.getpid(),
        entrypoint=" ".join(sys.orig_argv)[:_LONGEST_ENTRYPOINT],
    )


def make(
    store: float,
    spill_directory: str | None,
    temp_dir: str | None,
    system_config: Mapping[str, Any] | None,
) -> Settings:
    """Creates the arena, last, so that a bad option leaves nothing to clean up."""
    if temp_dir is not None:
        _check_temp_dir(temp_dir)
    spill_directory = spill_directory or temp_dir
    if spill_directory is not None:
        os.makedirs(spill_directory, exist_ok=True)
    return Settings(
        session=os.urandom(20),
        address="local",
        is_cluster=False,
        kept=False,
        portable=is_portable(),
        tuning=tuning.read(system_config if isinstance(system_config, Mapping) else None),
        arena_fds=arena.create_files(int(store), spill_directory, is_portable()),
    )


def welcome_for_founder(settings: Settings, job: Job, node: NodeSpec) -> Welcome:
    return Welcome(FOUNDER, settings, job, node, job.runtime_env)
