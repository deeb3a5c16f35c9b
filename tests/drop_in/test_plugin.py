"""The pytest plugin's options and fixtures, and suites whose own code runs remotely."""

import pytest

from tests.support.marks import slow

ALIASED = {
    "tests/conftest.py": "import ray; assert ray.__version__ == '2.61.0'",
    "tests/test_it.py": """
        import os, ray

        def test_it():
            remote_pid = ray.get(ray.remote(lambda: os.getpid()).remote())
            assert (remote_pid == os.getpid()) == (os.environ.get("MINIRAY_LOCAL") == "1")
            print("local" if remote_pid == os.getpid() else "processes")
    """,
}


def test_without_the_option_nothing_changes(project):
    project.write({"test_it.py": "import ray\ndef test_it(): assert ray.DECOY"})
    project.pytest()


@pytest.mark.parametrize(
    ("args", "ini", "mode"),
    [
        ("--miniray", "", "processes"),
        ("", "miniray = true", "processes"),
        ("--miniray-local", "", "local"),
        slow("--miniray -n1", "", "processes"),
    ],
)
def test_the_alias_is_there_before_any_conftest(project, args, ini, mode):
    project.write({**ALIASED, "pytest.ini": f"[pytest]\n{ini}"})
    assert mode in project.pytest("-rP", *args.split()).stdout.splitlines()


def test_a_plugin_that_imported_real_ray_first_is_a_usage_error(project):
    project.write({"installed/early.py": "import ray"})
    assert "already been imported" in project.pytest("-p", "early", "--miniray", status=4).stderr


def test_fresh_and_shared_runtimes_mix(project):
    conftest = """
        import pytest

        @pytest.fixture(scope="session")
        def miniray_options():
            return {"num_cpus": 3, "namespace": "suite"}
    """
    tests = """
        import miniray, pytest

        @miniray.remote
        class Named:
            pass

        def leave_an_actor(ray):
            Named.options(name="left", lifetime="detached").remote()

        def test_shared(miniray_shared):
            leave_an_actor(miniray_shared)

        def test_shared_again(miniray_shared):
            assert miniray_shared.get_actor("left")

        @pytest.mark.miniray_init(num_cpus=5)
        @pytest.mark.parametrize("repeat", range(2))
        def test_fresh(miniray_fresh, repeat):
            leave_an_actor(miniray_fresh)
            assert miniray_fresh.cluster_resources()["CPU"] == 5
            assert miniray_fresh.get_runtime_context().namespace == "suite"

        def test_neither():
            assert not miniray.is_initialized()

        def test_shared_is_back(miniray_shared):
            assert miniray_shared.cluster_resources()["CPU"] == 3
    """
    project.write({"conftest.py": conftest, "test_it.py": tests})
    assert "6 passed" in project.pytest("--strict-markers").stdout


CONFTEST = """
    import pytest, ray

    {start}

    class Origin:
        name = "{name}"

    def describe():
        assert Origin.name == "{name}"
        return Origin()

    @pytest.fixture
    def from_conftest():
        return describe, Origin
"""
TESTS = """
    import dataclasses, pytest, ray

    @dataclasses.dataclass
    class Point:
        x: int

    class Negative(Exception):
        pass

    def double(point):
        assert isinstance(point, Point) and point.x != 13
        if point.x < 0:
            raise Negative
        return Point(2 * point.x)

    @ray.remote
    class Host:
        def run(self, function, *args):
            return function(*args)

    def test_it(from_conftest):
        describe, Origin = from_conftest
        host = Host.remote()
        origin = ray.get(host.run.remote(describe))
        assert type(origin) is Origin and origin.name == "{name}"
        assert ray.get(ray.remote(double).remote(ray.put(Point(1)))) == Point(2)
        with pytest.raises(Negative):
            ray.get(host.run.remote(double, Point(-1)))
        with pytest.raises(AssertionError):
            ray.get(host.run.remote(double, Point(13)))
"""


@pytest.mark.parametrize(
    ("mode", "packages", "early"),
    [
        slow("prepend", False, False),
        slow("prepend", True, True),
        slow("append", True, False),
        ("importlib", False, False),
        ("prepend", False, True),
        slow("prepend", True, False),
        slow("append", True, True),
        slow("importlib", True, True),
    ],
)
def test_a_suites_own_definitions_work_remotely(project, mode, packages, early):
    for name in "first", "second":
        start = "ray.init(num_cpus=2)" if early and name == "first" else ""
        project.write({f"suite/{name}/conftest.py": CONFTEST.format(name=name, start=start)})
        project.write({f"suite/{name}/test_{name}.py": TESTS.format(name=name)})
        if packages:
            project.write({f"suite/{name}/__init__.py": ""})
    assert "2 passed" in project.pytest("--miniray", f"--import-mode={mode}").stdout


def test_an_importable_test_module_is_imported_as_on_ray(project):
    tests = """
        import threading, ray

        UNPICKLABLE = threading.Lock()

        def locked():
            return UNPICKLABLE.locked()

        def test_it():
            assert ray.get(ray.remote(lambda: locked()).remote()) is False
    """
    project.write({"tests/test_it.py": tests})
    project.pytest("--miniray")
