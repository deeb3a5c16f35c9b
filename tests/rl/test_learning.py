"""The tuned configs reach their marks."""

import json

import pytest

from rl.cli import main
from tests.support.marks import slow


@pytest.mark.timeout(300)
@pytest.mark.parametrize(
    ("name", "mark", "steps", "seed"),
    [
        ("ppo-cartpole", 475, 120_000, 0),
        *[slow("ppo-cartpole", 475, 120_000, s) for s in (1, 2)],
        *[slow("ppo-pendulum", -250, 200_000, s) for s in (0, 1, 2)],
    ],
)
def test_ppo_reaches_the_mark(name, mark, steps, seed, tmp_path):
    assert main(["train", "--config", name, "--seed", str(seed), "--out", str(tmp_path)]) == 0
    last = json.loads((tmp_path / "results.jsonl").read_text().splitlines()[-1])
    assert last["episode_reward_mean"] >= mark
    assert last["timesteps_total"] <= steps
    assert last["episodes_total"] >= 100
    assert last["num_healthy_workers"] == 2
