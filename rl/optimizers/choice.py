"""An algorithm's optimizer, or the one that the config's `optimizer_class` puts in its place."""

from collections.abc import Mapping
from typing import Any

from rl.errors import ConfigError, unknown
from rl.optimizers.async_gradients import AsyncGradientsOptimizer
from rl.optimizers.async_replay import AsyncReplayOptimizer
from rl.optimizers.async_samples import AsyncSamplesOptimizer
from rl.optimizers.base import PolicyOptimizer
from rl.optimizers.replay import SyncReplayOptimizer
from rl.optimizers.sync import LocalMultiGPUOptimizer, MinibatchSGDOptimizer, SyncSamplesOptimizer
from rl.rollout.worker_set import WorkerSet

_BY_NAME: dict[str, type[PolicyOptimizer]] = {
    "AsyncGradientsOptimizer": AsyncGradientsOptimizer,
    "AsyncReplayOptimizer": AsyncReplayOptimizer,
    "AsyncSamplesOptimizer": AsyncSamplesOptimizer,
    "LocalMultiGPUOptimizer": LocalMultiGPUOptimizer,
    "MinibatchSGDOptimizer": MinibatchSGDOptimizer,
    "SyncReplayOptimizer": SyncReplayOptimizer,
    "SyncSamplesOptimizer": SyncSamplesOptimizer,
}


def chosen_class(usual: type[PolicyOptimizer], config: Mapping[str, Any]) -> type[PolicyOptimizer]:
    chosen = config.get("optimizer_class") or usual
    if isinstance(chosen, str):
        if chosen not in _BY_NAME:
            raise unknown("optimizer_class", chosen, _BY_NAME)
        return _BY_NAME[chosen]
    if not issubclass(chosen, PolicyOptimizer):
        raise ConfigError(f"optimizer_class must be a PolicyOptimizer class, not {chosen!r}")
    return chosen


def check_optimizer(usual: type[PolicyOptimizer], config: Mapping[str, Any]) -> None:
    """A user's class that declares no options may have any."""
    if (cls := chosen_class(usual, config)).option_rules:
        cls.check_options(config["optimizer"])


def make_optimizer(
    usual: type[PolicyOptimizer],
    workers: WorkerSet,
    config: Mapping[str, Any],
    offered: Mapping[str, Any],
) -> Any:
    """It gets the `offered` options that it declares. The config's `optimizer` section wins."""
    cls = chosen_class(usual, config)
    options = {name: value for name, value in offered.items() if name in cls.option_rules}
    return cls(workers, **{**options, **config["optimizer"]})
