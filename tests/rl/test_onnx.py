"""An exported ONNX model, run by onnxruntime, acts as its trainer does."""

import json
import sys

import numpy as np
import pytest
import torch
from gymnasium import spaces

import rl
from rl import observations
from rl.cli import main
from tests.rl import sights
from tests.rl.envs.toys import LOCAL, TWO_POLICIES, Masked, Opposites
from tests.rl.modules import Flattening, Gated

onnxruntime = pytest.importorskip("onnxruntime")
pytest.importorskip("onnxscript")

BOX = spaces.Box(np.array([[-0.5], [1.0]]), np.array([[0.5], [4.0]]), dtype=np.float64)
NESTED = spaces.Dict(
    go=spaces.Tuple([spaces.Discrete(3, start=1), spaces.Box(-1, 1, (2,))]),
    on=spaces.MultiBinary(2),
    pick=spaces.MultiDiscrete([2, 4]),
    level=spaces.Box(2, 4, (2,), np.int32),
)
SPACES = {
    **sights.SPACES,
    "frames": spaces.Box(0, 255, (4, 12, 12, 3), np.uint8),
    "dotted": spaces.Dict({"a": spaces.Dict(b=spaces.Discrete(2)), "a.b": spaces.Discrete(3)}),
}
FILTERED = {"observation_filter": "MeanStdFilter"}
LSTM = {"model": {"use_lstm": True, "lstm_use_prev_action_reward": True}}


class Unpaid(sights.Sights):
    def step(self, action):
        return super().step(0)


def seeing(name, actions=sights.DISCRETE):
    return lambda: Unpaid({"observations": SPACES[name], "actions": actions})


def slow(name, *case):
    return pytest.param(*case, id=name, marks=pytest.mark.slow)


def by_name(prefix, space, values):
    rows = observations.as_column(space, values)
    return {
        ".".join([prefix, *path]): observations.field(rows, path).copy()
        for path, _ in observations.leaves(space)
    }


@pytest.mark.parametrize(
    ("cls", "env", "config"),
    [
        pytest.param(rl.PPOTrainer, seeing("box"), FILTERED, id="filter"),
        slow("nested", rl.PPOTrainer, seeing("dict", NESTED), FILTERED),
        slow("lstm", rl.PPOTrainer, seeing("box", spaces.Discrete(3)), LSTM),
        slow("recurrent-model", rl.A2CTrainer, seeing("box"), {"model": {"custom_model": Gated}}),
        slow("custom-model", rl.DQNTrainer, seeing("box"), {"model": {"custom_model": Flattening}}),
        slow("dqn-mask", rl.DQNTrainer, Masked, FILTERED),
        slow("masks", rl.APPOTrainer, lambda: Masked((3, 4)), {}),
        slow("image", rl.ImpalaTrainer, seeing("channels_first", BOX), {}),
        slow("ddpg", rl.DDPGTrainer, seeing("tuple", BOX), FILTERED),
        slow("td3", rl.TD3Trainer, seeing("image", BOX), {}),
        slow("sac", rl.SACTrainer, "Pendulum-v1", {}),
        slow("frames", rl.DQNTrainer, seeing("frames"), {}),
        slow("discrete", rl.A2CTrainer, "FrozenLake-v1", {"model": {"vf_share_layers": True}}),
    ],
)
def test_onnxruntime_gives_the_greedy_actions_for_any_batch(cls, env, config, tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "policy.onnx"
    with cls({**LOCAL, **config}, env) as trainer:
        worker, policy = trainer.workers.local_worker(), trainer.get_policy()
        worker.sample()
        weights = policy.get_weights().items()
        policy.set_weights({key: w + rng.normal(0, 0.1, w.shape) for key, w in weights})
        assert trainer.export(path) == str(path)
        assert b"site-packages" not in path.read_bytes()
        session = onnxruntime.InferenceSession(path)
        assert {each.shape[0] for each in session.get_inputs()} == {"batch"}
        metadata = session.get_modelmeta().custom_metadata_map
        first = [np.float32(part) for part in json.loads(metadata.get("initial_state", "[]"))]
        np.testing.assert_array_equal(first, policy.get_initial_state())

        space, action_space = worker.spaces["default_policy"]
        space.seed(1), action_space.seed(1)
        for size in (1, 7):
            is_masked = observations.mask_path(space)
            seen = [env().reset(seed=i)[0] if is_masked else space.sample() for i in range(size)]
            before = action_space.sample()
            inputs = {
                **by_name("observations", space, seen),
                **{f"state.{i}": np.stack([part + 0.1] * size) for i, part in enumerate(first)},
            }
            if config is LSTM:
                inputs |= by_name("prev_actions", action_space, [before] * size)
                inputs["prev_rewards"] = np.full(size, 2, np.float32)
            past = {"state": [it + 0.1 for it in first], "prev_action": before, "prev_reward": 2}
            steps = [trainer.compute_action(row, False, **past) for row in seen]
            actions, states, _ = zip(*steps, strict=True)
            expected = by_name("actions", action_space, actions)
            for index, parts in enumerate(zip(*states, strict=True)):
                expected[f"next_state.{index}"] = np.stack(parts)
            outputs = session.run(list(expected), inputs)
            for given, wanted in zip(outputs, expected.values(), strict=True):
                np.testing.assert_allclose(given, wanted, atol=1e-4)
                assert (given.dtype, given.shape) == (wanted.dtype, wanted.shape)


@pytest.mark.slow
def test_the_command_exports_one_of_several_policies_quietly(tmp_path, capfd):
    with rl.PPOTrainer({**LOCAL, "multiagent": TWO_POLICIES}, Opposites) as trainer:
        trainer.train(), trainer.save(tmp_path)
        with pytest.raises(rl.ConfigError, match="policy_id is required: one of p0, p1"):
            trainer.export(tmp_path / "none.onnx")
    for action in (0, 1):
        out = str(tmp_path / "policy.ONNX")
        command = ["export", str(tmp_path), "--trust-code", "--out", out, "--policy", f"p{action}"]
        assert main(command) == 0
        assert capfd.readouterr() == (f"Wrote {out}, the policy after iteration 1\n", "")
        [actions] = onnxruntime.InferenceSession(out).run(None, {"observations": np.int64([0])})
        assert actions.tolist() == [action]


@pytest.mark.slow
def test_parts_whose_names_would_be_the_same_stay_apart(tmp_path):
    with rl.PPOTrainer(LOCAL, seeing("dotted")) as trainer:
        session = onnxruntime.InferenceSession(trainer.export(tmp_path / "policy.onnx"))
    assert [each.name for each in session.get_inputs()] == ["observations.a.b", "observations.a.b_"]


def test_without_the_extra_the_command_says_what_to_install(tmp_path, monkeypatch, capsys):
    with rl.PPOTrainer(LOCAL, "CartPole-v1") as trainer:
        trainer.save(tmp_path)
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    assert main(["export", str(tmp_path), "--out", str(tmp_path / "policy.onnx")]) == 2
    assert "pip install '.[onnx]'" in capsys.readouterr().err
    assert not (tmp_path / "policy.onnx").exists()


class Exotic(torch.nn.Linear):
    def __init__(self, observation_space, model_config):
        super().__init__(3, 4)

    def forward(self, observations):
        return torch.special.bessel_j1(super().forward(observations))


@pytest.mark.slow
def test_an_operator_that_onnx_lacks_is_refused_by_name(tmp_path):
    with rl.PPOTrainer({**LOCAL, "model": {"custom_model": Exotic}}, seeing("box")) as trainer:
        with pytest.raises(rl.ConfigError, match=r"cannot export PPOPolicy as ONNX.*bessel_j1"):
            trainer.export(tmp_path / "policy.onnx")
        assert not list(tmp_path.iterdir())
        assert trainer.train()["training_iteration"] == 1
