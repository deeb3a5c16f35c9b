"""Envs of several agents, and the one form in which a sampler hears from any of them."""

import inspect
from collections.abc import Hashable, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple, Protocol

import gymnasium as gym

from rl.envs import checks
from rl.envs.vector import TRUNCATED

AgentId = Hashable
ByAgent = Mapping[Any, Any]
Spaces = tuple[gym.Space[Any], gym.Space[Any]]

ALL = "__all__"
LONE_AGENT = "agent0"
_NONE: ByAgent = MappingProxyType({})


class MultiAgentEnv:
    """An env whose observations, actions and rewards are dicts by agent id.

    The agents that get an observation act next. A reward may come on any step, and goes to that
    agent's latest action. The spaces are `observation_space` and `action_space` for all agents,
    or the dicts `observation_spaces` and `action_spaces`, or else those in `multiagent.policies`.
    """

    def reset(self) -> Any:
        """The observations, or `(observations, infos)`. It gets a `seed` if it takes one."""
        raise NotImplementedError(f"{type(self).__name__} does not define reset()")

    def step(self, action_dict: ByAgent) -> tuple[Any, ...]:
        """`(observations, rewards, dones, infos)`, or gymnasium's five, each a dict by agent.

        The flag under "__all__" ends the episode.
        """
        raise NotImplementedError(f"{type(self).__name__} does not define step()")


class Turn(NamedTuple):
    """What an env says after a step. `ends` maps each agent that is done to whether it was cut off.

    Under "__all__", it tells the same of the episode.
    """

    obs: ByAgent
    rewards: ByAgent = _NONE
    ends: Mapping[Any, bool] = _NONE
    infos: ByAgent = _NONE


class Game(Protocol):
    env: Any

    def known_agents(self) -> list[AgentId]:
        """Those that can be named before play."""

    def spaces_of(self, agent: AgentId) -> Spaces | None:
        """None if the env does not say. With None for `agent`, the spaces that all share."""

    def reset(self, seed: int | None) -> Turn: ...

    def step(self, actions: ByAgent) -> Turn: ...


class DeclaredSpaces:
    """The spaces of a `MultiAgentEnv` or a `BaseEnv`."""

    def __init__(self, env: Any) -> None:
        self.env = env
        self._observation, self._action = map(self._by_agent, ("observation", "action"))

    def known_agents(self) -> list[AgentId]:
        return [agent for agent in self._observation | self._action if agent is not None]

    def spaces_of(self, agent: AgentId) -> Spaces | None:
        observation = self._observation.get(agent, self._observation.get(None))
        action = self._action.get(agent, self._action.get(None))
        return None if observation is None or action is None else (observation, action)

    def _by_agent(self, kind: str) -> dict[Any, gym.Space[Any]]:
        env = self.env
        space = getattr(env, f"{kind}_spaces", None) or getattr(env, f"{kind}_space", None)
        agents = getattr(env, "possible_agents", None) or getattr(env, "agents", None)
        if isinstance(space, gym.spaces.Dict):
            is_by_agent = (
                isinstance(agents, list | tuple | set)
                and list(space)
                and all(key in agents for key in space.spaces)
            )
            return dict(space.spaces) if is_by_agent else {None: space}
        if isinstance(space, Mapping):
            return dict(space)
        return {None: space} if isinstance(space, gym.Space) else {}


class MultiAgentGame(DeclaredSpaces):
    def reset(self, seed: int | None) -> Turn:
        reset = self.env.reset
        takes_seed = seed is not None and "seed" in inspect.signature(reset).parameters
        return first_turn(self.env, reset(seed=seed) if takes_seed else reset())

    def step(self, actions: ByAgent) -> Turn:
        result = self.env.step(actions)
        if not (isinstance(result, tuple | list) and len(result) in (4, 5)):
            raise TypeError(
                f"{self.env}.step() must return (observations, rewards, dones, infos), "
                "or gymnasium's five values"
            )
        turn = as_turn(self.env, *result)
        if not any(ALL in flags for flags in result[2:-1]):
            raise ValueError(
                f"{self.env}.step() must say under {ALL!r} whether the episode is done"
            )
        return turn


class LoneGame:
    """A gymnasium env, as a game of one agent."""

    def __init__(self, env: Any) -> None:
        checks.check_spaces([env])
        self.env = env

    def known_agents(self) -> list[AgentId]:
        return [LONE_AGENT]

    def spaces_of(self, agent: AgentId) -> Spaces:
        return self.env.observation_space, self.env.action_space

    def reset(self, seed: int | None) -> Turn:
        observation, info = checks.reset_result(self.env, self.env.reset(seed=seed))
        return Turn({LONE_AGENT: observation}, infos={LONE_AGENT: info})

    def step(self, actions: ByAgent) -> Turn:
        if len(result := self.env.step(actions[LONE_AGENT])) != 5:
            raise checks.bad_step(self.env, result)
        turn = as_turn(self.env, *({LONE_AGENT: value} for value in result))
        return turn._replace(ends={**turn.ends, ALL: turn.ends[LONE_AGENT]}) if turn.ends else turn


def first_turn(env: object, result: Any) -> Turn:
    obs, infos = result if isinstance(result, tuple) and len(result) == 2 else (result, {})
    if not isinstance(obs, Mapping):
        raise TypeError(f"{env}.reset() must return a dict of observations by agent, not {obs!r}")
    return Turn(obs, infos=infos or {})


def as_turn(env: object, obs: Any, rewards: Any, *rest: Any) -> Turn:
    """From the four or five values of a step."""
    *flags, infos = rest
    if not all(isinstance(each, Mapping) for each in (obs, rewards, *rest)):
        raise TypeError(f"{env}.step() must return a dict by agent for each of its values")
    if len(flags) == 2:
        ends = {agent: True for agent, truncated in flags[1].items() if truncated}
        ends |= {agent: False for agent, terminated in flags[0].items() if terminated}
    else:
        cut = [a for a, info in infos.items() if isinstance(info, Mapping) and info.get(TRUNCATED)]
        ends = {agent: agent in cut for agent, done in flags[0].items() if done}
        if ALL in ends:
            ends[ALL] = bool(cut)
    return Turn(obs, rewards, ends, infos)
