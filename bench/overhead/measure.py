"""One round of one contender."""

from collections.abc import Sequence

from bench.fresh import MeasurementError, fresh_process
from bench.overhead.rates import CONTENDERS
from bench.overhead.rows import CLUSTER_START, COLD_START, FOOTPRINT, IDLE_CPU, MEMORY
from bench.processes import cores_used, family, pss_bytes, wait_until_quiet

_RUNTIMES = ("miniray", "ray")
FIRST_REPLIERS = (*_RUNTIMES, "pipe", "pool")
_IDLE_SAMPLES = 3  # CPU time is counted in ticks of 10 ms, so this row needs longer
_START_TIMEOUT_S = 60
_ROW_TIMEOUT_S = 30


def measure(contender: str, rows: Sequence[str], seconds: float) -> dict[str, float]:
    """A figure for each of `rows` that has a meaning for `contender`."""
    figures = {}
    if rate_rows := [row for row in rows if row in CONTENDERS[contender].rows]:
        figures.update(_rates(contender, rate_rows, seconds))
    if contender in FIRST_REPLIERS and any(row.name in rows for row in FOOTPRINT):
        figures.update(_footprint(contender, rows, seconds))
    if contender in _RUNTIMES and CLUSTER_START.name in rows:
        command = ("bench.overhead.cluster_start", contender)
        with fresh_process(*command, timeout_s=2 * _START_TIMEOUT_S) as answer:
            figures[CLUSTER_START.name] = 1000 * answer.result["seconds"]
    return {row: figures[row] for row in rows if row in figures}


def _rates(contender: str, rows: Sequence[str], seconds: float) -> dict[str, float]:
    timeout_s = _START_TIMEOUT_S + len(rows) * (_ROW_TIMEOUT_S + 2 * seconds)
    command = ("bench.overhead.rates", contender, str(seconds), *rows)
    with fresh_process(*command, timeout_s=timeout_s) as answer:
        return answer.result


def _footprint(contender: str, rows: Sequence[str], seconds: float) -> dict[str, float]:
    command = ("bench.overhead.first_reply", contender)
    with fresh_process(*command, timeout_s=_START_TIMEOUT_S) as answer:
        figures = {COLD_START.name: 1000 * answer.result["seconds"]}
        if MEMORY.name in rows:
            wait_until_quiet(answer.pid)
            processes = family(answer.pid)
            if answer.result["worker_pid"] not in {process.pid for process in processes}:
                raise MeasurementError(
                    f"{contender}'s worker does not descend from its driver, "
                    "so its memory would go uncounted"
                )
            figures[MEMORY.name] = pss_bytes(processes) / 10**6
        if IDLE_CPU.name in rows:
            wait_until_quiet(answer.pid)
            figures[IDLE_CPU.name] = 100 * cores_used(answer.pid, _IDLE_SAMPLES * seconds)
        return figures
