"""What an env returns is held to its spaces, and factories are called as they are written."""

import os
import subprocess
import sys
import threading
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import rl
from rl.replay.n_step import n_step
from tests.rl.envs.toys import LOCAL, Clock
from tests.support.scripts import CHECKOUT


def sample(env, **options):
    return rl.RolloutWorker(env, rl.PPOPolicy, batch_steps=6, **options).sample()


def spoilt(place, value, space=None):
    """A clock whose second step has `value` in that place."""

    class Spoilt(Clock):
        observation_space = space or Clock.observation_space

        def look(self):
            return self.observation_space.sample()

        def step(self, action):
            result = list(super().step(action))
            if self.now == 2:
                result[place] = value
            return tuple(result)

    return Spoilt


PIXELS = spaces.Box(0, 255, (2,), np.uint8)
PARTS = spaces.Dict(a=PIXELS, b=spaces.Discrete(3))


@pytest.mark.parametrize(
    ("place", "value", "space", "message"),
    [
        (0, np.ones(1, np.float32), None, r"step\(\) gave an observation of shape \(1,\)"),
        (0, 1.0, None, r"observation of shape \(\)"),
        (0, None, None, "observation that is not numbers"),
        (0, [[1], [1, 2]], None, "unequal length"),
        (0, np.float32([0.9, 0]), PIXELS, "value 0.89.* which uint8 cannot hold"),
        (0, np.array([256, 0]), PIXELS, "value 256, which uint8"),
        (0, 1.5, spaces.Discrete(3), "value 1.5, which int64"),
        (0, {"a": [1, 2]}, PARTS, r"has the keys \['a'\]"),
        (0, {"a": [-1, 2], "b": 0}, PARTS, r"value -1 at \['a'\]"),
        (1, [1.0, 2.0], None, "as its reward, which must be one number"),
        (1, None, None, "as its reward"),
        (2, {"done": True}, None, "as terminated"),
        (slice(3, 4), [], None, "gave 4 values, but must return the five"),
    ],
)
def test_a_bad_step_is_named(place, value, space, message):
    with pytest.raises((TypeError, ValueError), match=message):
        sample(spoilt(place, value, space))


@pytest.mark.parametrize("value", [[7, 8], np.float64([7, 8]), np.array([[7, 8]])], ids=repr)
def test_what_loses_nothing_is_taken(value):
    assert sample(spoilt(0, value, PIXELS))["new_obs"][1].tolist() == [7, 8]
    assert sample(spoilt(1, np.array([2.5])))["rewards"][1] == 2.5


@pytest.mark.parametrize("wrap", [lambda env: env, gym.Wrapper], ids=["bare", "wrapped"])
def test_one_object_is_not_used_as_several_envs(wrap):
    env = Clock()
    with pytest.raises(rl.ConfigError, match=r"the same \w+ object"):
        sample(lambda config: wrap(env), num_envs=2)


def test_infos_are_each_steps_own():
    class Thrifty(Clock):
        def step(self, action):
            self.info = getattr(self, "info", {"inner": {"now": np.zeros(1)}, "log": []})
            *rest, _ = super().step(action)
            self.info["inner"]["now"][0] = self.now
            self.info["log"].append(self.now)
            return *rest, self.info

    infos = sample(Thrifty)["infos"][:3]
    assert [(info["inner"]["now"][0], len(info["log"])) for info in infos] == [
        (1, 1),
        (2, 2),
        (3, 3),
    ]


def test_an_info_that_cannot_travel_is_replaced_only_on_a_worker():
    lock = threading.Lock()
    env = spoilt(4, {"lock": lock, "kept": 1})
    assert sample(env)["infos"][1]["lock"] is lock
    with pytest.warns(UserWarning, match="cannot leave its worker"):
        assert sample(env, worker_index=1)["infos"][1] == {"lock": repr(lock), "kept": 1}


@pytest.mark.parametrize(
    ("factory", "config", "length"),
    [
        (lambda: Clock(2), {}, 2),
        (lambda length=2: Clock(length), {}, 2),
        (lambda length=2: Clock(length), {"length": 4}, 4),
        (lambda cut=None, length=2: Clock(length), {"length": 4}, 4),
        (lambda *, length: Clock(length), {"length": 4}, 4),
        (lambda **settings: Clock(**settings), {"length": 4}, 4),
        (partial(Clock, cut=True), {"length": 4}, 4),
        (lambda c: Clock(c["length"] + c.worker_index), {"length": 4}, 4),
        (lambda c=None: Clock(2 + c.vector_index), {}, 2),
        (lambda config: Clock(config["config"]), {"config": 4}, 4),
        (lambda *given: Clock(given[0]["length"]), {"length": 4}, 4),
    ],
)
def test_a_factory_gets_the_config_whole_or_as_keywords(factory, config, length):
    assert sample(factory, env_config=config)["obs"][0, 1] == length


@pytest.mark.parametrize("factory", [Clock, lambda length=2: Clock(length)])
def test_a_typo_in_env_config_is_bad_input(factory):
    with pytest.raises(rl.ConfigError, match="did you mean 'length'"):
        sample(factory, env_config={"lenght": 2})


def test_a_registered_name_stands_for_its_factory():
    rl.register_env("two-step clock", lambda config: Clock(2))
    with rl.PPOTrainer({**LOCAL, "env": "two-step clock"}) as trainer:
        assert trainer.train()["episode_len_mean"] == 2
    with pytest.raises(rl.ConfigError, match="write 'package:Zzz9'"):
        sample("Zzz9")


def test_the_driver_makes_its_other_envs_only_if_it_samples(rl_on, stopping):
    made = []

    def make(config):
        made.append(os.getpid())
        return gym.make("CartPole-v1")

    with rl_on("miniray"):
        trainer = stopping(rl.PPOTrainer({"num_workers": 1}, make))
        trainer.train()
        assert len(made) == 1
        assert trainer.workers.local_worker().sample().count == 4 * 64
        trainer.stop()


SCRIPT = """
import gymnasium as gym, numpy as np, rl
VISITS = np.zeros(1)

class Writes(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)

    def __init__(self, grid, counter):
        self.grid, self.counter = grid, counter

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        self.grid += 1
        VISITS[0] += 1
        return 0, 1.0, True, False, {"moves": (move for move in range(2))}

class Counter:
    def count(self):
        return 7

gym.register("Writes-v0", entry_point="__main__:Writes")
api = rl.init()
config = {"grid": np.zeros(10**5), "counter": api.remote(Counter).remote()}
with rl.PPOTrainer({"num_workers": 1, "env_config": config}, "Writes-v0") as trainer:
    ask = lambda worker: api.get(worker.env.unwrapped.counter.count.remote())
    print(trainer.train()["episode_reward_mean"], trainer.workers.foreach_worker(ask))
"""


def test_what_trains_in_the_driver_trains_on_a_worker(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    environment = {**os.environ, "PYTHONPATH": str(CHECKOUT), "RL_RUNTIME": "miniray"}
    done = subprocess.run(
        [sys.executable, "script.py"], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.stdout == "1.0 [7, 7]\n", done.stderr


@pytest.mark.parametrize("ending", ["terminateds", "truncateds"])
def test_n_step_rows_carry_the_flags_of_their_last_step(ending):
    rows = n_step(sample(Clock, env_config={"cut": ending == "truncateds"}), 2, 0.9)
    assert rows[ending].tolist() == rows["dones"].tolist() == [0, 1, 1] * 2
