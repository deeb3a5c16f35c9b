"""The pytest plugin. It does nothing until one of its options or fixtures is used.

Every run of pytest loads it, however old, so outside annotations it uses only what pytest 4.6 has.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import pytest

import miniray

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
    parser.addini("miniray", alias, type="bool", default=False)


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    options = early_config.known_args_namespace
    if options.miniray_local:
        _turn_on_for_this_run(early_config, "MINIRAY_LOCAL")
    if options.miniray_strict:
        _turn_on_for_this_run(early_config, "MINIRAY_STRICT")
    asked = options.miniray or options.miniray_local or options.miniray_strict
    if asked or early_config.getini("miniray"):
        try:
            miniray.install()
        except RuntimeError as error:
            raise pytest.UsageError(str(error)) from None


def _turn_on_for_this_run(config: pytest.Config, variable: str) -> None:
    before = os.environ.get(variable)

    def restore() -> None:
        if before is None:
            os.environ.pop(variable, None)
        else:
            os.environ[variable] = before

    os.environ[variable] = "1"
    config.add_cleanup(restore)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "miniray_init(**options): arguments of `init` for the miniray_fresh fixture"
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
