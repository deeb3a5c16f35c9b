import re

import pytest

from tests.support.marks import slow
from tests.support.scripts import CHECKOUT, run_python

EXAMPLES = CHECKOUT / "examples"


def test_parameter_server_counts_up(runtime_name, tmp_path):
    script = EXAMPLES / "parameter_server.py"
    output = run_python(script, "--runtime", runtime_name, "--ticks", 3, cwd=tmp_path)
    assert [line for line in output.splitlines() if line.startswith("tick")] == [
        f"tick {tick}: ids {list(range(10))} values {[tick] * 10}" for tick in (1, 2, 3)
    ]


@pytest.fixture
def run_example(runtime_name, tmp_path, monkeypatch):
    monkeypatch.setenv("RL_RUNTIME", runtime_name)
    return lambda name: run_python(EXAMPLES / f"{name}.py", cwd=tmp_path)


@pytest.mark.parametrize(
    ("name", "untrained", "goal"),
    [
        slow("dqn_by_hand", 50, 150),
        pytest.param("custom_policy", 50, 150, marks=pytest.mark.slow_on_ray),
        pytest.param("new_algorithm", 0.1, 0.8, marks=pytest.mark.slow_on_ray),
    ],
)
def test_the_reward_rises_to_the_goal(run_example, name, untrained, goal):
    rewards = [float(reward) for reward in re.findall(r"reward (\S+)", run_example(name))]
    assert rewards[0] < untrained
    assert rewards[-1] >= goal


@pytest.mark.slow_on_ray
def test_both_kinds_of_sgd_find_the_true_weights(run_example):
    runs = re.findall(r"(\w+): distance .* (\S+) -> (\S+)", run_example("distributed_sgd"))
    assert [kind for kind, _, _ in runs] == ["synchronous", "asynchronous"]
    for _, before, after in runs:
        assert float(after) < 0.02 * float(before)


@pytest.mark.slow_on_ray
def test_the_curriculum_leads_to_the_full_task(run_example):
    rows = re.findall(r"length (\d+), reward (\S+)", run_example("curriculum"))
    assert list(dict.fromkeys(length for length, _ in rows)) == ["3", "6", "12", "24"]
    assert float(rows[0][1]) < 0.5
    assert float(rows[-1][1]) > 0.9


@pytest.mark.slow_on_ray
def test_self_play_finds_every_winning_move(run_example):
    found = re.findall(r"move in (\d+) of 9", run_example("self_play"))
    assert int(found[0]) < 9 == int(found[-1])
