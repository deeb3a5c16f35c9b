"""Observations of every kind, the default CNN, and a user's module."""

import copy

import numpy as np
import pytest
import torch
from gymnasium import spaces

import rl
from rl import checkpoints, observations
from rl.networks.features import Features
from tests.rl.modules import Normalised
from tests.rl.sights import IMAGE, SPACES, Sights
from tests.rl.toys import flat

MODEL = rl.with_common_config({})["model"]
QUICK = {"num_workers": 0, "seed": 0, "sample_batch_size": 16, "train_batch_size": 64}


def ppo(space, **model):
    config = {**QUICK, "gamma": 0, "model": model, "env_config": {"observations": space}}
    return rl.PPOTrainer(config, env=Sights)


def trunk(space, **model):
    features = Features("trunk", space, {**MODEL, **model})
    weights = features.initial_weights(np.random.default_rng(0))
    return features, {name: array.astype(np.float32) for name, array in weights.items()}


@pytest.mark.parametrize(
    ("space", "model"),
    [*((space, {}) for space in SPACES.values()), (SPACES["box"], {"custom_model": Normalised})],
    ids=[*SPACES, "custom_model"],
)
def test_ppo_learns_to_tell_two_observations_apart(space, model):
    with ppo(space, **model) as trainer:
        for _ in range(6):
            trainer.train()
        sights = trainer.workers.local_worker().env.sights
        assert [trainer.compute_action(sight, explore=False) for sight in sights] == [0, 1]
        assert trainer.get_policy().compute_actions(sights, explore=False)[0].tolist() == [0, 1]


def test_a_batch_holds_each_part_in_its_own_dtype():
    with ppo(SPACES["dict"]) as trainer:
        worker = trainer.workers.local_worker()
        batch, sights = worker.sample(), worker.env.sights
        shown = np.where(batch["rewards"], batch["actions"], 1 - batch["actions"])
        assert batch["obs"]["camera"].dtype == np.uint8
        for row, index in zip(batch["obs"], shown, strict=True):
            assert np.array_equal(row["camera"], sights[index]["camera"])
            assert np.array_equal(row["arm"][0], sights[index]["arm"][0])
            assert row["speed"] == sights[index]["speed"]
        assert trainer.compute_action(batch["obs"][0]) in (0, 1)


def test_parts_are_encoded_side_by_side():
    space = spaces.Tuple(
        [
            spaces.Discrete(3, start=-1),
            spaces.Dict(a=spaces.Box(0, 9, (2,)), b=spaces.MultiDiscrete([2, 3], start=[0, 1])),
        ]
    )
    features, _ = trunk(space)
    encoded = features.encode([(1, {"b": [1, 1], "a": [7, 8]})])
    assert encoded.tolist() == [[0, 0, 1, 7, 8, 0, 1, 1, 0, 0]]
    with pytest.raises(ValueError, match="outside its MultiDiscrete space"):
        features.encode([(1, {"a": [7, 8], "b": [2, 1]})])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda sight: list(sight), "is a list"),
        (lambda sight: {"camera": sight["camera"]}, r"has the keys \['camera'\]"),
        (lambda sight: {**sight, "arm": sight["arm"][:1]}, r"not a tuple of 2 at \['arm'\]"),
        (lambda sight: {**sight, "arm": (1, [0, 1])}, r"shape \(\) at \['arm'\]\[0\]"),
        (lambda sight: {**sight, "speed": np.nan}, "not finite"),
    ],
)
def test_compute_action_names_the_part_that_does_not_fit(change, message):
    with ppo(SPACES["dict"]) as trainer, pytest.raises(ValueError, match=message):
        trainer.compute_action(change(SPACES["dict"].sample()))


@pytest.mark.parametrize("shape", [(84, 84, 4), (3, 64, 48), (7, 7, 3), (1, 5, 4), (12, 9)])
@pytest.mark.parametrize("filters", [None, [[4, [2, 3], 2], [5, 4, 1]]])
def test_images_of_any_size_go_through_convolutions(shape, filters):
    space = spaces.Box(0, 255, shape, np.uint8)
    features, weights = trunk(space, conv_filters=filters, fcnet_hiddens=[])
    assert weights["trunk.image0.0.weight"].shape[1] == (min(shape) if len(shape) == 3 else 1)
    encoded = features.encode([space.sample(), space.sample()])
    assert features.in_numpy(weights, encoded).shape == (2, features.size)


def test_channels_first_and_last_and_bytes_and_fractions_look_alike():
    image = IMAGE.sample()
    last, weights = trunk(IMAGE)
    first, _ = trunk(spaces.Box(0, 1, (3, 8, 10)))
    np.testing.assert_allclose(
        last.in_numpy(weights, last.encode([image])),
        first.in_numpy(weights, first.encode([image.transpose(2, 0, 1) / 255])),
        atol=1e-5,
    )


def test_a_module_gets_float_tensors_in_the_structure_of_the_space():
    seen = []

    class Spy(torch.nn.Module):
        def __init__(self, observation_space, model_config):
            super().__init__()

        def forward(self, obs):
            seen.append(obs)
            return obs["arm"][0]

    space = SPACES["dict"]
    features, weights = trunk(space, custom_model=Spy)
    sight = {**space.sample(), "arm": ([1, 2], [0, 1])}
    column = observations.as_column(space, [sight])
    assert features.in_numpy(weights, features.encode(column)).tolist() == [[0, 1, 0, 0, 1]]
    assert seen[-1]["camera"].dtype == torch.float32
    assert np.array_equal(seen[-1]["camera"][0], sight["camera"])
    assert seen[-1]["speed"].shape == (1,)


def test_a_module_learns_in_training_mode_and_acts_in_evaluation_mode():
    features, weights = trunk(SPACES["box"], custom_model=Normalised, custom_options={"width": 50})
    rows = np.random.default_rng(0).normal(size=(6, 3)).astype(np.float32)
    module = Normalised(SPACES["box"], {"custom_options": {"width": 50}})
    module.load_state_dict(
        {name.split(".", 2)[2].split(":")[0]: torch.tensor(w) for name, w in weights.items()}
    )
    tensors = {name: torch.from_numpy(w).requires_grad_() for name, w in weights.items()}

    torch.manual_seed(0)
    learned = features.in_torch(tensors, torch.from_numpy(rows))
    torch.manual_seed(0)
    assert torch.equal(learned, module(torch.from_numpy(rows)))
    assert torch.equal(
        torch.tensor(features.in_numpy(weights, rows)), module.eval()(torch.tensor(rows))
    )
    assert weights["trunk.module.norm.num_batches_tracked:buffer"] == 1


def test_buffers_travel_with_gradients():
    with ppo(SPACES["box"], custom_model=Normalised) as trainer:
        learner, batch = trainer.get_policy(), trainer.workers.local_worker().sample()
        worker, alone = copy.deepcopy(learner), copy.deepcopy(learner)
        torch.manual_seed(0)
        learner.apply_gradients(worker.compute_gradients(batch)[0])
        torch.manual_seed(0)
        alone.learn_on_batch(batch)
        assert learner.get_weights()["actor.module.norm.running_mean:buffer"].all()
        np.testing.assert_equal(learner.get_weights(), alone.get_weights())


def test_a_seed_repeats_a_module_with_dropout_named_by_a_string():
    def weights(custom_model):
        with ppo(SPACES["box"], custom_model=custom_model) as trainer:
            trainer.train()
            return flat(trainer.get_weights())

    assert np.array_equal(weights(Normalised), weights("tests.rl.modules:Normalised"))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ({"custom_model": torch.nn.Linear(3, 3)}, "not an instance"),
        ({"custom_model": "my_model"}, "module:Class"),
        ({"custom_model": "tests.rl.sights:Absent"}, "cannot import"),
        ({"custom_model": lambda space, config: 3}, "must be a torch.nn.Module"),
        ({"custom_model": lambda space, config: torch.nn.Flatten(0)}, r"gave \(6,\)"),
        ({"conv_filters": [[8, 3]]}, "channels, kernel, stride"),
        ({"conv_filters": [[8, 3, 1]]}, "holds no image"),
    ],
)
def test_a_model_that_cannot_work_is_refused(model, message):
    with pytest.raises(rl.ConfigError, match=message):
        ppo(SPACES["box"], **model)


def test_a_module_can_be_named_by_its_file(tmp_path):
    source = """
import torch

class Net(torch.nn.Linear):
    def __init__(self, space, config):
        super().__init__(3, 7)
"""
    (tmp_path / "net.py").write_text(source)
    with ppo(SPACES["box"], custom_model=f"{tmp_path}/net.py:Net") as trainer:
        assert trainer.get_policy().get_weights()["actor.module.weight"].shape == (7, 3)
        saved = checkpoints.describe(trainer.save(tmp_path))
    assert saved.config["model"]["custom_model"] == f"{tmp_path.resolve()}/net.py:Net"
