"""A trained policy against random play, in a turn-based game of PettingZoo."""

from typing import Any

import numpy as np

from rl.envs.creation import EnvContext
from rl.training.trainer import Trainer


def wins_against_chance(trainer: Trainer, games: int, seed: int) -> float:
    """The share of games that the greedy policy wins. It takes each seat in turn."""
    env, rng = trainer.env_creator(EnvContext({}, 0, 0)), np.random.default_rng(seed)
    seats = env.possible_agents
    return sum(_wins(trainer, env, seats[game % len(seats)], rng) for game in range(games)) / games


def _wins(trainer: Trainer, env: Any, seat: str, rng: np.random.Generator) -> bool:
    env.reset()
    while not any(env.terminations.values()):
        seen = env.observe(env.agent_selection)
        if env.agent_selection == seat:
            env.step(trainer.compute_action(seen, explore=False))
        else:
            env.step(rng.choice(np.flatnonzero(seen["action_mask"])))
    return bool(env.rewards[seat] > 0)
