"""The loss of A2C and A3C, against values worked out by hand."""

import math

import gymnasium as gym
import numpy as np
import pytest

import rl

OBSERVATIONS = gym.spaces.Box(-9, 9, (1,))
CONFIG = {
    "model": {"fcnet_hiddens": []},
    "vf_loss_coeff": 0.25,
    "entropy_coeff": 0.1,
    "grad_clip": None,
}


def linear_policy(action_space, actor, critic, **config):
    """With no hidden layer and no bias, the outputs are `actor` and `critic` times the input."""
    policy = rl.A2CPolicy(OBSERVATIONS, action_space, {**CONFIG, **config})
    weights = {name: 0 * array for name, array in policy.get_weights().items()}
    weights["actor.0.weight"][:], weights["critic.0.weight"][:] = actor, critic
    policy.set_weights(weights)
    return policy


def rows(actions):
    return rl.SampleBatch(
        obs=np.float32([[1], [2]]),
        actions=actions,
        advantages=[2.0, -1.0],
        value_targets=[1.0, 8.0],
    )


def test_the_loss_and_its_gradient_for_discrete_actions():
    # The probabilities are (1/4, 3/4) and (1/10, 9/10), and the values 3 and 6.
    policy = linear_policy(gym.spaces.Discrete(2), actor=[0, math.log(3)], critic=3)
    gradients, info = policy.compute_gradients(rows([1, 0]))
    policy_loss = -2 * math.log(0.75) + math.log(0.1)
    entropy = -sum(p * math.log(p) for p in (0.25, 0.75, 0.1, 0.9))
    stats = info["learner_stats"]
    assert stats["policy_loss"] == pytest.approx(policy_loss, abs=1e-5)
    assert stats["vf_loss"] == pytest.approx((2**2 + 2**2) / 2)
    assert stats["entropy"] == pytest.approx(entropy)
    assert stats["total_loss"] == pytest.approx(policy_loss + 1 - 0.1 * entropy, abs=1e-5)

    # For the second logit: -advantage * (taken - p), and 0.1 * p(1 - p) * logit for the entropy.
    first = -2 * (1 - 0.75) + 0.1 * 0.75 * 0.25 * math.log(3)
    second = (0 - 0.9) + 0.1 * 0.9 * 0.1 * math.log(9)
    named = dict(zip(policy.get_weights(), gradients, strict=True))
    slope = first + 2 * second
    assert named["actor.0.weight"].ravel() == pytest.approx([-slope, slope], abs=1e-5)
    assert named["critic.0.weight"].item() == pytest.approx(0.25 * (2 * 1 - 2 * 2))


def test_the_loss_for_continuous_actions():
    # The means are 0.5 and 1, with a deviation of 1, and the values are their targets but for 6.
    policy = linear_policy(gym.spaces.Box(-5, 5, (1,)), actor=0.5, critic=1)
    stats = policy.compute_gradients(rows([[1.5], [-1.0]]))[1]["learner_stats"]
    constant = math.log(2 * math.pi) / 2
    assert stats["policy_loss"] == pytest.approx(2 * (0.5 + constant) - (2 + constant), abs=1e-5)
    assert stats["vf_loss"] == pytest.approx(6**2 / 2)
    assert stats["entropy"] == pytest.approx(2 * (0.5 + constant))


def test_grad_clip_limits_the_norm():
    policy = linear_policy(gym.spaces.Discrete(2), actor=0, critic=3, grad_clip=0.5)
    gradients, info = policy.compute_gradients(rows([1, 0]))
    assert info["learner_stats"]["grad_gnorm"] > 1
    assert math.hypot(*map(np.linalg.norm, gradients)) == pytest.approx(0.5)
