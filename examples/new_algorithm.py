"""A new algorithm through build_trainer: tabular Q-learning, on FrozenLake.

python examples/new_algorithm.py    # RL_RUNTIME=ray moves it to real Ray
"""

from typing import Any

import numpy as np

import rl

GOAL = 0.8  # the share of episodes that cross the lake; a random walk manages 0.014


class QTable(rl.Policy):
    def __init__(self, observation_space: Any, action_space: Any, config: Any) -> None:
        super().__init__(observation_space, action_space, config)
        self.q = np.zeros((observation_space.n, action_space.n))
        self.epsilon = 1.0
        self.rng = np.random.default_rng([config["seed"], config["worker_index"]])

    def compute_actions(
        self, obs_batch: Any, state_batches: Any = None, explore: bool = True
    ) -> Any:
        actions = self.q[obs_batch].argmax(1)
        if explore:
            at_random = self.rng.random(len(actions)) < self.epsilon
            actions[at_random] = self.rng.integers(self.action_space.n, size=at_random.sum())
        return actions, [], {}

    def learn_on_batch(self, batch: rl.SampleBatch) -> dict[str, Any]:
        future = ~batch["terminateds"] * self.q[batch["new_obs"]].max(1)
        taken = batch["obs"], batch["actions"]
        error = batch["rewards"] + self.config["gamma"] * future - self.q[taken]
        self.q[taken] += self.config["lr"] * error
        return {"learner_stats": {"td_error": np.abs(error).mean()}}

    def get_weights(self) -> np.ndarray:
        return self.q.copy()

    def set_weights(self, weights: np.ndarray) -> None:
        self.q = weights.copy()


def anneal_epsilon(trainer: rl.Trainer) -> None:
    epsilon = trainer.config["epsilon_decay"] ** trainer.iteration
    trainer.workers.foreach_worker(lambda worker: setattr(worker.get_policy(), "epsilon", epsilon))


QLearningTrainer = rl.build_trainer(
    "QLearning",
    QTable,
    default_config={
        "seed": 0,
        "lr": 0.5,
        "gamma": 0.9,
        "epsilon_decay": 0.9,
        "timesteps_per_iteration": 2000,
    },
    before_train_step=anneal_epsilon,
)


def main() -> None:
    config = {"num_workers": 2, "env_config": {"is_slippery": False}}
    with QLearningTrainer(config, env="FrozenLake-v1") as trainer:
        for iteration in range(1, 51):
            reward = trainer.train()["episode_reward_mean"]
            print(f"iteration {iteration}: reward {reward:.2f}")
            if reward >= GOAL:
                break


if __name__ == "__main__":
    main()
