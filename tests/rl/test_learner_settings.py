"""`lr_schedule` and `device`."""

import numpy as np
import pytest
import torch

import rl
from rl.learning import autograd
from tests.rl import toys
from tests.rl.modules import Normalised
from tests.rl.sights import SPACES
from tests.rl.trainers import MOST_IN_CI, make
from tests.support.marks import slow

pytestmark = pytest.mark.usefixtures("on_miniray")


class Scheduled(toys.Recorder):
    def set_lr(self, lr):
        self.lr = lr

    def apply_gradients(self, gradients):
        self.learned.append(self.lr)


@MOST_IN_CI
def test_every_trainer_follows_the_schedule(name):
    with make(name, SPACES["box"], lr=1.0, lr_schedule=[[0, 1e-3], [400, 0]]) as trainer:
        initial, steps = toys.flat(trainer.get_weights()), 0
        while steps < 400:
            result = trainer.train()
            steps = result["timesteps_total"]
            expected = max(1e-3 * (1 - steps / 400), 0)
            assert result["info"]["learner"]["cur_lr"] == pytest.approx(expected)
        frozen, trained = toys.flat(trainer.get_weights()), trainer.optimizer.num_steps_trained
        assert 0 < np.abs(frozen - initial).max() < 0.5
        while trainer.train()["info"]["num_steps_trained"] == trained:
            pass
        assert (toys.flat(trainer.get_weights()) == frozen).all()


def test_each_gradient_of_a3c_has_its_own_rate(stopping):
    config = {"sample_batch_size": 10, "lr_schedule": [[10, 4], [30, 2]]}
    workers = stopping(rl.WorkerSet(toys.Counter, Scheduled, config, num_workers=1))
    rl.AsyncGradientsOptimizer(workers, grads_per_step=5).step()
    assert workers.local_worker().get_policy().learned == [4, 4, 3, 2, 2]


def test_the_schedule_and_the_filter_survive_a_restore(tmp_path):
    config = {"num_workers": 0, "lr_schedule": [[0, 1e-2], [2000, 0]]}
    config |= {"observation_filter": "MeanStdFilter"}
    with rl.PPOTrainer(config, "CartPole-v1") as old, rl.PPOTrainer(config, "CartPole-v1") as new:
        old.train()
        new.restore(old.save(tmp_path))
        workers = [trainer.workers.local_worker() for trainer in (old, new)]
        np.testing.assert_equal(*(worker.get_filters() for worker in workers))
        batch = workers[0].sample()
        for worker in workers:
            worker.learn_on_batch(batch)
        np.testing.assert_equal(old.get_weights(), new.get_weights())


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        *(
            ("PPOTrainer", {"lr_schedule": bad}, "lr_schedule must be")
            for bad in ([], [1, 2], [[5, 1], [5, 0]], [[0, -1]], [[0, 1, 2]])
        ),
        ("A2CTrainer", {"lr_schedule": [[0, 1]], "policy": toys.Constant}, "set_lr"),
        ("DDPGTrainer", {"lr_schedule": [[0, 1]], "actor_lr": 1, "critic_lr": 1}, "override"),
        ("PPOTrainer", {"device": "gpu"}, "device must be"),
    ],
)
def test_a_setting_that_cannot_be_honoured_is_refused(name, settings, message):
    with pytest.raises(rl.ConfigError, match=message):
        make(name, SPACES["box"], **settings)


def pretend_gpus(monkeypatch, count):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: count > 0)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: count)


@MOST_IN_CI
def test_a_gpu_that_is_not_there_is_refused(name, monkeypatch):
    for count, device in [(0, "cuda"), (2, "cuda:2")]:
        pretend_gpus(monkeypatch, count)
        with pytest.raises(rl.ConfigError, match=f"device is '{device}', but torch"):
            make(name, SPACES["box"], device=device)


@pytest.mark.parametrize(
    ("gpus", "device", "placed"), [(0, "auto", "cpu"), (1, "auto", "cuda"), (2, "cuda:1", "cuda:1")]
)
def test_only_the_learner_is_placed(gpus, device, placed, monkeypatch):
    pretend_gpus(monkeypatch, gpus)
    with rl.build_trainer("T", toys.Constant)({"device": device}, toys.Counter) as trainer:
        sets = trainer.workers, trainer.evaluation_workers
        found = [each.foreach_worker(lambda w: w.get_policy().config["device"]) for each in sets]
    assert found == [[placed, "cpu", "cpu"], ["cpu"]]


LEARNERS = [f"{name}Trainer" for name in ("PPO", "A2C", "DQN", "DDPG", "SAC", "APPO")]


def test_a3c_has_no_use_for_a_gpu(monkeypatch):
    pretend_gpus(monkeypatch, 1)
    with pytest.raises(rl.ConfigError, match="its workers compute the gradients"):
        make("A3CTrainer", SPACES["box"], device="cuda")


@pytest.mark.parametrize("case", ["box", slow("image"), "custom_model"])
@pytest.mark.parametrize("name", LEARNERS)
def test_learning_on_copies_gives_the_weights_of_shared_memory(name, case, monkeypatch):
    """The device "cpu:0" stands in for a GPU: every device but "cpu" works on copies."""

    def train():
        settings = {"model": {"custom_model": Normalised} if case == "custom_model" else {}}
        settings["trace_loss"] = False
        if name in ("DQNTrainer", "DDPGTrainer", "SACTrainer"):
            settings |= {"target_network_update_freq": 16, "worker_side_prioritization": True}
        with make(name, SPACES.get(case, SPACES["box"]), **settings) as trainer:
            trainer.train(), trainer.train()
            policy = trainer.get_policy()
            shared = np.shares_memory(policy._autograd.mirror.flat.numpy(), policy._weights.flat)
            return trainer.get_weights(), shared

    expected, shared = train()
    monkeypatch.setattr("rl.policy.gradient_policy.resolve_device", lambda name: "cpu:0")
    weights, still_shared = train()
    assert shared and not still_shared
    np.testing.assert_allclose(toys.flat(weights), toys.flat(expected), atol=1e-5)


@pytest.mark.parametrize("case", ["dict", "custom_model"])
@pytest.mark.parametrize("name", LEARNERS)
def test_no_loss_mixes_in_a_tensor_from_the_cpu(name, case, monkeypatch):
    """Tensors on "meta" hold no numbers, but refuse to be combined with the CPU's."""
    model = {"custom_model": Normalised} if case == "custom_model" else {}
    monkeypatch.setattr("rl.policy.gradient_policy.resolve_device", lambda name: "meta")
    monkeypatch.setattr(autograd.Mirror, "download", lambda self: None)
    with make(name, SPACES.get(case, SPACES["box"]), model=model) as trainer:
        batch, policy = trainer.workers.local_worker().sample(), trainer.get_policy()
        columns = autograd.TensorColumns(policy._model_inputs(batch), "meta")
        total, _ = policy.loss(policy._autograd.parameters, columns)
        total.backward()
        assert total.is_meta


@pytest.mark.parametrize("name", ["PPOTrainer", "SACTrainer"])
def test_weights_stay_on_the_device_between_updates(name, monkeypatch):
    monkeypatch.setattr("rl.policy.gradient_policy.resolve_device", lambda name: "cpu:0")
    with make(name, SPACES["image"]) as trainer:
        batch, policy = trainer.workers.local_worker().sample(), trainer.get_policy()
        before, crossings = toys.flat(trainer.get_weights()), []
        policy.learn_on_batch(batch)
        with monkeypatch.context() as patch:
            for way in "upload", "download":
                patch.setattr(autograd.Mirror, way, crossings.append)
            for _ in range(3):
                policy.learn_on_batch(batch)
                getattr(policy, "update_target", list)()
        assert not crossings and policy._model_inputs(batch)["obs"].dtype == np.uint8
        assert not np.array_equal(toys.flat(trainer.get_weights()), before)
