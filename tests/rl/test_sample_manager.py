"""The sample manager and its runner, in one process."""

import numpy as np
import pytest
import safetensors.torch
import torch

import rl
from tests.rl.manager_toys import Corridor, Table, column
from tests.rl.toys import BoxIdentity, Counter, Identity

FIVE = ["state", "action", "reward", "state_new", "not_done"]


class Linear(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.LazyLinear(2)

    def forward(self, states):
        return {"q_values": self.layer(states)}


class OwnWeights(Linear):
    def get_weights(self):
        return [self.layer.weight.clone(), (self.layer.bias.detach().numpy(), 7)]

    def set_weights(self, weights):
        weight, (bias, _) = weights
        self.layer.load_state_dict({"weight": weight.clone(), "bias": torch.from_numpy(bias)})


def local(model=Table, env=Corridor, total_steps=6, returns=(), **options):
    return rl.SampleManager(model, env, 2, total_steps, returns, use_ray=False, **options)


def test_it_stops_at_the_total_keeps_an_overshoot_and_returns_each_row_once(capsys):
    manager = local()
    data = manager.get_data()
    assert {key: (type(rows), len(rows)) for key, rows in data.items()} == dict.fromkeys(
        FIVE, (list, 6)
    )
    assert column(data, "episode") == [0, 0, 0, 1, 1, 1]
    assert capsys.readouterr().out == ""
    assert column(manager.get_data(True, total_steps=4), "episode") == [2, 2, 2, 3, 3, 3]
    assert "6 of 4" in capsys.readouterr().out


@pytest.mark.parametrize(("truncate", "last"), [(False, 0), (True, 1)])
def test_only_termination_clears_not_done_and_the_final_state_is_kept(truncate, last):
    data = local(env_kwargs={"truncate": truncate}).get_data()
    assert data["not_done"] == [1, 1, last] * 2
    assert [state[3] for state in data["state_new"]] == [1, 2, 3] * 2


@pytest.mark.parametrize("truncate", [False, True])
def test_step_mode_continues_episodes_and_monte_carlo_restarts_at_each_end(truncate):
    options = {"num_steps": 4, "gamma": 0.5, "env_kwargs": {"truncate": truncate}}
    data = local(returns=["monte_carlo"], **options).get_data()
    assert column(data, "step") == [0, 1, 2, 0, 1, 2, 0, 1]
    assert data["monte_carlo"] == [1.75, 1.5, 1, 1, 1.5, 1, 1.5, 1]


def test_monte_carlo_spans_a_long_episode():
    data = local(returns=["monte_carlo"], gamma=1, env_kwargs={"length": 300}).get_data()
    assert data["monte_carlo"] == list(range(300, 0, -1))


def test_each_setter_reaches_the_runner_and_the_agent():
    outputs = {"q_values": [0, 1], "value_estimate": [7]}
    returns = ["log_prob", "value_estimate"]
    manager = local(returns=returns, action_sampling_type="epsilon_greedy", weights=outputs)
    manager.set_epsilon(0)
    data = manager.get_data()
    assert [set(data[key]) for key in ("action", *returns)] == [{1}, {0}, {7}]
    outputs["q_values"] = [1, 0]
    assert set(manager.get_data()["action"]) == {1}
    manager.set_agent(outputs)
    assert set(manager.get_data()["action"]) == {0}
    manager.set_env({"reward": 2.0})
    assert set(manager.get_data()["reward"]) == {2}
    assert manager.get_agent().act(np.zeros((50, 4))).tolist() == [0] * 50

    manager = local(total_steps=60, model_kwargs={"q_values": [0, 0.1]}, seed=0)
    assert set(manager.get_data()["action"]) == {0, 1}
    manager.set_temperature(1e-4)
    assert set(manager.get_data()["action"]) == {1}


def test_test_is_greedy_and_gives_lengths_and_sums():
    manager = local(env_kwargs={"length": 200, "reward": 0.5})
    assert manager.test(500, 2) == [200, 200]
    assert manager.test(4, 3, "reward") == [2, 2, 2]
    assert manager.test(4, 1, "time_and_reward") == ([4], [2])
    with pytest.raises(ValueError, match="evaluation_measure"):
        manager.test(4, 1, "speed")

    class Copy(torch.nn.Module):
        def forward(self, states):
            return {"q_values": 0.01 * torch.eye(3)[states + 1]}

    assert local(Copy, Identity).test(99, 5, "reward") == [10] * 5


def test_box_actions_take_the_spaces_shape_and_are_clipped_for_the_env_alone():
    options = {"action_sampling_type": "continuous_normal_diagonal"}
    manager = local(env=BoxIdentity, weights={"mu": [50, 50], "sigma": [1, 1]}, **options)
    data = manager.get_data()
    assert np.shape(data["action"]) == (10, 2, 1)
    assert np.min(data["action"]) > 40
    assert min(data["reward"]) >= -1


def test_a_seed_repeats_weights_rows_and_draws():
    def run(seed):
        manager = local(Linear, "CartPole-v1", 50, seed=seed)
        manager.initialize_buffer(100)
        manager.store_in_buffer(manager.get_data())
        return manager.sample(20)["state"].tolist(), manager.test(500, 3)

    assert run(1) == run(1) != run(2)


def test_the_buffer_is_a_capped_queue_that_draws_uniformly():
    manager = local(seed=0)
    with pytest.raises(RuntimeError, match="initialize_buffer"):
        manager.sample(1)
    manager.initialize_buffer(4, ["weights", "n"])
    with pytest.raises(ValueError, match="empty"):
        manager.sample(1)
    for rows in (range(3), range(3, 9)):
        manager.store_in_buffer({"n": list(rows), "weights": torch.tensor(rows) / 2, "other": []})
    with pytest.raises(ValueError, match=r"lacks \['weights'\]"):
        manager.store_in_buffer({"n": [9]})
    with pytest.raises(ValueError, match="differ in length"):
        manager.store_in_buffer({"n": [9], "weights": []})

    drawn = manager.sample(8000)
    assert list(drawn) == ["weights", "n"]
    np.testing.assert_equal(drawn["weights"], drawn["n"] / 2)
    np.testing.assert_allclose(np.bincount(drawn["n"]) / 8000, [0] * 5 + [0.25] * 4, atol=0.02)
    assert len({manager.sample(20)["n"].tobytes() for _ in range(200)}) == 200


def test_tuple_states_go_from_the_env_through_the_buffer_to_the_agent():
    class Sticks(torch.nn.Module):
        def forward(self, states):
            hand, _, _ = states
            return {"q_values": torch.stack([hand - 16.5, 16.5 - hand], 1)}

    manager = local(Sticks, "Blackjack-v1", 40, temperature=1e-3)
    manager.initialize_buffer(100)
    manager.store_in_buffer(manager.get_data())
    batch = manager.sample(30)
    np.testing.assert_equal(batch["action"], batch["state"]["0"] < 17)
    np.testing.assert_equal(manager.get_agent().act(batch["state"]), batch["action"])


def test_sampling_afresh_needs_no_buffer():
    manager = local()
    assert column(manager.sample(4, from_buffer=False), "episode") == [0, 0, 0, 1]
    assert manager.sample(2, from_buffer=False)["state"][:, 2].tolist() == [2, 2]


@pytest.mark.parametrize("model", [Linear, OwnWeights])
def test_a_saved_model_loads_by_file_or_as_the_highest_epoch(model, tmp_path):
    managers = [local(model, "CartPole-v1", seed=seed) for seed in range(3)]
    values = [manager.get_agent().max_q(np.ones((1, 4))).item() for manager in managers]
    assert len(set(values)) == 3
    ninth = managers[0].save_model(tmp_path / "new", 9)
    managers[1].save_model(str(tmp_path / "new"), 10)
    assert len(safetensors.torch.load_file(ninth)) == 2
    assert managers[2].load_model(tmp_path / "new").max_q(np.ones((1, 4))) == values[1]
    managers[2].load_model(ninth)
    assert managers[2].get_agent().max_q(np.ones((1, 4))) == values[0]


def test_other_safetensors_files_load_and_bad_ones_are_named(tmp_path):
    manager, file = local(Linear, "CartPole-v1"), tmp_path / "mine"
    for path in (tmp_path, file):
        with pytest.raises(FileNotFoundError, match=tmp_path.name):
            manager.load_model(path)
    file.write_bytes(b"not a model")
    with pytest.raises(ValueError, match="mine is not a readable"):
        manager.load_model(file)
    weights = {"layer.weight": torch.zeros(2, 4), "layer.bias": torch.ones(2)}
    safetensors.torch.save_file(weights, file)
    assert manager.load_model(file).max_q(np.ones((1, 4))) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gama": 0.9}, "did you mean 'gamma'"),
        ({"num_steps": 5, "num_episodes": 1}, "not both"),
        ({"action_sampling_type": "thomson"}, "did you mean 'thompson'"),
        ({"returns": ["logprob"]}, "did you mean 'log_prob'"),
        ({"returns": ["value_estimate"]}, "does not return one"),
        ({"remote_min_returns": 3}, "only 2 runners"),
        ({"epsilon": 2}, "epsilon"),
        ({"temperature": 0}, "temperature"),
        ({"total_steps": 0}, "total_steps"),
        ({"env": "CartPol-v1"}, "CartPole-v1"),
        ({"env": Counter}, "needs a Discrete action space"),
        ({"env": Identity}, r"shape \(batch, 3\)"),
        ({"env": lambda config: object()}, "observation_space"),
    ],
)
def test_bad_arguments_are_refused_at_once(options, message):
    with pytest.raises(ValueError, match=message):
        local(**options)


def test_a_refused_env_changes_nothing():
    manager = local(Linear, "CartPole-v1", special_env=True)
    with pytest.raises(ValueError, match="nonsense"):
        manager.set_env({"nonsense": 1})
    assert len(manager.get_data()["state"]) >= 6


def test_a_runner_box_returns_each_row_once_with_its_position():
    box = rl.RunnerBox(rl.Agent, Table, Corridor, 4, ["log_prob"])
    data, position = box.run_n_episodes(2)
    assert (column(data, "episode"), position) == ([0, 0, 0, 1, 1, 1], 4)
    assert data["log_prob"] == pytest.approx([np.log(0.5)] * 6)
    assert column(box.run_n_steps(2)[0], "step") == [0, 1]
    assert column(box.run_n_episodes(1)[0], "step") == [2]
    made = rl.RunnerBox(rl.Agent, Table, Identity(), 0, weights={"q_values": [0, 0, 99]})
    assert made.run_n_episodes(1)[0]["action"] == [1] * 10
    with pytest.raises(ValueError, match="did you mean 'epsilon'"):
        rl.RunnerBox(rl.Agent, Table, Corridor, 0, epsylon=0)
