"""Envs and policies small enough to reason about."""

import os
import sys

import gymnasium as gym
import numpy as np

import rl


class Counter(gym.Env):
    """Observes 0, 1, 2, ... and ends after `length` steps, plus one for each `vector_index`."""

    observation_space = gym.spaces.Box(0, np.inf, (1,))
    action_space = gym.spaces.Box(-1, 1, (1,))

    def __init__(self, config):
        self.config = config
        self.length = config.get("length", 5) + config.vector_index
        self.closed = False
        self.obs = np.zeros(1, np.float32)  # reused, as some envs do

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.obs[0] = 0
        return self.obs, {}

    def step(self, action):
        self.obs += 1
        ended = self.obs[0] == self.length
        truncate = self.config.get("truncate", False)
        reward = self.config.get("reward", 1.0)
        return self.obs, reward, ended and not truncate, ended and truncate, {"got": action[0]}

    def close(self):
        self.closed = True
        if folder := self.config.get("closed_in"):
            (folder / str(self.config.worker_index)).touch()


class Identity(gym.Env):
    """Ten steps, each paying 1 for the action that equals the observation."""

    def __init__(self):
        self.observation_space = gym.spaces.Discrete(3, start=-1)
        self.action_space = gym.spaces.Discrete(3, start=-1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.draw(), {}

    def draw(self):
        self.target = int(self.np_random.integers(-1, 2))
        return self.target

    def reward(self, action):
        return float(action == self.target)

    def step(self, action):
        self.steps += 1
        reward = self.reward(action)
        return self.draw(), reward, self.steps == 10, False, {}


class BoxIdentity(Identity):
    """The same over a square; the reward falls with the distance."""

    def __init__(self):
        self.observation_space = gym.spaces.Box(-1, 1, (2, 1), np.float64)
        self.action_space = gym.spaces.Box(-1, 1, (2, 1), np.float64)

    def draw(self):
        self.target = self.np_random.uniform(-1, 1, (2, 1))
        return self.target

    def reward(self, action):
        return 1 - np.abs(action - self.target).mean()


class Constant(rl.Policy):
    """Always plays its one weight, to which learning adds 1. It keeps what it learns from."""

    def __init__(self, observation_space, action_space, config):
        super().__init__(observation_space, action_space, config)
        self.weight = config.get("weight", 0.0)
        self.updates_received = 0
        self.learned = []

    def compute_actions(self, obs_batch, state_batches, **kwargs):
        rows = len(obs_batch)
        return [[self.weight]] * rows, [], {"worker": [self.config["worker_index"]] * rows}

    def learn_on_batch(self, batch):
        self.learned.append(batch)
        self.weight += 1
        return {"learner_stats": {"rows": batch.count}}

    def get_weights(self):
        return self.weight

    def set_weights(self, weights):
        self.weight = weights
        self.updates_received += 1


def pid_of(worker):
    return os.getpid()


def has_torch(worker):
    return "torch" in sys.modules


def flat(weights):
    return np.concatenate([array.ravel() for array in weights["default_policy"].values()])


def greedy_return(trainer, env, episodes=5):
    total = 0.0
    for seed in range(episodes):
        observation, ended = env.reset(seed=seed)[0], False
        while not ended:
            action = trainer.compute_action(observation, explore=False)
            observation, reward, terminated, truncated, _ = env.step(action)
            total, ended = total + reward, terminated or truncated
    return total / episodes


class Recorder(Constant):
    """A `Constant` that suits every optimizer and trainer. A row's TD error is 1e6 if `t` is 0."""

    epsilon = None

    def compute_gradients(self, batch):
        gradient = {"worker": self.config["worker_index"], "weight": self.weight}
        return gradient, {"learner_stats": {"rows": batch.count}}

    def apply_gradients(self, gradients):
        self.learned.append(gradients)
        self.weight += 1

    def learn_on_batch(self, batch):
        return {**super().learn_on_batch(batch), "td_error": np.where(batch["t"] == 0, -1e6, 0)}

    def set_epsilon(self, epsilon):
        self.epsilon = epsilon
