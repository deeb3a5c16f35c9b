import pytest

from tests.support.driver import Driver


@pytest.fixture
def script(tmp_path):
    """script(runtime, source) starts a program in a folder of its own."""
    started = []

    def start(runtime_name, source):
        folder = tmp_path / f"script{len(started)}"
        folder.mkdir()
        started.append(Driver(runtime_name, folder, source, "file"))
        return started[-1]

    yield start
    for each in started:
        each.close()


@pytest.fixture
def alone(monkeypatch, tmp_path):
    """No address is given, and no other test's runtime can be found."""
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    monkeypatch.setenv("RAY_TMPDIR", str(tmp_path))
