"""A policy in plain numpy, trained on CartPole by a loop over bare RolloutWorkers.

python examples/custom_policy.py    # RL_RUNTIME=ray moves it to real Ray
"""

from typing import Any

import numpy as np

import rl

GOAL = 150  # a random policy lasts about 22 steps


class Reinforce(rl.Policy):
    """Pushes right with probability sigmoid(weights . observation)."""

    def __init__(self, observation_space: Any, action_space: Any, config: Any) -> None:
        super().__init__(observation_space, action_space, config)
        self.weights = np.zeros(observation_space.shape)
        self.rng = np.random.default_rng([config["seed"], config["worker_index"]])

    def compute_actions(self, obs_batch: Any, state_batches: Any = None, **kwargs: Any) -> Any:
        p_right = 1 / (1 + np.exp(-obs_batch @ self.weights))
        return self.rng.random(len(obs_batch)) < p_right, [], {"p_right": p_right}

    def postprocess_trajectory(self, batch: rl.SampleBatch) -> rl.SampleBatch:
        return rl.compute_advantages(batch, last_r=0.0, gamma=0.97, use_gae=False)

    def learn_on_batch(self, batch: rl.SampleBatch) -> dict[str, Any]:
        advantages = batch["advantages"] - batch["advantages"].mean()
        gradient = (advantages * (batch["actions"] - batch["p_right"])) @ batch["obs"]
        self.weights += 0.5 * gradient / np.linalg.norm(gradient)
        return {"learner_stats": {}}

    def get_weights(self) -> np.ndarray:
        return self.weights.copy()

    def set_weights(self, weights: np.ndarray) -> None:
        self.weights = weights.copy()


def main() -> None:
    ray = rl.init()
    options = {"batch_steps": 500, "batch_mode": "complete_episodes", "policy_config": {"seed": 0}}
    learner = rl.RolloutWorker("CartPole-v1", Reinforce, **options)
    actor_class = rl.RolloutWorker.as_remote()
    workers = [
        actor_class.remote("CartPole-v1", Reinforce, worker_index=index, **options)
        for index in (1, 2)
    ]

    for iteration in range(1, 101):
        weights = ray.put(learner.get_weights())  # stored once, read by every worker
        for worker in workers:
            worker.set_weights.remote(weights)
        batches = ray.get([worker.sample.remote() for worker in workers])
        learner.learn_on_batch(rl.SampleBatch.concat_samples(batches))

        reward = rl.collect_metrics(remote_workers=workers)["episode_reward_mean"]
        print(f"iteration {iteration}: reward {reward:.1f}")
        if reward >= GOAL:
            break
    rl.shutdown()


if __name__ == "__main__":
    main()
