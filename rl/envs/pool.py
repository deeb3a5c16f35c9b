"""A worker's envs: making as many as their kind needs, and choosing how they are stepped."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from rl.config import merge
from rl.envs import wrappers
from rl.envs.batch import EnvBatch, EnvList
from rl.envs.creation import EnvContext, EnvCreator, close_env, make_env
from rl.envs.games import BaseEnv, BaseEnvGames, GameList, Games, has_agents
from rl.envs.gym_vector import GymVector, is_vector_env
from rl.envs.vector import VectorBatch, VectorEnv
from rl.errors import ConfigError

T = TypeVar("T")


class EnvPool:
    """`members` are what the factory made: single envs, or one object that holds many."""

    def __init__(
        self, creator: EnvCreator, env_config: Mapping[str, Any], config: Mapping[str, Any]
    ) -> None:
        self._creator, self._env_config, self._config = creator, env_config, config
        self.members: list[Any] = []
        self._asked_for = 0
        self._base_env_games: BaseEnvGames | None = None

    def grow(self, count: int) -> None:
        """Have `count` envs, unless a factory's vector env has a number of its own."""
        if self.is_vector:
            self.close()
        self._asked_for = count
        while len(self.members) < count and not self.is_vector:
            index, worker = len(self.members), self._config["worker_index"]
            context = EnvContext(merge(self._env_config, {}), worker, index, count)
            self.members.append(make_env(self._creator, context, self._config))

    @property
    def is_vector(self) -> bool:
        first = self.members[0] if self.members else None
        return isinstance(first, VectorEnv | BaseEnv) or is_vector_env(first)

    @property
    def has_agents(self) -> bool:
        first = self.members[0]
        has_policies = bool(self._config["multiagent"]["policies"])
        return has_policies or isinstance(first, BaseEnv) or has_agents(first)

    def as_batch(self, has_horizon: bool) -> EnvBatch:
        first, must_travel = self.members[0], self._config["worker_index"] > 0
        if isinstance(first, VectorEnv):
            return VectorBatch(first, must_travel)
        if is_vector_env(first):
            return GymVector(first, has_horizon, must_travel)
        return EnvList(list(self.members), must_travel)

    def as_games(self) -> Games:
        if isinstance(first := self.members[0], BaseEnv):
            # One for all samplers, since it knows which envs still wait for their actions.
            self._base_env_games = self._base_env_games or BaseEnvGames(first, self._asked_for)
            return self._base_env_games
        if self.is_vector:
            raise ConfigError(f"multiagent.policies cannot be used with the vector env {first}")
        return GameList(list(self.members))

    def for_each(self, func: Callable[[Any], T]) -> list[T]:
        envs = self._wrapped()
        if envs and is_vector_env(envs[0]):
            envs = getattr(wrappers.layers(envs[0])[-1], "envs", None) or envs
        return [wrappers.reaching_inside(func, env) for env in envs]

    def get_statistics(self) -> dict[str, Any]:
        """Those of the first env's normalising wrappers."""
        return wrappers.get_statistics(self._wrapped()[0]) if self.members else {}

    def set_statistics(self, statistics: Mapping[str, Any], frozen: bool = False) -> None:
        for env in self._wrapped():
            wrappers.set_statistics(env, statistics, frozen)

    def close(self) -> None:
        members, self.members, self._base_env_games = self.members, [], None
        for env in members:
            if isinstance(env, BaseEnv):
                env.stop()
            else:
                close_env(env)

    def _wrapped(self) -> list[Any]:
        """The objects that may have gymnasium's wrappers."""
        if self.members and isinstance(self.members[0], VectorEnv | BaseEnv):
            return self.members[0].get_unwrapped() or self.members
        return self.members
