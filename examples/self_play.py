"""Self-play: one policy takes both sides of Nim, and a mask keeps its moves legal.

python examples/self_play.py    # RL_RUNTIME=ray moves it to real Ray
"""

from typing import Any

import gymnasium as gym
import numpy as np

import rl

MOST_STONES = 11


def view(stones: int) -> dict[str, Any]:
    return {"stones": stones, "action_mask": np.arange(1, 4) <= stones}


class Nim(rl.MultiAgentEnv):
    """Players 0 and 1 take one to three stones in turn. Whoever takes the last one wins."""

    observation_space = gym.spaces.Dict(
        stones=gym.spaces.Discrete(MOST_STONES + 1), action_mask=gym.spaces.MultiBinary(3)
    )
    action_space = gym.spaces.Discrete(3, start=1)

    def reset(self) -> Any:
        self.stones = np.random.randint(1, MOST_STONES + 1)
        return {0: view(self.stones)}

    def step(self, action_dict: Any) -> Any:
        [(player, taken)] = action_dict.items()
        self.stones -= taken
        if self.stones:
            return {1 - player: view(self.stones)}, {}, {"__all__": False}, {}
        # The loser's reward comes on the winner's turn, and goes to the loser's last move.
        return {}, {player: 1, 1 - player: -1}, {"__all__": True}, {}


def main() -> None:
    # A player who can leave a multiple of four stones wins.
    winnable = [stones for stones in range(1, MOST_STONES + 1) if stones % 4]
    with rl.PPOTrainer({"seed": 0, "entropy_coeff": 0.02}, env=Nim) as trainer:
        for _ in range(60):
            steps = trainer.train()["timesteps_total"]
            right = sum(trainer.compute_action(view(n), explore=False) == n % 4 for n in winnable)
            print(f"steps {steps}: the winning move in {right} of {len(winnable)} positions")
            if right == len(winnable):
                break
    rl.shutdown()


if __name__ == "__main__":
    main()
