"""DQN on CartPole, with a SampleManager for the experience and the update written out.

python examples/dqn_by_hand.py    # RL_RUNTIME=ray moves it to real Ray
"""

import numpy as np
import torch
from torch import nn

import rl

GAMMA = 0.98
GOAL = 150  # a random policy lasts about 22 steps


class QNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(4, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 2)
        )

    def forward(self, states: torch.Tensor) -> dict[str, torch.Tensor]:
        return {"q_values": self.layers(states)}


def main() -> None:
    torch.set_num_threads(1)
    with rl.SampleManager(
        QNetwork,
        "CartPole-v1",
        num_parallel=2,
        total_steps=200,
        num_steps=100,
        remote_min_returns=2,  # waiting for both runners makes the run repeatable
        action_sampling_type="epsilon_greedy",
        seed=0,
    ) as manager:
        manager.initialize_buffer(20_000)
        agent, target = manager.get_agent(), manager.get_agent()
        adam = torch.optim.Adam(agent.model.parameters(), lr=2e-3)

        for epoch in range(1, 201):
            manager.store_in_buffer(manager.get_data())
            for _ in range(40):
                batch = {key: torch.tensor(rows) for key, rows in manager.sample(128).items()}
                with torch.no_grad():
                    future = batch["not_done"] * target.max_q(batch["state_new"])
                q = agent.q_val(batch["state"], batch["action"]).squeeze(1)
                loss = nn.functional.smooth_l1_loss(q, batch["reward"] + GAMMA * future)
                adam.zero_grad()
                loss.backward()
                adam.step()

            target.set_weights(agent.get_weights())
            manager.set_agent(agent.get_weights())
            manager.set_epsilon(max(0.05, 0.9**epoch))
            reward = np.mean(manager.test(200, test_episodes=5, evaluation_measure="reward"))
            print(f"epoch {epoch}: reward {reward:.1f}")
            if reward >= GOAL:
                break


if __name__ == "__main__":
    main()
