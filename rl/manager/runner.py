"""An agent in an env: the rollout loop, with the sample manager's names for its columns."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from rl import runtime
from rl.config import merge, with_common_config
from rl.envs.checks import check_spaces
from rl.envs.creation import Env, EnvContext, EnvLike, as_env_creator, close_env
from rl.envs.games import has_agents
from rl.envs.gym_vector import is_vector_env
from rl.errors import ConfigError, unknown
from rl.manager.agent import Agent
from rl.policy.advantages import compute_advantages
from rl.policy.base import Policy
from rl.rollout.metrics import EpisodeMetrics
from rl.rollout.sampler import Sampler
from rl.rules import DICT, FRACTION, integer, optional
from rl.sample_batch import SampleBatch
from rl.seeding import Stream, generator

Data = dict[str, list[Any]]

BASE_KEYS = ("state", "action", "reward", "state_new", "not_done")
EXTRA_KEYS = ("log_prob", "value_estimate", "monte_carlo")
AGENT_OPTIONS = ("weights", "action_sampling_type", "epsilon", "temperature", "model_kwargs")

_STEPS_PER_CHUNK = 128  # an episode's length is unknown, so its columns grow by this much


class RunnerBox:
    """Steps one env with `agent(model, **agent_options)`, where `agent` is `Agent` or a subclass.

    `environment` is a gymnasium id, an env class or an env. Episodes carry on from one call to
    the next, and each row is returned once.
    """

    def __init__(
        self,
        agent: Callable[..., Agent],
        model: Callable[..., Any],
        environment: EnvLike | Env,
        runner_position: int,
        returns: Iterable[str] = (),
        *,
        gamma: float = 0.99,
        env_kwargs: Mapping[str, Any] | None = None,
        seed: int | None = None,
        **agent_options: Any,
    ) -> None:
        self.runner_position = integer(0).apply("runner_position", runner_position)
        if not callable(agent):
            raise ConfigError(f"agent must be the class Agent or a subclass, not {agent!r}")
        if agent is Agent:
            refuse_unknown(agent_options, (*AGENT_OPTIONS, "test", "gamma", "env_kwargs", "seed"))
        returns, gamma = checked_returns(returns), FRACTION.apply("gamma", gamma)
        seed = optional(integer(0)).apply("seed", seed)
        rng = generator(seed, Stream.ENVS, self.runner_position)
        self.agent = agent(model, seed=draw_seed(rng), **agent_options)
        self._agent_options, index = agent_options, self.runner_position + 1
        self.env = make_env(environment, env_kwargs, index)
        self._rollout = Rollout(self.agent, self.env, rng, returns, gamma, worker_index=index)

    @classmethod
    def as_remote(cls, num_cpus: float | None = None, num_gpus: float | None = None) -> Any:
        """The actor class, on the runtime in use. Its actors claim no CPU unless told to."""
        return runtime.actor_class(
            cls, num_cpus=num_cpus or 0, num_gpus=num_gpus, scheduling_strategy="SPREAD"
        )

    @classmethod
    def remote(cls, *args: Any, **kwargs: Any) -> Any:
        """Start one as an actor, on the runtime in use."""
        runtime.current()
        return runtime.with_own_arrays(cls.as_remote().remote)(*args, **kwargs)

    def get_agent_kwargs(self) -> dict[str, Any]:
        """What makes `Agent(model, **kwargs)` act as this runner's agent does now."""
        agent = self.agent
        now = {"epsilon": agent.epsilon, "temperature": agent.temperature}
        return {**self._agent_options, **now, "weights": agent.get_weights()}

    def run_n_steps(self, num_steps: int) -> tuple[Data, int]:
        batch = self._rollout.steps(integer(1).apply("num_steps", num_steps))
        return as_lists(batch), self.runner_position

    def run_n_episodes(self, num_episodes: int) -> tuple[Data, int]:
        """Step until so many episodes have ended. One that is under way counts."""
        batch = self._rollout.episodes(integer(1).apply("num_episodes", num_episodes))
        return as_lists(batch), self.runner_position

    def stop(self) -> None:
        """Close the env."""
        close_env(self.env)


class Rollout:
    """Batches of `BASE_KEYS` and `returns` from an agent in an env."""

    def __init__(
        self,
        agent: Agent,
        env: Env,
        rng: np.random.Generator,
        returns: Sequence[str] = (),
        gamma: float = 1.0,
        horizon: int | None = None,
        worker_index: int = 0,
    ) -> None:
        agent.set_spaces(env.observation_space, env.action_space)
        self._env, self._rng, self._horizon = env, rng, horizon
        self._returns, self._gamma, self._worker_index = returns, gamma, worker_index
        self._policy = _AgentPolicy(agent, env, returns)
        self._sampler = self._new_sampler()

    def steps(self, count: int) -> SampleBatch:
        return SampleBatch.concat_samples(map(self._renamed, self._fragments(count)))

    def episodes(self, count: int) -> SampleBatch:
        return SampleBatch.concat_samples(self._renamed(self._episode()) for _ in range(count))

    def score(self) -> EpisodeMetrics:
        """The length and the summed reward of one more episode."""
        return self._sampler.one_episode()

    def _episode(self) -> SampleBatch:
        parts: list[SampleBatch] = []
        while not (parts and parts[-1]["dones"][-1]):
            parts += self._fragments(_STEPS_PER_CHUNK, until_episode_ends=True)
        return SampleBatch.concat_samples(parts)

    def _fragments(self, steps: int, until_episode_ends: bool = False) -> list[SampleBatch]:
        try:
            fragments = self._sampler.fragments(steps, until_episode_ends=until_episode_ends)
        except BaseException:
            self._sampler = self._new_sampler()  # the env may have stopped in mid-step
            raise
        self._sampler.take_finished()  # nobody reads these, and they would pile up
        return fragments

    def _new_sampler(self) -> Sampler:
        config = with_common_config(
            {"seed": draw_seed(self._rng), "worker_index": self._worker_index}
        )
        return Sampler([self._env], self._policy, self._horizon, config)

    def _renamed(self, fragment: SampleBatch) -> SampleBatch:
        if "monte_carlo" in self._returns:
            discounted = compute_advantages(fragment, 0.0, self._gamma, use_gae=False)
            fragment["monte_carlo"] = discounted["value_targets"]
        columns = {
            "state": fragment["obs"],
            "action": fragment["actions"],
            "reward": fragment["rewards"],
            "state_new": fragment["new_obs"],
            "not_done": (~fragment["terminateds"]).astype(np.float32),
        }
        return SampleBatch(columns | {name: fragment[name] for name in self._returns})


class _AgentPolicy(Policy):
    def __init__(self, agent: Agent, env: Env, returns: Sequence[str]) -> None:
        super().__init__(env.observation_space, env.action_space, {})
        self._agent, self._returns = agent, returns

    def compute_actions(
        self, obs_batch: Any, state_batches: Sequence[Any] | None = None, **options: Any
    ) -> tuple[Any, list[Any], dict[str, Any]]:
        actions, extra = act(self._agent, obs_batch, self._returns)
        return actions, [], extra


def act(agent: Agent, states: Any, returns: Sequence[str]) -> tuple[Any, dict[str, Any]]:
    """The agent's actions, and the columns of `returns` that come with them."""
    experience = agent.act_experience(states, return_log_prob="log_prob" in returns)
    extra = {}
    if "log_prob" in returns:
        extra["log_prob"] = experience["log_probability"]
    if "value_estimate" in returns:
        if "value_estimate" not in experience:
            raise ConfigError("returns names 'value_estimate', but the model does not return one")
        extra["value_estimate"] = experience["value_estimate"]
    return experience["action"], extra


def make_env(
    environment: EnvLike | Env, env_kwargs: Mapping[str, Any] | None, worker_index: int
) -> Env:
    env_kwargs = optional(DICT).apply("env_kwargs", env_kwargs) or {}
    if isinstance(environment, gym.Env):
        if env_kwargs:
            raise ConfigError("env_kwargs cannot be applied to an env that is already made")
        return environment
    env = as_env_creator(environment)(EnvContext(merge(env_kwargs, {}), worker_index, 0))
    if is_vector_env(env) or has_agents(env):
        raise ConfigError(f"a runner steps a single env of one agent, not {env}; use a trainer")
    check_spaces([env])
    return env


def checked_returns(returns: Iterable[str] | None) -> list[str]:
    """The names in `returns` of columns that are not always there."""
    if isinstance(returns, str):
        raise ConfigError(f"returns must be a list of names, such as [{returns!r}]")
    names = list(returns or ())
    for name in names:
        if name not in BASE_KEYS + EXTRA_KEYS:
            raise unknown("name in returns", name, EXTRA_KEYS)
    return [name for name in EXTRA_KEYS if name in names]


def refuse_unknown(options: Iterable[str], known: Sequence[str]) -> None:
    for name in options:
        if name not in known:
            raise unknown("option", name, known)


def draw_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**63))


def as_lists(batch: SampleBatch) -> Data:
    return {name: list(column) for name, column in batch.items()}
