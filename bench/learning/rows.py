"""The tasks, their marks, and the settings that differ from an algorithm's defaults."""

from dataclasses import dataclass, field
from typing import Any

TRAINERS = {
    "PPO": "PPOTrainer",
    "A2C": "A2CTrainer",
    "A3C": "A3CTrainer",
    "DQN": "DQNTrainer",
    "APEX": "ApexTrainer",
    "DDPG": "DDPGTrainer",
    "APEX_DDPG": "ApexDDPGTrainer",
}


@dataclass(frozen=True)
class Row:
    algorithm: str
    env: str
    mark: float
    steps: int
    settings: dict[str, Any] = field(default_factory=dict)
    seeds: tuple[int, ...] = (0, 1, 2)
    needs: str | None = None


_PPO_PENDULUM = {"gamma": 0.95, "lambda": 0.95, "sample_batch_size": 128, "train_batch_size": 1024}
_PPO_ACROBOT = {
    "gamma": 0.99,
    "lambda": 0.95,
    "lr": 0.001,
    "num_sgd_iter": 4,
    "sample_batch_size": 128,
    "train_batch_size": 1024,
}
_PPO_LANDER = {
    "gamma": 0.999,
    "lambda": 0.98,
    "lr": 0.001,
    "entropy_coeff": 0.005,
    "num_sgd_iter": 8,
    "num_envs_per_worker": 8,
    "sample_batch_size": 256,
    "train_batch_size": 4096,
}

ROWS = (
    Row("PPO", "CartPole-v1", 475, 120_000),
    Row("A2C", "CartPole-v1", 400, 500_000),
    Row("A3C", "CartPole-v1", 300, 500_000),
    Row("DQN", "CartPole-v1", 300, 150_000),
    Row("APEX", "CartPole-v1", 300, 1_000_000),
    Row("PPO", "Pendulum-v1", -250, 200_000, _PPO_PENDULUM),
    Row("DDPG", "Pendulum-v1", -250, 50_000),
    Row("APEX_DDPG", "Pendulum-v1", -300, 1_000_000),
    Row("PPO", "Acrobot-v1", -100, 500_000, _PPO_ACROBOT),
    Row("DQN", "Acrobot-v1", -100, 500_000),
    Row("PPO", "LunarLander-v3", 200, 2_000_000, _PPO_LANDER, seeds=(0,), needs="Box2D"),
)
