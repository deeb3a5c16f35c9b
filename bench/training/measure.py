"""A measuring process: `python -m bench.training.measure CONTENDER WORKLOAD SECONDS SETUPS`.

SETUPS is a JSON list of the workload's keyword arguments. The answer has one figure for each.
"""

import json
import os
import sys
from collections.abc import Callable
from contextlib import nullcontext
from importlib import import_module
from time import perf_counter
from typing import Any

from bench.child import report
from bench.isolation import isolated_ray
from bench.training import settings as s

# DQN's is a thousand updates: only then have dead units slowed Adam as they will in a long run.
_WARM_UP_STEPS = {
    "ppo": 2 * s.PPO_BATCH,
    "ppo_vector": 2 * s.VECTOR_BATCH,
    "ppo_cheetah": 2 * s.ENVS * s.CHEETAH.fragment,
    "ppo_pong": 2 * s.ENVS * s.PONG.fragment,
    **dict.fromkeys(("sac", "sac_cheetah", "ddpg"), s.LEARNING_STARTS + 200),
    "dqn": s.LEARNING_STARTS + 1000 * s.STEPS_PER_UPDATE,
    "rollout": 20 * s.PPO_BATCH,
}


def _steps_per_second(advance: Callable[[], int], warm_up_steps: int, seconds: float) -> float:
    while (first := advance()) < warm_up_steps:
        pass
    start = perf_counter()
    while True:
        steps = advance() - first
        if (spent := perf_counter() - start) >= seconds:
            return steps / spent


def _measure(contender: str, workload: str, seconds: float, setup: dict[str, Any]) -> Any:
    start = perf_counter()
    with getattr(import_module(f"bench.training.on_{contender}"), workload)(**setup) as run:
        if workload == "launch":
            return {"seconds": perf_counter() - start, "reached": run}
        return _steps_per_second(run, _WARM_UP_STEPS[workload], seconds)


def main(contender: str, workload: str, seconds: str, setups: str) -> None:
    if workload == "ppo_vector":  # one thread, in numpy's products too
        os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    with isolated_ray() if contender == "rllib" else nullcontext():
        report([_measure(contender, workload, float(seconds), each) for each in json.loads(setups)])


if __name__ == "__main__":
    main(*sys.argv[1:])
