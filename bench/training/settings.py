"""What every contender is held to. Those of PPO are RL Baselines3 Zoo's for CartPole."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import NamedTuple

# Entering starts a run. It gives a function that trains a little and returns the steps so far.
Run = AbstractContextManager[Callable[[], int]]

ENV = "CartPole-v1"
MARK, EPISODES_IN_MEAN = 475, 100
CORES = os.cpu_count() or 1

ENVS, FRAGMENT, EPOCHS = 8, 32, 20
PPO_BATCH = ENVS * FRAGMENT
PPO_HIDDENS = [64, 64]
PPO_LR, PPO_GAMMA, LAMBDA, CLIP, VALUE_WEIGHT, PPO_GRADIENT_NORM = 1e-3, 0.98, 0.8, 0.2, 0.5, 0.5

DQN_BATCH, STEPS_PER_UPDATE, LEARNING_STARTS = 64, 4, 1000
DQN_HIDDENS = [256, 256]
DQN_LR, EPSILON, BUFFER_ROWS, TARGET_PERIOD, DQN_GRADIENT_NORM = 1e-3, 0.04, 100_000, 500, 10

WORKER_COUNTS = [count for count in (0, 1, 2, 4, 8) if count <= CORES]
THREAD_COUNTS = [count for count in (1, 2, 4) if count <= CORES]

VECTOR_ENVS, VECTOR_MINIBATCH = 1024, 4096
VECTOR_BATCH = VECTOR_ENVS * FRAGMENT


class PPOTask(NamedTuple):
    env: str
    fragment: int
    minibatch: int
    epochs: int


CHEETAH = PPOTask("HalfCheetah-v5", 256, 64, 10)
PONG = PPOTask("PongNoFrameskip-v4", 32, 256, 4)
# With CartPole's step size, these policies would collapse.
LARGER_TASKS_LR = 2.5e-4


class OffPolicyTask(NamedTuple):
    """One env, uniform replay, and an update at every step."""

    algorithm: str
    env: str
    hiddens: list[int]
    batch: int


SAC = OffPolicyTask("SAC", "Pendulum-v1", [64, 64], 128)
SAC_CHEETAH = OffPolicyTask("SAC", "HalfCheetah-v5", [256, 256], 256)
DDPG = OffPolicyTask("DDPG", "Pendulum-v1", [64, 64], 128)
OFF_POLICY_LR, OFF_POLICY_GAMMA, TAU, NOISE, OFF_POLICY_STEPS_PER_CALL = 3e-4, 0.99, 0.005, 0.1, 100
