"""One greedy episode as a GIF."""

import io
import os
from typing import Any

import gymnasium as gym
import numpy as np
from PIL import Image

from rl.envs.creation import Env, EnvContext, as_env_creator, close_env
from rl.errors import ConfigError, missing_extra
from rl.training.evaluation import evaluation_config
from rl.training.trainer import Trainer

_MOST_STEPS = 1000
_MODE = "rgb_array"
# Browsers slow down a GIF whose frames are shorter.
_SHORTEST_FRAME_MS = 20


def film_episode(trainer: Trainer) -> bytes:
    config = evaluation_config(trainer.config)
    os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
    env = _rendering_env(config)
    try:
        observation = env.reset(seed=config["seed"])[0]
        frames = [_frame(env)]
        for _ in range(min(config["horizon"] or _MOST_STEPS, _MOST_STEPS)):
            action = trainer.compute_action(observation, explore=False)
            observation, _, terminated, truncated, _ = env.step(action)
            frames.append(_frame(env))
            if terminated or truncated:
                break
        frames_per_second = getattr(env, "metadata", {}).get("render_fps") or 30
    finally:
        close_env(env)
    content, duration = io.BytesIO(), max(1000 / frames_per_second, _SHORTEST_FRAME_MS)
    frames[0].save(
        content, "GIF", save_all=True, append_images=frames[1:], duration=duration, loop=0
    )
    return content.getvalue()


def _rendering_env(config: dict[str, Any]) -> Env:
    make = as_env_creator(config["env"])
    try:
        env = make(EnvContext({**config["env_config"], "render_mode": _MODE}, 0, 0))
    except (ConfigError, TypeError):  # It takes no such setting, but may render all the same.
        env = make(EnvContext(config["env_config"], 0, 0))
    if getattr(env, "render_mode", None) is None:
        getattr(env, "unwrapped", env).render_mode = _MODE
    return env


def _frame(env: Env) -> Image.Image:
    try:
        pixels: Any = env.render() if hasattr(env, "render") else None
    except NotImplementedError:
        pixels = None
    except gym.error.DependencyNotInstalled as error:
        if "pygame" in str(error):
            raise missing_extra("pygame", "plot") from error
        raise ConfigError(f"cannot film {env}: {error}") from error
    if not (isinstance(pixels, np.ndarray) and pixels.shape[2:] == (3,) and pixels.dtype == "u1"):
        raise ConfigError(
            f"cannot film {env}: with render_mode {_MODE!r}, its render() must return "
            "a uint8 array of shape (height, width, 3)"
        )
    return Image.fromarray(pixels).quantize(method=Image.Quantize.FASTOCTREE)
