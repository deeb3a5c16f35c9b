"""One versioned value that many workers read."""

from typing import Any

from rl import runtime


class ParameterServer:
    """Holds a value and counts its changes. A plain object, or through `as_remote` an actor."""

    def __init__(self, param: Any = None) -> None:
        self._param = param
        self._version = 0

    @classmethod
    def as_remote(cls, num_cpus: float | None = None, num_gpus: float | None = None) -> Any:
        """The actor class, on the runtime in use. Its actors claim no CPU unless told to."""
        return runtime.actor_class(cls, num_cpus=num_cpus or 0, num_gpus=num_gpus)

    def get_param(self) -> Any:
        return self._param

    def set_param(self, value: Any) -> None:
        self._param = value
        self._version += 1

    def get_version(self) -> int:
        """How many times `set_param` has been called."""
        return self._version
