"""The tasks. Their marks and settings are those of the tuned configs that ship with rl."""

from dataclasses import dataclass, field
from typing import Any

from rl.errors import explain_missing_extra

with explain_missing_extra():
    from rl.experiment.limits import REWARD, STEPS
    from rl.experiment.spec import tuned


@dataclass(frozen=True)
class Row:
    algorithm: str
    env: str
    mark: float
    steps: int
    settings: dict[str, Any] = field(default_factory=dict)
    seeds: tuple[int, ...] = (0, 1, 2)
    needs: str | None = None
    # What must reach the mark: a key of `runs.SCORES`.
    score: str = "return"

    @property
    def name(self) -> str:
        """The env's id, or the telling part of the name of its code."""
        module, _, last = self.env.rpartition(":")
        return module.rpartition(".")[2] if last == "env" else last


def _row(name: str, **options: Any) -> Row:
    task = tuned(name)
    settings = dict(task.config)
    env, steps = settings.pop("env"), int(task.stop[STEPS])
    mark = options.pop("mark", None) or task.stop[REWARD]
    return Row(str(task.algorithm), env, mark, steps, settings, **options)


ROWS = (
    _row("ppo-cartpole"),
    _row("a2c-cartpole"),
    _row("a3c-cartpole"),
    _row("dqn-cartpole"),
    _row("apex-cartpole"),
    _row("ppo-pendulum"),
    _row("ddpg-pendulum"),
    _row("apex-ddpg-pendulum"),
    _row("ppo-acrobot"),
    _row("dqn-acrobot"),
    _row("ppo-lunarlander", seeds=(0,), needs="Box2D"),
    _row("ppo-lstm-cartpole"),
    _row("ppo-two-cartpoles", mark=400, score="worst policy"),
    _row("ppo-tictactoe", mark=0.85, score="wins", needs="pettingzoo"),
    _row("ppo-doorkey", needs="minigrid"),
    _row("sac-pendulum", mark=-200, score="greedy"),
    _row("td3-pendulum", mark=-200, score="greedy"),
    _row("sac-halfcheetah", mark=3500, score="greedy", needs="mujoco"),
    _row("td3-halfcheetah", mark=3000, score="greedy", needs="mujoco"),
    _row("ppo-halfcheetah", needs="mujoco"),
    _row("ppo-hopper", needs="mujoco"),
    _row("impala-cartpole"),
    _row("appo-cartpole"),
    _row("ppo-minatar-breakout", needs="minatar"),
)
