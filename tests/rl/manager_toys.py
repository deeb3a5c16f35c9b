"""Models and envs whose rows show where they came from."""

import os
import time

import gymnasium as gym
import numpy as np


class Table:
    """Gives every state the same outputs, which are its weights. It needs no torch."""

    def __init__(self, **outputs):
        self.outputs = outputs or {"q_values": [0.0, 0.0]}

    def __call__(self, states):
        return {name: np.tile(row, (len(states), 1)) for name, row in self.outputs.items()}

    def get_weights(self):
        return self.outputs

    def set_weights(self, weights):
        self.outputs = weights


class Corridor(gym.Env):
    """Observes (worker, pid, episode, step), and pays `reward` for each of `length` steps.

    In worker 2, each episode waits for the file `gate`. The file `fault` makes one step fail.
    """

    observation_space = gym.spaces.Box(0, np.inf, (4,), np.float64)
    action_space = gym.spaces.Discrete(2)

    def __init__(self, config):
        self.config, self.worker, self.episode = config, config.worker_index, -1

    def reset(self, *, seed=None, options=None):
        self.episode, self.t = self.episode + 1, 0
        return self.observe(), {}

    def observe(self):
        return np.array([self.worker, os.getpid(), self.episode, self.t])

    def step(self, action):
        gate, fault = self.config.get("gate"), self.config.get("fault")
        while gate and self.worker == 2 and not gate.exists():
            time.sleep(0.01)
        if fault and self.worker == 1 and fault.exists():
            fault.unlink()
            raise OSError("the simulator broke")
        self.t += 1
        ended, truncate = self.t == self.config.get("length", 3), self.config.get("truncate", False)
        reward = self.config.get("reward", 1.0)
        return self.observe(), reward, ended and not truncate, ended and truncate, {}

    def close(self):
        if folder := self.config.get("closed_in"):
            (folder / str(self.worker)).touch()


def column(data, name):
    """One part of each of the corridor's states."""
    index = ("worker", "pid", "episode", "step").index(name)
    return [int(state[index]) for state in data["state"]]
