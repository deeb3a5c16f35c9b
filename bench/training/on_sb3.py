"""The workloads on Stable-Baselines3."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from importlib import import_module
from statistics import fmean
from typing import Any

import numpy as np
import stable_baselines3
import torch
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.env_util import make_atari_env, make_vec_env
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.vec_env import SubprocVecEnv, VecFrameStack

from bench.training import settings as s

_ZOO_STEPS = 100_000
_STEPS_PER_CALL = 2 * s.PPO_BATCH


def ppo(subprocesses: bool, threads: int) -> s.Run:
    return _training(_ppo_model(subprocesses, threads, 0, s.PPO_LR, s.CLIP))


def ppo_vector() -> s.Run:
    sizes: dict[str, Any] = {"envs": s.VECTOR_ENVS, "minibatch": s.VECTOR_MINIBATCH, "epochs": 1}
    return _training(_ppo_model(False, 1, 0, s.PPO_LR, s.CLIP, **sizes))


def ppo_cheetah(subprocesses: bool, threads: int) -> s.Run:
    task = s.CHEETAH._asdict()
    return _training(_ppo_model(subprocesses, threads, 0, s.LARGER_TASKS_LR, s.CLIP, **task))


def ppo_pong(subprocesses: bool, threads: int) -> s.Run:
    import_module("ale_py")
    task = s.PONG._asdict()
    model = _ppo_model(subprocesses, threads, 0, s.LARGER_TASKS_LR, s.CLIP, atari=True, **task)
    return _training(model, s.ENVS * s.PONG.fragment)


def off_policy(library: Any, task: s.OffPolicyTask, threads: int) -> s.Run:
    """`library` is Stable-Baselines3, or SBX, which has its interface."""
    torch.set_num_threads(threads)
    noise = NormalActionNoise(np.zeros(1), np.full(1, s.NOISE))
    model = getattr(library, task.algorithm)(
        "MlpPolicy",
        make_vec_env(task.env, 1, seed=0),
        train_freq=1,
        gradient_steps=1,
        batch_size=task.batch,
        learning_starts=s.LEARNING_STARTS,
        policy_kwargs={"net_arch": task.hiddens},
        buffer_size=s.BUFFER_ROWS,
        learning_rate=s.OFF_POLICY_LR,
        gamma=s.OFF_POLICY_GAMMA,
        tau=s.TAU,
        action_noise=noise if task.algorithm == "DDPG" else None,
        seed=0,
        device="cpu",
    )
    return _training(model, s.OFF_POLICY_STEPS_PER_CALL)


sac, sac_cheetah, ddpg = (
    partial(off_policy, stable_baselines3, task) for task in (s.SAC, s.SAC_CHEETAH, s.DDPG)
)


def dqn() -> s.Run:
    torch.set_num_threads(1)
    model = DQN(
        "MlpPolicy",
        make_vec_env(s.ENV, 1, seed=0),
        train_freq=s.STEPS_PER_UPDATE,
        gradient_steps=1,
        batch_size=s.DQN_BATCH,
        learning_starts=s.LEARNING_STARTS,
        policy_kwargs={"net_arch": s.DQN_HIDDENS},
        learning_rate=s.DQN_LR,
        exploration_initial_eps=s.EPSILON,
        exploration_final_eps=s.EPSILON,
        buffer_size=s.BUFFER_ROWS,
        target_update_interval=s.TARGET_PERIOD,
        max_grad_norm=s.DQN_GRADIENT_NORM,
        seed=0,
        device="cpu",
    )
    return _training(model)


@contextmanager
def launch(seed: int, subprocesses: bool, threads: int) -> Iterator[bool]:
    """Whether it reached the mark before the zoo's schedules ran out."""
    model = _ppo_model(
        subprocesses, threads, seed, lambda left: left * s.PPO_LR, lambda left: left * s.CLIP
    )

    def reached() -> bool:
        episodes = model.ep_info_buffer
        return len(episodes) == s.EPISODES_IN_MEAN and fmean(e["r"] for e in episodes) >= s.MARK

    def goes_on(variables: dict[str, Any], _: object) -> bool:
        return variables["n_steps"] > 0 or not reached()  # looks once in each rollout

    with _quiet(model):
        model.learn(_ZOO_STEPS, goes_on, log_interval=None)
        yield reached()


def _ppo_model(
    subprocesses: bool,
    threads: int,
    seed: int,
    lr: Any,
    clip: Any,
    envs: int = s.ENVS,
    minibatch: int = s.PPO_BATCH,
    epochs: int = s.EPOCHS,
    env: str = s.ENV,
    fragment: int = s.FRAGMENT,
    atari: bool = False,
) -> Any:
    torch.set_num_threads(threads)
    # Forking only starts them sooner: by default each would import torch anew.
    kind = {"vec_env_cls": SubprocVecEnv, "vec_env_kwargs": {"start_method": "fork"}}
    make = make_atari_env if atari else make_vec_env
    vector = make(env, envs, seed=seed, **(kind if subprocesses else {}))
    return PPO(
        "CnnPolicy" if atari else "MlpPolicy",
        VecFrameStack(vector, 4) if atari else vector,
        n_steps=fragment,
        batch_size=minibatch,
        n_epochs=epochs,
        policy_kwargs={} if atari else {"net_arch": s.PPO_HIDDENS},
        learning_rate=lr,
        gamma=s.PPO_GAMMA,
        gae_lambda=s.LAMBDA,
        clip_range=clip,
        vf_coef=s.VALUE_WEIGHT,
        max_grad_norm=s.PPO_GRADIENT_NORM,
        stats_window_size=s.EPISODES_IN_MEAN,
        seed=seed,
        device="cpu",
    )


def _quiet(model: Any) -> closing[Any]:
    """Turn logging off, and close the envs at the end."""
    model.set_logger(Logger(None, []))
    return closing(model.get_env())


@contextmanager
def _training(model: Any, steps_per_call: int = _STEPS_PER_CALL) -> Iterator[Callable[[], int]]:
    with _quiet(model):
        options = {"log_interval": None, "reset_num_timesteps": False}
        yield lambda: model.learn(steps_per_call, **options).num_timesteps
