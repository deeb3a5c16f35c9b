import copy

import gymnasium as gym
import numpy as np
import pytest
import torch
from torch.distributions import Categorical, Independent, Normal, kl_divergence

import rl
from rl.learning.adam import Adam
from tests.rl.toys import BoxIdentity, Counter, Identity, flat

SETTINGS = {"seed": 0, "entropy_coeff": 0.03, "kl_coeff": 0.7, "vf_clip_param": 0.05}


def stale_batch(env, **config):
    """A policy, and a batch sampled before its weights moved, so that every clip is in play."""
    worker = rl.RolloutWorker(env, rl.PPOPolicy, policy_config={**SETTINGS, **config})
    batch, policy = worker.sample(), worker.get_policy()
    rng = np.random.default_rng(0)
    policy.set_weights(
        {k: w + rng.normal(0, 0.15, w.shape) for k, w in policy.get_weights().items()}
    )
    return policy, batch


def reference_loss(policy, batch):
    """The paper's loss, from torch's own layers and distributions."""
    config = policy.config
    weights = {k: torch.tensor(w, requires_grad=True) for k, w in policy.get_weights().items()}
    obs, actions, record, advantages, old_values, targets = map(
        torch.tensor,
        batch.columns(
            ["obs", "actions", "action_dist_inputs", "advantages", "vf_preds", "value_targets"]
        ),
    )

    def network(name):
        x = obs
        for depth in range(3):
            x = x @ weights[f"{name}.{depth}.weight"] + weights[f"{name}.{depth}.bias"]
            x = getattr(torch, config["model"]["fcnet_activation"])(x) if depth < 2 else x
        return x

    if "log_std" in weights:
        obs, actions = obs.flatten(1).float(), actions.flatten(1).float()
        new = Independent(Normal(network("actor"), weights["log_std"].exp()), 1)
        old = Independent(Normal(record[:, :2], record[:, 2:].exp()), 1)
    else:
        obs, actions = torch.eye(3)[obs + 1], actions + 1
        new, old = Categorical(logits=network("actor")), Categorical(logits=record)
    ratio = torch.exp(new.log_prob(actions) - old.log_prob(actions))
    assert 0 < ((ratio - 1).abs() > 0.2).float().mean() < 1
    values = network("critic")[:, 0]
    clipped = old_values + (values - old_values).clamp(-0.05, 0.05)
    terms = {
        "policy_loss": -torch.min(ratio * advantages, ratio.clamp(0.8, 1.2) * advantages).mean(),
        "vf_loss": torch.max((values - targets) ** 2, (clipped - targets) ** 2).mean(),
        "kl": kl_divergence(old, new).mean(),
        "entropy": new.entropy().mean(),
    }
    total = terms["policy_loss"] + 0.5 * terms["vf_loss"] + 0.7 * terms["kl"]
    terms["total_loss"] = total - 0.03 * terms["entropy"]
    terms["total_loss"].backward()
    return {k: term.item() for k, term in terms.items()}, [w.grad.numpy() for w in weights.values()]


@pytest.mark.parametrize("activation", ["tanh", "relu"])
@pytest.mark.parametrize("env", [Identity, BoxIdentity])
def test_loss_and_gradients_match_a_reference(env, activation):
    policy, batch = stale_batch(env, grad_clip=None, model={"fcnet_activation": activation})
    expected_stats, expected_gradients = reference_loss(policy, batch)
    policy.compute_gradients(batch)  # must leave nothing behind in the gradient buffer
    gradients, info = policy.compute_gradients(batch)
    del info["learner_stats"]["grad_gnorm"]
    assert info["learner_stats"] == pytest.approx(expected_stats, rel=1e-4, abs=1e-5)
    for gradient, expected in zip(gradients, expected_gradients, strict=True):
        np.testing.assert_allclose(gradient, expected, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("activation", ["tanh", "relu"])
@pytest.mark.parametrize("env", [Identity, BoxIdentity])
def test_acting_in_numpy_matches_learning_in_torch(env, activation):
    policy, _ = stale_batch(env)
    config = {"model": {"fcnet_activation": activation}, "vf_clip_param": None}
    worker = rl.RolloutWorker(env, rl.PPOPolicy, policy_config=config)
    worker.set_weights({"default_policy": policy.get_weights()})
    batch = worker.sample()
    stats = worker.compute_gradients(batch)[1]["learner_stats"]
    assert stats["kl"] == pytest.approx(0, abs=1e-6)
    assert stats["vf_loss"] == pytest.approx(np.mean(batch["advantages"] ** 2), rel=1e-4)


def test_actions_are_drawn_from_the_recorded_distribution():
    space, obs = gym.spaces.Box(-1, 1, (1,)), np.zeros((20_000, 1))
    config = {"seed": 0, "model": {"fcnet_hiddens": []}}
    discrete = rl.PPOPolicy(space, gym.spaces.Discrete(3), config)
    discrete.set_weights({**discrete.get_weights(), "actor.0.bias": np.log([0.1, 0.6, 0.3])})
    frequencies = np.bincount(discrete.compute_actions(obs)[0]) / len(obs)
    assert frequencies == pytest.approx([0.1, 0.6, 0.3], abs=0.015)
    assert set(discrete.compute_actions(obs, explore=False)[0]) == {1}

    box = rl.PPOPolicy(space, space, config)
    box.set_weights({**box.get_weights(), "actor.0.bias": [2], "log_std": np.log([0.5])})
    actions = box.compute_actions(obs)[0]
    assert (actions.mean(), actions.std()) == pytest.approx((2, 0.5), abs=0.015)
    assert set(box.compute_actions(obs, explore=False)[0].ravel()) == {2}


@pytest.mark.parametrize("truncate", [True, False])
def test_a_time_limit_bootstraps_from_the_final_observation(truncate):
    config = {"gamma": 0.5, "model": {"fcnet_hiddens": []}}
    worker = rl.RolloutWorker(
        Counter,
        rl.PPOPolicy,
        batch_steps=5,
        env_config={"truncate": truncate},
        policy_config=config,
    )
    policy = worker.get_policy()
    policy.set_weights({**policy.get_weights(), "critic.0.weight": [[2]]})
    assert worker.sample()["value_targets"][-1] == 1 + truncate * 0.5 * 2 * 5


def test_adam_follows_the_papers_update():
    rng = np.random.default_rng(0)
    adam, actual, expected, m, v = Adam(9), np.zeros(9, np.float32), np.zeros(9), 0, 0
    for t in range(1, 20):
        gradient = (rng.normal(size=9) * np.logspace(-8, 0, 9)).astype(np.float32)
        adam.step(actual, gradient, lr=0.1)
        m, v = 0.9 * m + 0.1 * gradient, 0.999 * v + 0.001 * gradient**2
        expected -= 0.1 * m / (1 - 0.9**t) / (np.sqrt(v / (1 - 0.999**t)) + 1e-8)
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_adams_moments_never_go_subnormal_once_a_gradient_has_vanished():
    adam, weights = Adam(3), np.ones(3, np.float32)
    adam.step(weights, np.array([1, 1e-8, 1e-16], np.float32), lr=0.1)
    with np.errstate(under="raise"):
        for _ in range(2000):
            adam.step(weights, np.zeros(3, np.float32), lr=0.1)
    state = adam.get_state()
    assert not state["mean"].any()
    assert (state["square"] > 0).tolist() == [True, True, False]


def test_gradients_are_clipped_by_their_joint_norm():
    policy, batch = stale_batch(Identity, grad_clip=0.01)
    gradients, _ = policy.compute_gradients(batch)
    assert np.sqrt(sum((g**2).sum() for g in gradients)) == pytest.approx(0.01, rel=1e-4)


def test_a_copy_by_state_or_pickle_makes_the_same_next_update():
    policy, batch = stale_batch(Identity)
    policy.learn_on_batch(batch)
    policy.update_kl(1)
    by_state, pickled = stale_batch(Identity, seed=1)[0], copy.deepcopy(policy)
    by_state.set_state(policy.get_state())
    policy.learn_on_batch(batch)
    pickled.learn_on_batch(batch)
    by_state.apply_gradients(by_state.compute_gradients(batch)[0])
    np.testing.assert_equal(by_state.get_state(), policy.get_state())
    np.testing.assert_equal(pickled.get_state(), policy.get_state())


def test_bad_weights_or_a_nan_loss_raise_and_change_nothing():
    policy, batch = stale_batch(Identity)
    before = policy.get_state()
    zeros = {name: 0 * array for name, array in policy.get_weights().items()}
    with pytest.raises(ValueError, match=r"critic\.2\.bias"):
        policy.set_weights({**zeros, "critic.2.bias": np.zeros(2)})
    batch["advantages"][3] = np.nan
    with pytest.raises(FloatingPointError, match="not finite"):
        policy.learn_on_batch(batch)
    np.testing.assert_equal(policy.get_state(), before)


@pytest.mark.parametrize(("kl", "factor"), [(0.021, 1.5), (0.019, 1), (0.0051, 1), (0.0049, 0.5)])
def test_the_kl_penalty_adapts(kl, factor):
    policy, _ = stale_batch(Identity, kl_target=0.01)
    policy.update_kl(kl)
    assert policy.kl_coeff == 0.7 * factor


def test_the_trainer_adapts_the_kl_penalty_after_each_step():
    with rl.PPOTrainer({"num_workers": 0, "lr": 0, "kl_coeff": 1}, Identity) as trainer:
        before = flat(trainer.get_weights())
        used = [trainer.train()["info"]["learner"]["cur_kl_coeff"] for _ in range(3)]
        assert used == [1, 0.5, 0.25]
        assert (flat(trainer.get_weights()) == before).all()


@pytest.mark.parametrize(("env", "mark"), [(Identity, 9), (BoxIdentity, 7.5)])
def test_ppo_solves_a_toy_task(env, mark):
    with rl.PPOTrainer({"num_workers": 0, "seed": 0, "gamma": 0.1}, env) as trainer:
        assert trainer.train()["episode_reward_mean"] < 4.5
        assert any(trainer.train()["episode_reward_mean"] > mark for _ in range(40))
        game = env()
        action = trainer.compute_action(game.reset(seed=0)[0], explore=False)
        assert game.action_space.contains(action)
        assert game.reward(action) > mark / 10


def test_the_first_spread_is_a_share_of_half_the_range():
    space = gym.spaces.Box(10, 18, (2,))
    policy = rl.PPOPolicy(space, space, {"model": {"initial_std": 0.25}, "seed": 0})
    actions = policy.compute_actions(np.zeros((2000, 2)))[0]
    np.testing.assert_allclose(actions.std(0), 1, rtol=0.1)


def test_a_first_spread_is_refused_for_actions_that_have_none():
    choice = gym.spaces.Discrete(2)
    with pytest.raises(rl.ConfigError, match=r"model\.initial_std is set, but Discrete\(2\)"):
        rl.PPOPolicy(choice, choice, {"model": {"initial_std": 0.25}})
