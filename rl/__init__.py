"""Distributed reinforcement learning on miniray or Ray.

Names are imported on first use, so `import rl` loads neither torch nor a runtime.
"""

import sys as _sys
from importlib import import_module as _import_module
from typing import TYPE_CHECKING, Any

from rl._moved import MovedModules as _MovedModules
from rl.errors import ConfigError as ConfigError
from rl.errors import explain_missing_extra as _explain_missing_extra
from rl.runtime import init as init
from rl.runtime import shutdown as shutdown

if TYPE_CHECKING:
    from rl.algorithms.a2c import A2CPolicy as A2CPolicy
    from rl.algorithms.a2c import A2CTrainer as A2CTrainer
    from rl.algorithms.a3c import A3CTrainer as A3CTrainer
    from rl.algorithms.apex import ApexTrainer as ApexTrainer
    from rl.algorithms.apex_ddpg import ApexDDPGTrainer as ApexDDPGTrainer
    from rl.algorithms.appo import APPOPolicy as APPOPolicy
    from rl.algorithms.appo import APPOTrainer as APPOTrainer
    from rl.algorithms.ddpg import DDPGPolicy as DDPGPolicy
    from rl.algorithms.ddpg import DDPGTrainer as DDPGTrainer
    from rl.algorithms.dqn import DQNPolicy as DQNPolicy
    from rl.algorithms.dqn import DQNTrainer as DQNTrainer
    from rl.algorithms.impala import ImpalaPolicy as ImpalaPolicy
    from rl.algorithms.impala import ImpalaTrainer as ImpalaTrainer
    from rl.algorithms.loading import load_trainer as load_trainer
    from rl.algorithms.ppo import PPOPolicy as PPOPolicy
    from rl.algorithms.ppo import PPOTrainer as PPOTrainer
    from rl.algorithms.sac import SACPolicy as SACPolicy
    from rl.algorithms.sac import SACTrainer as SACTrainer
    from rl.algorithms.td3 import TD3Policy as TD3Policy
    from rl.algorithms.td3 import TD3Trainer as TD3Trainer
    from rl.checkpoints import CheckpointError as CheckpointError
    from rl.config import merge_dicts as merge_dicts
    from rl.config import with_common_config as with_common_config
    from rl.envs.creation import register_env as register_env
    from rl.envs.games import BaseEnv as BaseEnv
    from rl.envs.multi_agent import MultiAgentEnv as MultiAgentEnv
    from rl.envs.vector import VectorEnv as VectorEnv
    from rl.experiment._api import run as run
    from rl.experiment._api import sweep as sweep
    from rl.experiment._runs import Run as Run
    from rl.experiment._sweep import Sweep as Sweep
    from rl.experiment._sweep import Trial as Trial
    from rl.experiment._sweep.space import choice as choice
    from rl.experiment._sweep.space import grid_search as grid_search
    from rl.experiment._sweep.space import loguniform as loguniform
    from rl.experiment._sweep.space import uniform as uniform
    from rl.manager.agent import Agent as Agent
    from rl.manager.runner import RunnerBox as RunnerBox
    from rl.manager.sample_manager import SampleManager as SampleManager
    from rl.optimizers.async_gradients import AsyncGradientsOptimizer as AsyncGradientsOptimizer
    from rl.optimizers.async_replay import AsyncReplayOptimizer as AsyncReplayOptimizer
    from rl.optimizers.async_samples import AsyncSamplesOptimizer as AsyncSamplesOptimizer
    from rl.optimizers.base import PolicyOptimizer as PolicyOptimizer
    from rl.optimizers.parameter_server import ParameterServer as ParameterServer
    from rl.optimizers.replay import SyncReplayOptimizer as SyncReplayOptimizer
    from rl.optimizers.sync import LocalMultiGPUOptimizer as LocalMultiGPUOptimizer
    from rl.optimizers.sync import MinibatchSGDOptimizer as MinibatchSGDOptimizer
    from rl.optimizers.sync import SyncSamplesOptimizer as SyncSamplesOptimizer
    from rl.policy.advantages import compute_advantages as compute_advantages
    from rl.policy.base import Policy as Policy
    from rl.replay.compression import ray_compress as ray_compress
    from rl.replay.compression import ray_decompress as ray_decompress
    from rl.replay.memories import ApexMemory as ApexMemory
    from rl.replay.memories import MemPrioritizedReplay as MemPrioritizedReplay
    from rl.replay.memory_actor import EnvironmentSample as EnvironmentSample
    from rl.replay.memory_actor import RayActor as RayActor
    from rl.replay.memory_actor import RayMemoryActor as RayMemoryActor
    from rl.replay.segment_tree import MemSegmentTree as MemSegmentTree
    from rl.replay.segment_tree import MinSumSegmentTree as MinSumSegmentTree
    from rl.rollout.metrics import collect_metrics as collect_metrics
    from rl.rollout.worker import RolloutWorker as RolloutWorker
    from rl.rollout.worker_set import WorkerSet as WorkerSet
    from rl.sample_batch import MultiAgentBatch as MultiAgentBatch
    from rl.sample_batch import SampleBatch as SampleBatch
    from rl.training.trainer import Trainer as Trainer
    from rl.training.trainer import build_trainer as build_trainer

    Optimizer = PolicyOptimizer
    PolicyEvaluator = RolloutWorker
    PolicyGraph = Policy

_NAMES_BY_MODULE = {
    "algorithms.a2c": ["A2CPolicy", "A2CTrainer"],
    "algorithms.a3c": ["A3CTrainer"],
    "algorithms.apex": ["ApexTrainer"],
    "algorithms.apex_ddpg": ["ApexDDPGTrainer"],
    "algorithms.appo": ["APPOPolicy", "APPOTrainer"],
    "algorithms.ddpg": ["DDPGPolicy", "DDPGTrainer"],
    "algorithms.dqn": ["DQNPolicy", "DQNTrainer"],
    "algorithms.impala": ["ImpalaPolicy", "ImpalaTrainer"],
    "algorithms.loading": ["load_trainer"],
    "algorithms.ppo": ["PPOPolicy", "PPOTrainer"],
    "algorithms.sac": ["SACPolicy", "SACTrainer"],
    "algorithms.td3": ["TD3Policy", "TD3Trainer"],
    "checkpoints": ["CheckpointError"],
    "config": ["merge_dicts", "with_common_config"],
    "envs.creation": ["register_env"],
    "envs.games": ["BaseEnv"],
    "envs.multi_agent": ["MultiAgentEnv"],
    "envs.vector": ["VectorEnv"],
    "experiment._api": ["run", "sweep"],
    "experiment._runs": ["Run"],
    "experiment._sweep": ["Sweep", "Trial"],
    "experiment._sweep.space": ["choice", "grid_search", "loguniform", "uniform"],
    "manager.agent": ["Agent"],
    "manager.runner": ["RunnerBox"],
    "manager.sample_manager": ["SampleManager"],
    "optimizers.async_gradients": ["AsyncGradientsOptimizer"],
    "optimizers.async_replay": ["AsyncReplayOptimizer"],
    "optimizers.async_samples": ["AsyncSamplesOptimizer"],
    "optimizers.base": ["PolicyOptimizer"],
    "optimizers.parameter_server": ["ParameterServer"],
    "optimizers.replay": ["SyncReplayOptimizer"],
    "optimizers.sync": ["LocalMultiGPUOptimizer", "MinibatchSGDOptimizer", "SyncSamplesOptimizer"],
    "policy.advantages": ["compute_advantages"],
    "policy.base": ["Policy"],
    "replay.compression": ["ray_compress", "ray_decompress"],
    "replay.memories": ["ApexMemory", "MemPrioritizedReplay"],
    "replay.memory_actor": ["EnvironmentSample", "RayActor", "RayMemoryActor"],
    "replay.segment_tree": ["MemSegmentTree", "MinSumSegmentTree"],
    "rollout.metrics": ["collect_metrics"],
    "rollout.worker": ["RolloutWorker"],
    "rollout.worker_set": ["WorkerSet"],
    "sample_batch": ["MultiAgentBatch", "SampleBatch"],
    "training.trainer": ["Trainer", "build_trainer"],
}
_HOMES = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}
_OLDER_NAMES = {
    "Optimizer": "PolicyOptimizer",
    "PolicyEvaluator": "RolloutWorker",
    "PolicyGraph": "Policy",
}

if not TYPE_CHECKING:  # a checker reads the imports above
    __all__ = ["ConfigError", "init", "shutdown", *_HOMES, *_OLDER_NAMES]  # noqa: PLE0604

_sys.meta_path.append(_MovedModules())


def __getattr__(name: str) -> Any:
    if (own := _OLDER_NAMES.get(name, name)) not in _HOMES:
        raise AttributeError(f"module 'rl' has no attribute {name!r}")
    with _explain_missing_extra():
        value = globals()[name] = getattr(_import_module(f"rl.{_HOMES[own]}"), own)
    return value


def __dir__() -> list[str]:
    return sorted(globals()["__all__"])
