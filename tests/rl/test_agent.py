import math

import gymnasium as gym
import numpy as np
import pytest
import torch

import rl
from tests.rl.manager_toys import Table

STATES = np.zeros((20_000, 1))
GAUSSIAN = "continuous_normal_diagonal"


def table_agent(kind, outputs, **options):
    return rl.Agent(Table, action_sampling_type=kind, model_kwargs=outputs, seed=0, **options)


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.body = torch.nn.Sequential(
            torch.nn.Linear(3, 8),
            torch.nn.BatchNorm1d(8),
            torch.nn.Dropout(),
            torch.nn.Linear(8, 2),
        )
        self.log_sigma = torch.nn.Parameter(torch.tensor([0.5, -0.5]))

    def forward(self, states):
        out = self.body(states)
        return {
            "q_values": out,
            "policy": out.softmax(1),
            "mu": out,
            "sigma": self.log_sigma.exp(),
            "value_estimate": out[:, :1],
        }


@pytest.mark.parametrize(
    ("kind", "outputs", "options", "expected"),
    [
        ("thompson", {"q_values": 2 * np.log([1, 3, 6])}, {"temperature": 2}, [0.1, 0.3, 0.6]),
        ("thompson", {"q_values": [-np.inf, 1e4, 1e4 + math.log(3)]}, {}, [0, 0.25, 0.75]),
        ("epsilon_greedy", {"q_values": [0, 1, 5]}, {"epsilon": 0.3}, [0.1, 0.1, 0.8]),
        ("epsilon_greedy", {"q_values": [0, 1, 5]}, {"epsilon": 0}, [0, 0, 1]),
        ("discrete_policy", {"policy": [0, 0.1, 0.9]}, {}, [0, 0.1, 0.9]),
    ],
)
def test_frequencies_log_probabilities_and_entropy(kind, outputs, options, expected):
    agent, expected = table_agent(kind, outputs, **options), np.array(expected)
    experience = agent.act_experience(STATES, return_log_prob=True)
    actions = experience["action"]
    np.testing.assert_allclose(np.bincount(actions) / len(actions), expected, atol=0.01)
    np.testing.assert_allclose(np.exp(experience["log_probability"]), expected[actions], rtol=1e-5)
    log_prob, entropy = agent.flowing_log_prob(STATES[:50], actions[:50], return_entropy=True)
    np.testing.assert_allclose(log_prob.exp(), expected[actions[:50]], rtol=1e-5)
    np.testing.assert_allclose(entropy, -sum(p * math.log(p) for p in expected if p), atol=1e-5)
    assert set(table_agent(kind, outputs, test=True, **options).act(STATES[:99])) == {2}


def test_gaussian_samples_density_entropy_and_test_action():
    outputs = {"mu": [1.0, -2.0], "sigma": [0.5, 3.0]}
    agent = table_agent(GAUSSIAN, outputs)
    experience = agent.act_experience(STATES, return_log_prob=True)
    actions = experience["action"]
    np.testing.assert_allclose([actions.mean(0), actions.std(0)], [*outputs.values()], atol=0.06)
    normal = torch.distributions.Normal(*map(torch.tensor, outputs.values()))
    expected = normal.log_prob(torch.tensor(actions)).sum(1)
    log_prob, entropy = agent.flowing_log_prob(STATES, actions, return_entropy=True)
    np.testing.assert_allclose(experience["log_probability"], expected, atol=1e-4)
    np.testing.assert_allclose(log_prob, expected, atol=1e-4)
    each = [0.5 * math.log(2 * math.pi * math.e * sigma**2) for sigma in outputs["sigma"]]
    np.testing.assert_allclose(entropy, sum(each))
    assert table_agent(GAUSSIAN, outputs, test=True).act(STATES[:1]).tolist() == [[1, -2]]


@pytest.mark.parametrize("kind", ["thompson", "discrete_policy", GAUSSIAN])
def test_a_plain_module_acts_in_eval_mode_and_learns_through_the_agent(kind):
    agent = rl.Agent(Net, action_sampling_type=kind)
    states, before = np.random.default_rng(0).normal(size=(5, 3)), agent.get_weights()
    agent.act(states[:1])  # batch norm refuses one row in training mode
    experience = agent.act_experience(states, return_log_prob=True)
    np.testing.assert_equal(agent.get_weights(), before)
    assert experience["value_estimate"].shape == (5,)
    assert all(module.training for module in agent.model.modules())

    agent.model.eval()
    log_prob = agent.flowing_log_prob(list(states), experience["action"])
    np.testing.assert_allclose(log_prob.detach(), experience["log_probability"], atol=1e-5)
    log_prob.sum().backward()
    assert agent.model.body[0].weight.grad.abs().sum() > 0


def test_q_values_and_state_values():
    agent = rl.Agent(Net)
    agent.model.eval()
    states = torch.randn(3, 3)
    q = agent.model(states)["q_values"]
    assert torch.equal(agent.max_q(states), torch.maximum(q[:, 0], q[:, 1]))
    for actions in ([1, 0, 1], np.array([[1.0], [0.0], [1.0]]), torch.tensor([1, 0, 1])):
        assert torch.equal(agent.q_val(states, actions), q[[0, 1, 2], [1, 0, 1]][:, None])
    assert torch.equal(agent.v(states), q[:, :1])
    assert agent.q_val(x=states, actions=[0, 0, 0]).requires_grad
    with pytest.raises(ValueError, match="2 actions were given for 3 states"):
        agent.q_val(states, [0, 0])


def test_weights_are_copies_and_a_misfit_changes_nothing():
    agent, other = rl.Agent(Net), Net()
    agent.set_weights(other.state_dict())
    weights = agent.get_weights()
    np.testing.assert_equal(weights["body.0.bias"], other.body[0].bias.detach().numpy())
    weights["body.0.bias"] += 1
    with pytest.raises(ValueError, match="log_sigma"):
        agent.set_weights({**weights, "log_sigma": np.zeros(3)})
    assert torch.equal(agent.model.body[0].bias, other.body[0].bias)


@pytest.mark.parametrize(
    ("kind", "outputs", "error", "message"),
    [
        ("thompson", {"policy": [1, 0]}, ValueError, "'q_values' is needed"),
        ("thompson", {"q_values": [0, np.nan]}, FloatingPointError, "'q_values' of model Table"),
        ("discrete_policy", {"policy": [2, -1]}, ValueError, "softmax"),
        ("discrete_policy", {"policy": [0.2, 0.2]}, ValueError, "softmax"),
        (GAUSSIAN, {"mu": [0], "sigma": [-1]}, ValueError, "above 0"),
        (GAUSSIAN, {"mu": [0, 0], "sigma": [1, 1, 1]}, ValueError, "shape of 'mu'"),
        ("thompson", {"q_values": [0], "value_estimate": [0, 0]}, ValueError, "one number"),
    ],
)
def test_outputs_that_cannot_be_acted_on(kind, outputs, error, message):
    with pytest.raises(error, match=message):
        table_agent(kind, outputs).act(STATES[:1])


def test_models_that_cannot_be_used():
    with pytest.raises(ValueError, match="must be a class"):
        rl.Agent(Net())
    with pytest.raises(ValueError, match="get_weights"):
        rl.Agent(lambda: len)
    with pytest.raises(ValueError, match="must return a dict"):
        rl.Agent(torch.nn.Identity).act(STATES[:1])


def test_the_parts_of_dict_and_tuple_states_reach_a_module_as_tensors():
    class Parts(torch.nn.Module):
        def forward(self, states):
            index, vector = states["pair"]
            return {"q_values": torch.eye(2)[index] + vector}

    pair = gym.spaces.Tuple([gym.spaces.Discrete(2), gym.spaces.Box(0, 9, (2,))])
    agent = rl.Agent(Parts, test=True)
    agent.set_spaces(gym.spaces.Dict(pair=pair), gym.spaces.Discrete(2))
    assert agent.act([{"pair": (1, [0, 0])}, {"pair": (1, [5, 0])}]).tolist() == [1, 0]
