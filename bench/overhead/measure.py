"""One round of one contender."""

from collections.abc import Sequence

from bench.fresh import MeasurementError, fresh_process
from bench.overhead.rates import CONTENDERS
from bench.overhead.rows import COLD_START, MEMORY
from bench.processes import family, pss_bytes, wait_until_quiet

_START_TIMEOUT_S = 60
_ROW_TIMEOUT_S = 30


def measure(contender: str, rows: Sequence[str], seconds: float) -> dict[str, float]:
    """A figure for each of `rows` that has a meaning for `contender`."""
    figures = {}
    if rate_rows := [row for row in rows if row in CONTENDERS[contender].rows]:
        figures.update(_rates(contender, rate_rows, seconds))
    if COLD_START.name in rows or MEMORY.name in rows:
        figures.update(_footprint(contender, with_memory=MEMORY.name in rows))
    return {row: figures[row] for row in rows if row in figures}


def _rates(contender: str, rows: Sequence[str], seconds: float) -> dict[str, float]:
    timeout_s = _START_TIMEOUT_S + len(rows) * (_ROW_TIMEOUT_S + 2 * seconds)
    command = ("bench.overhead.rates", contender, str(seconds), *rows)
    with fresh_process(*command, timeout_s=timeout_s) as answer:
        return answer.result


def _footprint(contender: str, with_memory: bool) -> dict[str, float]:
    command = ("bench.overhead.first_reply", contender)
    with fresh_process(*command, timeout_s=_START_TIMEOUT_S) as answer:
        figures = {COLD_START.name: 1000 * answer.result["seconds"]}
        if with_memory:
            wait_until_quiet(answer.pid)
            processes = family(answer.pid)
            if answer.result["worker_pid"] not in {process.pid for process in processes}:
                raise MeasurementError(
                    f"{contender}'s worker does not descend from its driver, "
                    "so its memory would go uncounted"
                )
            figures[MEMORY.name] = pss_bytes(processes) / 10**6
        return figures
