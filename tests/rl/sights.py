"""Envs with structured and image observations, and a user's own policy."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

import rl

IMAGE = spaces.Box(0, 255, (8, 10, 3), np.uint8)
SPACES = {
    "box": spaces.Box(-1, 1, (3,)),
    "image": IMAGE,
    "channels_first": spaces.Box(0, 1, (2, 9, 8)),
    "tuple": spaces.Tuple([spaces.Discrete(3, start=1), spaces.Box(-1, 1, (2,), np.float64)]),
    "dict": spaces.Dict(
        camera=IMAGE,
        arm=spaces.Tuple([spaces.MultiDiscrete([2, 3]), spaces.MultiBinary(2)]),
        speed=spaces.Box(-1, 1, ()),
    ),
}
DISCRETE, CONTINUOUS = spaces.Discrete(2), spaces.Box(-1, 1, (1,))


class Sights(gym.Env):
    """Shows one of two observations, and pays 1 for the action that names it."""

    def __init__(self, config):
        self.observation_space = config["observations"]
        self.action_space = config.get("actions", DISCRETE)
        self.observation_space.seed(1)
        self.sights = [self.observation_space.sample() for _ in range(2)]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.draw(), {}

    def draw(self):
        self.shown = int(self.np_random.integers(2))
        return self.sights[self.shown]

    def step(self, action):
        self.steps += 1
        reward = float(np.all(action > 0) == self.shown)
        return self.draw(), reward, self.steps == 5, False, {}


class Tally(rl.Policy):
    """Plays at random. Its one weight counts its updates."""

    updates = 0

    def compute_actions(self, obs_batch, state_batches=None, **kwargs):
        return [self.action_space.sample() for _ in obs_batch], [], {}

    def compute_gradients(self, batch):
        return 1, {"learner_stats": {"loss": 0.5}, "td_error": np.ones(batch.count)}

    def apply_gradients(self, gradients):
        self.updates += gradients

    def get_weights(self):
        return self.updates

    def set_weights(self, weights):
        self.updates = weights
