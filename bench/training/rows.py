"""What is measured, against whom, and the setups among which each side's best is sought."""

from typing import Any, NamedTuple

from bench.compare import Row
from bench.training import settings as s

Setup = dict[str, Any]


class Comparison(NamedTuple):
    row: Row
    workload: str
    peer: str | None
    # The module that its env needs.
    needs: str = "gymnasium"


def _rate(name: str, title: str, target: float, *rest: Any) -> Comparison:
    return Comparison(Row(name, title, "steps/s", target), *rest)


ROWS = {
    each.row.name: each
    for each in (
        _rate("ppo", "PPO at equal settings", 3, "ppo", "sb3"),
        _rate("ppo_rllib", "The same, against RLlib", 5, "ppo", "rllib"),
        Comparison(
            Row("launch", f"Launch to a mean of {s.MARK}", "s", 3, lower_is_better=True),
            "launch",
            "sb3",
        ),
        _rate("ppo_vector", f"PPO on {s.VECTOR_ENVS:,} envs", 8, "ppo_vector", "sb3"),
        _rate("ppo_cheetah", "PPO on HalfCheetah", 6, "ppo_cheetah", "sb3", "mujoco"),
        _rate("ppo_pong", "PPO on Pong, with the Nature network", 1.3, "ppo_pong", "sb3", "ale_py"),
        _rate("dqn", "DQN after warm-up", 2, "dqn", "sb3"),
        _rate("ddpg", "DDPG on Pendulum, against SBX", 1.5, "ddpg", "sbx"),
        _rate("sac", "SAC on Pendulum", 4, "sac", "sb3"),
        _rate("sac_sbx", "The same, against SBX", 1.5, "sac", "sbx"),
        _rate("sac_cheetah", "SAC on HalfCheetah", 2, "sac_cheetah", "sb3", "mujoco"),
        _rate("sac_cheetah_sbx", "The same, against SBX", 1, "sac_cheetah", "sbx", "mujoco"),
        Comparison(Row("rollout", "Sampling, by number of workers", "steps/s"), "rollout", None),
    )
}

_WORKERS_OR_THREADS: list[Setup] = [
    *({"workers": workers, "threads": 1} for workers in s.WORKER_COUNTS),
    *({"workers": 0, "threads": threads} for threads in s.THREAD_COUNTS[1:]),
]

PPO_SETUPS: dict[str, list[Setup]] = {
    "rl": _WORKERS_OR_THREADS,
    "sb3": [
        {"subprocesses": True, "threads": 1},
        *({"subprocesses": False, "threads": threads} for threads in s.THREAD_COUNTS),
    ],
    "rllib": _WORKERS_OR_THREADS,
}

_THREADS: list[Setup] = [{"threads": threads} for threads in s.THREAD_COUNTS]
# Where the update is long, threads pay even though the workers sampled on the same cores.
_LARGER_PPO_SETUPS: dict[str, list[Setup]] = {
    "rl": [{"workers": n, **each} for n in (0, s.WORKER_COUNTS[-1]) for each in _THREADS],
    "sb3": [{"subprocesses": flag, **each} for flag in (False, True) for each in _THREADS],
}

# By workload and contender. One that is not here has a single setup.
SETUPS: dict[str, dict[str, list[Setup]]] = {
    "ppo": PPO_SETUPS,
    **dict.fromkeys(("ppo_cheetah", "ppo_pong"), _LARGER_PPO_SETUPS),
    **dict.fromkeys(("ddpg", "sac", "sac_cheetah"), dict.fromkeys(("rl", "sb3", "sbx"), _THREADS)),
}

ROLLOUT_WORKERS = [count for count in (0, 1, 2, 4, 8, 16) if count <= 2 * s.CORES]
