"""What is compared of a trainer or an agent, as flat dicts of arrays."""

from collections import deque
from pathlib import Path

import gymnasium as gym
import numpy as np

STORED = Path(__file__).with_name("stored")


def leaves(value, name):
    """A container adds its type to the names of what it holds, unless it is a dict."""
    if isinstance(value, dict):
        parts = value.items()
    elif isinstance(value, list | tuple | set | deque):
        items = sorted(value) if isinstance(value, set) else value
        parts = [(f"{type(value).__name__}{place}", item) for place, item in enumerate(items)]
    else:
        array = np.asarray(value)
        return {name: np.asarray(repr(value)) if array.dtype == object else array}
    return {k: v for key, part in parts for k, v in leaves(part, f"{name}/{key}").items()}


def of_trainer(trainer, has_replay):
    optimizer = trainer.optimizer
    state = {
        "weights": trainer.get_weights(),
        "policy": trainer.get_policy().get_state(),
        "filters": trainer.workers.local_worker().get_filters(),
        "memory": optimizer.save_replay() if has_replay else [],
        "state": trainer.state,
        "counters": (trainer.iteration, optimizer.num_steps_sampled, optimizer.num_steps_trained),
    }
    return {k: v for name, part in state.items() for k, v in leaves(part, name).items()}


def observation_space(trainer):
    return trainer.workers.local_worker().env.observation_space


def greedy_actions(trainer, flat_observations):
    space = observation_space(trainer)
    observations = [gym.spaces.unflatten(space, row) for row in flat_observations]
    return np.array([trainer.compute_action(each, explore=False) for each in observations])
