"""TensorBoard events: every number of a result, against env steps. Needs the `plot` extra."""

import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.proto.summary_pb2 import Summary
from tensorboardX.record_writer import RecordWriter

from rl.experiment.results import numbers_in


class EventFile:
    """Writes as it is called, where `SummaryWriter` would keep a queue that a kill loses."""

    def __init__(self, folder: Path, steps_so_far: int) -> None:
        name = f"events.out.tfevents.{time.time():.6f}.{os.getpid()}"
        self._records = RecordWriter(str(folder.absolute() / name))
        self._add(file_version="brain.Event:2")
        # TensorBoard forgets what an earlier process logged from this step on.
        self._add(step=steps_so_far + 1, session_log=SessionLog(status=SessionLog.START))

    def write(self, result: Mapping[str, Any]) -> None:
        numbers = numbers_in(result, "/").items()
        values = [Summary.Value(tag=tag, simple_value=number) for tag, number in numbers]
        self._add(step=result["timesteps_total"], summary=Summary(value=values))

    def close(self) -> None:
        self._records.close()

    def _add(self, **fields: Any) -> None:
        self._records.write(Event(wall_time=time.time(), **fields).SerializeToString())
        self._records.flush()
