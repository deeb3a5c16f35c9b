"""The algorithms by name. Each is imported when it is asked for."""

from importlib import import_module
from typing import TYPE_CHECKING

from rl.errors import explain_missing_extra, unknown

if TYPE_CHECKING:
    from rl.training.trainer import Trainer

ALGORITHMS = {
    "A2C": "A2CTrainer",
    "A3C": "A3CTrainer",
    "APEX": "ApexTrainer",
    "APEX_DDPG": "ApexDDPGTrainer",
    "APPO": "APPOTrainer",
    "DDPG": "DDPGTrainer",
    "DQN": "DQNTrainer",
    "IMPALA": "ImpalaTrainer",
    "PPO": "PPOTrainer",
    "SAC": "SACTrainer",
    "TD3": "TD3Trainer",
}


def trainer_class(name: str) -> "type[Trainer]":
    if name not in ALGORITHMS:
        raise unknown("algorithm", name, ALGORITHMS)
    with explain_missing_extra():
        module = import_module(f"rl.algorithms.{name.lower()}")
    cls: type[Trainer] = getattr(module, ALGORITHMS[name])
    return cls
