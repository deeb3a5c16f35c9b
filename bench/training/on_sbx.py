"""The workloads on SBX, which is Stable-Baselines3 in JAX."""

import os
from functools import partial
from importlib import import_module

from bench.training import on_sb3
from bench.training import settings as s


def _off_policy(task: s.OffPolicyTask, threads: int) -> s.Run:
    if hasattr(os, "sched_setaffinity"):  # XLA takes a thread for each core that it may use
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])
    return on_sb3.off_policy(import_module("sbx"), task, threads)


sac, sac_cheetah, ddpg = (partial(_off_policy, task) for task in (s.SAC, s.SAC_CHEETAH, s.DDPG))
