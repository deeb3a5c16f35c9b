"""Distributed reinforcement learning on miniray or Ray.

Names are imported on first use, so `import rl` loads neither torch nor a runtime.
"""

import sys as _sys
from importlib import import_module as _import_module
from typing import TYPE_CHECKING, Any

from rl._moved import MovedModules as _MovedModules
from rl.errors import ConfigError
from rl.errors import explain_missing_extra as _explain_missing_extra
from rl.runtime import init, shutdown

if TYPE_CHECKING:
    from rl.algorithms.a2c import A2CPolicy, A2CTrainer
    from rl.algorithms.a3c import A3CTrainer
    from rl.algorithms.apex import ApexTrainer
    from rl.algorithms.apex_ddpg import ApexDDPGTrainer
    from rl.algorithms.ddpg import DDPGPolicy, DDPGTrainer
    from rl.algorithms.dqn import DQNPolicy, DQNTrainer
    from rl.algorithms.loading import load_trainer
    from rl.algorithms.ppo import PPOPolicy, PPOTrainer
    from rl.checkpoints import CheckpointError
    from rl.config import with_common_config
    from rl.manager.agent import Agent
    from rl.manager.runner import RunnerBox
    from rl.manager.sample_manager import SampleManager
    from rl.optimizers.async_gradients import AsyncGradientsOptimizer
    from rl.optimizers.async_replay import AsyncReplayOptimizer
    from rl.optimizers.base import PolicyOptimizer
    from rl.optimizers.parameter_server import ParameterServer
    from rl.optimizers.replay import SyncReplayOptimizer
    from rl.optimizers.sync import MinibatchSGDOptimizer, SyncSamplesOptimizer
    from rl.policy.advantages import compute_advantages
    from rl.policy.base import Policy
    from rl.replay.compression import ray_compress, ray_decompress
    from rl.replay.memories import ApexMemory, MemPrioritizedReplay
    from rl.replay.memory_actor import EnvironmentSample, RayMemoryActor
    from rl.replay.segment_tree import MemSegmentTree, MinSumSegmentTree
    from rl.rollout.metrics import collect_metrics
    from rl.rollout.worker import RolloutWorker
    from rl.rollout.worker_set import WorkerSet
    from rl.sample_batch import SampleBatch
    from rl.training.trainer import Trainer, build_trainer

__all__ = [
    "A2CPolicy",
    "A2CTrainer",
    "A3CTrainer",
    "Agent",
    "ApexDDPGTrainer",
    "ApexMemory",
    "ApexTrainer",
    "AsyncGradientsOptimizer",
    "AsyncReplayOptimizer",
    "CheckpointError",
    "ConfigError",
    "DDPGPolicy",
    "DDPGTrainer",
    "DQNPolicy",
    "DQNTrainer",
    "EnvironmentSample",
    "MemPrioritizedReplay",
    "MemSegmentTree",
    "MinSumSegmentTree",
    "MinibatchSGDOptimizer",
    "PPOPolicy",
    "PPOTrainer",
    "ParameterServer",
    "Policy",
    "PolicyOptimizer",
    "RayMemoryActor",
    "RolloutWorker",
    "RunnerBox",
    "SampleBatch",
    "SampleManager",
    "SyncReplayOptimizer",
    "SyncSamplesOptimizer",
    "Trainer",
    "WorkerSet",
    "build_trainer",
    "collect_metrics",
    "compute_advantages",
    "init",
    "load_trainer",
    "ray_compress",
    "ray_decompress",
    "shutdown",
    "with_common_config",
]

_HOMES = {
    "A2CPolicy": "algorithms.a2c",
    "A2CTrainer": "algorithms.a2c",
    "A3CTrainer": "algorithms.a3c",
    "Agent": "manager.agent",
    "ApexDDPGTrainer": "algorithms.apex_ddpg",
    "ApexMemory": "replay.memories",
    "ApexTrainer": "algorithms.apex",
    "AsyncGradientsOptimizer": "optimizers.async_gradients",
    "AsyncReplayOptimizer": "optimizers.async_replay",
    "CheckpointError": "checkpoints",
    "DDPGPolicy": "algorithms.ddpg",
    "DDPGTrainer": "algorithms.ddpg",
    "DQNPolicy": "algorithms.dqn",
    "DQNTrainer": "algorithms.dqn",
    "EnvironmentSample": "replay.memory_actor",
    "MemPrioritizedReplay": "replay.memories",
    "MemSegmentTree": "replay.segment_tree",
    "MinSumSegmentTree": "replay.segment_tree",
    "MinibatchSGDOptimizer": "optimizers.sync",
    "PPOPolicy": "algorithms.ppo",
    "PPOTrainer": "algorithms.ppo",
    "ParameterServer": "optimizers.parameter_server",
    "Policy": "policy.base",
    "PolicyOptimizer": "optimizers.base",
    "RayMemoryActor": "replay.memory_actor",
    "RolloutWorker": "rollout.worker",
    "RunnerBox": "manager.runner",
    "SampleBatch": "sample_batch",
    "SampleManager": "manager.sample_manager",
    "SyncReplayOptimizer": "optimizers.replay",
    "SyncSamplesOptimizer": "optimizers.sync",
    "Trainer": "training.trainer",
    "WorkerSet": "rollout.worker_set",
    "build_trainer": "training.trainer",
    "collect_metrics": "rollout.metrics",
    "compute_advantages": "policy.advantages",
    "load_trainer": "algorithms.loading",
    "ray_compress": "replay.compression",
    "ray_decompress": "replay.compression",
    "with_common_config": "config",
}

_sys.meta_path.append(_MovedModules())


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'rl' has no attribute {name!r}")
    with _explain_missing_extra():
        value = globals()[name] = getattr(_import_module(f"rl.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted(__all__)
