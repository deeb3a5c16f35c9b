"""The gradients that are written out by hand are autograd's, and give way to a user's own loss."""

import copy

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st

import rl
from tests.rl.sights import SPACES, Sights

QUICK = settings(max_examples=60, derandomize=True, deadline=None, database=None)
# The widest layers and longest batches reach torch's products, and the rest numpy's.
HIDDENS = st.lists(st.sampled_from([1, 5, 70]), max_size=2)
ROWS = st.sampled_from([1, 7, 70])
MODELS = st.fixed_dictionaries(
    {"fcnet_hiddens": HIDDENS, "fcnet_activation": st.sampled_from(["tanh", "relu"])}
)
OBSERVATIONS = st.sampled_from([SPACES["box"], SPACES["tuple"]])
DISCRETE = st.builds(spaces.Discrete, st.integers(1, 4), start=st.integers(-1, 1))
BOXES = st.sampled_from([spaces.Box(-1, 1, shape) for shape in [(), (1,), (2, 2)]])
POLICIES = pytest.mark.parametrize("cls", [rl.PPOPolicy, rl.DQNPolicy])


def stale_batch(cls, rows=20, observations=SPACES["box"], actions=None, **config):
    """A policy, and rows sampled before its weights moved away from them and from its targets."""
    env_config = {"observations": observations, "actions": actions or spaces.Discrete(2)}
    worker = rl.RolloutWorker(
        Sights, cls, batch_steps=rows, env_config=env_config, policy_config={"seed": 0, **config}
    )
    policy, rng = worker.get_policy(), np.random.default_rng(config.get("seed", 0))

    def move():
        state = policy.get_state()
        for array in state["weights"].values():
            array += rng.normal(0, 0.3, array.shape) / np.sqrt(len(array))
        policy.set_state(state)

    move()
    batch = worker.sample()
    move()
    batch["rewards"], batch["weights"] = rng.normal(0, 1, rows), rng.uniform(0, 1, rows)
    return policy, batch


def assert_agrees_with_autograd(policy, batch):
    reference = copy.deepcopy(policy)
    reference.loss = reference.loss
    expected_gradients, expected = reference.compute_gradients(batch)
    before = batch.copy()
    policy.compute_gradients(batch)  # must leave nothing behind
    gradients, info = policy.compute_gradients(batch)

    assert "_autograd" in vars(reference) and "_autograd" not in vars(policy)
    np.testing.assert_equal(batch.data, before.data)
    stats, expected_stats = info.pop("learner_stats"), expected.pop("learner_stats")
    assert list(stats) == list(expected_stats)
    assert stats == pytest.approx(expected_stats, rel=1e-4, abs=1e-5)
    assert info == {name: pytest.approx(value, abs=1e-5) for name, value in expected.items()}
    for gradient, expected_gradient in zip(gradients, expected_gradients, strict=True):
        np.testing.assert_allclose(gradient, expected_gradient, rtol=1e-3, atol=1e-5)


@QUICK
@given(
    rows=ROWS,
    observations=OBSERVATIONS,
    actions=DISCRETE | BOXES,
    model=MODELS,
    seed=st.integers(0, 99),
    clip_param=st.sampled_from([0.05, 0.3]),
    vf_clip_param=st.sampled_from([None, 0.1]),
    vf_loss_coeff=st.sampled_from([0.7, 0]),
    entropy_coeff=st.sampled_from([0, 0.3]),
    kl_coeff=st.sampled_from([0, 0.6]),
)
def test_ppo_agrees_with_autograd(**case):
    assert_agrees_with_autograd(*stale_batch(rl.PPOPolicy, grad_clip=None, **case))


@QUICK
@given(
    rows=ROWS,
    observations=OBSERVATIONS,
    actions=DISCRETE,
    model=MODELS,
    seed=st.integers(0, 99),
    hiddens=HIDDENS,
    dueling=st.booleans(),
    double_q=st.booleans(),
)
def test_dqn_agrees_with_autograd(**case):
    assert_agrees_with_autograd(*stale_batch(rl.DQNPolicy, grad_norm_clipping=None, **case))


@POLICIES
def test_columns_may_be_read_only_and_strided(cls):
    wide = spaces.Box(-1, 1, (100,))
    policy, batch = stale_batch(cls, 200, wide)
    batch = rl.SampleBatch({name: column[::-2] for name, column in batch.items()})
    for column in batch.values():
        column.flags.writeable = False
    assert_agrees_with_autograd(policy, batch)


@pytest.mark.parametrize("where", ["subclass", "class", "instance"])
@pytest.mark.parametrize(
    ("cls", "name"),
    [
        *((rl.PPOPolicy, n) for n in ("loss", "values")),
        *((rl.PPOPolicy, n) for n in ("action_distribution", "behaviour_distribution")),
        *((rl.DQNPolicy, n) for n in ("loss", "td_terms", "q_and_next_value", "q_values")),
    ],
)
def test_a_replaced_part_of_the_loss_is_used(cls, name, where, monkeypatch):
    def replacement(*args):
        raise LookupError("replaced")

    subclass = type("Own", (cls,), {})
    policy, batch = stale_batch(subclass)
    policy.learn_on_batch(batch)
    owner = {"subclass": subclass, "class": cls, "instance": policy}[where]
    monkeypatch.setattr(owner, name, replacement)
    with pytest.raises(LookupError, match="replaced"):
        policy.learn_on_batch(batch)


@POLICIES
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_an_observation_that_is_not_finite_stops_the_update(cls, value):
    policy, batch = stale_batch(cls)
    before = policy.get_state()
    batch["obs"][3] = value
    with pytest.raises(FloatingPointError, match="infinity in obs"):
        policy.learn_on_batch(batch)
    np.testing.assert_equal(policy.get_state(), before)


@POLICIES
@pytest.mark.parametrize("action", [-1, 2])
def test_an_action_outside_the_space_is_refused(cls, action):
    policy, batch = stale_batch(cls)
    batch["actions"][3] = action
    with pytest.raises(ValueError, match="invalid entry"):
        policy.learn_on_batch(batch)


@POLICIES
def test_an_empty_batch_is_refused(cls):
    policy, batch = stale_batch(cls)
    with pytest.raises(ValueError, match="empty batch"):
        policy.learn_on_batch(batch.slice(0, 0))


@pytest.mark.parametrize("actions", [spaces.Discrete(2), spaces.Box(-1, 1, (2,))])
def test_settings_may_be_numpy_floats(actions):
    names = "vf_loss_coeff", "entropy_coeff", "kl_coeff", "clip_param", "vf_clip_param"
    config = dict.fromkeys(names, np.float64(0.25))
    assert_agrees_with_autograd(*stale_batch(rl.PPOPolicy, actions=actions, **config))


@pytest.mark.parametrize("name", ["rewards", "weights", "terminateds", "discounts"])
def test_a_column_of_numbers_does_not_broadcast(name):
    policy, batch = stale_batch(rl.DQNPolicy)
    expected, _ = policy.compute_gradients(batch)
    batch[name] = batch[name][:, None]
    np.testing.assert_equal(policy.compute_gradients(batch)[0], expected)
    batch[name] = batch[name].repeat(2, 1)
    with pytest.raises(ValueError, match=f"'{name}' must hold one number"):
        policy.compute_gradients(batch)
