"""A user's code, written against the release. The stored runs name it, so it must not change."""

from collections import deque

import gymnasium as gym
import numpy as np
import torch

import rl


class Noise(gym.Env):
    """Shows random observations for five steps, and pays for high actions."""

    action_space = gym.spaces.Box(-2, 2, (2,))

    def __init__(self, config=None):
        self.steps = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        self.steps = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        self.steps += 1
        return self.observation_space.sample(), float(np.sum(action)), self.steps == 5, False, {}


class Parts(Noise):
    observation_space = gym.spaces.Dict(
        {
            "gear": gym.spaces.Discrete(3, start=1),
            "place": gym.spaces.Box(-5, 5, (2,)),
            "switches": gym.spaces.Tuple(
                (gym.spaces.MultiBinary(2), gym.spaces.MultiDiscrete([2, 3]))
            ),
        }
    )


class Pictures(Noise):
    def __init__(self, config):
        super().__init__()
        self.observation_space = gym.spaces.Box(0, 255, tuple(config["shape"]), np.uint8)


class Flags(Noise):
    """The release took `action_mask` for an ordinary part of the observation."""

    observation_space = gym.spaces.Dict(action_mask=gym.spaces.Box(-1, 1, (4,)))
    action_space = gym.spaces.Discrete(4)


class Offset(Noise):
    observation_space = gym.spaces.Box(-1, 1, (3,))
    action_space = gym.spaces.Box(-1, 30, (2,))


class Normed(torch.nn.Sequential):
    def __init__(self, space, model):
        width = model["custom_options"]["width"]
        super().__init__(torch.nn.Linear(space.shape[0], width), torch.nn.BatchNorm1d(width))


class Brain(torch.nn.Module):
    """For the sample manager, with a `state_dict`."""

    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 2)

    def forward(self, states):
        return {"q_values": self.layer(states)}


class NestedBrain:
    """For the sample manager, with weights of every kind that its files hold."""

    def __init__(self):
        self.weights = {
            "layers": [np.random.randn(4, 2), (torch.randn(2) / 10, 0.5)],
            7: {"name": "seven", "nothing": None},
        }

    def __call__(self, states):
        matrix, (bias, scale) = self.weights["layers"]
        return {"q_values": np.asarray(states) @ matrix + np.asarray(bias) * scale}

    def get_weights(self):
        return self.weights

    def set_weights(self, weights):
        self.weights = weights


class CountingPolicy(rl.A2CPolicy):
    def get_state(self):
        return {**super().get_state(), "saves": getattr(self, "saves", 3)}

    def set_state(self, state):
        super().set_state({key: value for key, value in state.items() if key != "saves"})
        self.saves = state["saves"]


def mark_episode(info):
    info["episode"].custom_metrics["marked"] = 1.0


def initial_state(trainer):
    return {"seen": deque(maxlen=3), "tags": {"a"}, "pair": (2**60, b"\xff"), "sum": np.zeros(2)}


def remember(trainer, result):
    trainer.state["seen"].append(result["timesteps_total"])
    trainer.state["sum"] = trainer.state["sum"] + 0.5


Hooked = rl.build_trainer(
    "Hooked",
    CountingPolicy,
    {**rl.A2CTrainer.default_config, "own_key": 1},
    get_initial_state=initial_state,
    after_train_result=remember,
)
Plain = rl.build_trainer("Plain", rl.A2CPolicy, rl.A2CTrainer.default_config)
Variant = rl.DQNTrainer.with_updates(name="Variant", default_config={"dueling": False})
