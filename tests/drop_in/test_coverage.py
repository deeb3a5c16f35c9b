"""Lines and branches that only workers run are counted."""

import json

import pytest

from tests.support.marks import slow

APP = """
    import asyncio, os, pathlib, time
    import ray

    @ray.remote
    def sign(x):
        if x < 0:
            return -1
        if x > 100:
            return "never"
        return 1

    @ray.remote
    class Plain:
        def hang(self, signal):
            pathlib.Path(signal).touch(); time.sleep(60)

    @ray.remote(max_concurrency=2)
    class Threaded:
        def hang(self, signal):
            pathlib.Path(signal).touch(); time.sleep(60)

    @ray.remote
    class Async:
        async def hang(self, signal):
            pathlib.Path(signal).touch(); await asyncio.sleep(60)

    @ray.remote
    class Survivor:
        def last(self):
            return "words"

    def hanging_actors():
        actors = [kind.remote() for kind in (Plain, Threaded, Async)]
        for index, actor in enumerate(actors):
            actor.hang.remote(str(index))
        while not all(os.path.exists(str(index)) for index in range(3)): time.sleep(0.001)
        return actors

    def run(end):
        ray.init(num_cpus=2)
        assert ray.get([sign.remote(-5), sign.remote(5)]) == [-1, 1]
        actors = hanging_actors()
        end(actors)
        global survivor
        survivor = Survivor.remote()
        ray.get(survivor.last.remote())
"""
TESTS = """
    import os, ray
    from app import work

    def test_it(tmp_path, monkeypatch):
        monkeypatch.chdir(tmp_path)
        work.run(lambda actors: {end})
"""
KILL = "[ray.kill(actor) for actor in actors]"
SHUT_DOWN = "ray.shutdown()"
NEVER = APP.splitlines().index('            return "never"') + 1


def write_suite(project, end):
    files = {"app/__init__.py": "", "app/work.py": APP, "test_it.py": TESTS.format(end=end)}
    project.write(files)


def measured(project):
    """Reports with no `combine`."""
    project.python("-m", "coverage", "json")
    return json.loads((project.folder / "coverage.json").read_text())["files"]["app/work.py"]


def test_coverage_run_with_branches_and_killed_actors(project):
    write_suite(project, KILL)
    project.pytest("--miniray", runner=("-m", "coverage", "run", "--branch", "--source=app"))
    report = measured(project)
    assert report["missing_lines"] == [NEVER]
    assert report["missing_branches"] == [[NEVER - 1, NEVER]]


@pytest.mark.parametrize("extra", [(), slow(("-n1",))])
def test_pytest_cov_with_actors_ended_by_shutdown_and_a_runtime_left_running(project, extra):
    write_suite(project, SHUT_DOWN)
    project.pytest("--miniray", "--cov=app", "--cov-context=test", *extra)
    assert measured(project)["missing_lines"] == [NEVER]


@pytest.mark.slow
def test_a_script_whose_workers_are_fresh_interpreters(project):
    script = "import ray; from app import work; work.run(lambda actors: ray.shutdown())"
    project.write({"app/work.py": APP, "main.py": script, "tmp/keep": ""})
    env = {"MINIRAY_PORTABLE": "1", "TMPDIR": str(project.folder / "tmp")}
    project.python(
        *["-m", "coverage", "run", "--include=app/*", "-m", "miniray", "run", "main.py"], env=env
    )
    assert measured(project)["missing_lines"] == [NEVER]
    assert [path.name for path in (project.folder / "tmp").iterdir()] == ["keep"]


def test_workers_do_no_tracing_when_coverage_is_off(project):
    project.script("""
        import sys
        import coverage, miniray

        probe = miniray.remote(lambda: ("coverage" in sys.modules, sys.gettrace()))
        assert miniray.get(probe.remote()) == (False, None)
    """)
