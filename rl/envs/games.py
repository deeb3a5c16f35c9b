"""Several games at once, which need not all be ready at the same time."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from rl.envs import checks, petting_zoo
from rl.envs.multi_agent import (
    ALL,
    ByAgent,
    DeclaredSpaces,
    Game,
    LoneGame,
    MultiAgentEnv,
    MultiAgentGame,
    Turn,
    as_turn,
    first_turn,
)
from rl.envs.vector import TRUNCATED, VectorEnv, fill_up
from rl.errors import ConfigError

ByEnv = Mapping[Any, ByAgent]


class BaseEnv:
    """RLlib's most general env: any number of envs and agents, which report when they are ready.

    Every value is a dict by env id of dicts by agent id. Spaces are as in `MultiAgentEnv`.
    """

    @staticmethod
    def to_base_env(
        env: Any,
        make_env: Callable[[int], Any] | None = None,
        num_envs: int = 1,
        remote_envs: bool = False,
        remote_env_batch_wait_ms: int = 0,
    ) -> BaseEnv:
        """`env`, and then `make_env(index)` up to `num_envs`. A lone agent is "agent0"."""
        if remote_envs:
            raise ConfigError("remote_envs is not supported: use more rollout workers")
        if isinstance(env, BaseEnv):
            return env
        if isinstance(env, VectorEnv):
            if not (singles := env.get_unwrapped()):
                raise ConfigError("a VectorEnv becomes a BaseEnv only if it has get_unwrapped()")
            return _Polled(GameList(singles))
        return _Polled(GameList(fill_up([env], make_env, num_envs)))

    def poll(self) -> tuple[ByEnv, ...]:
        """`(observations, rewards, dones, infos, off_policy_actions)` of the envs that are ready.

        An episode's first poll has no rewards, or None for them. "__all__" in `dones` ends it.
        """
        raise NotImplementedError(f"{type(self).__name__} does not define poll()")

    def send_actions(self, action_dict: ByEnv) -> None:
        raise NotImplementedError(f"{type(self).__name__} does not define send_actions()")

    def try_reset(self, env_id: Hashable) -> ByAgent | None:
        """The first observations of a new episode, or None if a later `poll` brings them."""
        return None

    def get_unwrapped(self) -> list[Any]:
        """The single envs, if there are any."""
        return []

    def stop(self) -> None:
        for env in self.get_unwrapped():
            if hasattr(env, "close"):
                env.close()


class Games(Protocol):
    """`members` are the objects that the user's factory made, and `first` tells the spaces."""

    count: int
    can_reset: bool
    members: Sequence[Any]
    first: Game | DeclaredSpaces

    def begin(self, rngs: Sequence[np.random.Generator]) -> None:
        """Have the next poll bring first turns. There is a generator for each member."""

    def poll(self) -> Mapping[Hashable, Turn]: ...

    def send(self, actions: ByEnv) -> None: ...

    def restart(self, env_id: Any) -> Turn | None: ...

    def env_at(self, env_id: Any) -> Any: ...


def has_agents(env: object) -> bool:
    return isinstance(env, MultiAgentEnv) or petting_zoo.as_game(env) is not None


class GameList:
    """Envs that are stepped one after another."""

    can_reset = True

    def __init__(self, envs: Sequence[Any]) -> None:
        checks.refuse_shared(envs)
        self.members, self.count = envs, len(envs)
        self._games = [_as_game(env) for env in envs]
        self.first: Game | DeclaredSpaces = self._games[0]
        self._turns: dict[Hashable, Turn] = {}

    def begin(self, rngs: Sequence[np.random.Generator]) -> None:
        seeds: list[Any] = [int(rng.integers(2**31)) for rng in rngs] or [None] * self.count
        self._turns = {index: self._games[index].reset(seed) for index, seed in enumerate(seeds)}

    def poll(self) -> Mapping[Hashable, Turn]:
        turns, self._turns = self._turns, {}
        return turns

    def send(self, actions: ByEnv) -> None:
        for index, by_agent in actions.items():
            self._turns[index] = self._games[index].step(by_agent)

    def restart(self, env_id: int) -> Turn:
        return self._games[env_id].reset(None)

    def env_at(self, env_id: int) -> Any:
        return self.members[env_id]


class BaseEnvGames:
    """A `BaseEnv` as `Games`."""

    def __init__(self, env: BaseEnv, count: int) -> None:
        self._env, self.count = env, len(env.get_unwrapped()) or count
        self.members: Sequence[Any] = [env]
        self.first: Game | DeclaredSpaces = (
            env.games.first if isinstance(env, _Polled) else DeclaredSpaces(env)
        )
        self.can_reset = type(env).try_reset is not BaseEnv.try_reset
        self._awaiting: dict[Hashable, Turn] = {}  # envs that have reported, and await actions
        self._stepping: set[Hashable] = set()  # envs that have their actions, and owe a report
        # Envs that were in the middle of an episode at `begin`.
        self._stale: set[Hashable] = set()

    def begin(self, rngs: Sequence[np.random.Generator]) -> None:
        if isinstance(self._env, _Polled):
            self._env.begin([rngs[0]] * self.count)
        else:
            self._stale = self._stepping | self._awaiting.keys()

    def poll(self) -> Mapping[Hashable, Turn]:
        if isinstance(self._env, _Polled):  # its own `poll` cannot show every kind of ending
            return self._env.games.poll()
        unanswered = {key: turn for key, turn in self._awaiting.items() if key in self._stale}
        turns = unanswered or self._reports()
        for key in [key for key in turns if key in self._stale]:
            self._stale.remove(key)
            turn = turns.pop(key)
            if not (self.can_reset or ALL in turn.ends):
                turns[key] = Turn(turn.obs, ends=turn.ends)
            elif first := self.restart(key):
                turns[key] = first
        return turns

    def _reports(self) -> dict[Hashable, Turn]:
        result = self._env.poll()
        if not (isinstance(result, tuple | list) and len(result) in (5, 6)):
            raise TypeError(
                f"{self._env}.poll() must return (observations, rewards, dones, infos, "
                "off_policy_actions)"
            )
        *values, off_policy_actions = result
        if any((off_policy_actions or {}).values()):
            raise ValueError(f"{self._env}.poll() gave off-policy actions, which are not supported")
        turns = {
            env_id: as_turn(self._env, *(each.get(env_id) or {} for each in values))
            for env_id in {**values[0], **values[2]}
        }
        self._awaiting |= turns
        self._stepping -= turns.keys()
        return turns

    def send(self, actions: ByEnv) -> None:
        self._awaiting.clear()
        self._stepping.update(actions)
        self._env.send_actions(actions)

    def restart(self, env_id: Hashable) -> Turn | None:
        self._awaiting.pop(env_id, None)
        if (obs := self._env.try_reset(env_id)) is None:
            return None
        turn = self._awaiting[env_id] = first_turn(self._env, obs)
        return turn

    def env_at(self, env_id: Hashable) -> Any:
        return self._env


class _Polled(BaseEnv):
    """What `BaseEnv.to_base_env` returns."""

    def __init__(self, games: GameList) -> None:
        self.games, self._has_begun = games, False

    def begin(self, rngs: Sequence[np.random.Generator]) -> None:
        self.games.begin(rngs)
        self._has_begun = True

    def poll(self) -> tuple[ByEnv, ...]:
        if not self._has_begun:
            self.begin([])
        obs, rewards, dones, infos = {}, {}, {}, {}
        for index, turn in self.games.poll().items():
            obs[index], rewards[index] = turn.obs, dict.fromkeys(turn.obs) | dict(turn.rewards)
            dones[index] = {agent: agent in turn.ends for agent in (*turn.obs, *turn.ends, ALL)}
            infos[index] = {agent: turn.infos.get(agent, {}) for agent in turn.obs}
            for agent in turn.obs:
                if turn.ends.get(agent, turn.ends.get(ALL)):
                    infos[index][agent] = {**infos[index][agent], TRUNCATED: True}
        return obs, rewards, dones, infos, {}

    def send_actions(self, action_dict: ByEnv) -> None:
        self.games.send(action_dict)

    def try_reset(self, env_id: Any) -> ByAgent:
        return self.games.restart(env_id).obs

    def get_unwrapped(self) -> list[Any]:
        return list(self.games.members)


def _as_game(env: Any) -> Game:
    if isinstance(env, MultiAgentEnv):
        return MultiAgentGame(env)
    return petting_zoo.as_game(env) or LoneGame(env)
