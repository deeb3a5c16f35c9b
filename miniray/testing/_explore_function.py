"""`explore`, for use outside pytest."""

from __future__ import annotations

import asyncio
import contextlib
import inspect
import traceback
import warnings
from collections.abc import Callable, Hashable

from miniray._api import session
from miniray._explore import search, tokens
from miniray._explore.schedule import Plan, Schedule
from miniray._explore.stage import stage
from miniray._explore.world import world
from miniray._io import machine
from miniray.testing._results import Exploration, ExplorationWarning, ScheduleFailure


def failure_of(error: BaseException) -> Hashable:
    """Equal for two errors of one kind from one line."""
    frames = [
        (frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)
    ]
    in_users_code = [each for each in frames if "miniray" not in each[0].split("/")]
    return type(error).__name__, tuple(in_users_code[-1:])


def check_count(schedules: object) -> int:
    if not isinstance(schedules, int) or schedules < 0:
        raise ValueError(f"The number of schedules must be a whole number, not {schedules!r}.")
    return schedules


def explore(
    function: Callable[[], object],
    schedules: int,
    faults: bool,
    slow_workers: bool,
    seed: int,
    replay: str | None,
) -> Exploration:
    if not callable(function):
        raise TypeError(f"explore takes a function to run, not {function!r}.")
    if not check_count(schedules):
        raise ValueError("explore needs at least one schedule.")
    plan = (
        Plan(machine.cpu_count(), faults, slow_workers) if replay is None else tokens.read(replay)
    )
    runs = 0

    def run(schedule: Schedule, _: bool) -> search.Run[BaseException | None]:
        nonlocal runs
        runs += 1
        stage.begin(schedule, is_first=runs == 1, is_known_to_use_ray=replay is not None)
        try:
            if inspect.iscoroutine(result := function()):
                asyncio.run(result)
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:
            return search.Run(failure_of(error), error)
        finally:
            stage.end()
        return search.Run(None, None)

    world.escape("it calls `explore` itself")
    with contextlib.ExitStack() as undo:
        undo.enter_context(stage.installed())
        undo.enter_context(stage.starting_runtimes(plan.cpus))
        if stage.has_ordinary_runtime:
            undo.enter_context(session.set_aside())
        undo.callback(stage.release)
        undo.callback(stage.clear_up)
        if replay is None:
            finding = search.Search(run, plan, schedules, seed).find()
        else:
            finding = search.replay(run, plan)
    if finding.caveat:
        warnings.warn(finding.caveat, ExplorationWarning, stacklevel=3)
    if (error := finding.run.outcome) is None:
        return Exploration(max(1, finding.schedules), finding.caveat)
    if not finding.report:
        raise error
    summary = "".join(traceback.format_exception_only(error))
    raise ScheduleFailure(f"{summary}\n{finding.report}", finding.token) from error
