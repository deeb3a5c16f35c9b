"""What importing rl costs, and how it picks a runtime."""

import subprocess
import sys

import pytest

import rl
from tests.support.scripts import CHECKOUT


def python(source):
    return subprocess.run(
        [sys.executable, "-c", source], cwd=CHECKOUT, capture_output=True, text=True
    )


def test_every_public_name_imports():
    assert [name for name in rl.__all__ if not callable(getattr(rl, name))] == []
    assert not hasattr(rl, "Missing")


def test_nothing_heavy_is_imported_before_it_is_needed():
    run = python(
        "import sys, rl\n"
        "loaded = lambda: sorted({'numpy', 'torch', 'ray', 'miniray'} & sys.modules.keys())\n"
        "print(loaded())\n"
        "from rl import *\n"
        "RolloutWorker('CartPole-v1', PPOPolicy).sample()\n"
        "print(loaded())\n"
    )
    assert run.stdout.splitlines() == ["[]", "['numpy']"], run.stderr


@pytest.mark.parametrize("package", ["numpy", "gymnasium", "torch"])
def test_without_the_extra_it_says_what_to_install(package):
    prelude = f"import sys; sys.modules[{package!r}] = None; import rl, rl.cli\n"
    library = python(prelude + "rl.PPOTrainer({'num_workers': 0}, 'CartPole-v1')")
    assert "pip install '.[rl]'" in library.stderr.splitlines()[-1]
    command = python(prelude + "sys.exit(rl.cli.main(['train', 'PPO', '--env', 'CartPole-v1']))")
    assert command.returncode == 2
    assert command.stderr.startswith(f"rl: error: {package} is not installed")


def test_an_unknown_runtime_is_refused_from_the_argument_and_the_variable(monkeypatch):
    with pytest.raises(rl.ConfigError, match="did you mean 'miniray'"):
        rl.init("minray")
    monkeypatch.setenv("RL_RUNTIME", "rey")
    with pytest.raises(rl.ConfigError, match="did you mean 'ray'"):
        rl.init()


def test_ray_is_refused_while_it_is_an_alias_of_miniray(monkeypatch):
    import miniray

    monkeypatch.setitem(sys.modules, "ray", miniray)
    with pytest.raises(rl.ConfigError, match="alias"):
        rl.init("ray")


def test_miniray_starts_when_first_needed_and_cannot_be_swapped_while_it_runs(
    monkeypatch, both_runtimes
):
    import miniray

    monkeypatch.delenv("RL_RUNTIME", raising=False)
    try:
        rl.WorkerSet("CartPole-v1", rl.PPOPolicy, num_workers=1).stop()
        assert miniray.is_initialized()
        with pytest.raises(RuntimeError, match=r"rl\.shutdown"):
            rl.init("ray")
    finally:
        rl.shutdown()
    assert not miniray.is_initialized()
