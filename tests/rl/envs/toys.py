"""Small envs whose every row can be foretold. They travel to workers by value."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

import rl

LOCAL = {"num_workers": 0, "seed": 0}


class Clock(gym.Env):
    """Shows [step, length], pays the step's number, and is cut off or ends after `length` steps."""

    observation_space = spaces.Box(0, 99, (2,), np.float32)
    action_space = spaces.Discrete(2)

    def __init__(self, length=3, cut=False):
        self.length, self.cut = length, cut

    def look(self):
        return np.array([self.now, self.length], np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.now = 0
        return self.look(), {"now": 0}

    def step(self, action):
        self.now += 1
        over = self.now == self.length
        info = {"now": self.now}
        return self.look(), float(self.now), over and not self.cut, over and self.cut, info


class Wish(gym.Env):
    """One step, which pays for each part of the action that is near the wished one."""

    def __init__(self, space, wish):
        self.action_space, self.wish = space, spaces.flatten(space, wish)
        self.observation_space = spaces.Box(0, 1, (1,), np.float32)

    def reset(self, *, seed=None, options=None):
        return np.ones(1, np.float32), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        miss = np.abs(spaces.flatten(self.action_space, action) - self.wish.astype(float)).sum()
        return np.ones(1, np.float32), -miss, True, False, {}


FAR = spaces.Box(15, 30, (1,), np.float32)
# For `Wish`: a space, and the action that is wished for.
WISHES = {
    "MultiDiscrete": (spaces.MultiDiscrete([[2, 4]], start=[[0, -1]]), np.array([[1, -1]])),
    "MultiBinary": (spaces.MultiBinary(3), np.int8([1, 0, 1])),
    "integers": (spaces.Box(2, 4, (2,), np.int32), np.int32([4, 2])),
    "far": (FAR, np.float32([26])),
    "nested": (
        spaces.Dict(go=spaces.Tuple([spaces.Discrete(3, start=1), FAR]), on=spaces.MultiBinary(1)),
        {"go": (3, np.float32([20])), "on": np.int8([1])},
    ),
}


class Masked(gym.Env):
    """Allows two random values of each choice, and pays most for those that it forbids."""

    def __init__(self, counts=(5,), mask_space=None):
        self.counts = counts
        single = len(counts) == 1
        self.action_space = spaces.Discrete(*counts) if single else spaces.MultiDiscrete(counts)
        mask_space = mask_space or spaces.Box(0, 1, (sum(counts),), np.float32)
        self.observation_space = spaces.Dict(action_mask=mask_space, now=spaces.Box(0, 9, (1,)))

    def look(self):
        self.legal = [self.np_random.permutation(n) < 2 * (self.now < 4) for n in self.counts]
        space = self.observation_space["action_mask"]
        if isinstance(space, spaces.Tuple):
            mask = tuple(part.astype(np.int8) for part in self.legal)
        else:
            mask = np.concatenate(self.legal).astype(space.dtype)
        return {"action_mask": mask, "now": np.float32([self.now])}

    def allows(self, action):
        return all(legal[i] for legal, i in zip(self.legal, np.ravel(action), strict=True))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.now = 0
        return self.look(), {}

    def step(self, action):
        assert self.allows(action), (action, self.legal)
        self.now += 1
        return self.look(), -float(np.sum(action)), self.now == 4, False, {}


class Recall(gym.Env):
    """Shows a cue at first, and three steps later pays for the action that matches it."""

    observation_space, action_space = spaces.Box(-1, 1, (1,), np.float32), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.now = int(self.np_random.integers(2)), 0
        return np.float32([2 * self.cue - 1]), {}

    def step(self, action):
        self.now += 1
        over = self.now == 3
        return np.zeros(1, np.float32), float(over and action == self.cue), over, False, {}


class Relay(rl.MultiAgentEnv):
    """ "a" and "b" take turns for four steps. Each step pays its number to the one who did not act.

    "c" joins for the second and third steps, and earns 100 as it leaves.
    """

    observation_space, action_space = spaces.Box(0, 9, (1,), np.float32), spaces.Discrete(2)

    def reset(self):
        self.now = 0
        return {"a": np.float32([0])}

    def step(self, actions):
        assert set(actions) == {"ab"[self.now % 2], *"c"[: self.now in (1, 2)]}
        self.now += 1
        seen, upcoming = np.float32([self.now]), "ab"[self.now % 2]
        obs = dict.fromkeys([upcoming, *"c"[: self.now < 4]], seen)
        rewards = {upcoming: self.now, **({"c": 100} if self.now == 3 else {})}
        return obs, rewards, {"c": self.now == 3, "__all__": self.now == 4}, {}


class Opposites(rl.MultiAgentEnv):
    """One step, in which agent 0 is paid for action 0 and agent 1 for action 1."""

    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return {0: 0, 1: 0}, {}

    def step(self, actions):
        rewards = {agent: float(action == agent) for agent, action in actions.items()}
        return {0: 0, 1: 0}, rewards, {"__all__": True}, {"__all__": False}, {}


def own_policy(agent):
    return f"p{agent}"


TWO_POLICIES = {"policies": ["p0", "p1"], "policy_mapping_fn": own_policy}


def clocks(mode):
    makers = [lambda: Clock(1), lambda: Clock(3), lambda: Clock(4, cut=True)]
    return gym.vector.SyncVectorEnv(makers, autoreset_mode=mode)
