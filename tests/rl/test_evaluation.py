"""Greedy episodes, on request and at intervals."""

import random
import threading

import numpy as np
import pytest

import rl
from tests.rl import toys
from tests.rl.sights import SPACES
from tests.rl.trainers import MOST_IN_CI, make

pytestmark = pytest.mark.usefixtures("on_miniray")

Plain = rl.build_trainer("Plain", toys.Constant, {"num_workers": 0, "sample_batch_size": 10})


class Noisy(toys.BoxIdentity):
    """Draws from every process-wide generator."""

    def draw(self):
        import torch

        noise = random.random() + np.random.rand() + torch.rand(1).item()
        self.target = super().draw() * noise / 3
        return self.target


@pytest.mark.parametrize("name", ["PPOTrainer", "DDPGTrainer"])
def test_it_leaves_training_as_it_was(name):
    def train(**settings):
        config = {"num_workers": 0, "seed": 0, "observation_filter": "MeanStdFilter", **settings}
        config |= {"train_batch_size": 32, "timesteps_per_iteration": 32, "sample_batch_size": 8}
        config |= {"learning_starts": 16} if name == "DDPGTrainer" else {}
        with getattr(rl, name)(config, Noisy) as trainer:
            results = [trainer.train() for _ in range(3)]
            figures = [(each["episodes_total"], each["timesteps_total"]) for each in results]
            return toys.flat(trainer.get_weights()).tobytes(), figures

    assert train(evaluation_interval=1, evaluation_num_episodes=2) == train()


@pytest.mark.parametrize("envs", [1, 3])
def test_the_count_is_exact_and_the_config_is_its_own(envs):
    started = []
    overrides = {
        "env_config": {"reward": 2.0},
        "num_envs_per_worker": envs,
        "callbacks": {"on_episode_start": started.append},
    }
    with Plain({"evaluation_config": overrides, "env_config": {"length": 4}}, toys.Counter) as t:
        assert t.train()["episode_reward_mean"] == 4
        figures = t.evaluate(7)
        assert figures["episodes_this_iter"] == len(started) == 7
        lengths = [4 + episode % envs for episode in range(7)]
        assert figures["episode_reward_mean"] == pytest.approx(2 * np.mean(lengths))
        assert t.evaluate()["episodes_this_iter"] == 10
        env = t.evaluation_workers.local_worker().env
    assert env.closed


def test_it_comes_when_due_with_the_latest_weights_and_before_the_callback():
    events = []

    def before(trainer):
        policy = trainer.evaluation_workers.local_worker().get_policy()
        events.append((type(policy), policy.weight, policy.epsilon))

    cls = Plain.with_updates(get_policy_class=lambda _: toys.Recorder, before_evaluate_fn=before)
    callbacks = {"on_train_result": lambda info: events.append("evaluation" in info["result"])}
    with cls({"evaluation_interval": 2, "callbacks": callbacks}, toys.Counter) as trainer:
        for _ in range(4):
            trainer.train()
        assert trainer.get_policy().epsilon is None
    assert events == [False, (toys.Recorder, 2, 0), True, False, (toys.Recorder, 4, 0), True]


@MOST_IN_CI
def test_every_trainer_evaluates_what_compute_action_does(name):
    steps = []

    def note(info):
        episode = info["episode"]
        if episode.length:
            steps.append((episode.user_data["seen"], episode.last_action_for()))
        episode.user_data["seen"] = episode.last_observation_for()

    def count(info):
        info["episode"].custom_metrics["steps"] = info["episode"].length

    with make(
        name,
        SPACES["box"],
        observation_filter="MeanStdFilter",
        callbacks={"on_episode_end": count},
        evaluation_interval=1,
        evaluation_num_episodes=3,
        evaluation_config={"callbacks": {"on_episode_start": note, "on_episode_step": note}},
    ) as trainer:
        result = trainer.train()
        assert len(steps) == 3 * result["evaluation"]["episode_len_mean"]
        for observation, action in steps:
            np.testing.assert_array_equal(trainer.compute_action(observation, False), action)
        assert result["evaluation"]["custom_metrics"]["steps_mean"] == len(steps) / 3
        assert trainer.evaluate() == result["evaluation"]
        while not result["episodes_total"]:
            result = trainer.train()
        assert result["custom_metrics"]["steps_mean"] == result["episode_len_mean"]


class Stuck(toys.Counter):
    def step(self, action):
        threading.Event().wait()


@pytest.mark.parametrize("env", [toys.Counter, Stuck])
def test_an_episode_that_never_ends_is_reported(env):
    overrides = {"env": env, "env_config": {"length": -1}, "sample_timeout_s": 0.05}
    with (
        Plain({"evaluation_config": overrides}, toys.Counter) as trainer,
        pytest.raises(TimeoutError, match="set a horizon"),
    ):
        trainer.evaluate()


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"horizn": 3}, "in evaluation_config: .*'horizon'"),
        ({"num_workers": 2}, "cannot set 'num_workers'"),
        ({"observation_filter": "MeanStdFilter"}, "cannot set 'observation_filter'"),
        ({"env": "Nowhere-v0"}, "Nowhere-v0"),
    ],
)
def test_a_bad_config_fails_at_once(overrides, message):
    with pytest.raises(rl.ConfigError, match=message):
        Plain({"evaluation_interval": 100, "evaluation_config": overrides}, toys.Counter)
