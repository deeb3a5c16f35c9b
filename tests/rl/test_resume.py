"""A run's folder through signals, kills and `--resume`."""

import errno
import json
import os
import random
import shlex
import signal
import struct
import subprocess
import sys
from pathlib import Path
from pkgutil import resolve_name

import pytest

from rl import checkpoints
from rl.cli import main
from tests.support.scripts import CHECKOUT

QUICK = "--seed 0 --set num_sgd_iter=1 sample_batch_size=16 train_batch_size=64"
CARTPOLE = f"PPO --env CartPole-v1 --workers 0 {QUICK}"

ENV_FILE = """
import os, pathlib, time
from gymnasium.envs.classic_control import CartPoleEnv

class Pole(CartPoleEnv):
    steps = 0

    def step(self, action):
        self.steps += 1
        if self.steps == 40 and os.path.exists("break"):
            raise RuntimeError("the pole broke")
        while os.path.exists("hang"):
            pathlib.Path("hanging").touch()
            time.sleep(0.02)
        return super().step(action)
"""


@pytest.fixture
def train(in_scratch):
    Path("pole.py").write_text(ENV_FILE)
    return lambda arguments: main(["train", *shlex.split(arguments)])


@pytest.fixture
def start(train):
    """start(arguments) trains in a process of its own, after `prelude` has run there."""
    processes = []

    def launch(arguments, prelude=""):
        source = f"import sys\nfrom rl.cli import main\n{prelude}\nsys.exit(main())"
        command = [sys.executable, "-c", source, "train", *shlex.split(arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        environment = {**os.environ, "PYTHONPATH": str(CHECKOUT)}
        processes.append(subprocess.Popen(command, env=environment, **pipes))
        return processes[-1]

    yield launch
    for process in processes:
        with process:
            process.kill()


def results():
    return [json.loads(line) for line in Path("run/results.jsonl").read_text().splitlines()]


def iterations():
    return [result["training_iteration"] for result in results()]


def saved():
    return sorted(int(path.name.partition("_")[2]) for path in Path("run").glob("checkpoint_*"))


def test_limits_count_from_the_beginning_and_every_run_ends_with_a_checkpoint(train, capsys):
    assert train(f"{CARTPOLE} --iterations 3 --checkpoint-every 2 --out run") == 0
    assert saved() == [2, 3]
    assert train("--resume run") == 0
    assert "already reached its limit" in capsys.readouterr().out
    assert train("--resume run --iterations 5 --set lr=0.01") == 0
    assert (iterations(), saved()) == ([1, 2, 3, 4, 5], [2, 3, 4, 5])
    assert train("--resume run --stop-steps 448") == 0
    assert [result["timesteps_total"] for result in results()] == list(range(64, 449, 64))
    assert json.loads(Path("run/config.json").read_text())["config"]["lr"] == 0.01
    versions = json.loads(Path("run/versions.json").read_text())
    assert {"python", "torch", "miniray"} <= versions.keys()
    assert [each["after_iteration"] for each in versions["resumed"]] == [3, 3, 5]


def test_lines_past_the_checkpoint_and_a_torn_one_are_dropped(train):
    train(f"{CARTPOLE} --iterations 2 --out run")
    before = results()
    with open("run/results.jsonl", "a") as file:
        file.write(json.dumps({**before[1], "training_iteration": 3}) + '\n{"episode_rew')
    assert train("--resume run --iterations 4") == 0
    assert (iterations(), results()[:2]) == ([1, 2, 3, 4], before)
    assert results()[2]["timesteps_total"] == 192


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--resume absent", "holds no run"),
        ("--resume run/checkpoint_1", "takes a run's folder"),
        ("DQN --resume run", "a run of PPO, not DQN"),
        ("--resume run --out other", "cannot write to other"),
        ("--resume run --iterations 3 --env Acrobot-v1", "observation space"),
        (f"{CARTPOLE} --out run", "--resume run"),
    ],
)
def test_a_refusal_leaves_the_run_as_it_was(train, capsys, arguments, words):
    train(f"{CARTPOLE} --iterations 1 --out run")
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    assert train(arguments) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert words in line
    assert {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()} == before


@pytest.mark.parametrize("has_checkpoint", [True, False])
def test_a_users_env_is_imported_again_only_with_trust(train, capsys, has_checkpoint):
    train(f"PPO --env pole.py:Pole --workers 0 {QUICK} --iterations 1 --out run")
    if not has_checkpoint:
        Path("run/checkpoint_1").rename("elsewhere")
    assert train("--resume run --iterations 2") == 2
    error = capsys.readouterr().err
    assert f"{Path('pole.py').resolve()}:Pole" in error
    assert "--trust-code" in error
    assert train("--resume run --iterations 2 --trust-code") == 0
    assert iterations() == [1, 2]


def test_an_env_is_found_beside_its_config_file_or_in_a_module(train):
    Path("project").mkdir()
    Path("project/envs.py").write_text(ENV_FILE)
    Path("project/a.yaml").write_text("algorithm: ppo\nenv: envs.py:Pole\nstop: {iterations: 1}")
    assert train(f"--config project/a.yaml --workers 1 {QUICK}") == 0
    module = "gymnasium.envs.classic_control"
    for env in (f"{module}:CartPoleEnv", f"{module}:CartPole-v1"):
        assert train(f"PPO --env {env} --workers 0 {QUICK} --iterations 1") == 0


def test_a_run_that_fails_is_saved(train):
    Path("break").touch()
    with pytest.raises(RuntimeError, match="the pole broke"):
        train(f"PPO --env pole.py:Pole --workers 0 {QUICK} --out run")
    assert (iterations(), saved()) == ([1, 2], [2])


def test_a_full_disk_is_one_line_and_keeps_the_last_checkpoint(train, capsys, monkeypatch):
    def write(path, tensors):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    train(f"{CARTPOLE} --iterations 1 --out run")
    monkeypatch.setattr("rl.checkpoints.file.write", write)
    assert train("--resume run --iterations 2") == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "No space left" in line
    assert checkpoints.describe("run").iteration == 1


def test_tensorboard_gets_each_result_and_is_told_of_a_resume(train):
    event_type = pytest.importorskip("tensorboardX.proto.event_pb2").Event
    train(f"{CARTPOLE} --iterations 2 --out run")
    train("--resume run --iterations 3")
    data = b"".join(path.read_bytes() for path in sorted(Path("run").glob("events.out.tfevents*")))
    events = []
    while data:
        (size,) = struct.unpack("<Q", data[:8])
        events.append(event_type.FromString(data[12 : 12 + size]))
        data = data[16 + size :]
    tag = "info/learner/entropy"
    logged = {e.step: v.simple_value for e in events for v in e.summary.value if v.tag == tag}
    expected = {r["timesteps_total"]: r["info"]["learner"]["entropy"] for r in results()}
    assert logged == pytest.approx(expected)
    assert [event.step for event in events if event.HasField("session_log")] == [1, 129]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("inside", ["rl.PPOPolicy.learn_on_batch", "rl.checkpoints.file.write"])
def test_a_signal_inside_an_iteration_or_a_save_lets_it_finish(train, monkeypatch, number, inside):
    original, handler = resolve_name(inside), signal.getsignal(number)

    def interrupted(*args, **keywords):
        monkeypatch.setattr(inside, original)
        signal.raise_signal(number)
        return original(*args, **keywords)

    monkeypatch.setattr(inside, interrupted)
    assert train(f"{CARTPOLE} --iterations 9 --checkpoint-every 1 --out run") == 128 + number
    assert (iterations(), checkpoints.describe("run").iteration) == ([1], 1)
    assert signal.getsignal(number) is handler


def test_a_signal_that_ends_the_workers_too_still_saves(train, monkeypatch):
    def step(optimizer):
        if optimizer.num_steps_sampled:
            signal.raise_signal(signal.SIGTERM)
            raise RuntimeError("a worker died")
        return original(optimizer)

    original = resolve_name("rl.MinibatchSGDOptimizer.step")
    monkeypatch.setattr("rl.MinibatchSGDOptimizer.step", step)
    assert train(f"{CARTPOLE} --out run") == 143
    assert (iterations(), saved()) == ([1], [1])


@pytest.mark.slow_on_ray
def test_a_running_folder_is_refused_and_sigterm_saves(train, start, capsys, runtime_name):
    process = start(
        f"PPO --env pole.py:Pole --workers 1 {QUICK} --out run --runtime {runtime_name}"
    )
    assert any(line.startswith("iteration") for line in process.stdout)
    assert train("--resume run --trust-code") == 2
    assert "in use" in capsys.readouterr().err
    process.stdout.close()  # as when Ctrl-C has ended a `tee`
    process.terminate()
    assert process.wait(60) == 143
    assert process.stderr.read().endswith("rl: interrupted\n")
    assert iterations() == list(range(1, saved()[-1] + 1))


def test_a_second_ctrl_c_does_not_wait_for_a_stuck_env(start, eventually):
    Path("hang").touch()
    process = start(f"PPO --env pole.py:Pole --workers 0 {QUICK} --out run")
    eventually(Path("hanging").exists, 60)
    process.send_signal(signal.SIGINT)
    assert "Interrupt again" in process.stderr.readline()
    eventually(lambda: process.send_signal(signal.SIGINT) or process.poll() is not None)
    assert process.returncode == 130


KILLER = """
import os, signal
from rl.checkpoints import folders
from rl.experiment.loop import Loop

owner, name = {place}
original, lines, calls = getattr(owner, name), 0, 0

def count(frame, event, argument):
    global lines
    if "/rl/" in frame.f_code.co_filename:
        lines += 1
        if lines == {lines}:
            os.kill(os.getpid(), signal.SIGKILL)
        return count

def traced(*args, **keywords):
    global calls
    calls += 1
    if calls == {call}:
        sys.settrace(count)
    return original(*args, **keywords)

setattr(owner, name, traced)
"""
# Where counting begins, and about how many lines of rl that takes.
PLACES = [("folders, 'add'", 90), ("Loop, '_record'", 900), ("Loop, '_train'", 9000)]


@pytest.mark.parametrize(
    "seed", [pytest.param(seed, marks=[pytest.mark.slow] * (seed >= 1)) for seed in range(20)]
)
def test_a_run_that_is_killed_at_any_line_resumes(train, start, seed):
    rng = random.Random(seed)
    place, length = PLACES[seed % 2 and 1 + seed // 2 % 2]
    killer = KILLER.format(place=place, call=rng.randint(1, 3), lines=rng.randint(1, length))
    workers = int(seed % 5 == 4)
    options = f"--workers {workers} {QUICK} --checkpoint-every 2 --out run"
    process = start(f"PPO --env CartPole-v1 {options}", killer)
    assert process.wait(60) == -signal.SIGKILL, process.stderr.read()
    kept = max(saved(), default=0)
    before = Path("run/results.jsonl").read_text().splitlines()[:kept]

    assert train(f"--resume run --iterations {kept + 3}") == 0
    assert iterations() == list(range(1, kept + 4))
    assert [result["timesteps_total"] for result in results()] == [64 * i for i in iterations()]
    assert Path("run/results.jsonl").read_text().splitlines()[:kept] == before
    assert checkpoints.describe("run").iteration == kept + 3
    assert not list(Path("run").glob(".saving-*"))
