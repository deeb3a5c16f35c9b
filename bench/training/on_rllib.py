"""The workload on RLlib, whose Python may lack rl."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import ray
import torch
from ray.rllib.algorithms.ppo import PPOConfig

from bench.training import settings as s


@contextmanager
def ppo(workers: int, threads: int) -> Iterator[Callable[[], int]]:
    if not ray.is_initialized():
        ray.init(num_cpus=s.CORES, include_dashboard=False)
    algorithm = _config(workers).build_algo()
    torch.set_num_threads(threads)
    try:
        yield lambda: int(algorithm.train()["num_env_steps_sampled_lifetime"])
    finally:
        algorithm.stop()


def _config(workers: int) -> Any:
    config = PPOConfig().environment(s.ENV).debugging(seed=0)
    config.env_runners(
        num_env_runners=workers,
        num_envs_per_env_runner=s.ENVS // max(workers, 1),
        rollout_fragment_length=s.FRAGMENT,
    )
    config.training(
        train_batch_size_per_learner=s.PPO_BATCH,
        minibatch_size=s.PPO_BATCH,
        num_epochs=s.EPOCHS,
        lr=s.PPO_LR,
        gamma=s.PPO_GAMMA,
        lambda_=s.LAMBDA,
        clip_param=s.CLIP,
        vf_loss_coeff=s.VALUE_WEIGHT,
        grad_clip=s.PPO_GRADIENT_NORM,
        use_kl_loss=False,
        kl_coeff=0.0,
    )
    model = {"fcnet_hiddens": s.PPO_HIDDENS, "fcnet_activation": "tanh", "vf_share_layers": False}
    return config.rl_module(model_config=model)
