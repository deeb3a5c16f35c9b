"""Two forms of CartPole, on which to try memory and several agents."""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym

from rl.envs.multi_agent import ALL, MultiAgentEnv


def positions_only() -> gym.Env[Any, Any]:
    """CartPole without its two velocities, which a policy must work out from what it remembers."""
    env: Any = gym.make("CartPole-v1")
    space = gym.spaces.Box(env.observation_space.low[::2], env.observation_space.high[::2])
    return gym.wrappers.TransformObservation(env, lambda seen: seen[::2], space)


class TwoCartPoles(MultiAgentEnv):
    """Agents "left" and "right" have a pole each. The episode goes on while either stands."""

    def __init__(self) -> None:
        self._envs = {agent: gym.make("CartPole-v1") for agent in ("left", "right")}
        self.observation_space = self._envs["left"].observation_space
        self.action_space = self._envs["left"].action_space

    def reset(self, seed: int | None = None) -> dict[str, Any]:
        return {
            agent: env.reset(seed=None if seed is None else seed + index)[0]
            for index, (agent, env) in enumerate(self._envs.items())
        }

    def step(self, action_dict: Mapping[str, Any]) -> tuple[Any, ...]:
        results = [self._envs[agent].step(action) for agent, action in action_dict.items()]
        obs, rewards, terminateds, truncateds, infos = (
            dict(zip(action_dict, values, strict=True)) for values in zip(*results, strict=True)
        )
        terminateds[ALL], truncateds[ALL] = all(terminateds.values()), any(truncateds.values())
        return obs, rewards, terminateds, truncateds, infos
