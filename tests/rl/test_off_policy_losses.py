"""The policies of DQN and DDPG, against values worked out by other means."""

import copy

import gymnasium as gym
import numpy as np
import pytest
import torch

import rl
from tests.rl.toys import Counter

OBSERVATIONS = gym.spaces.Box(-5, 5, (3,))
CHOICES = gym.spaces.Discrete(4, start=-1)
LOW, HIGH = np.float32([0, -3]), np.float32([10, -1])
FORCES = gym.spaces.Box(LOW, HIGH)
BOTH = pytest.mark.parametrize(
    ("cls", "space"), [(rl.DQNPolicy, CHOICES), (rl.DDPGPolicy, FORCES)], ids=["DQN", "DDPG"]
)


def scrambled(cls, space, **config):
    """A policy whose learned and target weights are unrelated."""
    policy = cls(OBSERVATIONS, space, {"seed": 0, **config})
    state, rng = policy.get_state(), np.random.default_rng(1)
    for part in "weights", "target":
        state[part] = {name: rng.normal(0, 0.2, w.shape) for name, w in state[part].items()}
    policy.set_state(state)
    return policy


def random_batch(space, rows=40):
    rng = np.random.default_rng(2)
    space.seed(2)
    return rl.SampleBatch(
        obs=rng.normal(size=(rows, 3)),
        new_obs=rng.normal(size=(rows, 3)),
        actions=[space.sample() for _ in range(rows)],
        rewards=rng.normal(size=rows),
        terminateds=rng.random(rows) < 0.3,
        truncateds=rng.random(rows) < 0.3,
        discounts=0.9 ** rng.integers(1, 4, rows),
        weights=rng.uniform(0.1, 1, rows),
    )


def in_doubles(policy, batch):
    state = policy.get_state()
    learned = {k: torch.tensor(w).double().requires_grad_() for k, w in state["weights"].items()}
    target = {k: torch.tensor(w).double() for k, w in state["target"].items()}
    return learned, target, {name: torch.tensor(column) for name, column in batch.items()}


def network(weights, name, x):
    layers = sum(key.startswith(f"{name}.") for key in weights) // 2
    for i in range(layers):
        x = (x.relu() if i else x) @ weights[f"{name}.{i}.weight"] + weights[f"{name}.{i}.bias"]
    return x


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected.detach(), rtol=1e-4, atol=1e-5)


def test_dqn_on_a_table_worked_by_hand():
    config = {"model": {"fcnet_hiddens": []}, "hiddens": [], "dueling": False, "gamma": 0.5}
    batch = rl.SampleBatch(
        obs=[0, 0, 1],
        actions=[0, 1, 1],
        rewards=[1.0, 1.0, 2.5],
        new_obs=[1, 1, 0],
        terminateds=[False, True, False],
        truncateds=[False, False, True],
    )
    for double_q, errors, loss in [
        (False, [1 - 4, 2 - 1, 4 - 3.5], (2.5 + 0.5 + 0.125) / 3),
        (True, [1 - 3.5, 2 - 1, 4 - 3], (2 + 0.5 + 0.5) / 3),
    ]:
        two = gym.spaces.Discrete(2)
        policy = rl.DQNPolicy(two, two, {**config, "double_q": double_q})
        state = policy.get_state()
        state["weights"]["scores.0.weight"][:] = [[1, 2], [3, 4]]
        state["target"]["scores.0.weight"][:] = [[2, 1], [6, 5]]
        policy.set_state(state)
        info = policy.learn_on_batch(batch)
        assert info["td_error"].tolist() == errors
        assert info["learner_stats"]["total_loss"] == pytest.approx(loss)


@pytest.mark.parametrize("dueling", [False, True])
@pytest.mark.parametrize("double_q", [False, True])
def test_dqn_has_the_papers_loss_and_gradient(double_q, dueling):
    policy = scrambled(rl.DQNPolicy, CHOICES, double_q=double_q, dueling=dueling)
    batch = random_batch(CHOICES)
    learned, target, b = in_doubles(policy, batch)

    def q(weights, obs):
        features = network(weights, "trunk", obs).relu()
        scores = network(weights, "scores", features)
        if dueling:
            return network(weights, "value", features) + scores - scores.mean(1)[:, None]
        return scores

    rows = range(batch.count)
    best = q(learned if double_q else target, b["new_obs"]).argmax(1)
    future = q(target, b["new_obs"])[rows, best] * b["discounts"] * ~b["terminateds"]
    error = q(learned, b["obs"])[rows, b["actions"] + 1] - b["rewards"] - future
    assert 0 < (error.abs() > 1).sum() < batch.count
    loss = (b["weights"] * torch.where(error.abs() < 1, error**2 / 2, error.abs() - 0.5)).mean()

    gradients, info = policy.compute_gradients(batch)
    assert_close(info["learner_stats"]["total_loss"], loss)
    assert_close(info["td_error"], error)
    assert_close(policy.compute_td_error(batch), error)
    for actual, expected in zip(
        gradients, torch.autograd.grad(loss, learned.values()), strict=True
    ):
        assert_close(actual, expected)
    greedy = policy.compute_actions(batch["obs"], explore=False)[0]
    assert greedy.tolist() == (q(learned, b["obs"]).argmax(1) - 1).tolist()


def test_ddpg_gives_each_network_the_gradient_of_its_own_loss():
    policy = scrambled(rl.DDPGPolicy, FORCES, l2_reg=0.1)
    batch = random_batch(FORCES)
    learned, target, b = in_doubles(policy, batch)
    low, high = torch.tensor(LOW), torch.tensor(HIGH)

    def act(weights, obs):
        return low + (high - low) * torch.sigmoid(2 * network(weights, "actor", obs))

    def q(weights, obs, actions):
        inputs = torch.hstack([obs, 2 * (actions - low) / (high - low) - 1])
        return network(weights, "critic", inputs)[:, 0]

    future = q(target, b["new_obs"], act(target, b["new_obs"])) * b["discounts"] * ~b["terminateds"]
    error = q(learned, b["obs"], b["actions"]) - b["rewards"] - future
    losses = {
        "critic": (b["weights"] * error**2 / 2).mean(),
        "actor": -q(learned, b["obs"], act(learned, b["obs"])).mean(),
    }

    gradients, info = policy.compute_gradients(batch)
    assert_close(info["td_error"], error)
    for actual, (name, weight) in zip(gradients, learned.items(), strict=True):
        owner = name.partition(".")[0]
        assert_close(info["learner_stats"][f"{owner}_loss"], losses[owner])
        penalty = 0.1 * (weight**2).sum() / 2 if name.endswith("weight") else 0
        [expected] = torch.autograd.grad(losses[owner] + penalty, weight, retain_graph=True)
        assert_close(actual, expected)
    assert_close(policy.compute_actions(batch["obs"], explore=False)[0], act(learned, b["obs"]))


def test_dqn_limits_the_norm_of_its_gradient():
    policy = scrambled(rl.DQNPolicy, CHOICES, grad_norm_clipping=0.01)
    gradients, _ = policy.compute_gradients(random_batch(CHOICES))
    assert sum(np.square(g).sum() for g in gradients) ** 0.5 == pytest.approx(0.01, rel=1e-4)


@pytest.mark.parametrize(
    ("config", "actor", "critic"),
    [
        ({"lr": 0.02}, 0.02, 0.02),
        ({"lr": 0.02, "actor_lr": 0}, 0, 0.02),
        ({"actor_lr": 0.01, "critic_lr": 0.03}, 0.01, 0.03),
    ],
)
def test_ddpg_steps_each_network_at_its_own_rate(config, actor, critic):
    policy = scrambled(rl.DDPGPolicy, FORCES, **config)
    before = policy.get_weights()
    policy.learn_on_batch(random_batch(FORCES))
    for name, weight in policy.get_weights().items():
        # Adam's first step has the size of its learning rate.
        expected = actor if name.startswith("actor") else critic
        assert np.abs(weight - before[name]).max() == pytest.approx(expected, rel=1e-3)


@BOTH
def test_targets_move_only_when_told_and_by_tau(cls, space):
    tau = 0.25 if cls is rl.DDPGPolicy else 1
    policy = scrambled(cls, space, tau=0.25)
    old = policy.get_state()["target"]
    policy.learn_on_batch(random_batch(space))
    policy.update_target()
    state = policy.get_state()
    for name, target in state["target"].items():
        expected = tau * state["weights"][name] + (1 - tau) * old[name]
        np.testing.assert_allclose(target, expected, atol=1e-6)


@BOTH
def test_a_state_or_a_copy_makes_the_same_next_updates(cls, space):
    policy, batch = scrambled(cls, space), random_batch(space)
    policy.learn_on_batch(batch)
    policy.set_epsilon(0.3)
    restored = cls(OBSERVATIONS, space, {"seed": 5})
    restored.set_state(policy.get_state())
    policies = policy, restored, copy.deepcopy(policy)
    for each in policies:
        each.learn_on_batch(batch)
        each.update_target()
    for each in policies[1:]:
        np.testing.assert_equal(each.get_state(), policy.get_state())
        np.testing.assert_equal(each.compute_td_error(batch), policy.compute_td_error(batch))


@BOTH
def test_a_workers_priorities_are_td_errors_of_the_weights_that_it_was_sent(cls, space):
    learner = scrambled(cls, space)
    worker = cls(OBSERVATIONS, space, {"worker_side_prioritization": True})
    worker.set_weights(learner.get_weights())
    batch = worker.postprocess_trajectory(random_batch(space))
    learner.update_target(tau=1)
    np.testing.assert_allclose(batch["weights"], np.abs(learner.compute_td_error(batch)) + 1e-6)


@pytest.mark.parametrize("truncate", [False, True])
def test_n_step_rows_sum_clipped_rewards_and_stop_at_an_episodes_end(truncate):
    batch = rl.RolloutWorker(
        Counter,
        rl.DDPGPolicy,
        batch_steps=6,
        env_config={"length": 4, "reward": 7, "truncate": truncate},
        policy_config={"n_step": 3, "gamma": 0.5, "clip_rewards": True},
    ).sample()
    assert batch["rewards"].tolist() == [1.75, 1.75, 1.5, 1, 1.5, 1]
    assert batch["discounts"].tolist() == [0.125, 0.125, 0.25, 0.5, 0.25, 0.5]
    assert batch["new_obs"].ravel().tolist() == [3, 4, 4, 4, 2, 2]
    assert np.flatnonzero(batch["terminateds"]).tolist() == ([] if truncate else [1, 2, 3])


def test_dqn_takes_a_uniform_action_with_probability_epsilon():
    policy, obs = scrambled(rl.DQNPolicy, CHOICES), np.zeros((8000, 3))
    policy.set_epsilon(0.4)
    [greedy] = set(policy.compute_actions(obs, explore=False)[0])
    shares = np.bincount(policy.compute_actions(obs)[0] + 1) / len(obs)
    assert shares == pytest.approx([0.7 if a == greedy else 0.1 for a in range(-1, 3)], abs=0.02)


def test_ddpg_noise_has_the_spread_and_the_memory_of_its_process():
    settings = {"theta": 0.3, "sigma": 0.4, "noise_scale": 0.05}
    config = {f"exploration_ou_{name}": value for name, value in settings.items()}
    policy, obs = rl.DDPGPolicy(OBSERVATIONS, FORCES, {"seed": 0, **config}), np.zeros((4000, 3))
    policy.set_epsilon(0.5)
    *_, earlier, later = [policy.compute_actions(obs)[0] for _ in range(20)]
    assert later.std(0) == pytest.approx(0.5 * 0.05 * (HIGH - LOW) * 0.4 / 0.51**0.5, rel=0.05)
    assert np.corrcoef(earlier[:, 0], later[:, 0])[0, 1] == pytest.approx(0.7, abs=0.03)

    policy.set_pure_exploration_phase(True)
    uniform = policy.compute_actions(obs)[0]
    assert uniform.std(0) == pytest.approx((HIGH - LOW) / 12**0.5, rel=0.05)
    assert (policy.compute_actions(obs, explore=False)[0] == (HIGH + LOW) / 2).all()


def test_ddpg_stays_within_bounds_even_where_they_meet():
    space = gym.spaces.Box(np.float32([0.1, 2]), np.float32([0.3, 2]))
    policy = scrambled(rl.DDPGPolicy, space, exploration_ou_noise_scale=10)
    batch = random_batch(space)
    assert all(action in space for action in policy.compute_actions(batch["obs"])[0])
    assert np.isfinite(policy.learn_on_batch(batch)["td_error"]).all()


@pytest.mark.parametrize(
    ("cls", "space", "message"),
    [
        (rl.DQNPolicy, FORCES, "DQN needs a Discrete action space, not Box"),
        (rl.DQNPolicy, gym.spaces.MultiDiscrete([2, 2]), "DQN needs a Discrete"),
        (rl.DDPGPolicy, CHOICES, "DDPG needs a Box action space of floats, not Discrete"),
        (rl.DDPGPolicy, gym.spaces.Box(0, 3, (1,), int), "of floats"),
        (rl.DDPGPolicy, gym.spaces.Box(0, np.inf, (1,)), "finite bounds"),
    ],
)
def test_an_unsuitable_action_space_is_named(cls, space, message):
    with pytest.raises(rl.ConfigError, match=message):
        cls(OBSERVATIONS, space, {})


@BOTH
def test_a_loss_that_is_not_finite_changes_no_weight(cls, space):
    policy, batch = scrambled(cls, space), random_batch(space)
    batch["rewards"][3] = np.inf
    before = policy.get_state()
    with pytest.raises(FloatingPointError, match=f"{cls.__name__}.*rewards"):
        policy.learn_on_batch(batch)
    np.testing.assert_equal(policy.get_state(), before)
