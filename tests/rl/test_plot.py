import json
import sys
from pathlib import Path

import pytest

from rl.cli import main
from rl.experiment.curves import gather


def write_run(name, points, env="CartPole-v1", **config):
    folder = Path("all", name)
    folder.mkdir(parents=True)
    (folder / "config.json").write_text(
        json.dumps({"algorithm": "PPO", "env": env, "config": config})
    )
    with open(folder / "results.jsonl", "w") as file:
        for iteration, (steps, reward) in enumerate(points, 1):
            clocks = {"timesteps_total": steps, "time_total_s": steps / 10}
            result = {"training_iteration": iteration, "episode_reward_mean": reward, **clocks}
            print(json.dumps(result), file=file)
        file.write('{"training_it')


@pytest.fixture(autouse=True)
def runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_run("a", [(5, None), (10, 0), (30, 20)], seed=0, lr=0.1)
    write_run("b", [(10, 4), (20, 6), (40, 10)], seed=1, lr=0.1)
    write_run("c", [(10, 1)], seed=0, lr=0.2)
    write_run("d", [(10, 1), (20, 2)], "Acrobot-v1", seed=0, lr=0.3)


def test_seeds_are_drawn_as_their_mean_and_range_where_all_of_them_ran():
    pytest.importorskip("matplotlib")
    from rl.experiment.figure import draw

    groups = gather([Path("all"), Path("all/a")], "timesteps_total", "episode_reward_mean")
    cartpole, acrobot = draw(groups, "x", "y").axes
    lines, labels = cartpole.get_legend_handles_labels()
    assert labels == ["PPO lr=0.1 (mean and range of 2 runs)", "PPO lr=0.2"]
    assert lines[0].get_xydata().tolist() == [[10, 2], [20, 8], [30, 14]]
    band = {tuple(point) for point in cartpole.collections[0].get_paths()[0].vertices}
    assert band == {(10, 0), (10, 4), (20, 6), (20, 10), (30, 8), (30, 20)}
    assert acrobot.get_legend_handles_labels()[1] == ["PPO"]


def test_the_command_writes_the_format_that_is_named():
    pytest.importorskip("matplotlib")
    assert main(["plot", "all/a", "all/b", "--out", "new/curves.png"]) == 0
    assert Path("new/curves.png").read_bytes().startswith(b"\x89PNG")
    assert main(["plot", "all/a", "--x", "time", "--out", "curves.svg"]) == 0
    assert "training time (s)" in Path("curves.svg").read_text()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("absent --out a.png", "absent holds no run"),
        ("all --out a.pgn", "unknown format '.pgn'"),
        ("all --y reward_mean --out a.png", "did you mean 'episode_reward_mean'"),
        ("all --out all/a/config.json/a.png", "cannot write"),
    ],
)
def test_bad_input_is_one_line(arguments, words, capsys):
    pytest.importorskip("matplotlib")
    assert main(["plot", *arguments.split()]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert words in line


def test_without_the_extra_plot_says_so_and_train_writes_no_events(monkeypatch, capsys):
    for package in ("matplotlib", "tensorboardX"):
        monkeypatch.setitem(sys.modules, package, None)
    assert main(["plot", "all", "--out", "a.png"]) == 2
    assert "pip install '.[plot]'" in capsys.readouterr().err
    options = "--workers 0 --iterations 1 --out run --set num_sgd_iter=1"
    assert main(["train", "PPO", "--env", "CartPole-v1", *options.split()]) == 0
    assert not list(Path("run").glob("events*"))
