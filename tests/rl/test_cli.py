import json
import shlex
import socket
import sys

import pytest

import rl
from rl.cli import main

QUICK = "PPO --env CartPole-v1 --workers 0 --seed 0 --set num_sgd_iter=1"


@pytest.fixture
def train(in_scratch):
    return lambda arguments: main(["train", *shlex.split(arguments)])


def results_in(folder):
    lines = (folder / "results.jsonl").read_text().splitlines()
    return [json.loads(line, parse_constant=pytest.fail) for line in lines]


@pytest.mark.parametrize(
    ("limits", "status", "iterations"),
    [
        ("--iterations 2 --stop-steps 99999", 0, 2),
        ("--iterations 9 --stop-steps 1025", 0, 3),
        ("--iterations 9 --stop-reward -5", 0, 1),
        ("--iterations 1 --stop-reward 5", 0, 1),
        ("--iterations 2 --stop-reward 475", 1, 2),
        ("--iterations 9 --stop-reward -9999 --env Pendulum-v1", 0, 5),  # 12 episodes, after 8
        ("--iterations 2 --stop-reward -9999 --env Pendulum-v1", 0, 2),
    ],
)
def test_the_first_limit_ends_the_run(train, tmp_path, capsys, limits, status, iterations):
    assert train(f"{QUICK} {limits} --out a/b") == status
    numbers = [result["training_iteration"] for result in results_in(tmp_path / "a/b")]
    assert numbers == list(range(1, iterations + 1))
    assert f"iteration {iterations:>4}" in capsys.readouterr().out


def test_no_episode_yet_is_null_and_the_default_folder_is_under_runs(train, tmp_path):
    assert train(f"{QUICK} sample_batch_size=2 train_batch_size=2 --iterations 1") == 0
    (folder,) = (tmp_path / "runs").iterdir()
    assert results_in(folder)[0]["episode_reward_mean"] is None


def test_set_takes_dotted_keys_and_typed_values(train, monkeypatch):
    seen = {}
    monkeypatch.setattr(
        "rl.algorithms.ppo.PPOTrainer", rl.PPOTrainer.with_updates(validate_config=seen.update)
    )
    settings = (
        "model.fcnet_hiddens=[8,4] model.fcnet_activation=relu lr=1e-4 grad_clip=None "
        "--set clip_actions=false horizon=1_000 train_batch_size=1e2 env_config.g=3.5"
    )
    assert train(f"ppo --env Pendulum-v1 --workers 0 --iterations 1 --set {settings}") == 0
    assert (seen["model"]["fcnet_hiddens"], seen["model"]["fcnet_activation"]) == ([8, 4], "relu")
    keys = ["lr", "grad_clip", "clip_actions", "horizon", "train_batch_size", "env_config"]
    assert repr([seen[key] for key in keys]) == "[0.0001, None, False, 1000, 100, {'g': 3.5}]"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("POP --env CartPole-v1", "algorithm 'POP'; did you mean 'PPO'"),
        ("PPO", "--env is required"),
        ("PPO --env cartpol-v1", "env 'cartpol-v1'; did you mean 'CartPole-v1'"),
        ("PPO --env CartPole", "did you mean 'CartPole-v1'"),
        ("PPO --env absent_module:Env-v0", "absent_module"),
        ("PPO --env CartPole-v1 --set gama=0.9", "'gama'; did you mean 'gamma'"),
        ("PPO --env CartPole-v1 --set model.fcnet_hidden=[1]", "'model.fcnet_hiddens'"),
        ("PPO --env CartPole-v1 --set model.fcnet_hiddens=[64,", "model.fcnet_hiddens must be"),
        ("PPO --env CartPole-v1 --set entropy_coeff=-1", "entropy_coeff must be"),
        ("PPO --env CartPole-v1 --set lr=fast", "lr must be"),
        ("PPO --env CartPole-v1 --set lr", "key=value"),
        ("PPO --env CartPole-v1 --set env_config.mass=1", "mass"),
        ("PPO --env CartPole-v1 --set optimizer.standardize_fields=3", "standardize_fields"),
        ("PPO --env CartPole-v1 --workers 1 --set num_workers=2", "contradicts"),
        ("PPO --env CartPole-v1 --workers -1", "--workers must be"),
        ("PPO --env CartPole-v1 --seed x", "--seed must be"),
        ("PPO --env CartPole-v1 --iterations 0", "--iterations must be"),
        ("PPO --env CartPole-v1 --stop-reward nan", "--stop-reward must be"),
        ("PPO --env CartPole-v1 --runtime rey", "did you mean 'ray'"),
        ("PPO --env CartPole-v1 --worker 2", "did you mean '--workers'"),
        ("PPO --env absent.py:Env", "absent.py"),
        ("PPO --env gymnasium.envs.classic_control:CartPolEnv", "did you mean 'CartPoleEnv'"),
        ("PPO --env CartPole-v1 --checkpoint-every 0", "--checkpoint-every must be"),
        ("PPO --env CartPole-v1 --address auto --runtime miniray", "names a Ray cluster"),
        ("PPO --env CartPole-v1 --out /dev/null/run", "cannot write"),
    ],
)
def test_bad_input_is_one_line_before_any_runtime_starts(
    train, tmp_path, capsys, monkeypatch, arguments, words
):
    monkeypatch.setattr("rl.runtime.current", lambda: pytest.fail("a runtime was started"))
    assert train(arguments) == 2
    out, err = capsys.readouterr()
    (line,) = err.splitlines()
    assert words in line
    assert (out, list(tmp_path.iterdir())) == ("", [])


def test_an_earlier_run_is_never_overwritten(train, tmp_path, capsys):
    (tmp_path / "results.jsonl").write_text("precious")
    assert train(f"{QUICK} --iterations 1 --out .") == 2
    assert "already holds a run" in capsys.readouterr().err
    assert (tmp_path / "results.jsonl").read_text() == "precious"


@pytest.mark.slow_on_ray
def test_the_runtime_flag_moves_the_run(train, runtime_name, monkeypatch):
    hosts = []
    spy = rl.PPOTrainer.with_updates(
        after_init=lambda t: hosts.extend(t.workers.foreach_worker(lambda w: rl.init().__name__))
    )
    monkeypatch.setattr("rl.algorithms.ppo.PPOTrainer", spy)
    assert train(f"PPO --env CartPole-v1 --workers 1 --iterations 1 --runtime {runtime_name}") == 0
    assert hosts == [runtime_name] * 2
    assert not sys.modules[runtime_name].is_initialized()


def test_address_reaches_ray_unless_nothing_answers_there(train, monkeypatch, capsys):
    def init(name, **options):
        raise rl.ConfigError(f"{name} {options}")

    monkeypatch.setattr("rl.runtime.init", init)
    pytest.importorskip("ray")
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"127.0.0.1:{server.getsockname()[1]}"
        assert train(f"PPO --env CartPole-v1 --address {address}") == 2
        assert f"ray {{'address': '{address}'}}" in capsys.readouterr().err
    assert train(f"PPO --env CartPole-v1 --address {address}") == 2
    assert "no Ray cluster answers" in capsys.readouterr().err


def test_a_terminal_gets_the_live_display(train, monkeypatch, capsys):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "100")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert train(f"{QUICK} --iterations 3 --stop-steps 4000") == 0
    shown = capsys.readouterr().out
    assert [word for word in ("1,536", "of 4,000", "█", "\x1b[?25h") if word not in shown] == []
