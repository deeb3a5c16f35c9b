"""From the command line, an algorithm trains, resumes, evaluates and exports."""

import json

import pytest
import torch

from rl.cli import main

SMALL = ["learning_starts=100", "timesteps_per_iteration=200", "sample_batch_size=20"]
RUNS = {
    "SAC": ("Pendulum-v1", 3, SMALL),
    "TD3": ("Pendulum-v1", 3, SMALL),
    "IMPALA": ("CartPole-v1", 4, ["timesteps_per_iteration=200"]),
    "APPO": ("Pendulum-v1", 3, ["timesteps_per_iteration=200", "num_learners=2"]),
}


@pytest.mark.slow_on_ray
@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[pytest.mark.slow] * (name in ("TD3", "APPO"))) for name in RUNS],
)
def test_it_trains_resumes_evaluates_and_exports(name, ray, tmp_path, capsys):
    (env, width, settings), folder, file = RUNS[name], str(tmp_path / "run"), tmp_path / "p.pt2"
    options = [word for setting in settings for word in ("--set", setting)]
    start = ["train", name.lower(), "--env", env, "--workers", "1", "--out", folder, *options]
    assert main([*start, "--runtime", ray.__name__, "--stop-steps", "400"]) == 0
    assert (
        main(["train", "--resume", folder, "--runtime", ray.__name__, "--stop-steps", "1600"]) == 0
    )
    *_, last = map(json.loads, (tmp_path / "run" / "results.jsonl").read_text().splitlines())
    assert last["timesteps_total"] >= 1600 and last["info"]["num_steps_trained"] > 0
    capsys.readouterr()
    assert main(["evaluate", folder, "--episodes", "1"]) == 0
    assert "mean" in capsys.readouterr().out.lower()
    assert main(["export", folder, "--out", str(file)]) == 0
    assert len(torch.export.load(file).module()(torch.zeros(5, width))) == 5
