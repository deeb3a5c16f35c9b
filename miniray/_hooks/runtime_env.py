"""The parts of `runtime_env` that mean something without installing anything."""

from __future__ import annotations

import itertools
import json
import os
import re
import sys
import types
from collections.abc import Mapping
from typing import Any

EMPTY = "{}"

SETUP_HOOK = "worker_process_setup_hook"  # an import path, or PICKLED and then base64
LOGGING_SETUP = "_logging_config"  # likewise
PICKLED = "pickled:"

_SUPPORTED = ("env_vars", "working_dir", "py_modules", SETUP_HOOK)
# They only tune how Ray uploads files and installs packages.
_WITHOUT_EFFECT = ("config", "excludes", "includes", "_inject_current_ray", "_ray_commit")
_NEEDS_RAY = (
    "conda", "container", "image_uri", "java_jars", "mpi", "nsight", "pip", "preload_modules",
    "py_executable", "rocprof_sys", "uv", "_nsight", "_rocprof_sys",
)  # fmt: skip
_KNOWN = {*_SUPPORTED, *_WITHOUT_EFFECT, *_NEEDS_RAY, LOGGING_SETUP}
_MENTION = re.compile(r"\$(?:(\w+)|\{([^}]*)\})", re.ASCII)
_DROPPED_IF_UNSET = re.compile(r"\$\{[A-Z0-9_]+\}")


class _ImportPaths:
    """Where the entries of this worker's `sys.path` came from."""

    def __init__(self) -> None:
        self.of_runtime_env: list[str] = []
        self.of_callers: set[str] = set()
        self.followed: list[str] = []


_paths = _ImportPaths()


def validate(runtime_env: Mapping[str, Any] | None) -> dict[str, Any]:
    """A copy that holds plain data and absolute paths."""
    if runtime_env is None:
        return {}
    if not isinstance(runtime_env, Mapping):
        raise TypeError(f"runtime_env must be a dict, not {type(runtime_env)}.")
    given = {key: value for key, value in runtime_env.items() if value is not None}
    for key, value in given.items():
        if key in _NEEDS_RAY and value:
            raise ValueError(
                f"miniray cannot honour runtime_env[{key!r}]: workers run in the driver's own"
                f" environment, and only {', '.join(_SUPPORTED)} are supported. Use real Ray."
            )
    checked = {key: _plain_data(key, given[key]) for key in unknown_keys(given)}
    for key in given.keys() & {SETUP_HOOK, LOGGING_SETUP}:
        if not isinstance(given[key], str):
            raise TypeError(
                f"{key} must be a function given to `init`, or an import path: {given[key]!r}"
            )
        checked[key] = given[key]
    if variables := _variables(given.get("env_vars", {})):
        checked["env_vars"] = variables
    if "working_dir" in given:
        checked["working_dir"] = _local_path("working_dir", given["working_dir"])
        if not os.path.isdir(checked["working_dir"]):
            raise ValueError(f"working_dir must be a directory: {checked['working_dir']}")
    if modules := given.get("py_modules"):
        if not isinstance(modules, list):
            raise TypeError(f"py_modules must be a list, not {type(modules)}.")
        checked["py_modules"] = [_local_path("py_modules", _location(each)) for each in modules]
    return checked


def unknown_keys(runtime_env: Mapping[str, Any]) -> list[str]:
    return [key for key in runtime_env if key not in _KNOWN]


def _plain_data(key: object, value: object) -> Any:
    if not isinstance(key, str):
        raise TypeError(f"The keys of runtime_env must be strings, not {key!r}.")
    try:
        return json.loads(json.dumps(value))
    except TypeError as error:
        raise TypeError(f"runtime_env[{key!r}] must be plain data: {error}") from None


def _variables(variables: object) -> dict[str, str]:
    if not isinstance(variables, dict):
        raise TypeError(f"runtime_env['env_vars'] must be of type Dict[str, str]: {variables!r}")
    for name, value in variables.items():
        if not isinstance(name, str) or not isinstance(value, str):
            raise TypeError(
                f"runtime_env['env_vars'] must be of type Dict[str, str]: {name!r} is {value!r}"
            )
        if not name or "=" in name or "\0" in name + value:
            raise ValueError(f"runtime_env['env_vars'] has an impossible variable: {name!r}")
    return dict(variables)


def _location(module: object) -> object:
    if isinstance(module, types.ModuleType):
        return next(iter(getattr(module, "__path__", [module.__file__])))
    return module


def _local_path(key: str, path: object) -> str:
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"runtime_env[{key!r}] takes paths, not {type(path)}.")
    text = os.fspath(path)
    if "://" in text:
        raise ValueError(f"miniray takes only local paths for {key}. Use real Ray for {text}.")
    if not os.path.exists(text):
        raise ValueError(f"runtime_env[{key!r}] names a path that does not exist: {text}")
    return os.path.abspath(text)


def merge(parent: str, child: Mapping[str, Any]) -> str:
    """Variables are merged; the child's other keys replace the parent's. JSON in and out."""
    if not child:
        return parent
    merged = json.loads(parent)
    variables = {**merged.get("env_vars", {}), **child.get("env_vars", {})}
    merged.update(child)
    if variables:
        merged["env_vars"] = variables
    return json.dumps(merged, sort_keys=True)


def expand(variables: Mapping[str, str]) -> dict[str, str]:
    """Fill in `$NAME` and `${NAME}`, from the variables before it or else from this process."""
    expanded: dict[str, str] = {}

    def look_up(mention: re.Match[str]) -> str:
        name = mention[1] or mention[2]
        return expanded.get(name, os.environ.get(name, mention[0]))

    for name, value in variables.items():
        expanded[name] = _DROPPED_IF_UNSET.sub("", _MENTION.sub(look_up, value))
    return expanded


def follow_import_path(paths: list[str]) -> None:
    """Search a caller's folders in its order, after those that this worker put first itself."""
    if paths != _paths.followed:
        own = itertools.takewhile(lambda path: path not in _paths.of_callers, sys.path)
        sys.path[:] = dict.fromkeys([*own, *_paths.of_runtime_env, *paths, *sys.path])
        _paths.of_callers.update(paths)
        _paths.followed = paths


def apply(runtime_env: str) -> str | None:
    """In a new worker, set the working directory and import path. Returns any error's text."""
    settings = json.loads(runtime_env)
    directory = settings.get("working_dir")
    first = [directory] if directory else []
    for path in settings.get("py_modules", []):
        first.append(path if path.endswith((".whl", ".zip")) else os.path.dirname(path))
    _paths.of_callers = set(sys.path)
    sys.path[:0] = first
    if "PYTHONPATH" in settings.get("env_vars", {}):
        first += filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    _paths.of_runtime_env = first
    if directory:
        try:
            os.chdir(directory)
        except OSError as error:
            return str(error)
    return None
