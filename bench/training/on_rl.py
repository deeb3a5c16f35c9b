"""The workloads on rl."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import rl
from bench.training import settings as s
from rl.algorithms.dqn import DQNTrainer
from rl.algorithms.ppo import PPOPolicy, PPOTrainer
from rl.algorithms.registry import trainer_class
from rl.rollout.worker_set import WorkerSet
from rl.training.trainer import Trainer

_LAUNCH_STEP_LIMIT = 1_000_000


def ppo_vector() -> s.Run:
    return ppo(
        workers=0,
        threads=1,
        vector_env=True,
        num_envs_per_worker=s.VECTOR_ENVS,
        train_batch_size=s.VECTOR_BATCH,
        sgd_minibatch_size=s.VECTOR_MINIBATCH,
        num_sgd_iter=1,
    )


def ppo_cheetah(workers: int, threads: int) -> s.Run:
    return _larger_ppo(s.CHEETAH, workers, threads)


def ppo_pong(workers: int, threads: int) -> s.Run:
    nature = {"conv_filters": "nature", "fcnet_hiddens": [512], "fcnet_activation": "relu"}
    return _larger_ppo(s.PONG, workers, threads, model={**nature, "vf_share_layers": True})


def _larger_ppo(task: s.PPOTask, workers: int, threads: int, **changes: Any) -> s.Run:
    return ppo(
        workers,
        threads,
        env=task.env,
        sample_batch_size=task.fragment,
        train_batch_size=s.ENVS * task.fragment,
        sgd_minibatch_size=task.minibatch,
        num_sgd_iter=task.epochs,
        lr=s.LARGER_TASKS_LR,
        **changes,
    )


def ppo(workers: int, threads: int, **changes: Any) -> s.Run:
    config = {
        "num_workers": workers,
        "learner_threads": threads,
        "num_envs_per_worker": s.ENVS // max(workers, 1),
        "sample_batch_size": s.FRAGMENT,
        "train_batch_size": s.PPO_BATCH,
        "sgd_minibatch_size": s.PPO_BATCH,
        "num_sgd_iter": s.EPOCHS,
        "model": {"fcnet_hiddens": s.PPO_HIDDENS, "fcnet_activation": "tanh"},
        "lr": s.PPO_LR,
        "gamma": s.PPO_GAMMA,
        "lambda": s.LAMBDA,
        "clip_param": s.CLIP,
        "vf_loss_coeff": s.VALUE_WEIGHT,
        "grad_clip": s.PPO_GRADIENT_NORM,
        "kl_coeff": 0.0,
    }
    return _training(PPOTrainer, config | changes)


def dqn() -> s.Run:
    config = {
        "learner_threads": 1,
        "sample_batch_size": s.STEPS_PER_UPDATE,
        "train_batch_size": s.DQN_BATCH,
        "learning_starts": s.LEARNING_STARTS,
        "model": {"fcnet_hiddens": s.DQN_HIDDENS, "fcnet_activation": "relu"},
        "hiddens": [],
        "double_q": False,
        "dueling": False,
        "prioritized_replay": False,
        "n_step": 1,
        "lr": s.DQN_LR,
        "exploration_fraction": 0.0,
        "exploration_final_eps": s.EPSILON,
        "buffer_size": s.BUFFER_ROWS,
        "target_network_update_freq": s.TARGET_PERIOD,
        "grad_norm_clipping": s.DQN_GRADIENT_NORM,
    }
    return _training(DQNTrainer, config)


def _off_policy(task: s.OffPolicyTask, threads: int) -> s.Run:
    config = {
        "env": task.env,
        "learner_threads": threads,
        "sample_batch_size": 1,
        "train_batch_size": task.batch,
        "timesteps_per_iteration": s.OFF_POLICY_STEPS_PER_CALL,
        "learning_starts": s.LEARNING_STARTS,
        "pure_exploration_steps": s.LEARNING_STARTS,
        "actor_hiddens": task.hiddens,
        "critic_hiddens": task.hiddens,
        "prioritized_replay": False,
        "n_step": 1,
        "buffer_size": s.BUFFER_ROWS,
        "lr": s.OFF_POLICY_LR,
        "gamma": s.OFF_POLICY_GAMMA,
        "tau": s.TAU,
    }
    if task.algorithm == "DDPG":
        noise = {"exploration_noise_type": "gaussian", "exploration_gaussian_sigma": s.NOISE}
        config |= {**noise, "l2_reg": 0.0}
    return _training(trainer_class(task.algorithm), config)


sac, sac_cheetah, ddpg = (partial(_off_policy, task) for task in (s.SAC, s.SAC_CHEETAH, s.DDPG))


@contextmanager
def _training(cls: type[Trainer], config: dict[str, Any]) -> Iterator[Callable[[], int]]:
    with cls({"env": s.ENV, **config, "seed": 0}) as trainer:
        yield lambda: trainer.train()["timesteps_total"]


@contextmanager
def rollout(workers: int) -> Iterator[Callable[[], int]]:
    config = {"num_envs_per_worker": s.ENVS, "sample_batch_size": s.FRAGMENT, "seed": 0}
    group, steps = WorkerSet(s.ENV, PPOPolicy, config, workers), 0

    def sample() -> int:
        nonlocal steps
        if workers:
            batches = rl.runtime.current().get([w.sample.remote() for w in group.remote_workers()])
        else:
            batches = [group.local_worker().sample()]
        steps += sum(batch.count for batch in batches)
        return steps

    try:
        yield sample
    finally:
        group.stop()


@contextmanager
def launch(seed: int) -> Iterator[bool]:
    """Train with the defaults up to the mark. Giving up would flatter the time, so it raises."""
    with PPOTrainer({"seed": seed}, s.ENV) as trainer:
        while True:
            result = trainer.train()
            enough = result["episodes_total"] >= s.EPISODES_IN_MEAN
            if enough and result["episode_reward_mean"] >= s.MARK:
                break
            if result["timesteps_total"] >= _LAUNCH_STEP_LIMIT:
                raise RuntimeError(f"no mean of {s.MARK} within {_LAUNCH_STEP_LIMIT:,} steps")
        yield True
