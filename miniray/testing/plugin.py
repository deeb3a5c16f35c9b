"""The pytest plugin. It does nothing until one of its options or fixtures is used.

Every run of pytest loads it, however old, so outside annotations it uses only what pytest 4.6 has.
"""

from __future__ import annotations

from collections.abc import Iterator
from types import ModuleType
from typing import Any

import pytest

import miniray
from miniray._launch.process_state import set_variable

_EXPLORER = "miniray-explorer"
_shared_options: dict[pytest.Config, dict[str, Any]] = {}


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("miniray")
    alias = "make `import ray` give miniray"
    group.addoption("--miniray", action="store_true", help=alias)
    group.addoption(
        "--miniray-local",
        action="store_true",
        help="as --miniray, and run tasks and actors in pytest's own process",
    )
    group.addoption(
        "--miniray-strict",
        action="store_true",
        help="as --miniray, and refuse what Ray refuses, where miniray would only warn",
    )
    group.addoption(
        "--miniray-explore",
        type=int,
        metavar="N",
        help="as --miniray, and run each test that uses Ray under N schedules",
    )
    group.addoption(
        "--miniray-faults",
        action="store_true",
        help="explore, and let workers and actors die where their options allow a retry",
    )
    group.addoption(
        "--miniray-slow-workers",
        action="store_true",
        help="explore, and let a timeout expire while other work could still run",
    )
    group.addoption(
        "--miniray-seed", type=int, default=0, metavar="N", help="explore other schedules"
    )
    group.addoption(
        "--miniray-replay", metavar="TOKEN", help="run the one schedule that a report named"
    )
    parser.addini("miniray", alias, type="bool", default=False)


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    options = early_config.known_args_namespace
    if options.miniray_local:
        early_config.add_cleanup(set_variable("MINIRAY_LOCAL", "1"))
    if options.miniray_strict:
        early_config.add_cleanup(set_variable("MINIRAY_STRICT", "1"))
    asked = options.miniray or options.miniray_local or options.miniray_strict
    explores = options.miniray_faults or options.miniray_slow_workers
    explores = explores or (options.miniray_explore, options.miniray_replay) != (None, None)
    if asked or explores or early_config.getini("miniray"):
        try:
            miniray.install()
        except RuntimeError as error:
            raise pytest.UsageError(str(error)) from None
    if explores:
        _start_explorer(early_config, options)


def _start_explorer(config: pytest.Config, options: Any) -> None:
    from miniray.testing._explore_tests import Explorer

    if not config.pluginmanager.has_plugin(_EXPLORER):
        config.pluginmanager.register(Explorer(config, options), _EXPLORER)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    markers = [item.get_closest_marker("miniray_explore") for item in items]
    if any(each and each.kwargs.get("schedules", (*each.args, True)[0]) for each in markers):
        _start_explorer(config, config.option)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "miniray_init(**options): arguments of `init` for the miniray_fresh fixture"
    )
    config.addinivalue_line(
        "markers",
        "miniray_explore(schedules, faults, slow_workers, seed): explore this test; 0 turns it off",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    """Brings the shared runtime back after a test that ended it."""
    options = _shared_options.get(item.config)
    if options is not None and "miniray_shared" in getattr(item, "fixturenames", ()):
        miniray.init(**{**options, "ignore_reinit_error": True})


@pytest.fixture(scope="session")
def miniray_options() -> dict[str, Any]:
    """The arguments of `init` for miniray's fixtures. Override it in a conftest file."""
    return {}


@pytest.fixture
def miniray_fresh(
    request: pytest.FixtureRequest, miniray_options: dict[str, Any]
) -> Iterator[ModuleType]:
    """miniray, with a runtime for this test alone. Any other runtime is ended first."""
    options = dict(miniray_options)
    for marker in reversed(list(request.node.iter_markers("miniray_init"))):
        if marker.args:
            raise TypeError(f"The miniray_init marker takes keywords only, not {marker.args}.")
        options.update(marker.kwargs)
    miniray.shutdown()
    miniray.init(**options)
    yield miniray
    miniray.shutdown()


@pytest.fixture(scope="session")
def miniray_shared(
    pytestconfig: pytest.Config, miniray_options: dict[str, Any]
) -> Iterator[ModuleType]:
    """miniray, with one runtime for all the tests that ask for it."""
    miniray.shutdown()
    miniray.init(**miniray_options)
    _shared_options[pytestconfig] = miniray_options
    yield miniray
    del _shared_options[pytestconfig]
    miniray.shutdown()
