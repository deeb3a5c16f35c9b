"""PettingZoo's parallel and turn-based envs, as games."""

import sys
from collections.abc import Mapping
from typing import Any

from rl.envs import checks
from rl.envs.multi_agent import ALL, AgentId, ByAgent, Game, Spaces, Turn, as_turn
from rl.errors import ConfigError
from rl.observations import MASK_KEY


def as_game(env: object) -> Game | None:
    """None for an env that is not PettingZoo's. If it is, the package has been imported."""
    if (pettingzoo := sys.modules.get("pettingzoo")) is None:
        return None
    if isinstance(env, pettingzoo.ParallelEnv):
        return _Parallel(env)
    return _TurnBased(env) if isinstance(env, pettingzoo.AECEnv) else None


def refuse_mask_in_info(env: object, info: Any) -> None:
    """PettingZoo allows a mask there, where no policy sees it."""
    if isinstance(info, Mapping) and MASK_KEY in info and as_game(env):
        raise ConfigError(
            f"{env} gives its {MASK_KEY} in the info, so illegal actions would be taken; wrap it "
            f"to give a Dict observation with the key {MASK_KEY!r}, or set mask_actions to false"
        )


class _Agents:
    def __init__(self, env: Any) -> None:
        self.env = env

    def known_agents(self) -> list[AgentId]:
        if agents := getattr(self.env, "possible_agents", None):
            return list(agents)
        self.env.reset(seed=0)
        return list(self.env.agents)

    def spaces_of(self, agent: AgentId) -> Spaces | None:
        if agent is None:
            return None
        return self.env.observation_space(agent), self.env.action_space(agent)


class _Parallel(_Agents):
    def reset(self, seed: int | None) -> Turn:
        obs, infos = checks.reset_result(self.env, self.env.reset(seed=seed))
        return Turn({agent: obs[agent] for agent in self.env.agents}, infos=infos)

    def step(self, actions: ByAgent) -> Turn:
        if len(result := self.env.step(actions)) != 5:
            raise checks.bad_step(self.env, result)
        turn, living = as_turn(self.env, *result), set(self.env.agents)
        # An agent may leave without a flag, and an observation may be nobody's.
        ends = {agent: False for agent in actions if agent not in living} | dict(turn.ends)
        obs = {agent: seen for agent, seen in turn.obs.items() if agent in living or agent in ends}
        if living <= ends.keys():
            ends[ALL] = any(ends.values())
        return turn._replace(obs=obs, ends=ends)


class _TurnBased(_Agents):
    def reset(self, seed: int | None) -> Turn:
        self.env.reset(seed=seed)
        return self._next_turn({})

    def step(self, actions: ByAgent) -> Turn:
        self.env.step(actions[self.env.agent_selection])
        return self._next_turn(dict(self.env.rewards))

    def _next_turn(self, rewards: ByAgent) -> Turn:
        """Step past the agents that are done, until one must act."""
        env, obs, infos = self.env, {}, {}
        ends: dict[AgentId, bool] = {}
        while env.agents:
            agent = env.agent_selection
            if agent in ends:
                raise ValueError(f"{env} keeps selecting {agent!r}, who is done")
            obs[agent], _, terminated, truncated, infos[agent] = env.last()
            if not (terminated or truncated):
                return Turn(obs, rewards, ends, infos)
            ends[agent] = not terminated
            env.step(None)
        return Turn(obs, rewards, {**ends, ALL: any(ends.values())}, infos)
