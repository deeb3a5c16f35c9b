"""A curriculum: the goal moves away as the policy learns to reach it.

python examples/curriculum.py    # RL_RUNTIME=ray moves it to real Ray
"""

from typing import Any

import gymnasium as gym
import numpy as np

import rl

FULL_LENGTH = 24


class Corridor(gym.Env[Any, Any]):
    """Only the far end pays, and time is short: at full length, chance all but never gets there."""

    observation_space = gym.spaces.Box(0, FULL_LENGTH, (1,))
    action_space = gym.spaces.Discrete(2)

    def __init__(self) -> None:
        self.next_length = 3

    def set_length(self, length: int) -> None:
        self.next_length = length

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.length, self.position, self.steps = self.next_length, 0, 0
        return np.zeros(1, np.float32), {}

    def step(self, action: int) -> Any:
        self.position = max(self.position + (1 if action else -1), 0)
        self.steps += 1
        arrived, late = self.position == self.length, self.steps == self.length + 2
        return np.array([self.position], np.float32), float(arrived), arrived, late, {}


def set_length(workers: rl.WorkerSet, length: int) -> None:
    workers.foreach_worker(lambda worker: worker.foreach_env(lambda env: env.set_length(length)))


def on_episode_end(info: dict[str, Any]) -> None:
    info["episode"].custom_metrics["length"] = info["env"].length


def on_train_result(info: dict[str, Any]) -> None:
    trainer, result = info["trainer"], info["result"]
    length = trainer.state.get("length", 3)  # trainer.state is saved in checkpoints
    if result["episode_reward_mean"] > 0.7 and result["custom_metrics"]["length_min"] == length:
        length = trainer.state["length"] = min(2 * length, FULL_LENGTH)
    # At every iteration, so that it also reaches a worker that has replaced another.
    set_length(trainer.workers, length)


def main() -> None:
    config = {
        "seed": 0,
        "callbacks": {"on_episode_end": on_episode_end, "on_train_result": on_train_result},
    }
    with rl.PPOTrainer(config, env=Corridor) as trainer:
        for _ in range(60):
            result = trainer.train()
            length, reward = result["custom_metrics"]["length_min"], result["episode_reward_mean"]
            print(f"steps {result['timesteps_total']}: length {length:.0f}, reward {reward:.2f}")
            if length == FULL_LENGTH and reward > 0.9:
                break
    rl.shutdown()


if __name__ == "__main__":
    main()
