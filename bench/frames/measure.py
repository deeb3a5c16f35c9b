"""A measuring process: `python -m bench.frames.measure fill FOLDER STEPS`, or `restore FOLDER`."""

import resource
import sys
from typing import Any

import gymnasium as gym
import numpy as np
import psutil

import rl
from bench.child import report

_EPISODE_STEPS = 800
_CONFIG = {
    "env_wrappers": [["FrameStackObservation", {"stack_size": 4}]],
    "buffer_size": 10**6,
    "learning_starts": 10**6,
    "num_envs_per_worker": 10,
    "sample_batch_size": 10,
    "model": {"conv_filters": [[1, 1, 12]]},
}


class Noise(gym.Env[np.ndarray, Any]):
    """Atari's frames, but no two alike, which is the worst case."""

    observation_space = gym.spaces.Box(0, 255, (84, 84), np.uint8)
    action_space = gym.spaces.Discrete(6)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self._steps = 0
        return self._frame(), {}

    def step(self, action: int) -> Any:
        self._steps += 1
        return self._frame(), 0.0, self._steps == _EPISODE_STEPS, False, {}

    def _frame(self) -> np.ndarray:
        return np.frombuffer(self.np_random.bytes(84 * 84), np.uint8).reshape(84, 84)


def main(job: str, folder: str, steps: str = "0") -> None:
    """Sizes are the growth of the process's resident memory, in bytes."""
    with rl.DQNTrainer(_CONFIG, Noise) as trainer:
        process = psutil.Process()
        before = process.memory_info().rss
        if job == "restore":
            trainer.restore(folder)
            unit = 1 if sys.platform == "darwin" else 1024
            report(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit - before)
            return
        sizes = []
        for goal in int(steps) // 10, int(steps):
            while (taken := trainer.train()["timesteps_total"]) < goal:
                pass
            sizes.append((taken, process.memory_info().rss - before))
        trainer.save(folder, replay=True)
        report(sizes)


if __name__ == "__main__":
    main(*sys.argv[1:])
