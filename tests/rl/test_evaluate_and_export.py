"""The commands that use a trained policy."""

import json
import subprocess
import sys
import warnings

import numpy as np
import pytest
import torch
from gymnasium import spaces

import rl
from rl import naming
from rl.cli import main
from tests.rl import modules, sights, toys

SMALL = {"seed": 1, "num_workers": 0}
ENV_FILE = """
import gymnasium, numpy, pathlib
pathlib.Path(__file__).with_suffix(".ran").touch()
class Walk(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(2)
    def reset(self, *, seed=None, options=None):
        print("a talkative env")
        self.steps = 0
        return 0, {}
    def step(self, action):
        self.steps += 1
        return 0, 2.0, self.steps == 3, False, {}
    def render(self):
        return numpy.full((4, 6, 3), 50 * self.steps, numpy.uint8)
"""


def saved(folder, cls, env, **config):
    with cls({**SMALL, **config}, env) as trainer:
        trainer.save(folder)
    return str(folder)


def test_evaluate_reports_the_trainers_own_figures_and_starts_no_actor(
    tmp_path, capsys, monkeypatch
):
    with rl.ApexTrainer({"seed": 1, "num_workers": 1}, "CartPole-v1") as trainer:
        trainer.save(tmp_path, replay=True)
        expected = trainer.evaluate(3)
    rl.shutdown()
    monkeypatch.delattr(rl.runtime, "init")
    assert main(["evaluate", str(tmp_path), "--episodes", "3", "--json"]) == 0
    assert json.loads(capsys.readouterr().out).items() >= expected.items()
    assert main(["evaluate", str(tmp_path)]) == 0
    assert "episodes_this_iter 10 " in " ".join(capsys.readouterr().out.split())


def test_a_users_env_runs_only_on_trust_and_can_be_filmed(tmp_path, capsys, monkeypatch):
    image = pytest.importorskip("PIL.Image")
    source, ran, gif = tmp_path / "walk.py", tmp_path / "walk.ran", tmp_path / "walk.gif"
    source.write_text(ENV_FILE)
    run = saved(tmp_path / "run", rl.PPOTrainer, naming.load(f"{source}:Walk"))
    ran.unlink()
    monkeypatch.setattr(naming, "_files", {})
    for command in (["evaluate", run], ["export", run, "--out", str(tmp_path / "out.pt2")]):
        assert main(command) == 2
        assert f"{source}:Walk; if you trust that code, pass --trust" in capsys.readouterr().err
    assert not ran.exists()
    assert main(["evaluate", run, "--trust-code", "--json", "--gif", str(gif)]) == 0
    assert json.loads(capsys.readouterr().out)["episode_reward_mean"] == 6
    with image.open(gif) as film:
        assert (film.size, film.n_frames) == ((6, 4), 4)


class Contrary(rl.PPOPolicy):
    def compute_actions(self, obs_batch, state_batches=None, **options):
        actions, *rest = super().compute_actions(obs_batch, state_batches, **options)
        return 1 - actions, *rest


def test_what_cannot_be_done_is_one_line_and_no_file(tmp_path, capsys):
    pytest.importorskip("PIL")
    run, out = saved(tmp_path / "run", rl.PPOTrainer, toys.Identity), str(tmp_path / "out")
    own = saved(tmp_path / "own", rl.build_trainer("Own", toys.Constant), toys.Counter)
    contrary = rl.PPOTrainer.with_updates(default_policy=Contrary)
    odd = saved(tmp_path / "odd", contrary, "CartPole-v1")
    for command, message in [
        (["evaluate", str(tmp_path)], f"of the folders in it, such as {odd}"),
        (["evaluate", run, "--episodes", "0"], "--episodes must be"),
        (["evaluate", run, "--gif", out], "cannot film"),
        (["export", run, "--out", run], "cannot write"),
        (["export", own, "--out", out], "cannot export Constant"),
        (["export", odd, "--out", out], "does not give its network's actions"),
    ]:
        assert main([*command, "--trust-code"]) == 2
        [line] = capsys.readouterr().err.splitlines()
        assert message in line
    assert sorted(path.name for path in tmp_path.iterdir()) == ["odd", "own", "run"]


def sights_env(config):
    actions = {
        "discrete": spaces.Discrete(4, start=-1),
        "box": spaces.Box(np.array([[-0.5], [1.0]]), np.array([[0.5], [4.0]]), dtype=np.float64),
    }
    seen = sights.SPACES[config["sees"]]
    return sights.Sights({"observations": seen, "actions": actions[config["acts"]]})


def batched(space, rows, dtype=None):
    if isinstance(space, spaces.Dict):
        return {key: batched(space[key], [row[key] for row in rows]) for key in space}
    if isinstance(space, spaces.Tuple):
        return tuple(batched(part, [row[i] for row in rows]) for i, part in enumerate(space))
    return torch.tensor(np.array(rows), dtype=dtype)


WITHOUT_THE_PROJECT = """
import pathlib, sys
sys.modules.update(rl=None, miniray=None, gymnasium=None, tests=None)
import torch
for path in pathlib.Path().glob("*.pt2"):
    act = torch.export.load(path).module()
    for observations, expected in torch.load(path.with_suffix(".cases")):
        torch.testing.assert_close(act(observations), expected, rtol=1e-4, atol=1e-4)
    print(path.stem)
"""

FILTERED = {"observation_filter": "MeanStdFilter"}
CASES = {
    "PPO": (rl.PPOTrainer, "dict", "discrete", FILTERED),
    "A2C": (rl.A2CTrainer, "box", "box", {**FILTERED, "clip_actions": False}),
    "DQN": (rl.DQNTrainer, "box", "discrete", {"model": {"custom_model": modules.Flattening}}),
    "DDPG": (rl.DDPGTrainer, "tuple", "box", FILTERED),
}


@pytest.mark.parametrize(
    "names", [["DDPG", "PPO"], pytest.param(["A2C", "DQN"], marks=pytest.mark.slow)], ids="-".join
)
def test_an_exported_policy_acts_alike_without_the_project(names, tmp_path):
    rng = np.random.default_rng(0)
    for name in names:
        cls, sees, acts, config = CASES[name]
        config = {**SMALL, **config, "env_config": {"sees": sees, "acts": acts}}
        with cls(config, sights_env) as trainer:
            worker, policy = trainer.workers.local_worker(), trainer.get_policy()
            worker.sample()
            weights = policy.get_weights().items()
            policy.set_weights({key: w + rng.normal(0, 0.1, w.shape) for key, w in weights})
            trainer.save(tmp_path / name)
            space, cases = worker.env.observation_space, []
            for size, dtype in [(1, None), (3, torch.float64), (100, None)]:
                rows = [space.sample() for _ in range(size)]
                actions = np.array([trainer.compute_action(row, explore=False) for row in rows])
                if acts == "box":
                    actions = actions.clip(
                        worker.env.action_space.low, worker.env.action_space.high
                    )
                cases.append((batched(space, rows, dtype), torch.tensor(actions)))
            assert len(np.unique(actions)) > 1
        torch.save(cases, tmp_path / f"{name}.cases")
        out = tmp_path / f"{name}.pt2"
        assert main(["export", str(tmp_path / name), "--out", str(out), "--trust-code"]) == 0
    command = [sys.executable, "-c", WITHOUT_THE_PROJECT]
    printed = subprocess.check_output(command, cwd=tmp_path, text=True)
    assert sorted(printed.split()) == names


def evaluated(capsys, *arguments):
    assert main(["evaluate", *arguments, "--trust-code", "--json"]) == 0
    return json.loads(capsys.readouterr().out)


@pytest.mark.parametrize("cls", [rl.PPOTrainer, rl.DQNTrainer])
def test_the_seed_chooses_the_episodes_and_exploring_changes_them(cls, tmp_path, capsys):
    run = saved(tmp_path, cls, "CartPole-v1", observation_filter="MeanStdFilter")
    own, same, other, exploring, again = (
        evaluated(capsys, run, *options.split())
        for options in ("", "--seed 1", "--seed 2", "--explore", "--explore")
    )
    assert other != own == same != exploring == again


def test_exploring_is_uniform_while_training_is():
    config = {**SMALL, "horizon": 2, "exploration_ou_noise_scale": 0.0}
    for steps, is_greedy in [(0, True), (10, False)]:
        with rl.DDPGTrainer({**config, "pure_exploration_steps": steps}, "Pendulum-v1") as trainer:
            assert (trainer.evaluate(1, explore=True) == trainer.evaluate(1)) == is_greedy


def test_exploring_episodes_teach_the_filter_nothing():
    with rl.PPOTrainer({**SMALL, **FILTERED}, "CartPole-v1") as trainer:
        trainer.evaluate(1, explore=True)
        assert trainer.evaluation_workers.local_worker().filters["default_policy"].count == 0


def test_an_endless_env_gets_advice_that_works(tmp_path, capsys):
    own = {"env_config": {"length": -1}, "evaluation_config": {"horizon": None}}
    run = saved(tmp_path, rl.PPOTrainer, toys.Counter, **own)
    assert main(["evaluate", run, "--trust-code", "--set", "sample_timeout_s=0.05"]) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert "--set horizon=N" in line
    assert evaluated(capsys, run, "--set", "horizon=7")["episode_len_mean"] == 7
    assert main(["evaluate", run, "--set", "num_workers=2"]) == 2
    assert "num_workers cannot be set" in capsys.readouterr().err


def test_a_files_ending_chooses_its_format_or_brings_a_warning(tmp_path):
    av = pytest.importorskip("av")
    source = tmp_path / "odd_walk.py"
    source.write_text(ENV_FILE.replace("(4, 6, 3)", "(15, 33, 3)"))
    run = saved(tmp_path / "run", rl.PPOTrainer, f"{source}:Walk")
    for command, name, start, warning in [
        ("evaluate --film", "a.mp4", b"ftyp", ""),
        ("evaluate --film", "a.gif", b"GIF8", ""),
        ("evaluate --gif", "a.avi", b"GIF8", "a.avi is a GIF"),
        ("export --out", "a.pt", b"PK", "a.pt is a torch.export file"),
    ]:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            assert main([*command.split(), str(tmp_path / name), run, "--trust-code"]) == 0
        assert start in (tmp_path / name).read_bytes()[:8]
        assert [warning in str(each.message) for each in caught] == [True] * bool(warning)
    with av.open(tmp_path / "a.mp4") as film:
        frames = np.array([frame.to_ndarray(format="rgb24") for frame in film.decode(video=0)])
    assert frames.shape == (4, 16, 34, 3)
    np.testing.assert_allclose(frames.mean((1, 2, 3)), [0, 50, 100, 150], atol=4)
