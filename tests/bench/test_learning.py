import json

import pytest

from bench.learning import cli
from bench.learning.rows import ROWS, Row
from bench.learning.runs import describe
from rl.algorithms.registry import trainer_class
from rl.config import resolve
from rl.experiment.spec import tuned_names
from tests.support.scripts import CHECKOUT

QUICK = {"num_workers": 0, "num_sgd_iter": 1, "horizon": 8}


@pytest.fixture
def bench(monkeypatch, tmp_path, capsys):
    """bench(row, *arguments) gives the exit status and what was printed."""

    def run(row, *arguments):
        monkeypatch.setattr(cli, "ROWS", [row])
        status = cli.main(["--out", str(tmp_path / "runs.jsonl"), *arguments])
        return status, capsys.readouterr()

    return run


def test_a_mark_counts_only_over_a_hundred_episodes(bench):
    status, printed = bench(Row("PPO", "CartPole-v1", 5, 2000, QUICK), "--json")
    assert status == 0
    runs = [(run["seed"], run["reached"], run["steps"]) for run in json.loads(printed.out)]
    assert runs == [(seed, True, 1024) for seed in (0, 1, 2)]


@pytest.mark.parametrize(
    ("mark", "steps", "cell"), [(9, 1024, "missed, best 8"), (5, 1000, "missed")]
)
def test_a_mark_that_is_missed_or_late_fails(bench, mark, steps, cell):
    status, printed = bench(Row("PPO", "CartPole-v1", mark, steps, QUICK), "--seeds", "4")
    assert status == 1
    assert f"| {cell} | no " in printed.out


def test_a_saved_run_is_repeated_only_on_request_or_with_other_settings(bench):
    row = Row("PPO", "CartPole-v1", 5, 2000, QUICK)
    bench(row, "--seeds", "1")
    lines = bench(row, "--seeds", "0,1")[1].err.splitlines()
    assert [line.endswith("(saved)") for line in lines] == [False, True]
    assert "(saved)" not in bench(row, "--seeds", "1", "--again")[1].err
    other = Row("PPO", "CartPole-v1", 5, 2000, {**QUICK, "lr": 0.1})
    assert "(saved)" not in bench(other, "--seeds", "1")[1].err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["DNQ"], "did you mean 'DQN'"),
        (["--envs", "Acrobot"], "did you mean 'Acrobot-v1'"),
        (["DDPG", "--envs", "CartPole-v1"], "no row has DDPG on CartPole-v1"),
        (["--seeds", "0,x"], "must be integers"),
        (["--out", "notes.txt"], "line 1 of notes.txt is not a saved run"),
    ],
)
def test_bad_input_is_named(arguments, message, capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.txt").write_text("notes")
    with pytest.raises(SystemExit, match="2"):
        cli.main(arguments)
    assert message in capsys.readouterr().err


def test_each_tuned_config_is_a_valid_row_of_the_docs():
    assert len({(row.algorithm, row.env) for row in ROWS}) == len(tuned_names())
    page = (CHECKOUT / "docs" / "learning.md").read_text()
    for row in ROWS:
        resolve(trainer_class(row.algorithm).default_config, describe(row, 0, "ray")["config"])
        assert f"| {row.algorithm} | {row.name} | {row.mark:,} | {row.steps:,} |" in page
    assert [name for name in tuned_names() if f"`{name}`" not in page] == []
