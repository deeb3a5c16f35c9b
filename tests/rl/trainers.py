"""Small trainers of every algorithm, and batches for their policies."""

import numpy as np
import pytest
from gymnasium import spaces

import rl
from tests.rl.sights import CONTINUOUS, DISCRETE, SPACES, Sights
from tests.support.marks import slow

SMALL = {"seed": 0, "sample_batch_size": 8, "train_batch_size": 16, "min_iter_time_s": 0}
LOCAL, REMOTE = {"num_workers": 0}, {"num_workers": 1}
REPLAY = {"learning_starts": 16, "buffer_size": 256, "timesteps_per_iteration": 32}
NARROW = {"actor_hiddens": [16], "critic_hiddens": [16]}
TRAINERS = {
    "PPOTrainer": (DISCRETE, LOCAL),
    "A2CTrainer": (CONTINUOUS, {**LOCAL, "timesteps_per_iteration": 32}),
    "A3CTrainer": (DISCRETE, {**REMOTE, "optimizer": {"grads_per_step": 2}}),
    "DQNTrainer": (DISCRETE, {**LOCAL, **REPLAY}),
    "ApexTrainer": (DISCRETE, {**REMOTE, **REPLAY}),
    "DDPGTrainer": (CONTINUOUS, {**LOCAL, **REPLAY}),
    "ApexDDPGTrainer": (CONTINUOUS, {**REMOTE, **REPLAY}),
    "SACTrainer": (CONTINUOUS, {**LOCAL, **REPLAY, **NARROW}),
    "TD3Trainer": (CONTINUOUS, {**LOCAL, **REPLAY, **NARROW}),
    "ImpalaTrainer": (DISCRETE, {**REMOTE, "timesteps_per_iteration": 32}),
    "APPOTrainer": (CONTINUOUS, {**LOCAL, "timesteps_per_iteration": 32}),
}
ANY_TRAINER = pytest.mark.parametrize("name", TRAINERS)
# Where Ape-X and DDPG are both tried, CI can do without the two together.
MOST_IN_CI = pytest.mark.parametrize(
    "name", [slow(name) if name == "ApexDDPGTrainer" else name for name in TRAINERS]
)


def make(name, observations, actions=None, policy=None, **settings):
    usual_actions, config = TRAINERS[name]
    cls = getattr(rl, name)
    if policy:
        cls = cls.with_updates(default_policy=policy)
    env_config = {"observations": observations, "actions": actions or usual_actions}
    return cls({**SMALL, **config, **settings, "env_config": env_config}, env=Sights)


def train_until_it_has_learned(trainer):
    while not trainer.train()["info"]["num_steps_trained"]:
        pass


def stale_batch(cls, rows=20, observations=SPACES["box"], actions=None, **config):
    """A policy, and rows sampled before its weights moved away from them and from its targets."""
    env_config = {"observations": observations, "actions": actions or spaces.Discrete(2)}
    config = {"seed": 0, "train_batch_size": rows, **config}
    worker = rl.RolloutWorker(
        Sights, cls, batch_steps=rows, env_config=env_config, policy_config=config
    )
    policy, rng = worker.get_policy(), np.random.default_rng(config.get("seed", 0))

    def move():
        state = policy.get_state()
        for array in state["weights"].values():
            array += rng.normal(0, 0.3, array.shape) / np.sqrt(len(array))
        policy.set_state(state)

    move()
    batch = worker.sample()
    move()
    batch["rewards"], batch["weights"] = rng.normal(0, 1, rows), rng.uniform(0, 1, rows)
    return policy, batch
