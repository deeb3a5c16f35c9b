"""A job's `runtime_env`, which also carries its setup hook and logging config to workers."""

from __future__ import annotations

import binascii
import os
from collections.abc import Callable, Mapping
from typing import Any

from miniray._hooks.runtime_env import LOGGING_SETUP, PICKLED, SETUP_HOOK
from miniray._wire import pickling
from miniray.exceptions import RuntimeEnvSetupError


def compose(runtime_env: Mapping[str, Any] | None, job_config: Any, logging_config: Any) -> Any:
    """From `init`'s options. The result has still to be validated."""
    environment = runtime_env or getattr(job_config, "runtime_env", None) or {}
    if not isinstance(environment, Mapping):
        return environment
    composed = dict(environment)
    if callable(hook := composed.get(SETUP_HOOK)):
        composed[SETUP_HOOK] = _export(hook)
    if logging_config := logging_config or getattr(job_config, "py_logging_config", None):
        composed[LOGGING_SETUP] = _export(logging_config._apply_in_worker)
    return composed


def logging_config_of(given: Any) -> Any:
    """What `init` was given, or else what the environment asks for."""
    encoding = os.environ.get("RAY_LOGGING_CONFIG_ENCODING", "")
    if given is None and not encoding:
        return None
    import miniray

    if not isinstance(given, miniray.LoggingConfig | None):
        raise TypeError(f"logging_config must be a LoggingConfig, not {type(given)}.")
    return given or miniray.LoggingConfig(encoding=encoding)


def _export(hook: Callable[[], object]) -> str:
    try:
        return PICKLED + binascii.b2a_base64(pickling.dumps(hook), newline=False).decode()
    except Exception as error:
        raise RuntimeEnvSetupError(f"Failed to export the setup function. {error}") from error
