"""One episode as a GIF or an MP4."""

import io
import os
from collections.abc import Iterator
from fractions import Fraction
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from rl.envs.creation import Env, EnvContext, as_env_creator, close_env, make_env
from rl.envs.gym_vector import is_vector_env
from rl.envs.vector import VectorEnv
from rl.envs.wrappers import set_statistics
from rl.errors import ConfigError, missing_extra
from rl.policy.protocols import initial_state
from rl.training.evaluation import evaluation_config
from rl.training.trainer import Trainer

_MOST_STEPS = 1000
_MODE = "rgb_array"
# Browsers slow down a GIF whose frames are shorter.
_SHORTEST_FRAME_MS = 20


def film_episode(trainer: Trainer, *, explore: bool = False, as_mp4: bool = False) -> bytes:
    config = evaluation_config(trainer.config)
    os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
    env = _rendering_env({**config, "vector_env": False})
    try:
        worker = trainer.workers.local_worker()
        if worker.is_multi_agent or is_vector_env(env) or isinstance(env, VectorEnv):
            raise ConfigError(f"cannot film {env}: only a single env with one agent can be filmed")
        set_statistics(env, worker._envs.get_statistics(), frozen=True)
        frames_per_second = getattr(env, "metadata", {}).get("render_fps") or 30
        frames = _episode(trainer, env, config, explore)
        return (_mp4 if as_mp4 else _gif)(frames, frames_per_second)
    finally:
        close_env(env)


def _episode(
    trainer: Trainer, env: Env, config: dict[str, Any], explore: bool
) -> Iterator[np.ndarray]:
    state, action, reward = initial_state(trainer.get_policy()), None, None
    observation = env.reset(seed=config["seed"])[0]
    yield _frame(env)
    for _ in range(min(config["horizon"] or _MOST_STEPS, _MOST_STEPS)):
        action, state, _ = trainer.compute_action(
            observation, explore, state=state, prev_action=action, prev_reward=reward
        )
        observation, reward, terminated, truncated, _ = env.step(action)
        yield _frame(env)
        if terminated or truncated:
            return


def _gif(frames: Iterator[np.ndarray], frames_per_second: float) -> bytes:
    from PIL import Image

    first, *rest = (Image.fromarray(it).quantize(method=Image.Quantize.FASTOCTREE) for it in frames)
    content, duration = io.BytesIO(), max(1000 / frames_per_second, _SHORTEST_FRAME_MS)
    first.save(content, "GIF", save_all=True, append_images=rest, duration=duration, loop=0)
    return content.getvalue()


def _mp4(frames: Iterator[np.ndarray], frames_per_second: float) -> bytes:
    """H.264 in yuv420p, which every player shows. That needs sides of even length."""
    import av

    content = io.BytesIO()
    with av.open(content, "w", "mp4") as film:
        stream = film.add_stream("h264", Fraction(frames_per_second).limit_denominator(1001))
        stream.pix_fmt = "yuv420p"
        for index, pixels in enumerate(frames):
            height, width, _ = pixels.shape
            even = np.pad(pixels, ((0, height % 2), (0, width % 2), (0, 0)), "edge")
            if not index:
                stream.height, stream.width, _ = even.shape
            film.mux(stream.encode(av.VideoFrame.from_ndarray(even, "rgb24")))
        film.mux(stream.encode())
    return content.getvalue()


def _rendering_env(config: dict[str, Any]) -> Env:
    make = partial(make_env, as_env_creator(config["env"]), config=config)
    try:
        env = make(EnvContext({**config["env_config"], "render_mode": _MODE}, 0, 0))
    except (ConfigError, TypeError):  # It takes no such setting, but may render all the same.
        env = make(EnvContext(config["env_config"], 0, 0))
    if getattr(env, "render_mode", None) is None:
        getattr(env, "unwrapped", env).render_mode = _MODE
    return env


def _frame(env: Env) -> np.ndarray:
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
    return pixels
