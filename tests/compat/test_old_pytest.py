"""The plugin on the installed pytest, with the names that pytest 4.6 lacks taken away."""

import json

import pytest

from tests.support.marks import slow
from tests.support.project import Project

RUN_AS_OLD_PYTEST = """
    import json, os, sys, _pytest.config, pytest

    KEPT = {"UsageError", "fixture", "hookimpl", "main", "mark"}
    for name in set(pytest.__all__) - KEPT:
        if not name.startswith("__"):
            delattr(pytest, name)

    def stash_for_pytest_alone(config):
        if sys._getframe(1).f_globals["__name__"].startswith("miniray"):
            raise AttributeError("'Config' object has no attribute 'stash'")
        return vars(config)["stash"]

    _pytest.config.Config.stash = property(
        stash_for_pytest_alone, lambda config, stash: vars(config).update(stash=stash)
    )
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    status = pytest.main(["-q", "-s", "-pminiray.testing.plugin", *sys.argv[1:]])
    print(json.dumps([os.environ.get("MINIRAY_LOCAL"), os.environ.get("MINIRAY_STRICT")]))
    sys.exit(status)
"""


@pytest.fixture
def old_pytest(tmp_path, monkeypatch):
    """old_pytest(tests, *args) runs those tests, which must pass, and gives the printed lines."""
    monkeypatch.delenv("MINIRAY_STRICT", raising=False)
    project = Project(tmp_path)

    def run(tests, *args, env=None):
        project.write({"bin/old_pytest.py": RUN_AS_OLD_PYTEST, "test_it.py": tests})
        return project.python("bin/old_pytest.py", *args, env=env).stdout.splitlines()

    return run


@pytest.mark.parametrize(
    ("args", "before", "aliased", "during"),
    [
        ("", None, False, [None, None]),
        slow("--miniray", None, True, [None, None]),
        slow("--miniray-local", None, True, ["1", None]),
        ("--miniray-strict", None, True, [None, "1"]),
        ("--miniray-local --miniray-strict", "0", True, ["1", "1"]),
    ],
)
def test_an_option_holds_for_the_run_alone(old_pytest, args, before, aliased, during):
    tests = """
        import json, os, miniray, ray

        def test_it():
            variables = [os.environ.get("MINIRAY_LOCAL"), os.environ.get("MINIRAY_STRICT")]
            print(json.dumps([getattr(ray, "get", None) is miniray.get, variables]))
    """
    env = before and {"MINIRAY_LOCAL": before, "MINIRAY_STRICT": before}
    lines = old_pytest(tests, *args.split(), env=env)
    assert json.loads(lines[0]) == [aliased, during]
    assert json.loads(lines[-1]) == [before, before]


def test_the_fixtures_work(old_pytest):
    tests = """
        import pytest

        @pytest.fixture(scope="session")
        def miniray_options():
            return {"num_cpus": 3}

        def test_shared(miniray_shared):
            assert miniray_shared.cluster_resources()["CPU"] == 3

        @pytest.mark.miniray_init(num_cpus=5)
        def test_fresh(miniray_fresh):
            assert miniray_fresh.cluster_resources()["CPU"] == 5

        def test_shared_is_back(miniray_shared):
            assert miniray_shared.cluster_resources()["CPU"] == 3
    """
    assert old_pytest(tests)[-2].startswith("3 passed")
