"""Several learners make the update of one."""

import numpy as np
import pytest
import torch

import rl
from rl.optimizers.learners import Learner, LearnerGroup
from rl.policy import loss_state
from tests.rl import toys
from tests.rl.sights import SPACES, Tally
from tests.rl.trainers import make, stale_batch

pytestmark = pytest.mark.usefixtures("on_miniray")

MEMORY = {"model": {"use_lstm": True, "lstm_cell_size": 8, "max_seq_len": 3}}
CASES = {
    "PPO": ("PPOTrainer", "box", {"grad_clip": 0.01}),
    "TD3": ("TD3Trainer", "box", {}),
    "IMPALA with memory": ("ImpalaTrainer", "box", {**MEMORY, "num_workers": 0}),
    "A2C with memory": ("A2CTrainer", "box", MEMORY),
    "DQN on pixels": ("DQNTrainer", "image", {}),
    "SAC": ("SACTrainer", "dict", {}),
}


@pytest.mark.parametrize(
    "case", [pytest.param(case, marks=[pytest.mark.slow] * (i > 0)) for i, case in enumerate(CASES)]
)
def test_the_gradient_is_that_of_one_learner(case):
    name, space, settings = CASES[case]
    with (
        make(name, SPACES[space], seed=0, **settings) as alone,
        make(name, SPACES[space], seed=0, num_learners=3, **settings) as group,
    ):
        batch = alone.workers.local_worker().sample()
        group.workers.local_worker().sample()
        policies = alone.get_policy(), group.get_policy()
        for rows in batch, batch.slice(0, 7), batch.slice(0, 2), batch:
            (expected, its_info), (found, info) = (p.compute_gradients(rows) for p in policies)
            for gradient, its_gradient in zip(found, expected, strict=True):
                np.testing.assert_allclose(gradient, its_gradient, rtol=1e-3, atol=1e-5)
            assert info == {k: pytest.approx(v, rel=1e-3, abs=1e-5) for k, v in its_info.items()}
            for policy in policies:
                policy.apply_gradients(expected)
                policy.kl_coeff, policy.config["entropy_coeff"] = 3.0, 0.2
                getattr(policy, "update_target", list)()
        assert group.train()["info"]["num_steps_sampled"] > 0


def test_the_optimizer_has_learners_of_its_own_and_one_that_dies_is_replaced():
    def train(kills, **settings):
        with make("PPOTrainer", SPACES["box"], seed=0, **settings) as trainer:
            trainer.train()
            if kills:
                group = trainer.optimizer._learners
                assert isinstance(group, LearnerGroup)
                rl.runtime.current().kill(group.supervisor.actors[1])
            trainer.train()
            return toys.flat(trainer.get_weights())

    settings = {"optimizer_class": rl.LocalMultiGPUOptimizer, "optimizer": {"num_learners": 2}}
    with pytest.warns(RuntimeWarning, match="learner 1 failed and is replaced"):
        weights = train(True, ignore_worker_failures=True, **settings)
    np.testing.assert_allclose(weights, train(False), atol=1e-4)


def test_what_cannot_have_learners_is_refused():
    with pytest.raises(rl.ConfigError, match="num_learners must be 1 for Tally"):
        make("A2CTrainer", SPACES["box"], policy=Tally, num_learners=2)
    with pytest.raises(rl.ConfigError, match="the workers compute the gradients"):
        make("A3CTrainer", SPACES["box"], num_learners=2)


def test_a_learner_is_sent_the_policys_tensors_and_epsilon():
    class Scaled(rl.DQNPolicy):
        def __init__(self, *args):
            super().__init__(*args)
            self.scales = torch.ones(2)

        def loss(self, weights, batch):
            total, stats = super().loss(weights, batch)
            return total * self.scales.sum() * self.cur_epsilon, stats

    policy, batch = stale_batch(Scaled)
    recipe = Scaled, policy.observation_space, policy.action_space, policy.config
    policy.scales *= 3
    policy.set_epsilon(0.5)
    inputs = policy._model_inputs(batch)
    found, _ = Learner({"": recipe}, None, 0).differentiate("", loss_state.of(policy), inputs)
    np.testing.assert_allclose(found, policy._differentiate(inputs)[0])
