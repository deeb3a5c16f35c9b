"""The part of the pytest plugin that explores. It is loaded only when something asks for that."""

from __future__ import annotations

import contextlib
import dataclasses
import shlex
import signal
from collections.abc import Generator, Hashable, Iterator
from typing import Any

import pytest
from _pytest.runner import runtestprotocol

import miniray
from miniray._explore import search, tokens
from miniray._explore.schedule import Plan, Schedule
from miniray._explore.stage import stage
from miniray._io import machine
from miniray.testing._explore_function import check_count, failure_of

MARKER = "miniray_explore"
USUAL_SCHEDULES = 100

# One run's, from setup to teardown. The last but one is the call's, or the setup's if no call ran.
Reports = list[pytest.TestReport]


@dataclasses.dataclass(frozen=True)
class _Settings:
    schedules: int
    faults: bool
    slow_workers: bool
    seed: int


class Explorer:
    def __init__(self, config: pytest.Config, options: Any) -> None:
        token, count = options.miniray_replay, options.miniray_explore
        if count is None:
            count = USUAL_SCHEDULES if options.miniray_faults or options.miniray_slow_workers else 0
        try:
            self._replay = None if token is None else tokens.read(token)
            count = check_count(count)
        except ValueError as error:
            raise pytest.UsageError(str(error)) from None
        self._usual = _Settings(
            count, options.miniray_faults, options.miniray_slow_workers, options.miniray_seed
        )
        self._cpus = self._replay.cpus if self._replay else machine.cpu_count()
        self._explores_all = bool(count or self._replay)
        self._explored_fixtures: set[object] = set()
        self._first_run: Schedule | None = None
        self._failure: Hashable = None
        undo = contextlib.ExitStack()
        config.add_cleanup(undo.close)
        undo.enter_context(stage.installed())
        undo.enter_context(stage.starting_runtimes(self._cpus if self._explores_all else None))

    def _settings_of(self, item: pytest.Item) -> _Settings:
        usual = self._usual
        if (marker := item.get_closest_marker(MARKER)) is None:
            return dataclasses.replace(usual, schedules=usual.schedules or int(self._explores_all))

        def read(schedules: Any = True, **changes: Any) -> _Settings:
            count = (usual.schedules or USUAL_SCHEDULES) if schedules is True else schedules
            return dataclasses.replace(usual, schedules=check_count(count), **changes)

        try:
            return read(*marker.args, **marker.kwargs)
        except (TypeError, ValueError) as error:
            raise pytest.UsageError(
                f"{item.nodeid}: {MARKER} takes schedules, faults, slow_workers and seed. {error}"
            ) from None

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        for item in session.items:
            if self._settings_of(item).schedules and hasattr(item, "_fixtureinfo"):
                self._explored_fixtures.update(*item._fixtureinfo.name2fixturedefs.values())

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Generator[None, Any, None]:
        """A fixture whose scope is wider than a test is set up once, outside the schedules."""
        if fixturedef.scope == "function" or fixturedef not in self._explored_fixtures:
            yield
            return
        if self._first_run:
            stage.release()
        with stage.starting_runtimes(self._cpus):
            yield
        if self._first_run:
            self._first_run.restart()
            stage.begin(self._first_run, is_first=True)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, call: Any) -> Generator[None, Any, None]:
        report = (yield).get_result()
        if call.excinfo and (report.failed or hasattr(report, "wasxfail")):
            self._failure = self._failure or (call.when, failure_of(call.excinfo.value))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool:
        settings = self._settings_of(item)
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        if not settings.schedules:
            self._run_unexplored(item, nextitem)
        else:
            for report in self._explore(item, nextitem, settings):
                item.ihook.pytest_runtest_logreport(report=report)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        return True

    def _run_unexplored(self, item: pytest.Item, nextitem: pytest.Item | None) -> None:
        with stage.starting_runtimes(None):
            runtestprotocol(item, nextitem=nextitem)
        is_next_explored = nextitem and self._settings_of(nextitem).schedules
        if is_next_explored and stage.has_ordinary_runtime and self._explores_all:
            miniray.shutdown()

    def _explore(self, item: Any, nextitem: pytest.Item | None, settings: _Settings) -> Reports:
        time_limit, _ = signal.getitimer(signal.ITIMER_REAL)
        runs = 0

        def run(schedule: Schedule, is_shown: bool) -> search.Run[Reports]:
            nonlocal runs
            runs += 1
            if time_limit:  # pytest-timeout's, which is meant for one run
                signal.setitimer(signal.ITIMER_REAL, time_limit)
            with contextlib.nullcontext() if is_shown else _without_debugger(item.config):
                return self._run_once(item, schedule, is_first=runs == 1)

        plan = Plan(self._cpus, settings.faults, settings.slow_workers)
        try:
            with stage.starting_runtimes(self._cpus):
                if self._replay:
                    finding = search.replay(run, self._replay)
                else:
                    finding = search.Search(run, plan, settings.schedules, settings.seed).find()
                if finding.token:
                    stage.clear_up()
        finally:
            stage.release()
        return _with_finding(_end_wider_fixtures(item, nextitem, finding.run.outcome), finding)

    def _run_once(self, item: Any, schedule: Schedule, is_first: bool) -> search.Run[Reports]:
        self._first_run, self._failure = schedule if is_first else None, None
        if not is_first:
            _refresh(item)
        stage.begin(schedule, is_first, is_known_to_use_ray=self._replay is not None)
        try:
            with _subtests_held_back(item.session) as subtests:
                # With its parent as the next item, only the test's own fixtures are torn down.
                reports = runtestprotocol(item, log=False, nextitem=item.parent)
            reports[-2:-2] = subtests
            if stage.has_ordinary_runtime and not schedule.escape:
                schedule.escape = "it uses a runtime of processes, which began outside the explorer"
        finally:
            self._first_run = None
            stage.end()
        is_skipped = self._failure is None and any(report.skipped for report in reports)
        return search.Run(self._failure, reports, is_skipped or hasattr(reports[-2], "wasxfail"))

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        reports = [each for group in terminalreporter.stats.values() for each in group]
        notes = [(each.nodeid, *each.miniray) for each in reports if hasattr(each, "miniray")]
        if not notes:
            return
        terminalreporter.section("miniray")
        explored = [count for _, count, _, _ in notes if count]
        terminalreporter.line(f"Tests that use Ray: {len(explored)}. Schedules: {sum(explored)}.")
        for test, _, caveat, token in notes:
            if caveat:
                terminalreporter.line(f"{test}: {caveat}", yellow=True)
            if token:
                terminalreporter.line(
                    f"pytest --miniray-replay={token} {shlex.quote(test)}", red=True
                )


@contextlib.contextmanager
def _without_debugger(config: pytest.Config) -> Iterator[None]:
    """`--pdb` is to stop at the failure that is shown, and not at each one on the way to it."""
    debugger = config.pluginmanager.get_plugin("pdbinvoke")
    if debugger:
        config.pluginmanager.unregister(debugger)
    try:
        yield
    finally:
        if debugger:
            config.pluginmanager.register(debugger, "pdbinvoke")


@contextlib.contextmanager
def _subtests_held_back(session: Any) -> Iterator[Reports]:
    """A subtest logs its own report, but only those of one run are to be shown."""
    held: Reports = []
    usual_hooks = session.gethookproxy

    class Hooks:
        def __init__(self, path: object) -> None:
            self._hooks = usual_hooks(path)

        def __getattr__(self, name: str) -> Any:
            return getattr(self._hooks, name)

        def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
            held.append(report)

    session.gethookproxy = Hooks
    try:
        yield held
    finally:
        del session.gethookproxy


def _refresh(item: Any) -> None:
    """Forget the last run's output, and the instance of a test class."""
    item._report_sections.clear()
    item.user_properties.clear()
    if getattr(item, "cls", None) and vars(item).pop("_instance", None) is not None:
        item._obj = None


def _end_wider_fixtures(item: Any, nextitem: pytest.Item | None, reports: Reports) -> Reports:
    tear_down = item.session._setupstate.teardown_exact
    call = pytest.CallInfo.from_call(lambda: tear_down(nextitem), "teardown", KeyboardInterrupt)
    if call.excinfo:
        reports[-1] = pytest.TestReport.from_item_and_call(item, call)
    return reports


def _with_finding(reports: Reports, finding: search.Finding[Reports]) -> Reports:
    shown: Any = next((report for report in reports if report.failed), reports[-2])
    shown.miniray = finding.schedules, finding.caveat, finding.token if shown.failed else None
    if finding.report and hasattr(shown.longrepr, "addsection"):
        shown.longrepr.addsection("miniray schedule", finding.report)
    elif finding.report:
        shown.sections.append(("miniray schedule", finding.report))
    return reports
