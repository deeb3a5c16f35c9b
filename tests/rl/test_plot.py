import json
import sys
from pathlib import Path

import pytest

from rl.cli import main
from rl.experiment.curves import gather


def write_run(name, points, env="CartPole-v1", algorithm="PPO", score=None, **config):
    folder = Path("all", name)
    folder.mkdir(parents=True)
    (folder / "config.json").write_text(
        json.dumps({"algorithm": algorithm, "env": env, "config": config, **(score or {})})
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


def legend_of(*folders):
    """The texts of the first panel's legend, which must lie inside the picture."""
    pytest.importorskip("matplotlib")
    from rl.experiment.figure import draw

    groups = gather(map(Path, folders), "timesteps_total", "episode_reward_mean")
    figure = draw(groups, "x", "$y_^$")
    figure.draw_without_rendering()
    for axes in figure.axes:
        box = axes.get_legend().get_window_extent()
        assert all(figure.bbox.contains(*corner) for corner in box.corners())
        assert axes.get_window_extent().width > 4 * figure.dpi
    return [text.get_text() for text in figure.axes[0].get_legend().get_texts()]


def test_of_a_large_sweep_the_best_are_named_with_short_numbers():
    for number in range(30):
        points = [(10, 0), (20, number)][: 1 + (number > 5)]
        write_run(f"sweep/{number}", points, lr=(number + 1) / 7001, sample_timeout_s=number + 1)
    best, second, *_, rest = legend_of("all/sweep")
    assert (best, second, rest) == ("PPO lr=0.00429", "PPO lr=0.00414", "22 others that end lower")


def test_where_less_is_better_the_lowest_are_named():
    score = {"metric": "episode_reward_mean", "mode": "min"}
    for number in range(1, 21):
        write_run(f"sweep/{number}", [(10, number)], score=score, num_sgd_iter=number)
    best, *_, rest = legend_of("all/sweep")
    assert (best, rest) == ("PPO num_sgd_iter=1", "12 others that end higher")


def test_a_folder_may_hold_sweeps_beside_runs():
    for seed in (0, 1):
        write_run(f"sweep/00{seed + 1}-lr=0.5-seed={seed}", [(10, 1)], lr=0.5, seed=seed)
    Path("all/sweep/sweep.json").write_text("{}")
    assert legend_of("all")[2:] == ["PPO lr=0.5 (mean and range of 2 runs)"]


def test_trials_without_a_curve_are_left_out_with_a_warning():
    pytest.importorskip("matplotlib")
    for name, points in {"empty": [], "failed": [], "no_episode": [(5, None)]}.items():
        write_run(name, points, lr=0.5)
    Path("all/failed/results.jsonl").unlink()
    with pytest.warns(UserWarning) as caught:
        assert main(["plot", "all", "--out", "a.png"]) == 0
    assert [str(each.message) for each in caught] == [
        "all/empty has no results, so it is left out",
        "all/failed has no results, so it is left out",
        "all/no_episode has no number for episode_reward_mean yet, so it is left out",
    ]
    assert main(["plot", "all/failed", "--out", "a.png"]) == 2


def test_a_users_text_stays_text_and_any_two_configs_get_two_labels():
    common = {"points": [(1, 1), (2, 2)], "env": "$a_^$", "algorithm": "/some/file.py:_Mine"}
    long = "W" * 200
    write_run("own/a", **common, env_config={"price": "$1_^ or $2"}, evaluation_interval=2)
    write_run("own/b", **common, env_config={"price": f"{long}b{long}"})
    write_run("own/c", **common, env_config={"price": f"{long}c{long}"})
    first, second, third = legend_of("all/own")
    assert first == "_Mine env_config.price=$1_^ or $2"
    assert second.endswith("all/own/b") and third.endswith("all/own/c")


def test_numbers_that_are_close_keep_the_digits_that_differ():
    write_run("near/a", [(1, 1)], gamma=0.9995)
    write_run("near/b", [(1, 1)], gamma=0.9999)
    assert legend_of("all/near") == ["PPO gamma=0.9995", "PPO gamma=0.9999"]
