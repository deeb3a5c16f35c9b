"""V-trace, and the optimizer that samples while it learns."""

import numpy as np
import pytest
import torch

import rl
from rl.learning.autograd import TensorColumns
from rl.policy.vtrace import vtrace
from tests.rl import toys
from tests.rl.sights import SPACES, Sights, Tally
from tests.support.marks import slow


def by_the_paper(ratios, rewards, values, last_value, gamma, lambda_, rho_bar):
    """Equation 1 of arXiv:1802.01561, for one fragment, with the lambda of its remark 2."""
    count, values = len(rewards), [*values, last_value]
    targets = []
    for s in range(count):
        total = values[s]
        for t in range(s, count):
            trace = np.prod([lambda_ * min(1, ratios[i]) for i in range(s, t)])
            delta = min(rho_bar, ratios[t]) * (rewards[t] + gamma * values[t + 1] - values[t])
            total += gamma ** (t - s) * trace * delta
        targets.append(total)
    following = [*targets[1:], last_value]
    return targets, [rewards[s] + gamma * following[s] - values[s] for s in range(count)]


@pytest.mark.parametrize("lengths", [[1], [1, 1, 2], [17], [5, 1, 33, 8]])
@pytest.mark.parametrize(("lambda_", "rho_bar"), [(1, 1), (0.8, 1.5)])
def test_vtrace_is_the_papers_formula(lengths, lambda_, rho_bar):
    rng, ends = np.random.default_rng(0), np.cumsum(lengths) - 1
    log_ratios, rewards, values, last_values = rng.normal(0, 0.7, (4, sum(lengths)))
    goes_on, ratios = np.ones(sum(lengths)), np.exp(log_ratios)
    goes_on[ends] = 0
    batch = {"rewards": rewards, "goes_on": goes_on, "last_values": last_values * (1 - goes_on)}
    config = {"gamma": 0.9, "lambda": lambda_, "vtrace": True, "vtrace_clip_rho_threshold": rho_bar}
    tensors = {name: torch.tensor(column) for name, column in batch.items()}
    found = vtrace(torch.tensor(ratios), torch.tensor(values), tensors, config)
    for end, length in zip(ends, lengths, strict=True):
        rows = slice(end + 1 - length, end + 1)
        given = ratios[rows], rewards[rows], values[rows], last_values[end]
        expected = by_the_paper(*given, 0.9, lambda_, rho_bar)
        np.testing.assert_allclose([each[rows] for each in found], expected, atol=1e-9)


@pytest.mark.parametrize("model", [{}, {"use_lstm": True, "max_seq_len": 3}])
@pytest.mark.parametrize("shares", [False, True])
def test_on_its_own_rows_vtrace_gives_the_targets_of_gae(model, shares):
    config = {"seed": 0, "gamma": 0.9, "lambda": 0.8, "model": {**model, "vf_share_layers": shares}}
    ours, theirs = (
        rl.RolloutWorker(
            "CartPole-v1", cls, batch_steps=30, num_envs=3, episode_horizon=14, policy_config=config
        )
        for cls in (rl.ImpalaPolicy, rl.A2CPolicy)
    )
    policy, batch = ours.get_policy(), ours.sample()
    assert batch["terminateds"].any() and batch["truncateds"].any()
    rows = TensorColumns(policy._model_inputs(batch))
    values = policy.values(policy._autograd.parameters, rows)
    targets, _ = vtrace(torch.ones(batch.count), values, rows, policy.config)
    np.testing.assert_allclose(targets, theirs.sample()["value_targets"], atol=1e-4)


@pytest.fixture
def make(rl_on, stopping):
    def make(policy=Tally, **options):
        config = {"sample_batch_size": 10, "env_config": {"observations": SPACES["box"]}}
        workers = stopping(rl.WorkerSet(Sights, policy, config, 2))
        return stopping(rl.AsyncSamplesOptimizer(workers, train_batch_size=20, **options))

    with rl_on("miniray"):
        yield make


def test_every_step_is_learned_from_and_the_weights_reach_the_workers(make):
    optimizer = make(num_sgd_iter=2, learner_queue_size=1)
    while optimizer.num_steps_trained < 400:
        optimizer.step()
    optimizer.pause()
    stats = optimizer.stats()
    learner, *workers = optimizer.workers.foreach_worker(lambda w: w.get_policy().updates)
    assert learner == 2 * stats["num_steps_trained"] / 20
    assert 0 <= stats["num_steps_sampled"] - stats["num_steps_trained"] <= 30
    assert 0 < max(workers) <= learner and stats["num_weight_syncs"] > 0
    assert stats["learner"] == {"loss": 0.5} and stats["pending_sample_tasks"] == 4


def test_the_learners_error_is_raised_though_its_queue_is_full(make):
    class Broken(Tally):
        def apply_gradients(self, gradients):
            raise LookupError("broken")

    optimizer = make(Broken, learner_queue_size=1)
    with pytest.raises(LookupError, match="broken"):
        while True:
            optimizer.step()
    optimizer.stop()
    with pytest.raises(RuntimeError, match="has been stopped"):
        optimizer.step()


@pytest.mark.slow_on_ray
@pytest.mark.parametrize("name", ["ImpalaTrainer", slow("APPOTrainer")])
def test_it_learns_with_memory_and_outlives_a_worker(name, ray):
    config = {
        "model": {"use_lstm": name == "APPOTrainer", "lstm_cell_size": 8},
        "ignore_worker_failures": True,
        "timesteps_per_iteration": 1000,
        "lr": 0.01,
    }
    with getattr(rl, name)(config, "CartPole-v1") as trainer:
        first = trainer.train()["episode_reward_mean"]
        ray.kill(trainer.workers.remote_workers()[0])
        with pytest.warns(RuntimeWarning, match="is replaced"):
            assert any(trainer.train()["episode_reward_mean"] > first + 20 for _ in range(100))
            trainer.workers.foreach_worker(lambda worker: None)
        assert np.isfinite(toys.flat(trainer.get_weights())).all()


def test_a_memory_of_previous_actions_takes_a_joint_action(monkeypatch):
    monkeypatch.setattr(Sights, "step", lambda self, _: (self.draw(), 0.0, False, False, {}))
    model = {"use_lstm": True, "lstm_cell_size": 4, "lstm_use_prev_action_reward": True}
    worker = rl.RolloutWorker(
        Sights,
        rl.ImpalaPolicy,
        batch_steps=6,
        env_config={"observations": SPACES["box"], "actions": SPACES["tuple"]},
        policy_config={"model": model},
    )
    batch = worker.sample()
    for _ in range(2):
        assert np.isfinite(worker.learn_on_batch(batch)["learner_stats"]["total_loss"])


def test_minibatches_keep_the_fragments_that_vtrace_sums_over():
    worker = rl.RolloutWorker("Pendulum-v1", rl.APPOPolicy, batch_steps=10, num_envs=4)
    policy, batch = worker.get_policy(), worker.sample()
    parts = list(policy.minibatches(batch, 20, np.random.default_rng(0)))
    assert [policy._model_inputs(part)["goes_on"].sum() for part in parts] == [18, 18]
    assert sorted(np.concatenate([part["rewards"] for part in parts])) == sorted(batch["rewards"])
