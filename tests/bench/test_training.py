import json
from importlib.util import find_spec

import pytest

from bench.fresh import MeasurementError
from bench.training import cli, on_rl
from bench.training.rows import PPO_SETUPS


@pytest.fixture
def scripted(monkeypatch, capsys):
    """scripted(figure, *arguments) takes each figure from `figure(contender, workload, setup)`."""

    def run(figure, *arguments):
        def measure(self, contender, workload, setups, share_of_time=1):
            return [figure(contender, workload, setup) for setup in setups]

        monkeypatch.setattr(cli._Bench, "_measure", measure)
        monkeypatch.setattr(cli._Bench, "find", lambda self, c: self.versions.setdefault(c, "1"))
        return cli.main(arguments), capsys.readouterr()

    return run


def test_each_side_is_measured_at_its_fastest_setup(scripted):
    def figure(contender, workload, setup):
        fastest = {"rl": 800, "sb3": 200, "rllib": 200}[contender]
        return fastest if setup == PPO_SETUPS[contender][1] else 10

    status, printed = scripted(figure, "ppo", "ppo_rllib", "--json")
    assert status == 0
    assert [row["ratios"] for row in json.loads(printed.out)["rows"]] == [{"sb3": 4}, {"rllib": 4}]
    assert "short of 5x" in scripted(figure, "ppo_rllib")[1].out


def test_launch_is_the_median_of_five_seeds_and_a_miss_is_told(scripted):
    def figure(contender, workload, setup):
        if workload == "ppo":
            return 1
        seconds = (1 + setup["seed"]) * (1 if contender == "rl" else 4)
        return {"seconds": seconds, "reached": seconds != 20}

    report = json.loads(scripted(figure, "launch", "--json")[1].out)
    assert report["rows"][0]["results"]["rl"]["samples"] == [1, 2, 3, 4, 5]
    assert report["rows"][0]["ratios"] == {"sb3": 4}
    assert report["notes"] == ["sb3 missed the mark on seed 4; its whole run counts"]


def test_a_failed_row_loses_no_other(scripted):
    def figure(contender, workload, setup):
        if workload == "dqn":
            raise MeasurementError("it hung")
        return 1000 + setup["workers"] * 100

    status, printed = scripted(figure, "dqn", "rollout")
    assert status == 1
    assert "it hung" in printed.err
    assert "| rollout_2 | steps/s | 1,200 ±0% |" in printed.out


@pytest.mark.parametrize("arguments", [["pp"], ["--rounds", "0"], ["--rllib-python", "nowhere"]])
def test_bad_arguments_are_named(arguments, capsys):
    with pytest.raises(SystemExit):
        cli.main(arguments)
    assert arguments[-1] in capsys.readouterr().err.splitlines()[-1]


def test_ppo_makes_twenty_updates_for_256_steps(monkeypatch):
    rows = []
    monkeypatch.setattr(on_rl.PPOPolicy, "learn_on_batch", lambda _, b: rows.append(b.count) or {})
    with on_rl.ppo(workers=0, threads=1) as advance:
        assert advance() == 256
    assert rows == [256] * 20


@pytest.mark.slow
@pytest.mark.timeout(300)
def test_the_rates_run_for_real(capsys):
    assert cli.main(["ppo", "dqn", "rollout", "--rounds=1", "--seconds=0.1", "--json"]) == 0
    ppo, dqn, *rollouts = json.loads(capsys.readouterr().out)["rows"]
    contenders = ["rl", "sb3"] if find_spec("stable_baselines3") else ["rl"]
    assert list(ppo["results"]) == list(dqn["results"]) == contenders
    assert all(row["results"]["rl"]["median"] > 0 for row in (ppo, dqn, *rollouts))
