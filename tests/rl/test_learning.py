"""The commands of docs/learning.md reach their marks."""

import json
import re
import shlex

import pytest

from rl.cli import main
from tests.support.scripts import CHECKOUT


def documented_command(env):
    page = (CHECKOUT / "docs" / "learning.md").read_text().replace("\\\n", "")
    return shlex.split(re.search(rf"python -m rl (train PPO --env {env} .*)", page)[1])


@pytest.mark.timeout(300)
@pytest.mark.parametrize(
    ("env", "mark", "steps", "seed"),
    [
        ("CartPole-v1", 475, 120_000, 0),
        *[pytest.param("CartPole-v1", 475, 120_000, s, marks=pytest.mark.slow) for s in (1, 2)],
        *[pytest.param("Pendulum-v1", -250, 200_000, s, marks=pytest.mark.slow) for s in (0, 1, 2)],
    ],
)
def test_ppo_reaches_the_mark(env, mark, steps, seed, tmp_path):
    assert main([*documented_command(env), "--seed", str(seed), "--out", str(tmp_path)]) == 0
    last = json.loads((tmp_path / "results.jsonl").read_text().splitlines()[-1])
    assert last["episode_reward_mean"] >= mark
    assert last["timesteps_total"] <= steps
    assert last["episodes_total"] >= 100
    assert last["num_healthy_workers"] == 2
