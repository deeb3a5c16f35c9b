"""An Ape-X memory behind the methods that an actor offers."""

import platform
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rl import runtime
from rl.errors import ConfigError, unknown
from rl.replay.memories import ApexMemory

_REQUIRED_KEYS = ("memory_spec", "min_sample_memory_size", "sample_batch_size")
_KEYS = (*_REQUIRED_KEYS, "clip_rewards")
_MEMORY_KEYS = ("state_space", "action_space", "capacity", "alpha", "beta", "seed")
_PRIORITY_EPS = 1e-6


class EnvironmentSample:
    """A worker's columns, with what it measured while gathering them."""

    def __init__(
        self, sample_batch: Any, batch_size: int | None = None, metrics: Any = None
    ) -> None:
        self.sample_batch, self.batch_size, self.metrics = sample_batch, batch_size, metrics

    def get_batch(self) -> Any:
        return self.sample_batch

    def get_metrics(self) -> Any:
        return self.metrics


class RayActor:
    """A base for classes that are used both directly and as actors."""

    @classmethod
    def as_remote(cls, num_cpus: float | None = None, num_gpus: float | None = None) -> Any:
        """The actor class, on the runtime in use. Its actors claim no CPU unless told to."""
        return runtime.actor_class(cls, num_cpus=num_cpus or 0, num_gpus=num_gpus)

    def get_host(self) -> str:
        """The name of the machine that this runs on."""
        return platform.node()


class RayMemoryActor(RayActor):
    """Keys: `memory_spec` (the arguments of `ApexMemory`), `min_sample_memory_size`,
    `sample_batch_size`, and `clip_rewards`, which by default keeps only a reward's sign.
    """

    def __init__(self, apex_replay_spec: Mapping[str, Any]) -> None:
        spec = apex_replay_spec
        for key in spec.keys() - set(_KEYS):
            raise unknown("apex_replay_spec key", key, _KEYS)
        if missing := [key for key in _REQUIRED_KEYS if key not in spec]:
            raise ConfigError(f"apex_replay_spec lacks {', '.join(missing)}")
        for key in spec["memory_spec"].keys() - set(_MEMORY_KEYS):
            raise unknown("memory_spec key", key, _MEMORY_KEYS)
        self.memory = ApexMemory(**spec["memory_spec"])
        self.min_sample_memory_size = spec["min_sample_memory_size"]
        self.sample_batch_size = spec["sample_batch_size"]
        self.clip_rewards = spec.get("clip_rewards", True)
        if self.sample_batch_size < 1:
            raise ConfigError(f"sample_batch_size must be at least 1, not {self.sample_batch_size}")
        if self.min_sample_memory_size > self.memory.capacity:
            raise ConfigError(
                f"min_sample_memory_size is {self.min_sample_memory_size}, which a memory with "
                f"a capacity of {self.memory.capacity} never reaches"
            )

    def observe(self, env_sample: EnvironmentSample) -> None:
        """Store the sample's columns, with its `importance_weights` as their priorities."""
        columns = dict(env_sample.get_batch().items())
        priorities = columns.pop("importance_weights", None)
        if self.clip_rewards and "discounts" in columns:
            raise ValueError(
                "clip_rewards would clip n-step sums (the batch has discounts): "
                "clip each reward before summing, and set clip_rewards to False"
            )
        if self.clip_rewards and "rewards" in columns:
            columns["rewards"] = np.sign(np.asarray(columns["rewards"], np.float64))
        self.memory.insert_batch(columns, priorities)

    def get_batch(self) -> dict[str, Any] | None:
        """A batch with its `indices` and `importance_weights`; None while too few rows are held."""
        if self.memory.size < max(self.min_sample_memory_size, 1):
            return None
        batch, indices, weights = self.memory.get_records(self.sample_batch_size)
        return {**batch, "indices": indices, "importance_weights": weights}

    def update_priorities(
        self, indices: ArrayLike, loss: ArrayLike, stamps: ArrayLike | None = None
    ) -> None:
        priorities = np.abs(np.asarray(loss, np.float64)) + _PRIORITY_EPS
        self.memory.update_records(indices, priorities, stamps)
