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


def _row(name: str, **options: Any) -> Row:
    task = tuned(name)
    settings = dict(task.config)
    env, mark, steps = settings.pop("env"), task.stop[REWARD], int(task.stop[STEPS])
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
)
