"""The sample manager, which a hand-written training loop asks for experience."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from copy import deepcopy
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from rl import observations
from rl.config import merge
from rl.envs.creation import Env, EnvLike, as_env_creator, close_env
from rl.errors import ConfigError
from rl.manager.agent import Agent
from rl.manager.model import to_array
from rl.manager.pool import ActorPool, Job, LocalPool, Settings
from rl.manager.runner import (
    BASE_KEYS,
    Data,
    Rollout,
    act,
    as_lists,
    checked_returns,
    draw_seed,
    make_env,
    refuse_unknown,
)
from rl.replay.buffer import ReplayBuffer
from rl.rules import (
    BOOLEAN,
    DICT,
    FRACTION,
    NON_NEGATIVE,
    POSITIVE,
    check,
    integer,
    one_of,
    optional,
)
from rl.sample_batch import SampleBatch
from rl.seeding import Stream, generator, seed_globals

_DEFAULTS: dict[str, Any] = {
    "seed": None,
    "use_ray": True,
    "model_kwargs": None,
    "env_kwargs": None,
    "weights": None,
    "action_sampling_type": "thompson",
    "temperature": 1,
    "epsilon": 0.95,
    "gamma": 0.99,
    "num_episodes": None,
    "num_steps": None,
    "remote_min_returns": None,
    "remote_time_out": None,
    "special_env": False,  # it has no effect, since runners always make their own envs
}
_COUNT = integer(1)
_RULES = {
    "seed": optional(integer(0)),
    "use_ray": BOOLEAN,
    "model_kwargs": optional(DICT),
    "env_kwargs": optional(DICT),
    "gamma": FRACTION,
    "num_episodes": optional(_COUNT),
    "num_steps": optional(_COUNT),
    "remote_min_returns": optional(_COUNT),
    "remote_time_out": optional(NON_NEGATIVE),
}
_MEASURE = one_of("time", "reward", "time_and_reward")
_COLUMN = "user."  # keeps a user's keys apart from the columns that the replay store adds


class SampleManager:
    """Gathers the experience of `model` in `environment` from `num_parallel` runners.

    `model` is a class whose instances map a batch of states to a dict of `q_values`, `policy`, or
    `mu` and `sigma`. docs/reference/sample-manager.md lists the options. As a context manager it
    closes on the way out.
    """

    def __init__(
        self,
        model: Callable[..., Any],
        environment: EnvLike,
        num_parallel: int,
        total_steps: int,
        returns: Iterable[str] = (),
        **options: Any,
    ) -> None:
        self.num_parallel = _COUNT.apply("num_parallel", num_parallel)
        self.total_steps = _COUNT.apply("total_steps", total_steps)
        self.returns = checked_returns(returns)
        options = _checked_options(options, self.num_parallel)
        seed = options["seed"]
        self._rng = generator(seed, Stream.ACTIONS)
        self._buffer_rng = generator(seed, Stream.MINIBATCHES)
        self._env_creator = as_env_creator(environment)
        self._make_agent = partial(
            Agent,
            model,
            action_sampling_type=options["action_sampling_type"],
            model_kwargs=merge(options["model_kwargs"] or {}, {}),
        )
        if seed is not None:
            seed_globals(seed, 0)
        # Whatever is to reach the runners is first tried on this agent.
        self._tester = self._make_agent(
            weights=options["weights"],
            epsilon=options["epsilon"],
            temperature=options["temperature"],
        )
        env_kwargs = merge(options["env_kwargs"] or {}, {})
        self._try_env(env_kwargs)
        self._settings = Settings(
            self._tester.get_weights(), self._tester.epsilon, self._tester.temperature, env_kwargs
        )
        self._gathered: list[SampleBatch] = []  # outlives a call that an error interrupts
        self._buffer: ReplayBuffer | None = None
        self._optim_keys: list[str] = []

        self.runner_steps: int = options["num_steps"] or options["num_episodes"] or 1
        self._options = options
        self._change()
        self.reset_data()

        self._job = job = Job(
            self._make_agent,
            self._env_creator,
            self.returns,
            options["gamma"],
            options["num_steps"],
            options["num_episodes"] or 1,
            seed,
        )
        self._pool: ActorPool | LocalPool | None = (
            ActorPool(
                job, self.num_parallel, options["remote_min_returns"], options["remote_time_out"]
            )
            if options["use_ray"]
            else LocalPool(job)
        )
        self._local_pool = None if options["use_ray"] else self._pool

    @cached_property
    def env_instance(self) -> Env:
        """An env like the runners', for the caller's own use."""
        return make_env(self._env_creator, self._settings.env_kwargs, 0)

    def get_data(self, do_print: bool = False, total_steps: int | None = None) -> Data:
        """At least `total_steps` new rows, made with the current settings, as a list per key."""
        wanted = optional(_COUNT).apply("total_steps", total_steps) or self.total_steps
        self.data: Data = as_lists(self._collect(wanted, self._pool, do_print))
        return self.data

    def get_data_no_ray(self, total_steps: int | None = None) -> Data:
        """As `get_data`, from one runner in this process."""
        wanted = optional(_COUNT).apply("total_steps", total_steps) or self.total_steps
        if self._pool and not self._local_pool:
            self._local_pool = LocalPool(self._job, worker_index=0)
        self.data = as_lists(self._collect(wanted, self._local_pool))
        return self.data

    def reset_data(self) -> None:
        """Empty `data`, which holds what was last gathered."""
        self.data = {key: [] for key in (*BASE_KEYS, *self.returns)}

    def get_agent(self, test: bool = False) -> Agent:
        """A new local agent with the current weights; a greedy one if `test`."""
        settings = self._settings
        agent = self._make_agent(
            weights=settings.weights,
            epsilon=settings.epsilon,
            temperature=settings.temperature,
            test=test,
            seed=draw_seed(self._rng),
        )
        agent.set_spaces(*self._spaces)
        return agent

    def set_agent(self, new_weights: Any) -> None:
        """Give the runners a copy of these weights."""
        self._tester.set_weights(new_weights)
        self._change(weights=self._tester.get_weights())

    def set_epsilon(self, epsilon: float) -> None:
        self._change(epsilon=FRACTION.apply("epsilon", epsilon))

    def set_temperature(self, temperature: float) -> None:
        self._change(temperature=POSITIVE.apply("temperature", temperature))

    def set_env(self, env_kwargs: Mapping[str, Any]) -> None:
        """Replace each runner's env by one made with these arguments."""
        env_kwargs = merge(DICT.apply("env_kwargs", env_kwargs), {})
        self._tester.set_weights(self._settings.weights)
        self._try_env(env_kwargs)
        self._change(env_kwargs=env_kwargs, env_version=self._settings.env_version + 1)
        self._close_env_instance()

    def initialize_buffer(self, size: int, optim_keys: Iterable[str] = BASE_KEYS) -> None:
        """Start an empty buffer that keeps the `optim_keys` of the last `size` rows."""
        keys = [] if isinstance(optim_keys, str) else list(optim_keys)
        if not keys:
            raise ConfigError(f"optim_keys must be a list of one or more keys, not {optim_keys!r}")
        self._buffer = ReplayBuffer(_COUNT.apply("size", size), rng=self._buffer_rng)
        self._optim_keys = keys

    def store_in_buffer(self, data_dict: Mapping[str, Any]) -> None:
        buffer, keys = self._require_buffer()
        if missing := [key for key in keys if key not in data_dict]:
            raise ValueError(f"the data lacks {missing}, which the buffer keeps")
        rows = SampleBatch({key: _as_column(data_dict[key]) for key in keys})
        if rows.count:
            buffer.add({f"{_COLUMN}{key}": column for key, column in rows.items()})

    def sample(self, sample_size: int, from_buffer: bool = True) -> dict[str, np.ndarray]:
        """`sample_size` rows as arrays: uniform draws with replacement, or else new rows."""
        sample_size = _COUNT.apply("sample_size", sample_size)
        if not from_buffer:
            return dict(self._collect(sample_size, self._pool).slice(0, sample_size).items())
        buffer, keys = self._require_buffer()
        if not len(buffer):
            raise ValueError("the buffer is empty; call store_in_buffer(get_data()) first")
        batch = buffer.sample(sample_size)
        return {key: batch[f"{_COLUMN}{key}"] for key in keys}

    def test(
        self,
        max_steps: int,
        test_episodes: int = 100,
        evaluation_measure: str = "time",
        *,
        do_print: bool = False,
    ) -> list[int] | list[float] | tuple[list[int], list[float]]:
        """Play greedy episodes here, and return each one's length, summed reward, or both."""
        max_steps = _COUNT.apply("max_steps", max_steps)
        test_episodes = _COUNT.apply("test_episodes", test_episodes)
        measure = _MEASURE.apply("evaluation_measure", evaluation_measure)
        agent = self.get_agent(test=True)
        env = make_env(self._env_creator, self._settings.env_kwargs, 0)
        try:
            rollout = Rollout(agent, env, self._rng, horizon=max_steps)
            scores = [rollout.score() for _ in range(test_episodes)]
        finally:
            close_env(env)
        lengths = [score.episode_length for score in scores]
        rewards = [score.episode_reward for score in scores]
        if do_print:
            print(f"mean length {np.mean(lengths):.1f}, mean reward {np.mean(rewards):.2f}")
        if measure == "time_and_reward":
            return lengths, rewards
        return lengths if measure == "time" else rewards

    def save_model(self, path: str | os.PathLike[str], epoch: int) -> str:
        """Write the current weights to `path/model_EPOCH.safetensors`, and return that name."""
        from rl.manager.model_files import save_weights

        epoch = integer(0).apply("epoch", epoch)
        return str(save_weights(self._settings.weights, Path(path), epoch))

    def load_model(self, path: str | os.PathLike[str]) -> Agent:
        """Take the weights of a file, or a folder's last saved ones; return an agent with them."""
        from rl.manager.model_files import load_weights

        self.set_agent(load_weights(Path(path)))
        return self.get_agent()

    def close(self) -> None:
        """Close the envs and end the runners. Agents, the buffer and `test` still work."""
        pools = {self._pool, self._local_pool}
        self._pool, self._local_pool, self._gathered = None, None, []
        for pool in filter(None, pools):
            pool.close()
        self._close_env_instance()

    def __enter__(self) -> SampleManager:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def _collect(
        self, wanted: int, pool: ActorPool | LocalPool | None, do_print: bool = False
    ) -> SampleBatch:
        if pool is None:
            raise RuntimeError("this sample manager has been closed")
        seen, rows = 0, 0
        while True:
            news, seen = self._gathered[seen:], len(self._gathered)
            rows += sum(batch.count for batch in news)
            if do_print and news:
                print(f"gathered {rows} of {wanted} steps")
            if rows >= wanted:
                batches, self._gathered = self._gathered, []
                return SampleBatch.concat_samples(batches)
            pool.gather(self._settings, self._gathered)

    def _change(self, **changes: Any) -> None:
        self._settings, self._gathered = replace(self._settings, **changes), []
        now = {key: value for key, value in vars(self._settings).items() if key in _DEFAULTS}
        self.kwargs: Mapping[str, Any] = self._options | now

    def _close_env_instance(self) -> None:
        if (env := vars(self).pop("env_instance", None)) is not None:
            close_env(env)

    def _try_env(self, env_kwargs: Mapping[str, Any]) -> None:
        """Act once, so that a model and an env that do not fit fail here, not in a runner."""
        env = make_env(self._env_creator, env_kwargs, 0)
        try:
            space = deepcopy(env.observation_space)
            space.seed(0)
            self._tester.set_spaces(space, env.action_space)
            act(self._tester, observations.as_column(space, [space.sample()]), self.returns)
            self._spaces = space, env.action_space
        finally:
            close_env(env)

    def _require_buffer(self) -> tuple[ReplayBuffer, list[str]]:
        if self._buffer is None:
            raise RuntimeError("there is no buffer; call initialize_buffer(size) first")
        return self._buffer, self._optim_keys


def _checked_options(given: Mapping[str, Any], num_parallel: int) -> dict[str, Any]:
    refuse_unknown(given, list(_DEFAULTS))
    options = {**_DEFAULTS, **given}
    check(options, _RULES)
    if options["num_episodes"] and options["num_steps"]:
        raise ConfigError("give num_episodes or num_steps, not both")
    options["remote_min_returns"] = options["remote_min_returns"] or max(1, num_parallel // 10)
    if options["remote_min_returns"] > num_parallel:
        raise ConfigError(
            f"remote_min_returns is {options['remote_min_returns']}, "
            f"but there are only {num_parallel} runners (num_parallel)"
        )
    return options


def _as_column(values: Any) -> np.ndarray:
    """One array from a list of rows, any of which may be a tensor, or from a whole column."""
    if isinstance(values, list | tuple):
        return np.array([to_array(row) for row in values])
    return to_array(values)
