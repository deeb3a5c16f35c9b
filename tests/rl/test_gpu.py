"""`device="cuda"`. Without a GPU these are skipped, and test_learner_settings has stand-ins."""

import numpy as np
import pytest
import torch

from tests.rl import toys
from tests.rl.modules import Normalised
from tests.rl.sights import SPACES
from tests.rl.trainers import TRAINERS, make, train_until_it_has_learned

pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="torch finds no GPU"),
    pytest.mark.usefixtures("on_miniray"),
]
EVERY_LEARNER = pytest.mark.parametrize("name", [n for n in TRAINERS if n != "A3CTrainer"])


@pytest.mark.parametrize("case", ["box", "dict"])
@pytest.mark.parametrize("name", ["PPOTrainer", "A2CTrainer", "DQNTrainer", "DDPGTrainer"])
def test_the_gradients_are_those_of_the_cpu(name, case, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    with make(name, SPACES[case]) as on_cpu, make(name, SPACES[case], device="cuda") as on_gpu:
        train_until_it_has_learned(on_gpu)
        on_cpu.get_policy().set_state(on_gpu.get_policy().get_state())
        batch = on_cpu.workers.local_worker().sample()
        expected, _ = on_cpu.get_policy().compute_gradients(batch)
        gradients, _ = on_gpu.get_policy().compute_gradients(batch)
    for gradient, expected_gradient in zip(gradients, expected, strict=True):
        np.testing.assert_allclose(gradient, expected_gradient, rtol=1e-3, atol=1e-4)


@EVERY_LEARNER
@pytest.mark.parametrize("case", ["image", "custom_model"])
def test_what_is_learned_on_the_gpu_opens_on_the_cpu(name, case, tmp_path):
    space = SPACES.get(case, SPACES["box"])
    settings = {"model": {"custom_model": Normalised} if case == "custom_model" else {}}
    with make(name, space, device="auto", **settings) as trainer:
        initial = toys.flat(trainer.get_weights())
        train_until_it_has_learned(trainer)
        assert trainer.get_policy()._autograd.mirror.flat.is_cuda
        checkpoint = trainer.save(tmp_path)
        trainer.restore(checkpoint)
        learned = toys.flat(trainer.get_weights())
    assert not np.array_equal(learned, initial)
    with make(name, space, **settings) as trainer:
        trainer.restore(checkpoint)
        np.testing.assert_array_equal(toys.flat(trainer.get_weights()), learned)


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="torch finds fewer than two GPUs")
def test_a_learner_on_each_gpu_makes_the_update_of_one():
    def train(**settings):
        with make("PPOTrainer", SPACES["box"], seed=0, device="cuda", **settings) as trainer:
            trainer.train()
            return toys.flat(trainer.get_weights())

    np.testing.assert_allclose(train(num_learners=2), train(), atol=1e-3)
