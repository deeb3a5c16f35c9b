"""`rl.run`, and what a run's folder says of it."""

import json
import os
import pty
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import rl
from rl import checkpoints
from rl.cli import main
from rl.experiment.spec import read_experiment
from tests.rl.runs import QUICK, weights
from tests.rl.toys import Identity, flat

TRAINER_FILE = """
import rl

class Mine(rl.PPOTrainer):
    def train(self):
        return super().train() | {"mine": True}
"""

pytestmark = pytest.mark.usefixtures("in_scratch")


def run(iterations, algorithm="PPO", env="CartPole-v1", out="run", config=None, **options):
    stop = {"iterations": iterations}
    return rl.run(algorithm, QUICK | (config or {}), env=env, stop=stop, out=out, **options)


def train(arguments):
    return main(["train", *arguments.split()])


def read(name):
    return json.loads(Path("run", name).read_text())


def iterations(ran):
    return [result["training_iteration"] for result in ran.results]


def scoring(scores):
    """Settings under which the iterations have these scores."""

    def on_train_result(info):
        info["result"]["score"] = scores[info["result"]["training_iteration"] - 1]

    return {"callbacks": {"on_train_result": on_train_result}}


def test_a_script_gets_the_same_run_as_the_command(capsys):
    ran = run(2, rl.PPOTrainer, progress=False)
    assert capsys.readouterr().out == ""
    assert (iterations(ran), ran.last_checkpoint) == ([1, 2], Path("run/checkpoint_2/checkpoint-2"))
    assert train("--config run/config.json --out again") == 0
    assert np.array_equal(weights("again"), weights(ran.last_checkpoint))


def test_runs_with_no_folder_get_one_each():
    assert len({run(1, out=None).folder for _ in range(3)}) == 3


def test_the_best_iteration_is_kept_beside_the_last_ones():
    options = {"config": scoring([5, 1, 7, None, 7, 2, 0.5]), "checkpoint": {"every": 2, "keep": 2}}
    first = run(4, metric="score", mode="min", resume=True, **options)
    assert first.best_checkpoint == Path("run/best/checkpoint_2/checkpoint-2")
    assert run(6, resume=True, **options).best_checkpoint == first.best_checkpoint
    assert run(7, resume=True, **options).best_checkpoint.name == "checkpoint-7"
    kept = sorted(str(path) for path in Path("run").rglob("checkpoint_*"))
    assert kept == ["run/best/checkpoint_7", "run/checkpoint_6", "run/checkpoint_7"]


def test_the_best_holds_the_weights_of_its_own_iteration():
    best = run(4, config=scoring([1, 9, 2, 9]), metric="score").best_checkpoint
    with rl.PPOTrainer(QUICK, "CartPole-v1") as then, rl.PPOTrainer(QUICK, "CartPole-v1") as kept:
        then.train(), then.train()
        kept.restore(best)
        assert np.array_equal(flat(kept.get_weights()), flat(then.get_weights()))


def test_the_best_is_chosen_again_under_a_new_metric():
    config, keep = scoring([1, 3, 2]), {"every": 1}
    run(3, config=config, checkpoint=keep, metric="training_iteration")
    ran = run(3, config=config, metric="score", resume=True)
    assert ran.best_checkpoint == Path("run/best/checkpoint_2/checkpoint-2")
    assert [path.name for path in Path("run/best").iterdir()] == ["checkpoint_2"]


def test_the_best_outlives_the_iterations_that_a_resume_repeats():
    run(3, config=scoring([1, 2, 9]), checkpoint={"every": 1}, metric="score")
    shutil.rmtree("run/checkpoint_3")
    ran = run(4, config=scoring([1, 2, 3, 4]), resume=True)
    assert ran.best_checkpoint.name == "checkpoint-3"
    assert read("best/checkpoint_3/result.json")["score"] == 9


def test_checkpoints_that_a_user_keeps_under_best_are_left_alone():
    run(1, out="run/best")
    with pytest.raises(rl.ConfigError, match="in the way"):
        run(1)
    assert iterations(run(1, out="fork", checkpoint={"from": "run/best"})) == [1]
    run(2, out="other", config=scoring([1, 2, 3]), metric="score")
    shutil.copytree("run/best/checkpoint_1", "other/best/checkpoint_1")
    run(3, out="other", config=scoring([1, 2, 3]), resume=True)
    assert sorted(os.listdir("other/best")) == ["checkpoint_1", "checkpoint_3"]


def test_a_trainer_with_a_format_of_its_own_resumes():
    class Counter(rl.Trainer):
        def _init(self, config, env_creator):
            self.count = 0

        def _train(self):
            self.count += 1
            return {"a/count": self.count, "timesteps_this_iter": 10}

        def save(self, checkpoint_dir):
            path = Path(checkpoint_dir, f"checkpoint_{self.iteration}/checkpoint-{self.iteration}")
            path.parent.mkdir()
            path.write_text(str(self.count))
            return str(path)

        def restore(self, checkpoint_path):
            self.count = int(Path(checkpoint_path).read_text())

    options = {"env": "CartPole-v1", "out": "run", "metric": "a/count", "resume": True}
    rl.run(Counter, stop={"steps": 20}, **options)
    ran = rl.run(Counter, stop={"steps": 30}, **options)
    assert (iterations(ran), ran.best_checkpoint.read_text()) == ([1, 2, 3], "3")


def test_an_adapted_kl_coeff_can_be_put_back_to_its_first_value():
    def weight(ran):
        with rl.load_trainer(ran.last_checkpoint) as trainer:
            return trainer.get_policy().kl_coeff

    config = {"kl_coeff": 0.2, "kl_target": 9}  # so it is halved at each iteration
    run(1, config=config)
    assert weight(run(2, config=config, resume=True)) == pytest.approx(0.05)
    again = rl.run(config={"kl_coeff": 0.2}, stop={"iterations": 3}, out="run", resume=True)
    assert weight(again) == pytest.approx(0.1)
    assert [change["to"] for change in read("changes.json")] == [{"kl_coeff": 0.2}]


def test_a_runs_config_reads_back_with_its_tuples_and_keys():
    data = {"goal": (1, [2, (3,)]), "table": {0: {True: ()}, (1, 2): 3, "4": 5}}
    run(1, env=lambda _: Identity(), config={"env_config": data})
    assert read("config.json")["config"]["env_config"]["goal"] == [1, [2, [3]]]
    assert read_experiment(Path("run/config.json")).config["env_config"] == data


def test_a_metric_that_no_result_has_is_reported():
    with pytest.warns(UserWarning, match="did you mean 'episode_len_mean'"):
        ran = run(1, metric="episode_length_mean")
    assert ran.best_checkpoint == ran.last_checkpoint


def test_a_local_class_and_a_lambda_resume_from_python_alone(capsys):
    class Local(rl.PPOTrainer):
        def train(self):
            return super().train() | {"mine": True}

    run(1, Local, lambda _: Identity())
    assert train("--resume run --iterations 2 --trust-code") == 2
    assert "pass it again from Python" in capsys.readouterr().err
    ran = run(2, Local, lambda _: Identity(), resume=True)
    assert [result["mine"] for result in ran.results] == [True, True]


def test_a_trainer_without_workers_runs_and_says_that_it_is_not_saved(capsys):
    class Counting(rl.Trainer):
        def _init(self, config, env_creator):
            pass

        def _train(self):
            return {"episode_reward_mean": self.iteration, "timesteps_this_iter": 5}

    ran = rl.run(Counting, env="CartPole-v1", stop={"reward": 2})
    assert (iterations(ran), ran.last_checkpoint) == ([1, 2, 3], None)
    assert "nothing is saved" in capsys.readouterr().out


def test_what_a_subclass_saves_beside_a_checkpoint_is_in_the_best_too():
    class Noting(rl.PPOTrainer):
        def save(self, folder, **options):
            path = super().save(folder, **options)
            Path(path).with_name("note").write_text(str(self.iteration))
            return path

    ran = run(2, Noting, config=scoring([2, 1]), metric="score")
    assert ran.best_checkpoint.with_name("note").read_text() == "1"


def test_the_command_takes_a_trainer_from_a_file(capsys):
    Path("mine.py").write_text(TRAINER_FILE)
    assert train("mine.py:Mine --env CartPole-v1 --workers 0 --iterations 1 --out run") == 0
    for command in ("--resume run --iterations 2", "--from run --iterations 1 --out fork"):
        assert train(command) == 2
        assert "mine.py:Mine; if you trust" in capsys.readouterr().err
        assert train(f"{command} --trust-code") == 0
    lines = [line for path in Path().glob("*/results.jsonl") for line in path.open()]
    assert [json.loads(line)["mine"] for line in lines] == [True] * 3
    assert train("mine.py:rl --env CartPole-v1") == 2
    assert "not a subclass of rl.Trainer" in capsys.readouterr().err


def test_a_fork_is_a_new_run_with_the_checkpoints_agent():
    parent = run(2, checkpoint={"every": 1})
    assert train("--from run/checkpoint_1 --out fork --iterations 1 --set lr=0") == 0
    assert np.array_equal(weights("fork"), weights("run/checkpoint_1"))
    forked = json.loads(Path("fork/config.json").read_text())
    assert forked["checkpoint"]["from"] == str(Path("run/checkpoint_1/checkpoint-1").resolve())
    assert checkpoints.describe("fork").timesteps_total == 64
    assert checkpoints.latest("run") == parent.last_checkpoint


def test_a_changed_setting_is_recorded_and_outlives_a_resume_that_saved_nothing():
    run(1)
    assert train("--resume run --set lr=1e-5 kl_coeff=3 --env CartPole-v0") == 0
    assert train("--resume run --iterations 2") == 0
    assert checkpoints.describe("run").config["lr"] == read("config.json")["config"]["lr"] == 1e-5
    assert rl.run(out="run", resume=True).results[-1]["info"]["learner"]["cur_kl_coeff"] == 3
    assert read("changes.json") == [
        {
            "after_iteration": 1,
            "from": {"env": "CartPole-v1", "lr": 3e-3, "kl_coeff": 0.2},
            "to": {"env": "CartPole-v0", "lr": 1e-5, "kl_coeff": 3},
        }
    ]


def test_an_edit_of_the_runs_config_is_not_passed_over_in_silence(capsys):
    run(1)
    edited = read("config.json")
    edited["config"]["lr"] = 0.5
    Path("run/config.json").write_text(json.dumps(edited))
    assert train("--resume run --iterations 2") == 0
    assert "differ in lr" in capsys.readouterr().out
    assert read("config.json")["config"]["lr"] == 3e-3


def test_no_result_is_lost():
    before = run(3, checkpoint={"every": 1}).results
    results = Path("run/results.jsonl")
    results.write_text(results.read_text().rstrip())
    assert run(4, resume=True).results[:3] == before
    shutil.rmtree("run/checkpoint_4"), shutil.rmtree("run/checkpoint_3")
    assert iterations(run(3, resume=True)) == [1, 2, 3]
    aside = [json.loads(line) for line in Path("run/superseded.jsonl").read_text().splitlines()]
    assert (len(aside), aside[0]) == (2, before[2])


def test_a_log_shows_each_evaluation(capsys):
    run(3, config={"evaluation_interval": 1, "evaluation_num_episodes": 1})
    assert capsys.readouterr().out.count("  evaluation ") == 3


def test_ctrl_c_saves_and_then_reaches_the_script():
    config = {"callbacks": {"on_train_result": lambda _: signal.raise_signal(signal.SIGINT)}}
    with pytest.raises(KeyboardInterrupt):
        run(9, config=config)
    assert checkpoints.describe("run").iteration == 1


@pytest.fixture
def on_hangup():
    """on_hangup(handler) sets what SIGHUP does, until the test ends."""
    before = signal.getsignal(signal.SIGHUP)
    yield lambda handler: signal.signal(signal.SIGHUP, handler)
    signal.signal(signal.SIGHUP, before)


def test_a_hangup_is_ignored_under_nohup(on_hangup):
    config = {"callbacks": {"on_train_result": lambda _: signal.raise_signal(signal.SIGHUP)}}
    on_hangup(signal.SIG_IGN)
    assert iterations(run(2, config=config)) == [1, 2]


@pytest.mark.slow
def test_a_run_whose_terminal_closes_is_saved(eventually, on_hangup):
    on_hangup(signal.SIG_DFL)  # the tests themselves may run under `nohup`
    ours, theirs = pty.openpty()
    command = f"{sys.executable} -m rl train PPO --env CartPole-v1 --workers 1 --out run".split()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    with subprocess.Popen(command, env=os.environ | {"TERM": "xterm"}, **streams) as process:
        try:
            os.close(theirs)
            results = Path("run/results.jsonl")
            eventually(lambda: results.exists() and results.stat().st_size, 90)
            os.close(ours)
            process.send_signal(signal.SIGHUP)
            assert process.wait(60) == 129
        finally:
            process.kill()
    assert checkpoints.describe("run").iteration == len(results.read_text().splitlines())


@pytest.mark.slow
def test_a_notebook_gets_one_display_that_is_updated():
    manager = pytest.importorskip("jupyter_client.manager")
    kernel, client = manager.start_new_kernel()
    messages = []
    try:
        cell = f"import rl; rl.run('PPO', {QUICK}, env='CartPole-v1', stop={{'iterations': 3}})"
        reply = client.execute_interactive(cell, output_hook=messages.append, timeout=120)
    finally:
        client.stop_channels()
        kernel.shutdown_kernel(now=True)
    assert reply["content"]["status"] == "ok", reply["content"]
    shown = [each for each in messages if each["msg_type"].endswith("display_data")]
    assert [each["msg_type"] for each in shown].count("display_data") == 1
    assert "of 3" in shown[-1]["content"]["data"]["text/html"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"config": {"lr": rl.grid_search([1, 2])}}, "call rl.sweep"),
        ({"out": None, "resume": True}, "the folder as out"),
        ({"checkpoint": {"kep": 2}}, "did you mean 'keep'"),
        ({"algorithm": int}, "not a subclass of rl.Trainer"),
        ({"algorithm": object()}, "a name or a trainer class"),
        ({"env": None}, "env is required"),
        ({"env": object()}, "an env class or a function"),
        ({"mode": "lowest"}, "mode must be"),
    ],
)
def test_bad_input_is_refused_and_leaves_nothing(options, words):
    with pytest.raises(rl.ConfigError, match=words):
        run(1, **options)
    assert list(Path().iterdir()) == []
