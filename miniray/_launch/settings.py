"""From `init`'s options to what is fixed for the life of a runtime."""

from __future__ import annotations

import os
import sys
import uuid
from collections.abc import Mapping
from typing import Any

from miniray._hooks import runtime_env as _runtime_env
from miniray._io import machine
from miniray._launch import tuning
from miniray._store import arena
from miniray._wire.messages import Settings
from miniray._wire.quantities import check_quantity
from miniray.exceptions._warnings import refuse_as_ray, warn

NODE_ADDRESS = "127.0.0.1"
_STORE_SHARE_OF_MEMORY = 0.3
_HEAD_RESOURCE = "node:__internal_head__"
_MOST_GPUS = 100_000  # each has a name, which every process is told
_LARGEST_STORE = 1 << 46  # every process maps it whole
_LARGEST_QUANTITY_ON_RAY = 1e14
_LONGEST_SOCKET_PATH = 107 if sys.platform == "linux" else 103
_RAYS_SOCKET = "/session_0000-00-00_00-00-00_000000_{pid}/sockets/plasma_store"

# They set up parts of Ray that are not here: the dashboard, Redis, its own logs and internals.
WITHOUT_MEANING = frozenset({
    "include_dashboard", "dashboard_host", "dashboard_port", "proxy_server_url",
    "configure_logging", "logging_level", "logging_format", "_driver_object_store_memory",
    "_enable_object_reconstruction", "_metrics_export_port", "_node_ip_address", "_node_name",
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


def check_address(address: str | None) -> None:
    origin = "address"
    if not address:
        origin, address = "RAY_ADDRESS", os.environ.get("RAY_ADDRESS")
    if address and address != "local":
        # The class that Ray raises when it finds no cluster, which programs fall back on.
        raise ConnectionError(
            f"miniray runs on one machine and cannot join a cluster ({origin}={address!r})."
            ' Use real Ray for that, or address="local".'
        )


def resource_totals(
    num_cpus: float | None,
    num_gpus: int | None,
    custom: Mapping[str, float] | None,
    store: float | None,
    memory: float | None,
) -> dict[str, float]:
    if not isinstance(custom or {}, Mapping):
        raise TypeError(f"resources must be a dict, not {type(custom)}.")
    custom = custom or {}
    if reserved := {"CPU", "GPU", "memory", "object_store_memory"}.intersection(custom):
        raise ValueError(f"{min(reserved)!r} has an option of its own, and cannot be in resources.")
    if _HEAD_RESOURCE in custom:
        refuse_as_ray(ValueError(f"{_HEAD_RESOURCE} is a reserved resource name."))
    for name, size in ("object_store_memory", store), ("memory", memory):
        if size is not None and not isinstance(size, str):
            check_quantity(name, size)
    available = machine.available_memory()
    if store is None:
        store = min(available * _STORE_SHARE_OF_MEMORY, arena.most_to_map())
    store = int(store)
    totals = {
        "CPU": machine.cpu_count() if num_cpus is None else num_cpus,
        "GPU": machine.gpu_count() if num_gpus is None else num_gpus,
        "memory": max(available - store, 0) if memory is None else int(memory),
        "object_store_memory": store,
        f"node:{NODE_ADDRESS}": 1,
        _HEAD_RESOURCE: 1,
        **custom,
    }
    for name, amount in totals.items():
        _check_total(name, amount)
    if totals["GPU"] > _MOST_GPUS:
        raise ValueError(f"num_gpus must be at most {_MOST_GPUS}.")
    if not 0 < store <= _LARGEST_STORE:
        raise ValueError(f"object_store_memory must be above 0, and at most {_LARGEST_STORE}.")
    if store > os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"):
        refuse_as_ray(
            ValueError("The object store memory size is greater than the total available memory.")
        )
    return {name: float(amount) for name, amount in totals.items() if amount}


def _check_total(name: str, amount: Any) -> None:
    check_quantity(name, amount)
    if amount != int(amount):
        raise ValueError(f"Resource quantities must all be whole numbers: {name} is {amount}.")
    if float(amount) > _LARGEST_QUANTITY_ON_RAY:
        most = _LARGEST_QUANTITY_ON_RAY
        refuse_as_ray(ValueError(f"Resource quantities must be at most {most}: {name} is not."))
    if amount and not isinstance(amount, int | float):
        refuse_as_ray(AssertionError(f"{name} ({type(amount)}) must be an int or a float."))


def make(
    totals: dict[str, float],
    labels: Mapping[str, str] | None,
    job_config: Any,
    namespace: str | None,
    runtime_env: Mapping[str, Any] | None,
    log_to_driver: bool | None,
    spill_directory: str | None,
    temp_dir: str | None,
    system_config: Mapping[str, Any] | None,
) -> Settings:
    """Creates the arena, last, so that a bad option leaves nothing to clean up."""
    if namespace is None:
        namespace = getattr(job_config, "ray_namespace", None)
    check_namespace(namespace)
    if not isinstance(labels or {}, Mapping):
        raise TypeError(f"labels must be a dict, not {type(labels)}.")
    if temp_dir is not None:
        _check_temp_dir(temp_dir)
    environment = checked_runtime_env(runtime_env)
    gpus, visible = int(totals.get("GPU", 0)), machine.visible_gpus()
    if visible is not None and gpus > len(visible):
        raise ValueError(f"num_gpus is {gpus}, but CUDA_VISIBLE_DEVICES contains only {visible}.")
    if log_to_driver is None:
        log_to_driver = os.environ.get("RAY_LOG_TO_DRIVER", "1").lower() not in ("0", "false")
    spill_directory = spill_directory or temp_dir
    if spill_directory is not None:
        os.makedirs(spill_directory, exist_ok=True)
    portable = sys.platform != "linux" or os.environ.get("MINIRAY_PORTABLE") == "1"
    return Settings(
        session=os.urandom(20),
        namespace=namespace or str(uuid.uuid4()),
        resources=totals,
        labels={str(name): str(value) for name, value in (labels or {}).items()},
        gpu_names=visible or [str(index) for index in range(gpus)],
        gpus_named=visible is not None,
        runtime_env=_runtime_env.merge(_runtime_env.EMPTY, environment),
        detached_by_default=getattr(job_config, "default_actor_lifetime", None) == "detached",
        log_to_driver=bool(log_to_driver),
        portable=portable,
        tuning=tuning.read(system_config if isinstance(system_config, Mapping) else None),
        arena_fds=arena.create_files(int(totals["object_store_memory"]), spill_directory, portable),
    )
