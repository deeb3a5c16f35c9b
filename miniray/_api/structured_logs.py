"""`LoggingConfig`: one format and level for the logs of a driver and its workers."""

from __future__ import annotations

import dataclasses
import json
import logging
import sys
from typing import Any

from miniray._api.runtime_context import get_runtime_context
from miniray._client.scope import current_scope
from miniray._worker import output

_ENCODINGS = ["TEXT", "JSON"]
_HEADLINE = "%(asctime)s\t%(levelname)s %(filename)s:%(lineno)s -- %(message)s"
_STANDARD_ATTRIBUTES = frozenset({
    *vars(logging.LogRecord("", 0, "", 0, "", None, None)), "asctime", "message", "taskName",
})  # fmt: skip


@dataclasses.dataclass
class LoggingConfig:
    """Sets up the root logger. Each record says in which job, worker, actor and task it arose."""

    encoding: str = "TEXT"
    log_level: str | int = "INFO"
    additional_log_standard_attrs: list[str] = dataclasses.field(default_factory=list)

    def __post_init__(self) -> None:
        if self.encoding not in _ENCODINGS:
            raise ValueError(f"Invalid encoding type: {self.encoding}. Use one of {_ENCODINGS}.")
        for name in self.additional_log_standard_attrs:
            if name not in _STANDARD_ATTRIBUTES:
                raise ValueError(
                    f"Unknown python logging standard attribute: {name}."
                    f" Use any of {sorted(_STANDARD_ATTRIBUTES)}."
                )

    def to_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @classmethod
    def from_dict(cls, d: dict[str, Any]) -> LoggingConfig:
        """Keys that are not fields are ignored."""
        names = [field.name for field in dataclasses.fields(cls)]
        return cls(**{name: d[name] for name in names if name in d})

    def _apply(self) -> None:
        handler = _Handler(self)
        root = logging.getLogger()
        for earlier in [each for each in root.handlers if isinstance(each, _Handler)]:
            root.removeHandler(earlier)
        root.setLevel(self.log_level)
        root.addHandler(handler)

    def _apply_in_worker(self) -> None:
        self._apply()
        output.drop_prefixes()  # a record names its origin, and a line of JSON must parse


class _Handler(logging.Handler):
    """Writes to whatever `sys.stderr` is at the time."""

    def __init__(self, config: LoggingConfig) -> None:
        super().__init__(config.log_level)
        self.setFormatter(_Formatter(config))

    def emit(self, record: logging.LogRecord) -> None:
        try:
            sys.stderr.write(self.format(record) + "\n")
            sys.stderr.flush()
        except Exception:
            self.handleError(record)


class _Formatter(logging.Formatter):
    def __init__(self, config: LoggingConfig) -> None:
        super().__init__(_HEADLINE)
        self._as_json = config.encoding == "JSON"
        self._also = list(config.additional_log_standard_attrs)

    def format(self, record: logging.LogRecord) -> str:
        headline = super().format(record)  # which gives the record asctime, message and exc_text
        fields = {name: getattr(record, name, None) for name in self._also}
        fields |= {k: v for k, v in vars(record).items() if k not in _STANDARD_ATTRIBUTES}
        fields.pop("_ray_timestamp_ns", None)  # in a process that has also imported real Ray
        fields |= _origin()
        fields["timestamp_ns"] = int(record.created * 1e9)
        if not self._as_json:
            return " ".join([headline, *(f"{name}={value}" for name, value in fields.items())])
        basics = ["asctime", "levelname", "message", "filename", "lineno", "process"]
        basics += ["exc_text"] if record.exc_text else []
        return json.dumps({name: getattr(record, name) for name in basics} | fields, default=str)


def _origin() -> dict[str, str]:
    if current_scope() is None:
        return {}
    context = get_runtime_context()
    found = {
        "job_id": context.get_job_id(),
        "worker_id": context.get_worker_id(),
        "node_id": context.get_node_id(),
        "actor_id": context.get_actor_id(),
        "task_id": context.get_task_id(),
        "task_name": context.get_task_name(),
        "task_func_name": context.get_task_function_name(),
        "actor_name": context.get_actor_name(),
    }
    return {name: value for name, value in found.items() if value}
