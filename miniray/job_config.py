"""Settings for a whole run, as `init(job_config=...)` takes them."""

from __future__ import annotations

from typing import Any

from miniray._api.structured_logs import LoggingConfig
from miniray._dropin import absent as _absent
from miniray._hooks import runtime_env as _runtime_env
from miniray._launch import job_environment as _job_environment

__all__ = ["JobConfig", "LoggingConfig"]


class JobConfig:
    """A run's `runtime_env`, namespace, and the lifetime of actors that name none."""

    def __init__(
        self,
        jvm_options: list[str] | None = None,
        code_search_path: list[str] | None = None,
        runtime_env: dict[str, Any] | None = None,
        *,
        metadata: dict[str, str] | None = None,
        ray_namespace: str | None = None,
        default_actor_lifetime: str = "non_detached",
    ) -> None:
        for name, value in ("jvm_options", jvm_options), ("code_search_path", code_search_path):
            if value:
                raise ValueError(_absent.explanation(f"cross-language workers for {name}"))
        self.jvm_options: list[str] = []
        self.code_search_path: list[str] = []
        self.metadata = metadata or {}
        self.ray_namespace = ray_namespace
        self.py_logging_config: LoggingConfig | None = None
        self.set_runtime_env(runtime_env)
        self.set_default_actor_lifetime(default_actor_lifetime)

    @classmethod
    def from_json(cls, job_config_json: dict[str, Any]) -> JobConfig:
        """A config from a dict of the constructor's arguments."""
        return cls(**job_config_json)

    def set_metadata(self, key: str, value: str) -> None:
        self.metadata[key] = value

    def set_runtime_env(self, runtime_env: dict[str, Any] | None, validate: bool = False) -> None:
        if validate:
            _runtime_env.validate(_job_environment.compose(runtime_env, None, None))
        self.runtime_env = runtime_env or {}

    def set_py_logging_config(self, logging_config: LoggingConfig | None = None) -> None:
        """For the workers only. `init(logging_config=...)` sets up the driver too."""
        self.py_logging_config = logging_config

    def ensure_logging_config(
        self, logging_config: dict[str, Any] | LoggingConfig | None = None
    ) -> None:
        """Sets the logging config, unless there is one."""
        if self.py_logging_config is None:
            if isinstance(logging_config, dict):
                logging_config = LoggingConfig.from_dict(logging_config)
            if not isinstance(logging_config, LoggingConfig | None):
                kind = type(logging_config)
                raise TypeError(f"logging_config must be a dict or LoggingConfig, got {kind}")
            self.py_logging_config = logging_config

    def set_ray_namespace(self, ray_namespace: str) -> None:
        self.ray_namespace = ray_namespace

    def set_default_actor_lifetime(self, default_actor_lifetime: str) -> None:
        if default_actor_lifetime not in ("detached", "non_detached"):
            raise ValueError(
                "Default actor lifetime must be one of `detached`, `non_detached`,"
                f" not {default_actor_lifetime!r}."
            )
        self.default_actor_lifetime = default_actor_lifetime
