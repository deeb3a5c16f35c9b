import json

import pytest

import rl
from bench.learning import cli
from bench.learning.rows import ROWS, TRAINERS, Row
from bench.learning.runs import describe
from rl.config import resolve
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


@pytest.mark.parametrize("row", ROWS, ids=lambda row: f"{row.algorithm}-{row.env}")
def test_the_docs_give_each_rows_settings(row):
    resolve(getattr(rl, TRAINERS[row.algorithm]).default_config, describe(row, 0, "ray")["config"])
    page = " ".join((CHECKOUT / "docs" / "learning.md").read_text().replace("\\\n", "").split())
    settings = " ".join(f"{key}={value}" for key, value in row.settings.items())
    command = f"{row.algorithm} --env {row.env} --stop-reward {row.mark} --stop-steps {row.steps}"
    assert not settings or f"{command} --set {settings}" in page
