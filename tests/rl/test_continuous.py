"""SAC and TD3 against their papers' formulas, and the settings that they share with DDPG."""

import copy
import subprocess
import sys

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch.distributions import Normal, TanhTransform, TransformedDistribution

import rl
from rl.learning.autograd import TensorColumns
from tests.rl import toys
from tests.rl.sights import SPACES
from tests.rl.trainers import make, stale_batch

pytestmark = pytest.mark.usefixtures("on_miniray")

ACTIONS = spaces.Box(np.float32([0, -3]), np.float32([1, 5]))
NARROW = {"actor_hiddens": [8], "critic_hiddens": [8], "actions": ACTIONS}


def columns_and_stats(policy, batch):
    """With the same noise in both."""
    inputs = copy.deepcopy(policy)._model_inputs(batch)
    return TensorColumns(inputs), policy.compute_gradients(batch)[1]["learner_stats"]


def both_q(policy, weights, obs, actions):
    return torch.stack([q(weights, obs, actions) for q in (policy.q_value, policy.twin_q_value)])


def critic_loss(policy, rows, next_value):
    target = rows["rewards"] + 0.99 * ~rows["terminateds"] * next_value
    q = both_q(policy, policy.frozen_weights, rows["obs"], rows["actions"])
    return 0.5 * (rows["weights"] * (q - target) ** 2).mean(1).sum().item()


def test_sacs_losses_are_the_papers():
    policy, batch = stale_batch(rl.SACPolicy, initial_alpha=0.5, **NARROW)
    rows, stats = columns_and_stats(policy, batch)
    weights = policy.frozen_weights
    alpha = weights["log_alpha"].exp()

    def sampled(obs, noise):
        mean, log_std = policy._actor_in_torch(weights, obs).chunk(2, 1)
        squashed = TransformedDistribution(Normal(mean, log_std.exp()), TanhTransform())
        actions = (mean + log_std.exp() * noise).tanh()
        return actions, squashed.log_prob(actions).sum(1)

    actions, log_prob = sampled(rows["new_obs"], rows["next_noise"])
    next_q = both_q(policy, policy.target_weights, rows["new_obs"], actions).amin(0)
    expected = {"critic_loss": critic_loss(policy, rows, next_q - alpha * log_prob)}
    actions, log_prob = sampled(rows["obs"], rows["noise"])
    q = both_q(policy, weights, rows["obs"], actions).amin(0)
    expected["actor_loss"] = (alpha * log_prob - q).mean().item()
    expected["alpha_loss"] = (-alpha.log() * (log_prob - 2)).mean().item()
    assert {name: stats[name] for name in expected} == pytest.approx(expected, rel=5e-3)


@pytest.mark.parametrize(("target", "sign"), [(-20, -1), (20, 1)])
def test_the_temperature_moves_the_entropy_towards_its_target(target, sign):
    policy, batch = stale_batch(rl.SACPolicy, target_entropy=target, alpha_lr=0.1, **NARROW)
    before = policy.get_weights()["log_alpha"]
    policy.learn_on_batch(batch)
    assert policy.get_weights()["log_alpha"] - before == pytest.approx(0.1 * sign, rel=1e-3)


def test_td3s_target_takes_the_lesser_critic_at_a_clipped_noisy_action():
    policy, batch = stale_batch(rl.TD3Policy, target_noise=2.0, target_noise_clip=0.9, **NARROW)
    rows, stats = columns_and_stats(policy, batch)
    noise = (2 * rows["next_noise"]).clamp(-0.9, 0.9)
    actions = (policy.act(policy.target_weights, rows["new_obs"]) + noise).clamp(-1, 1)
    next_q = both_q(policy, policy.target_weights, rows["new_obs"], actions).amin(0)
    assert stats["critic_loss"] == pytest.approx(critic_loss(policy, rows, next_q), rel=1e-4)


def test_td3s_actor_and_targets_move_at_every_third_update_by_adams_own_count():
    policy, batch = stale_batch(rl.TD3Policy, policy_delay=3, **NARROW)
    moves = []
    for _ in range(6):
        before = policy.get_state()
        policy = copy.deepcopy(policy)
        policy.learn_on_batch(batch), policy.update_target()
        after = policy.get_state()
        parts = (
            ("weights", "actor.1.bias"),
            ("weights", "critic.1.bias"),
            ("target", "critic.1.bias"),
        )
        moves.append([np.abs(after[key][name] - before[key][name]).max() for key, name in parts])
    assert np.array(moves, bool).tolist() == ([[False, True, False]] * 2 + [[True] * 3]) * 2
    assert moves[2][0] == pytest.approx(1e-3, rel=1e-2)  # a first step has the size of lr


def test_parameter_noise_holds_for_an_episode_and_is_sized_by_its_effect():
    config = {"parameter_noise": True, "exploration_ou_sigma": 0.1, "seed": 0}
    worker = rl.RolloutWorker("Pendulum-v1", rl.DDPGPolicy, batch_steps=2, policy_config=config)
    policy, obs = worker.get_policy(), worker.sample()["obs"]
    np.testing.assert_equal(policy.compute_actions(obs)[0], policy.compute_actions(obs)[0])
    changes = []
    for _ in range(500):
        rows = worker.sample()
        changes.append(rows["actions"] - policy.compute_actions(rows["obs"], explore=False)[0])
    assert np.sqrt(np.median(np.square(changes[200:]))) / 2 == pytest.approx(0.1, rel=0.3)
    twin = rl.RolloutWorker("Pendulum-v1", rl.DDPGPolicy, policy_config=config).get_policy()
    twin.set_state(policy.get_state())
    np.testing.assert_equal(twin.compute_actions(obs)[0], policy.compute_actions(obs)[0])


def test_several_updates_per_step_each_move_the_targets():
    settings = {"num_sgd_iter": 3, "learning_starts": 0, "timesteps_per_iteration": 0}
    with make("SACTrainer", SPACES["box"], **settings) as trainer:
        info = [trainer.train()["info"] for _ in range(2)][-1]
        assert info["num_steps_trained"] == 6 * trainer.config["train_batch_size"]
        assert info["num_target_updates"] == 6
    with pytest.raises(rl.ConfigError, match="training_intensity in place of num_sgd_iter"):
        make("ApexTrainer", SPACES["box"], num_sgd_iter=2)


def test_beta_anneals_over_the_steps_sampled(monkeypatch):
    settings = {
        "final_prioritized_replay_beta": 1.0,
        "schedule_max_timesteps": 80,
        "beta_annealing_fraction": 0.5,
        "sample_batch_size": 10,
        "num_envs_per_worker": 1,
        "learning_starts": 0,
        "timesteps_per_iteration": 50,
    }
    with make("DQNTrainer", SPACES["box"], **settings) as trainer:
        buffer, betas = trainer.optimizer.replay_buffer, []
        sample = buffer.sample
        monkeypatch.setattr(buffer, "sample", lambda n, beta: betas.append(beta) or sample(n, beta))
        trainer.train()
    assert betas == pytest.approx([0.55, 0.7, 0.85, 1, 1])


@pytest.mark.parametrize("name", ["SACTrainer", "TD3Trainer", "APPOTrainer"])
def test_a_restored_run_makes_the_same_next_update(name, tmp_path):
    with make(name, SPACES["box"], seed=1) as trainer, make(name, SPACES["box"], seed=2) as other:
        trainer.train()
        batch = trainer.workers.local_worker().sample()
        trainer.get_policy().learn_on_batch(batch)
        other.restore(trainer.save(tmp_path))
        for each in (trainer, other) * 3:
            each.get_policy().learn_on_batch(batch)
        np.testing.assert_array_equal(*(toys.flat(each.get_weights()) for each in (trainer, other)))


DRAWS = """
import rl

class Noisy(rl.PPOPolicy):
    def loss(self, weights, batch):
        import torch
        total, stats = super().loss(weights, batch)
        return total, {"drawn": torch.rand(())}

for _ in range(2):
    config = {"seed": 0, "num_workers": 0, "num_sgd_iter": 1}
    with rl.PPOTrainer.with_updates(default_policy=Noisy)(config, "CartPole-v1") as trainer:
        print(trainer.train()["info"]["learner"]["drawn"])
"""


def test_a_loss_that_draws_from_torch_repeats_whether_or_not_torch_was_imported_before():
    printed = subprocess.run(
        [sys.executable, "-c", DRAWS], capture_output=True, text=True, check=True
    )
    first, second = printed.stdout.split()
    assert first == second
