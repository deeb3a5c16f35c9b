"""A traced loss gives autograd's gradient, and gives way where it could not."""

import copy

import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st

import rl
from rl.learning.autograd import Autograd
from rl.learning.tracing import Tracer
from rl.learning.weights import Weights
from rl.networks.activations import ACTIVATIONS
from tests.rl.sights import SPACES, Sights
from tests.rl.trainers import stale_batch

QUICK = settings(max_examples=30, derandomize=True, deadline=None, database=None)
# The widest layers and longest batches reach torch's products, and the rest numpy's.
HIDDENS = st.lists(st.sampled_from([1, 5, 70]), max_size=2)
ROWS = st.sampled_from([1, 7, 70, 128])
MODELS = st.fixed_dictionaries(
    {"fcnet_hiddens": HIDDENS, "fcnet_activation": st.sampled_from(list(ACTIVATIONS))}
)
OBSERVATIONS = st.sampled_from([SPACES["box"], SPACES["tuple"]])
DISCRETE = st.builds(spaces.Discrete, st.integers(1, 4), start=st.integers(-1, 1))
BOXES = st.sampled_from([spaces.Box(-1, 1, shape) for shape in [(), (1,), (2, 2)]])
POLICIES = pytest.mark.parametrize("cls", [rl.PPOPolicy, rl.DQNPolicy])


def assert_agrees_with_autograd(policy, batch, size=1):
    other = batch.copy()
    other.shuffle(np.random.default_rng(0))
    policy.compute_gradients(other)  # the recording must leave nothing of this batch behind
    reference = copy.deepcopy(policy)
    reference.config["trace_loss"] = False
    expected_gradients, expected = reference.compute_gradients(batch)
    before = batch.copy()
    gradients, info = policy.compute_gradients(batch)

    assert len(policy._tracer._traces) == 1 and "_tracer" not in vars(reference)
    np.testing.assert_equal(batch.data, before.data)
    stats, expected_stats = info.pop("learner_stats"), expected.pop("learner_stats")
    assert list(stats) == list(expected_stats)
    assert stats == pytest.approx(expected_stats, rel=1e-4, abs=1e-5 * size)
    assert info == {name: pytest.approx(value, abs=1e-4) for name, value in expected.items()}
    for gradient, expected_gradient in zip(gradients, expected_gradients, strict=True):
        np.testing.assert_allclose(gradient, expected_gradient, rtol=1e-3, atol=1e-5 * size)


@QUICK
@given(
    rows=ROWS,
    observations=OBSERVATIONS,
    actions=DISCRETE | BOXES,
    model=MODELS.flatmap(lambda m: st.sampled_from([m, {**m, "vf_share_layers": True}])),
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


@pytest.mark.parametrize("rows", [2, 128, 512])
@pytest.mark.parametrize("name", ["A2C", "APPO", "DDPG", "Impala", "SAC", "TD3"])
def test_the_other_losses_agree_with_autograd(name, rows):
    cls = getattr(rl, f"{name}Policy")
    is_off_policy = "actor_hiddens" in cls.default_config
    hiddens = {"actor_hiddens": [64, 64], "critic_hiddens": [64, 70]} if is_off_policy else {}
    policy, batch = stale_batch(cls, rows, actions=spaces.Box(-1, 1, (2,)), **hiddens)
    policy.learn_on_batch(batch)  # so that TD3's actor is due
    policy._tracer._traces.clear()
    assert_agrees_with_autograd(policy, batch, size=rows if policy.sums_over_rows else 1)


def test_wide_layers_on_two_threads_agree_with_autograd():
    model = {"fcnet_hiddens": [256, 256]}
    assert_agrees_with_autograd(*stale_batch(rl.PPOPolicy, 256, model=model, learner_threads=2))


@pytest.mark.parametrize("actions", [spaces.MultiDiscrete([2, 3]), SPACES["tuple"]])
def test_a_joint_action_agrees_with_autograd(actions, monkeypatch):
    monkeypatch.setattr(Sights, "step", lambda self, _: (self.draw(), 0.0, False, False, {}))
    assert_agrees_with_autograd(*stale_batch(rl.PPOPolicy, actions=actions, entropy_coeff=0.1))


def in_place(x, w):
    y = x @ w
    y[:, 1] = 3
    y[1:].mul_(x[:-1, :1])
    return y.clamp_(-1, 1)


OPERATIONS = {
    "in place": in_place,
    "without a kernel": lambda x, w: torch.logsumexp((x @ w).sin(), 1) * (x @ w).std(0).max(),
    "several outputs": lambda x, w: (x @ w).max(1).values + (x @ w).sort(1).values[:, 0],
    "layer norm": lambda x, w: torch.nn.functional.layer_norm(x @ w, (4,))[:, 0],
    "alpha": lambda x, w: torch.add(x @ w, w[0], alpha=2) - torch.rsub(w[1], 1, alpha=3),
    "integers": lambda x, w: (x @ w) * ((x[:, :1] * 3).long() / 2 + x.argmax(1, True) * 0.5),
    "doubles": lambda x, w: (x.double() @ w.double()).sum(0).float(),
    "flags": lambda x, w: (x @ w) * ((x > 0) + (x < 1)).sum(1, True) * ~(x[:, :1] > 0),
    "indexing": lambda x, w: (x @ w)[x[:, 0].argsort()][::2, -1],
    "three axes": lambda x, w: (x[:, :, None] * w).softmax(1).square().mean((0, 2)),
    "powers": lambda x, w: (x @ w) ** 3 + 2 ** (x @ w) + (x @ w).div(0.3, rounding_mode="floor"),
    "sums": lambda x, w: (x @ w).sum(0, True) * (x @ w).mean(-1, True) + (x @ w).T.sum(),
    "huber": lambda x, w: torch.nn.functional.huber_loss(x @ w, x[:, :1].expand(-1, 4), delta=0.3),
    "random": lambda x, w: torch.dropout(x @ w, 0.5, True) + torch.randn(4) * torch.rand_like(w)[0],
    "root of relu": lambda x, w: (x @ w).relu().sqrt(),
    "constants": lambda x, w: (x @ w) * torch.arange(4) + torch.zeros(4).add_(w[0]),
}


@pytest.mark.parametrize("name", OPERATIONS)
def test_any_loss_agrees_with_autograd(name):
    rng = np.random.default_rng(0)
    weights = Weights({"w": rng.normal(size=(3, 4)), "unused": np.ones(2)})
    autograd = Autograd(weights, threads=1)
    tracer = Tracer(autograd)

    def figures(given, batch):
        return {"total_loss": OPERATIONS[name](batch["x"], given["w"]).square().mean()}

    for seed in range(3):
        batch = rl.SampleBatch(x=rng.normal(size=(6, 3)))
        weights.flat += 0.1
        torch.manual_seed(seed)
        traced, gradient = tracer.backward(figures, batch, None, []), autograd.gradient.clone()
        torch.manual_seed(seed)
        assert traced == pytest.approx(autograd.backward(figures, batch), rel=1e-4)
        np.testing.assert_allclose(gradient, autograd.gradient, rtol=1e-3, atol=1e-5)
    assert tracer.obstacle is None


class Scaled(rl.PPOPolicy):
    calls = 0

    def __init__(self, *args):
        super().__init__(*args)
        self.scale = 1.0

    def loss(self, weights, batch):
        type(self).calls += 1
        total, stats = super().loss(weights, batch)
        return self.scale * total, stats


@pytest.mark.parametrize(("wish", "calls"), [("auto", 4), (False, 4), (True, 2)])
def test_a_users_loss_is_traced_on_request_and_follows_the_policys_numbers(wish, calls):
    policy, batch = stale_batch(Scaled, trace_loss=wish)
    Scaled.calls, losses = 0, []
    for policy.scale in 1.0, 1.0, 3.0, 3.0:
        losses.append(policy.compute_gradients(batch)[1]["learner_stats"]["total_loss"])
    assert losses == pytest.approx(np.multiply(losses[0], [1, 1, 3, 3]))
    assert Scaled.calls == calls


def test_a_trace_follows_a_tensor_of_the_policy_that_is_replaced():
    policy, batch = stale_batch(Scaled, trace_loss=True)
    losses = []
    for policy.scale in torch.tensor(1.0), torch.tensor(3.0):
        losses.append(policy.compute_gradients(batch)[1]["learner_stats"]["total_loss"])
    assert losses[1] == pytest.approx(3 * losses[0])


@pytest.mark.parametrize(
    "peek",
    [
        lambda x: x.sum().item(),
        lambda x: float(x.detach().numpy().sum()),
        lambda x: sum(x.tolist()),
        lambda x: x[x > 0].sum(),
        lambda x: torch.tensor(1.0).add_(x.detach().sum()),
        lambda x: torch.tensor([x.mean(), x.std()]).sum(),
        lambda x: torch.Tensor([x.mean()]).sum(),
        lambda x: x.tensor_split((x > 0).sum()[None])[0].sum(),
    ],
)
def test_a_loss_that_cannot_be_traced_says_why_and_stays_right(peek):
    class Peeking(rl.PPOPolicy):
        def loss(self, weights, batch):
            total, stats = super().loss(weights, batch)
            return total * peek(batch["rewards"]), stats

    policy, batch = stale_batch(Peeking, trace_loss=True)
    reference, _ = stale_batch(Peeking)
    with pytest.warns(UserWarning, match="the loss of Peeking cannot be traced"):
        first, _ = policy.compute_gradients(batch)
    np.testing.assert_equal(first, reference.compute_gradients(batch)[0])
    batch["rewards"] += 1
    np.testing.assert_equal(*(each.compute_gradients(batch)[0] for each in (policy, reference)))


class SquareInNumpy(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        context.x = x.detach()
        return x * x

    @staticmethod
    def backward(context, gradient):
        return torch.from_numpy(2 * gradient.numpy() * context.x.numpy())


def hooked(y):
    y.register_hook(lambda gradient: gradient / gradient.numpy().max())
    return y


def dropped_twice_alike(y):
    with torch.random.fork_rng(devices=[]):
        first = torch.dropout(y, 0.5, True)
    return first * torch.dropout(y, 0.5, True)


@pytest.mark.parametrize("part", [SquareInNumpy.apply, hooked, dropped_twice_alike])
def test_what_no_operation_shows_is_left_to_autograd(part):
    autograd = Autograd(Weights({"w": np.ones((3, 4))}), threads=1)
    tracer, batch = Tracer(autograd), rl.SampleBatch(x=np.arange(18.0).reshape(6, 3))

    def figures(given, batch):
        return {"total_loss": part(batch["x"] @ given["w"]).square().mean()}

    torch.manual_seed(0)
    autograd.backward(figures, batch)
    expected = autograd.gradient.clone()
    torch.manual_seed(0)
    tracer.backward(figures, batch, None, [])
    assert tracer.obstacle and autograd.gradient.equal(expected)


def test_a_tensor_with_an_optimizer_of_its_own_gets_its_gradient():
    multiplier = torch.ones((), requires_grad=True)

    class Constrained(rl.PPOPolicy):
        def loss(self, weights, batch):
            total, stats = super().loss(weights, batch)
            return total + 3 * multiplier, stats

    policy, batch = stale_batch(Constrained, trace_loss=True)
    with pytest.warns(UserWarning, match="a tensor that is not among the weights"):
        policy.learn_on_batch(batch)
    policy.learn_on_batch(batch)
    assert multiplier.grad == 6


def test_a_changed_setting_or_kl_weight_reaches_a_traced_loss():
    policy, batch = stale_batch(rl.PPOPolicy)
    policy.learn_on_batch(batch)
    policy.kl_coeff = 5.0
    assert_agrees_with_autograd(policy, batch)
    policy.config["entropy_coeff"] = 0.5
    assert_agrees_with_autograd(policy, batch)


@POLICIES
def test_columns_may_be_read_only_and_strided(cls):
    wide = spaces.Box(-1, 1, (100,))
    policy, batch = stale_batch(cls, 200, wide, train_batch_size=100)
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
    wrong = batch.copy()
    wrong["actions"][3] = action
    for _ in "while recording", "in a replay":
        with pytest.raises(ValueError, match=rf"the action {action}, which is not in Discrete"):
            policy.learn_on_batch(wrong)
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
