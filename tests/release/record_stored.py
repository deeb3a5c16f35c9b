"""Writes the runs and model files in `stored/`, with what they must give, from the release.

PYTHONPATH=CHECKOUT python tests/release/record_stored.py CHECKOUT

A folder that exists is left alone: it stands for what a user has on disk.
"""

import json
import sys
from pathlib import Path

import contents
import gymnasium as gym
import numpy as np
from contents import STORED

import rl
from rl import checkpoints, naming
from rl.cli import main

_SMALL = {
    "seed": 0,
    "num_workers": 0,
    "num_envs_per_worker": 1,
    "horizon": 10,
    "sample_batch_size": 8,
    "train_batch_size": 16,
    "timesteps_per_iteration": 16,
    "model": {"fcnet_hiddens": [6]},
}
_FILTER = {"observation_filter": "MeanStdFilter"}
_PPO = {"sgd_minibatch_size": 8}
_REPLAY = {"buffer_size": 24, "learning_starts": 16, "timesteps_per_iteration": 32}
_DQN = {**_REPLAY, "hiddens": [5], "target_network_update_freq": 24}
_DDPG = {**_REPLAY, "actor_hiddens": [5], "critic_hiddens": [5], "pure_exploration_steps": 8}
_APEX = {"num_workers": 1, "buffer_size": 64, "timesteps_per_iteration": 128}
_CUSTOM = {"custom_model": "release_user:Normed", "custom_options": {"width": 3}}
_CALLBACKS = {"callbacks": {"on_episode_end": "release_user:mark_episode"}}

# name: (algorithm, env, config, flags)
_COMMANDS = {
    "a2c": ("A2C", "CartPole-v1", {}),
    "a3c": ("A3C", "CartPole-v1", {"num_workers": 1, "optimizer": {"grads_per_step": 2}}),
    "dqn-memory": ("DQN", "CartPole-v1", {**_DQN, **_FILTER}, "--checkpoint-replay"),
    "apex-memory": ("APEX", "CartPole-v1", {**_DQN, **_APEX}, "--checkpoint-replay"),
    "apex-ddpg": ("APEX_DDPG", "Pendulum-v1", {**_DDPG, **_APEX}),
    "ppo-dict": ("PPO", "release_user:Parts", {**_PPO, **_FILTER}),
    "ddpg-dict-memory": (
        "DDPG",
        "release_user:Parts",
        {**_DDPG, "prioritized_replay": False},
        "--checkpoint-replay",
    ),
    "ppo-image": (
        "PPO",
        "release_user:Pictures",
        {
            **_PPO,
            "env_config": {"shape": [8, 6, 3]},
            "model": {"fcnet_hiddens": [4], "conv_filters": [[2, 3, 2], [3, [2, 1], 1]]},
        },
    ),
    "a2c-image": ("A2C", "release_user:Pictures", {"env_config": {"shape": [4, 4, 1]}}),
    "a2c-frames": ("A2C", "release_user:Pictures", {"env_config": {"shape": [2, 4, 4, 1]}}),
    "ppo-flags": ("PPO", "release_user:Flags", {**_PPO, **_FILTER}),
    "ppo-offset": ("PPO", "release_user:Offset", _PPO),
    "ppo-custom-model": ("PPO", "Pendulum-v1", {**_PPO, **_CALLBACKS, "model": _CUSTOM}),
}
# name: (class in release_user, env, config)
_CLASSES = {
    "built-hooked": ("Hooked", "Pendulum-v1", {"own_key": 2}),
    "built-plain": ("Plain", "Pendulum-v1", {}),
    "built-variant": ("Variant", "CartPole-v1", _DQN),
}


def train_by_command(folder, algorithm, env, config, *flags):
    settings = [f"{key}={json.dumps(value)}" for key, value in {**_SMALL, **config}.items()]
    train(folder, algorithm, "--env", env, "--iterations", "2", *flags, "--set", *settings)


def train(folder, *arguments):
    if main(["train", *arguments, "--out", str(folder)]):
        sys.exit(f"could not train {folder}")
    for path in [folder / ".lock", *folder.glob("events.out.*")]:  # these name the machine
        path.unlink(missing_ok=True)
    expect(folder)


def train_in_python(folder, name, env, config):
    with naming.load(f"release_user:{name}")({**_SMALL, **config}, env) as trainer:
        trainer.train()
        trainer.train()
        trainer.save(folder)
    expect(folder)


def expect(folder):
    with rl.load_trainer(folder, trust_code=True) as trainer:
        space, rng = contents.observation_space(trainer), np.random.default_rng(0)
        space.seed(0)
        observations = np.array([gym.spaces.flatten(space, space.sample()) for _ in range(24)])
        if space.shape == (4,):  # CartPole's bounds are far from what it shows
            observations = rng.normal(size=observations.shape).astype(np.float32)
        actions = contents.greedy_actions(trainer, observations)
        arrays = contents.of_trainer(trainer, checkpoints.describe(folder).has_replay)
        config = json.dumps(trainer.config, default=naming.name_of, indent=1, sort_keys=True)
    write_expected(folder, observations, actions, arrays)
    (folder / "expected_config.json").write_text(config + "\n")


def write_expected(folder, observations, actions, arrays):
    if len(np.unique(actions)) < 2:
        sys.exit(f"{folder} always gives one action, which would prove little")
    np.savez_compressed(
        folder / "expected.npz", observations=observations, actions=actions, **arrays
    )


def save_model(folder, name):
    model = naming.load(f"release_user:{name}")
    with rl.SampleManager(model, "CartPole-v1", 1, 1, use_ray=False, seed=0) as manager:
        manager.save_model(folder, 10)
        agent = manager.get_agent(test=True)
        observations = np.random.default_rng(0).normal(size=(24, 4)).astype(np.float32)
        weights = contents.leaves(agent.get_weights(), "weights")
        write_expected(folder, observations, agent.act(observations), weights)


def name_exports(file):
    """The name under which a checkpoint holds each class and function that `rl` exports."""
    names = {export: naming.name_of(getattr(rl, export)) for export in rl.__all__}
    file.write_text(json.dumps(names, indent=1) + "\n")


if __name__ == "__main__":
    if Path(rl.__file__).parents[1] != Path(sys.argv[1]).resolve():
        sys.exit(f"rl was imported from {rl.__file__}, not {sys.argv[1]}")
    sys.path.append(str(STORED))
    for name, write, *arguments in [
        ("code_names.json", name_exports),
        ("trainers/ppo-filter", train, "--config", str(STORED / "experiment.yaml")),
        *((f"trainers/{name}", train_by_command, *how) for name, how in _COMMANDS.items()),
        *((f"trainers/{name}", train_in_python, *how) for name, how in _CLASSES.items()),
        *((f"models/{name}", save_model, name) for name in ("Brain", "NestedBrain")),
    ]:
        if not (STORED / name).exists():
            write(STORED / name, *arguments)
    rl.shutdown()
