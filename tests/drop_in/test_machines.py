"""Containers, CI runners and notebooks."""

import os
import shutil
import subprocess
import sys

import pytest

from miniray._io import machine as _machine

LARGE_ROUND_TRIP = """
    import miniray

    data = bytes(100 << 20)
    assert miniray.get(miniray.remote(lambda x: len(x)).remote(miniray.put(data))) == len(data)
"""
needs_affinity = pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="Linux only")


@needs_affinity
def test_the_cpu_count_respects_affinity(project):
    project.script("""
        import os, miniray

        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        assert miniray.cluster_resources()["CPU"] == 1
    """)


@pytest.mark.parametrize(
    ("files", "count"),
    [
        ({}, 16),
        ({"cpu.max": "max 100000"}, 16),
        ({"cpu.max": "350000 100000"}, 3),
        ({"cpu.max": "50000 100000"}, 1),
        ({"cpu.max": "6400000 100000"}, 16),
        ({"cpu/cpu.cfs_quota_us": "200000", "cpu/cpu.cfs_period_us": "100000"}, 2),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 16),
    ],
)
def test_the_cpu_count_respects_cgroup_limits(project, monkeypatch, files, count):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16), raising=False)
    project.write(files)
    assert _machine.cpu_count(project.folder) == count


@pytest.mark.parametrize("portable", ["0", "1"])
def test_a_long_tmpdir(project, portable):
    folder = project.folder / ("x" * 200)
    folder.mkdir()
    project.script(LARGE_ROUND_TRIP, env={"TMPDIR": str(folder), "MINIRAY_PORTABLE": portable})
    assert not list(folder.iterdir())


def test_a_small_dev_shm_and_no_network(project):
    setup = 'mount -t tmpfs -o size=64m tmpfs /dev/shm && exec "$@"'
    container = ["unshare", "--map-root-user", "--net", "--mount", "sh", "-c", setup, "sh"]
    if not shutil.which("unshare") or subprocess.run([*container, "true"]).returncode:
        pytest.skip("this machine does not permit user namespaces")
    project.script(LARGE_ROUND_TRIP, prefix=container)


@pytest.fixture
def cell(tmp_path, monkeypatch):
    """cell(source) runs it in a Jupyter kernel, and returns what it printed."""
    for name in "JUPYTER_DATA_DIR", "IPYTHONDIR":
        monkeypatch.setenv(name, str(tmp_path))
    pytest.importorskip("ipykernel")
    kernels = pytest.importorskip("jupyter_client.manager")
    manager = kernels.KernelManager(ip="127.0.0.1", connection_file=str(tmp_path / "kernel.json"))
    manager.kernel_spec.argv[0] = sys.executable
    manager.start_kernel(cwd=tmp_path)
    client = manager.client()

    def run(source):
        shown = []
        reply = client.execute_interactive(source, timeout=60, output_hook=shown.append)["content"]
        assert reply["status"] == "ok", "\n".join(reply["traceback"])
        return "".join(each["content"]["text"] for each in shown if each["msg_type"] == "stream")

    try:
        client.start_channels()
        client.wait_for_ready(timeout=60)
        yield run
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def test_a_jupyter_kernel(cell):
    cell("import asyncio, miniray as ray; asyncio.get_running_loop(); ray.init(num_cpus=2)")
    cell("@ray.remote\ndef read(box):\n    print('reading')\n    return box.value(), box")
    for version in 1, 2:
        cell(f"class Box:\n    def value(self):\n        return {version}")
        cell("actor = ray.remote(Box).remote()")
        assert "reading" in cell("value, box = ray.get(read.remote(Box()))")
        assert cell("print(value, type(box) is Box)") == f"{version} True\n"
        assert cell("print(await actor.value.remote())") == f"{version}\n"
    cell("ray.shutdown()")
