"""What is measured, against whom, and the setups among which each side's best is sought."""

from typing import Any, NamedTuple

from bench.compare import Row
from bench.training import settings as s

Setup = dict[str, Any]


class Comparison(NamedTuple):
    row: Row
    workload: str
    peer: str | None


ROWS = {
    each.row.name: each
    for each in (
        Comparison(Row("ppo", "PPO at equal settings", "steps/s", 3), "ppo", "sb3"),
        Comparison(Row("ppo_rllib", "The same, against RLlib", "steps/s", 5), "ppo", "rllib"),
        Comparison(
            Row("launch", f"Launch to a mean of {s.MARK}", "s", 3, lower_is_better=True),
            "launch",
            "sb3",
        ),
        Comparison(
            Row("ppo_vector", f"PPO on {s.VECTOR_ENVS:,} envs", "steps/s", 8), "ppo_vector", "sb3"
        ),
        Comparison(Row("dqn", "DQN after warm-up", "steps/s", 2), "dqn", "sb3"),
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

ROLLOUT_WORKERS = [count for count in (0, 1, 2, 4, 8, 16) if count <= 2 * s.CORES]
