"""`pytest --miniray-explore`, on a project that knows nothing of it."""

import re

import pytest

from tests.support.scripts import CHECKOUT

PAGE = (CHECKOUT / "docs" / "races.md").read_text()
BUGGY, FIXED = re.findall(r"```py\n(# tests/test_counter.py\n.*?)```", PAGE, re.DOTALL)

SUITE = """
    import collections
    import os
    import time

    import pytest
    import ray

    counts = collections.Counter()


    @pytest.fixture(scope="module", autouse=True)
    def runtime():
        counts["module"] += 1
        ray.init(num_cpus=2)
        yield
        ray.shutdown()
        print("COUNTS", dict(counts))


    @ray.remote
    class Store:
        def ping(self):
            return os.getpid()


    @pytest.fixture
    def store():
        counts["function"] += 1
        return Store.options(name="store", lifetime="detached").remote()


    class TestStore:
        def test_named(self, store):
            assert not hasattr(self, "seen")
            self.seen = ray.get(store.ping.remote())
            time.sleep(3600)


    def test_no_ray():
        counts["no ray"] += 1


    @pytest.mark.miniray_explore(3)
    def test_three():
        counts["three"] += ray.get(ray.remote(lambda: 1).remote())


    @pytest.mark.miniray_explore(0)
    def test_off():
        counts["off"] += ray.get(ray.remote(lambda: 1).remote())
"""


def test_the_manuals_example_is_found_replayed_and_fixed(project):
    project.write({"tests/test_counter.py": BUGGY})
    project.pytest("--miniray-explore=1")
    found = project.pytest("--miniray-explore=200", status=1).stdout
    story = re.search(r"(It fails after.*?--miniray-replay=)(\w+)", found, re.DOTALL)
    assert story[1] in PAGE  # but not the token, which holds this machine's number of CPUs
    replay = f"--miniray-replay={story[2]}"
    again = project.pytest(replay, "--pdb", status=None, env={"PYTHONHASHSEED": "7"}).stdout
    assert "assert 1 == 2" in again and again.count("entering PDB") == 1
    project.write({"tests/test_counter.py": BUGGY + FIXED})
    assert "Schedules: 200" in project.pytest("--miniray-explore=200").stdout


def test_fixtures_markers_and_names(project):
    project.write({"test_suite.py": SUITE})
    output = project.pytest("--miniray-explore=10", "-s").stdout
    assert "COUNTS {'module': 1, 'function': 10, 'no ray': 1, 'three': 3, 'off': 1}" in output
    assert "4 passed" in output and "not deterministic" not in output


def test_a_marker_alone_explores_its_test(project):
    marked = BUGGY.replace("def test_", "@__import__('pytest').mark.miniray_explore\ndef test_")
    project.write({"test_counter.py": marked})
    assert "--miniray-replay=" in project.pytest("--miniray", "-n1", status=1).stdout


@pytest.mark.parametrize(
    "option, words",
    [("--miniray-replay=abc", "not a replay token"), ("--miniray-explore=-1", "-1")],
)
def test_a_bad_option_is_named(project, option, words):
    assert words in project.pytest(option, status=4).stderr


def test_a_subtest_is_reported_once_with_its_story(project):
    pytest.importorskip("_pytest.subtests")
    in_a_subtest = """
def test_in_a_subtest(subtests):
    with subtests.test("two visits"):
        test_two_visits()
"""
    project.write({"tests/test_counter.py": BUGGY + in_a_subtest})
    found = project.pytest("--miniray-explore=50", "-k", "subtest", status=1).stdout
    assert found.count("SUBFAILED[two visits] tests") == 1 and "is held up" in found
