"""The `runtime_env` option as a class. A plain dict does as well."""

from __future__ import annotations

import copy
import json
from typing import Any

from miniray._hooks import runtime_env as _runtime_env

__all__ = ["RuntimeEnv", "RuntimeEnvConfig"]


class RuntimeEnvConfig(dict[str, Any]):
    """How Ray installs an environment. miniray installs nothing, so it has no effect."""

    def __init__(
        self,
        setup_timeout_seconds: int = 600,
        eager_install: bool = True,
        log_files: list[str] | None = None,
    ) -> None:
        if not isinstance(setup_timeout_seconds, int) or not isinstance(eager_install, bool):
            raise TypeError("setup_timeout_seconds must be an int, and eager_install a bool.")
        if setup_timeout_seconds <= 0 and setup_timeout_seconds != -1:
            raise ValueError(f"setup_timeout_seconds must be > 0 or -1: {setup_timeout_seconds}")
        super().__init__(
            setup_timeout_seconds=setup_timeout_seconds,
            eager_install=eager_install,
            log_files=log_files or [],
        )

    def to_dict(self) -> dict[str, Any]:
        return copy.deepcopy(dict(self))


class RuntimeEnv(dict[str, Any]):
    """A `runtime_env`. A field that miniray cannot honour is refused where it is used."""

    def __init__(self, *, _validate: bool = True, **fields: Any) -> None:
        super().__init__({name: value for name, value in fields.items() if value is not None})
        if _validate:
            _runtime_env.validate({"env_vars": self.get("env_vars")})

    @classmethod
    def deserialize(cls, serialized_runtime_env: str) -> RuntimeEnv:
        return cls(_validate=False, **json.loads(serialized_runtime_env))

    def serialize(self) -> str:
        return json.dumps(self, sort_keys=True)

    def to_dict(self) -> dict[str, Any]:
        return copy.deepcopy(dict(self))

    def set(self, name: str, value: Any) -> None:
        self[name] = value

    def env_vars(self) -> dict[str, str]:
        return self.get("env_vars", {})

    def has_working_dir(self) -> bool:
        return self.get("working_dir") is not None

    def working_dir(self) -> str:
        return self.get("working_dir", "")

    def py_modules(self) -> list[str]:
        return list(self.get("py_modules", ()))

    def has_pip(self) -> bool:
        return bool(self.get("pip"))

    def has_conda(self) -> bool:
        return bool(self.get("conda"))

    def has_uv(self) -> bool:
        return bool(self.get("uv"))
