"""Every action space is learned and exported, and a mask is always obeyed."""

import numpy as np
import pytest
import torch
from gymnasium import spaces

import rl
from rl import observations
from rl.training.export import export_policy
from tests.rl.envs.toys import FAR, LOCAL, WISHES, Masked, Wish
from tests.rl.toys import flat
from tests.support.marks import slow


def exported_actions(worker, seen):
    space = worker.env.observation_space
    rows = observations.as_column(space, seen)
    batch = observations.in_structure(
        space, lambda path: torch.tensor(observations.field(rows, path).copy())
    )
    return export_policy(worker).module()(batch)


@pytest.mark.parametrize("name", [name if name == "nested" else slow(name) for name in WISHES])
def test_ppo_learns_and_exports_the_wished_action(name):
    space, wish = WISHES[name]
    config = {**LOCAL, "lr": 0.01, "kl_coeff": 0.0, "train_batch_size": 256}
    with rl.PPOTrainer(config, lambda: Wish(space, wish)) as trainer:
        for _ in range(12):
            trainer.train()
        action = trainer.compute_action([1], explore=False)
        exported = exported_actions(trainer.workers.local_worker(), [[1], [1]])
    assert space.contains(action)
    np.testing.assert_allclose(spaces.flatten(space, action), spaces.flatten(space, wish), atol=0.8)
    first = torch.utils._pytree.tree_map(lambda part: part[0].numpy(), exported)
    np.testing.assert_allclose(spaces.flatten(space, first), spaces.flatten(space, action), 1e-4)


def test_a2c_takes_a_nested_action():
    config = {**LOCAL, "timesteps_per_iteration": 0}
    with rl.A2CTrainer(config, lambda: Wish(*WISHES["nested"])) as trainer:
        before = flat(trainer.get_weights())
        trainer.train()
        assert not np.array_equal(flat(trainer.get_weights()), before)


@pytest.mark.parametrize(("low", "high"), [(15, 30), (-1000, 1000), (0, 0.01)])
def test_a_bounded_box_is_explored_over_its_range(low, high):
    policy = rl.PPOPolicy(FAR, spaces.Box(low, high, (1,)), {"seed": 0})
    actions = policy.compute_actions(np.ones((2000, 1)))[0]
    assert np.histogram(actions, 5, (low, high))[0].min() > 150


@pytest.mark.parametrize("space", [spaces.Text(3), spaces.Box(0, 10**6, (1,), np.int64)], ids=str)
def test_an_action_space_that_cannot_be_learned_is_named(space):
    with pytest.raises(rl.ConfigError, match="unsupported action space"):
        rl.PPOPolicy(FAR, space, {})


@pytest.mark.parametrize(
    ("trainer_class", "config", "env_config"),
    [
        (rl.PPOTrainer, {"observation_filter": "MeanStdFilter", "entropy_coeff": 0.1}, {}),
        slow(rl.PPOTrainer, {}, {"counts": (3, 4), "mask_space": spaces.MultiDiscrete([2] * 7)}),
        slow(
            rl.A2CTrainer,
            {},
            {"counts": (3, 4), "mask_space": spaces.Tuple(map(spaces.MultiBinary, (3, 4)))},
        ),
        (rl.DQNTrainer, {"learning_starts": 100, "observation_filter": "MeanStdFilter"}, {}),
    ],
)
def test_no_illegal_action_is_taken_in_training_evaluation_or_export(
    trainer_class, config, env_config
):
    with trainer_class({**LOCAL, **config, "env_config": env_config}, Masked) as trainer:
        trainer.train(), trainer.evaluate(5)
        envs = [Masked(**env_config) for _ in range(20)]
        actions = exported_actions(trainer.workers.local_worker(), [e.reset()[0] for e in envs])
    assert all(map(Masked.allows, envs, actions.numpy()))


@pytest.mark.parametrize(
    ("policy", "config"),
    [
        (rl.PPOPolicy, {"entropy_coeff": 0.1}),
        (rl.DQNPolicy, {"double_q": True}),
        (rl.DQNPolicy, {"double_q": False}),
    ],
)
def test_a_traced_masked_gradient_is_autograds(policy, config):
    class ByAutograd(policy):
        def loss(self, weights, batch):
            return super().loss(weights, batch)

    workers = [
        rl.RolloutWorker(Masked, each, policy_config={**config, "seed": 0, "train_batch_size": 100})
        for each in (policy, ByAutograd)
    ]
    batch = workers[0].sample()
    (traced, info), (automatic, _) = (worker.compute_gradients(batch) for worker in workers)
    for ours, theirs in zip(traced, automatic, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)
    assert info["learner_stats"].get("entropy", np.log(2)) == pytest.approx(np.log(2), abs=0.01)


@pytest.mark.parametrize("double_q", [True, False])
def test_dqn_bootstraps_from_legal_actions_alone(double_q):
    config = {"double_q": double_q, "dueling": False, "hiddens": [], "n_step": 1, "gamma": 1.0}
    worker = rl.RolloutWorker(Masked, rl.DQNPolicy, policy_config=config)
    policy, values = worker.get_policy(), np.arange(5, dtype=np.float32)
    weights = {name: 0 * array for name, array in policy.get_weights().items()}
    policy.set_weights(weights | {"scores.0.bias": values})
    batch = worker.sample()
    best = (batch["new_obs"]["action_mask"] * values).max(1)
    expected = values[batch["actions"]] - batch["rewards"] - best
    np.testing.assert_allclose(policy.compute_td_error(batch), expected)


def test_a_mask_may_name_the_parts_that_it_covers():
    actions = spaces.Dict(aim=FAR, move=spaces.Discrete(3), say=spaces.Discrete(2))
    seen = spaces.Dict(action_mask=spaces.Dict(move=spaces.MultiBinary(3)))
    policy = rl.PPOPolicy(seen, actions, {})
    chosen = policy.compute_actions([{"action_mask": {"move": [0, 0, 1]}}] * 50)[0]
    assert (set(chosen["move"]), set(chosen["say"])) == ({2}, {0, 1})


def test_a_mask_that_does_not_fit_or_allows_nothing_is_named():
    seen = spaces.Dict(action_mask=spaces.MultiBinary(3))
    with pytest.raises(rl.ConfigError, match=r"3 flags, but .* has 4"):
        rl.PPOPolicy(seen, spaces.Discrete(4), {})
    blank = [{"action_mask": [0, 0, 0]}]
    with pytest.raises(ValueError, match="allows no action"):
        rl.DQNPolicy(seen, spaces.Discrete(3), {}).compute_actions(blank)
    unmasked = rl.PPOPolicy(seen, spaces.Discrete(4), {"mask_actions": False})
    assert len(set(unmasked.compute_actions(blank * 99)[0])) == 4
