"""Sweeps over settings and seeds."""

import csv
import json
import os
import shutil
import signal
import statistics
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import rl
from rl.cli import main
from rl.experiment._sweep import is_sweep, rounds
from rl.experiment._sweep.outcome import outcome_of
from rl.experiment._sweep.record import Record
from rl.experiment.launch import experiments_of
from rl.experiment.spec import parse, read_experiment
from tests.rl.runs import QUICK, weights

# It learns nothing, and so starts without torch. Its score is `level` plus a tenth of its seed.
LEVEL_FILE = """
import os, time
import gymnasium, numpy, rl

class Still(rl.Policy):
    def __init__(self, observation_space, action_space, config):
        super().__init__(observation_space, action_space, config)

    def compute_actions(self, obs_batch, *args, **kwargs):
        return numpy.zeros(len(obs_batch), int), [], {}

    def learn_on_batch(self, batch):
        return {}

    def get_weights(self):
        return {}

    def set_weights(self, weights):
        pass

def score(trainer, result):
    config = trainer.config
    if config["level"] == "crash":
        os._exit(1)
    while trainer.iteration == 2 and os.path.exists(config["gate"].format(**config)):
        time.sleep(0.02)
    result["episode_reward_mean"] = config["level"] + (config["seed"] or 0) / 10
    result["at"] = time.time()

settings = {"level": 0, "label": None, "gate": "", "num_workers": 0}
settings |= {"sample_batch_size": 10, "train_batch_size": 10}
Level = rl.build_trainer("Level", Still, settings, after_train_result=score)
"""


@pytest.fixture(autouse=True)
def level_file(in_scratch):
    Path("level.py").write_text(LEVEL_FILE)


@pytest.fixture
def own_miniray(rl_on):
    with rl_on("miniray") as api:
        yield api


def sweep(config, iterations=2, **options):
    stop = {"iterations": iterations}
    return rl.sweep("level.py:Level", config, env="CartPole-v1", stop=stop, out="s", **options)


def settings(config, **keys):
    experiment = parse({"config": config, "stop": {"steps": 1}, **keys})
    rounds.count_trials(experiment)
    return [setting.experiment.config for setting in rounds.settings_of(experiment)]


def summary():
    with open("s/summary.csv", newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_a_grid_may_stand_anywhere_and_hold_another():
    inner = {"b": rl.grid_search([1, 2])}
    config = {"sizes": [8, rl.grid_search([4, 5])], "a": rl.grid_search([inner, None])}
    expected = [{"sizes": [8, size], "a": a} for size in (4, 5) for a in ({"b": 1}, {"b": 2}, None)]
    assert settings(config) == expected


def test_samples_follow_their_distributions_and_the_seed():
    config = {"u": rl.uniform(-1, 3), "log": rl.loguniform(1e-6, 1e-2), "c": rl.choice(["a", "b"])}
    drawn = settings(config, num_samples=400)
    assert statistics.mean(each["u"] for each in drawn) == pytest.approx(1, abs=0.2)
    assert statistics.mean(np.log10(each["log"]) for each in drawn) == pytest.approx(-4, abs=0.2)
    assert [each["c"] for each in drawn].count("a") == pytest.approx(200, abs=30)
    assert settings(config) == drawn[:1]
    assert settings(config | {"seed": 1})[0]["u"] != drawn[0]["u"]


def test_a_whole_config_may_be_a_grid():
    config = rl.grid_search([{"a": 1}, {"b": 2}])
    assert settings(config, env="E") == [{"a": 1, "env": "E"}, {"b": 2, "env": "E"}]


def test_flags_replace_a_files_search_and_seeds():
    Path("a.yaml").write_text("{seeds: [0, 1], config: {lr: {grid_search: [1, 2]}}}")
    flags = {"lr": rl.uniform(0, 1), "seed": 7}
    [experiment] = experiments_of(parse({"config": flags}), Path("a.yaml")).values()
    assert (experiment.config, experiment.sweep) == (flags, {})


def test_an_envs_own_data_does_not_make_a_run_a_sweep():
    document = {"config": {"env_config": {"start": {"uniform": [0, 1]}}}}
    assert not is_sweep({"": parse(document)})
    assert is_sweep({"": parse(document | {"num_samples": 1})})


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("config: {lr: {grid_search: []}}", "lr: grid_search takes a list"),
        ("config: {lr: {grid_search: 0.1}}", "lr: grid_search takes a list"),
        ("config: {lr: {grid_search: [1], choice: [2]}}", "other keys beside"),
        ("config: {lr: {loguniform: [0, 1]}}", "both above 0"),
        ("config: {lr: {uniform: [2, 1]}}", "[low, high]"),
        ("config: {lr: {choice: [{grid_search: [1, 2]}]}}", "inside a choice"),
        ("config: {gama: {grid_search: [1, 2]}}", "did you mean 'gamma'"),
        ("config: {lr: {grid_search: [-1, -2]}}", "lr must be"),
        ("{seeds: [0, 1], config: {seed: {choice: [1]}}}", "varied twice"),
        ("seeds: [1, 1]", "different numbers"),
        ("seeds: 3", "such as [0, 1, 2]"),
        ("{seeds: [0, 1], num_samples: 1e9}", "more than 10,000 trials"),
        ("{seeds: [0], stop: {}}", "needs a limit"),
        ("{halvings: 1, stop: {reward: 9}}", "halvings needs a limit"),
        ("cpus_per_trial: 999", "no node has more"),
    ],
)
def test_a_bad_sweep_is_one_line_and_leaves_nothing(text, words, capsys):
    Path("a.yaml").write_text(text)
    limit = [] if "stop" in text else ["--iterations", "1"]
    assert main(["train", "PPO", "--env", "CartPole-v1", "--config", "a.yaml", *limit]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert words in line
    assert not Path("runs").exists()


def test_settings_are_ranked_and_a_failed_trial_stops_no_other(own_miniray, capsys):
    done = sweep({"level": rl.grid_search([1, "crash", 2, "text"])}, seeds=range(2))
    assert [(row["level"], row["trials"]) for row in summary()] == [
        ("2", "2 finished"),
        ("1", "2 finished"),
        ("crash", "2 failed"),
        ("text", "2 failed"),
    ]
    figures = [done.table[0][key] for key in ("mean", "std", "min", "max", "steps")]
    assert figures == pytest.approx([2.05, 0.005**0.5, 2, 2.1, 20])
    assert (done.best.settings, done.best.seed, done.best.score) == ({"level": 2}, 1, 2.1)
    assert done.best.best_checkpoint.is_relative_to("s/006-level=2-seed=1")
    assert done.trials[-1].error.startswith("TypeError")
    assert "in score" in (done.trials[-1].folder / "error.txt").read_text()
    assert str(done) in capsys.readouterr().out
    assert sweep(None, resume=True, mode="min").best.score == 1


def test_a_resumed_sweep_gives_each_trial_the_same_settings_and_limits(own_miniray):
    config = {"level": rl.grid_search([1, 2]), "label": {0: (1, 2)}}
    options = {"env": "CartPole-v1", "stop": {"steps": 10, "reward": 9}, "out": "s"}
    rl.sweep("level.py:Level", config, **options)
    shutil.rmtree("s/002-level=2")
    done = rl.sweep(stop={"iterations": 2}, out="s", resume=True, trust_code=True)
    for trial in done.trials:
        ran = read_experiment(trial.folder / "config.json")
        assert (len(trial.results), ran.config["label"]) == (2, {0: (1, 2)})
        assert ran.stop == {"episode_reward_mean": 9, "training_iteration": 2}
    Path("s/sweep.json").unlink()
    with pytest.raises(rl.ConfigError, match="in the way"):
        rl.sweep("level.py:Level", config, **options)


def test_of_settings_that_reach_the_reward_limit_the_quickest_is_first():
    experiment = parse({"config": {"std": rl.grid_search([1, 2, 3])}, "stop": {"reward": 10}})
    record = Record(Path(), {"": experiment})
    ends = (12, 400), (9, 100), (10, 200)
    for setting, (reward, steps) in zip(rounds.settings_of(experiment), ends, strict=True):
        [entry] = record.add("", setting)
        result = {"episode_reward_mean": reward, "timesteps_total": steps, "episodes_total": 10}
        Path(entry.folder).mkdir()
        Path(entry.folder, "results.jsonl").write_text(
            json.dumps(result | {"training_iteration": 1})
        )
    assert [row["config.std"] for row in outcome_of(record).table] == [3, 1, 2]


def test_users_text_stays_text(own_miniray):
    labels = ["=1+1", 'a,"b"\nc', "../é/[red]", -3]
    done = sweep({"label": rl.grid_search(labels)}, 1)
    assert [row["label"] for row in summary()] == ["'=1+1", *labels[1:3], "-3"]
    assert [trial.folder.parent for trial in done.trials] == [Path("s")] * 4
    assert len(str(done).splitlines()) == 5


def test_trials_stay_within_the_cpus(own_miniray):
    cpus = own_miniray.cluster_resources()["CPU"]
    done = sweep({"min_iter_time_s": 0.1}, seeds=[0, 1], cpus_per_trial=cpus)
    first, second = ([result["at"] for result in trial.results] for trial in done.trials)
    assert first[-1] < second[0]


def test_halvings_stop_the_worse_settings(own_miniray):
    done = sweep({"level": rl.grid_search([2, 4, 1, 3])}, 8, halvings=2)
    outcome = [(row["level"], row["steps"], row["trials"]) for row in done.table]
    stopped = [(3, 40, "1 stopped"), (2, 20, "1 stopped"), (1, 20, "1 stopped")]
    assert outcome == [(4, 80, "1 finished"), *stopped]
    longer = sweep(None, 9, resume=True)
    assert [len(trial.results) for trial in longer.trials] == [2, 9, 2, 4]
    with pytest.raises(rl.ConfigError, match=r"cannot change config\.level"):
        sweep({"level": rl.grid_search([2, 4])}, resume=True)


@pytest.mark.slow
def test_optuna_closes_in_on_the_best(own_miniray):
    pytest.importorskip("optuna")
    config = {"level": rl.uniform(0, 1), "label": rl.choice([[1], [2]])}
    done = sweep(config, 1, search="optuna", num_samples=24)
    assert statistics.median(trial.score for trial in done.trials[12:]) > 0.75


@pytest.mark.slow_on_ray
def test_a_trial_learns_what_a_run_of_its_config_does(rl_on, runtime_name):
    rl.register_env("mine", lambda config: __import__("gymnasium").make("CartPole-v1"))
    options = {"config": QUICK | {"num_workers": 1}, "env": "mine", "stop": {"iterations": 2}}
    with rl_on(runtime_name):
        [trial] = rl.sweep("PPO", **options).trials
        alone = rl.run("PPO", **options)
        assert np.array_equal(weights(trial.last_checkpoint), weights(alone.last_checkpoint))


@pytest.mark.slow_on_ray
@pytest.mark.parametrize(
    "number", [signal.SIGKILL, pytest.param(signal.SIGINT, marks=pytest.mark.slow)]
)
def test_a_sweep_that_is_ended_half_way_resumes(runtime_name, number, eventually):
    Path("gate2").touch()
    Path("a.yaml").write_text(
        "algorithm: level.py:Level\nenv: CartPole-v1\nstop: {iterations: 3}\n"
        "checkpoint: {every: 1}\n"
        f"config: {{level: {{grid_search: [1, 2]}}, gate: '{Path.cwd()}/gate{{level}}'}}"
    )
    command = [sys.executable, "-m", "rl", "train", "--runtime", runtime_name]

    def statuses():
        record = json.loads(Path("s/sweep.json").read_text())
        return [trial["status"] for trial in record["trials"]]

    def results():
        return [path.read_text().splitlines() for path in sorted(Path("s").glob("*/results.jsonl"))]

    options = ["--config", "a.yaml", "--seeds", "0,1,2", "--out", "s"]
    with subprocess.Popen([*command, *options], start_new_session=True) as process:
        try:
            eventually(lambda: any(Path("s").glob("004*/checkpoint_1")), 150)
            eventually(lambda: statuses()[:3] == ["finished"] * 3, 60)
            os.killpg(process.pid, number)
            Path("gate2").unlink()
            assert process.wait(60) == (130 if number == signal.SIGINT else -number)
        finally:
            process.kill()
    before = results()
    assert main(["train", "--resume", "s"]) == 2  # it names level.py
    subprocess.run([*command, "--resume", "s", "--trust-code"], check=True, timeout=150)
    assert statuses() == ["finished"] * 6
    assert (results()[:3], results()[3][0]) == (before[:3], before[3][0])
    numbers = [[json.loads(line)["training_iteration"] for line in lines] for lines in results()]
    assert numbers == [[1, 2, 3]] * 6
