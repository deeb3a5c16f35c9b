"""Each way of sampling and of learning gives the same weights on both runtimes."""

import numpy as np
import pytest

import rl
from tests.rl.envs import toys
from tests.support.marks import slow
from tests.support.pickling import sent_by_value

FILTERED = {"observation_filter": "MeanStdFilter"}
CONTINUOUS = {
    "sample_batch_size": 10,
    "learning_starts": 50,
    "pure_exploration_steps": 50,
    "actor_hiddens": [16],
    "critic_hiddens": [16],
}
CASES = {
    "vector": (rl.PPOTrainer, "CartPole-v1", {"vector_env": True, **FILTERED}),
    "agents with memory": (rl.A2CTrainer, toys.Relay, {"model": {"use_lstm": True}, **FILTERED}),
    "masks": (
        rl.DQNTrainer,
        toys.Masked,
        {"learning_starts": 50, "env_wrappers": ["NormalizeReward"]},
    ),
    "policies": (
        rl.DQNTrainer,
        toys.Opposites,
        {"learning_starts": 50, "multiagent": toys.TWO_POLICIES},
    ),
    "nested": (
        rl.PPOTrainer,
        toys.Wish,
        {"env_config": dict(zip(("space", "wish"), toys.WISHES["nested"], strict=True))},
    ),
    "SAC": (rl.SACTrainer, "Pendulum-v1", CONTINUOUS),
    "TD3": (rl.TD3Trainer, "Pendulum-v1", {**CONTINUOUS, "parameter_noise": True}),
    "learners": (rl.PPOTrainer, "CartPole-v1", {"num_learners": 2, "num_sgd_iter": 2}),
}


@pytest.mark.parametrize("name", [name if name == "vector" else slow(name) for name in CASES])
def test_the_weights_are_the_same_on_miniray_and_ray(name, rl_on, both_runtimes):
    trainer_class, env, config = CASES[name]
    config, weights = {**config, "num_workers": 1, "seed": 0, "timesteps_per_iteration": 200}, []
    for runtime in ("miniray", "ray"):
        with rl_on(runtime) as api, sent_by_value(toys, api), trainer_class(config, env) as trainer:
            trainer.train()
            trainer.train()
            weights.append(trainer.get_weights())
    np.testing.assert_equal(*weights)
