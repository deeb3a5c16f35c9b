"""Recurrent policies: the built-in LSTM, a user's module and a user's policy."""

import numpy as np
import pytest
import torch

import rl
from rl.learning.autograd import TensorColumns
from rl.training.export import export_policy
from tests.rl.envs.toys import LOCAL, Clock, Recall, Relay
from tests.rl.modules import Gated
from tests.support.marks import slow

LSTM = {"use_lstm": True, "lstm_cell_size": 8, "fcnet_hiddens": [8], "max_seq_len": 4}
MODELS = {
    "lstm": LSTM,
    "previous": {**LSTM, "lstm_use_prev_action_reward": True},
    "module": {"custom_model": Gated},
}


@pytest.mark.parametrize("name", [slow("lstm"), "previous", slow("module")])
def test_a_cue_is_remembered_in_training_evaluation_and_export(name, tmp_path):
    model = MODELS[name]
    config = {**LOCAL, "model": model, "lr": 0.02, "num_sgd_iter": 4, "num_envs_per_worker": 8}
    with rl.PPOTrainer(config, Recall) as trainer:
        assert any(trainer.train()["episode_reward_mean"] > 0.9 for _ in range(25))
        path = trainer.save(tmp_path)
    with rl.load_trainer(path, trust_code=True) as trainer:
        assert trainer.evaluate(20)["episode_reward_min"] == 1
        program = export_policy(trainer.workers.local_worker()).module()
        state, action, reward = trainer.get_policy().get_initial_state(), 0, 0.0
        for seen in (1.0, 0.0, 0.0):
            inputs = [torch.tensor([[seen]] * 2), [torch.tensor(np.stack([s, s])) for s in state]]
            if name == "previous":
                inputs += [torch.tensor([action] * 2), torch.tensor([reward] * 2)]
            actions, states = program(*inputs)
            action, state, _ = trainer.compute_action(
                [seen], False, state=state, prev_action=action, prev_reward=reward
            )
            assert actions.tolist() == [action] * 2
            np.testing.assert_allclose([part[0].detach() for part in states], state, atol=1e-5)
        assert action == 1


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
@pytest.mark.parametrize("env", [lambda: Clock(7, cut=True), Relay], ids=["alone", "in turns"])
def test_the_loss_sees_what_acting_saw_however_the_rows_are_cut(model, env):
    config = {"model": model, "seed": 0}
    worker = rl.RolloutWorker(env, rl.PPOPolicy, batch_steps=9, num_envs=2, policy_config=config)
    batches = rl.MultiAgentBatch.concat_samples([worker.sample(), worker.sample()])
    policy, batch = worker.get_policy(), batches.policy_batches["default_policy"]
    weights = {name: torch.tensor(array) for name, array in policy.get_weights().items()}
    parts = list(policy.minibatches(batch, 5, np.random.default_rng(0)))
    assert sorted(np.concatenate([part["vf_preds"] for part in parts])) == sorted(batch["vf_preds"])
    for part in (batch, *parts):
        values = policy.values(weights, TensorColumns(policy._model_inputs(part)))
        np.testing.assert_allclose(values.detach(), part["vf_preds"], atol=1e-5)


def test_a_fragment_is_bootstrapped_with_the_state_that_follows_it():
    config = {"model": MODELS["previous"], "gamma": 1.0}
    worker = rl.RolloutWorker(lambda: Clock(9), rl.A2CPolicy, batch_steps=2, policy_config=config)
    first, second = worker.sample(), worker.sample()
    expected = first["rewards"][-1] + second["vf_preds"][0]
    assert first["value_targets"][-1] == pytest.approx(expected, abs=1e-5)
    assert worker.learn_on_batch(first)["learner_stats"]["grad_gnorm"] > 0


def test_a_users_policy_gets_its_state_and_the_previous_step():
    class Counting(rl.Policy):
        def get_initial_state(self):
            return [10]

        def compute_actions(self, obs, states, prev_action_batch=None, prev_reward_batch=None):
            heard = np.stack([states[0], prev_action_batch, prev_reward_batch], 1)
            return [1] * len(obs), [states[0] + 1], {"heard": heard}

    batch = rl.RolloutWorker(Clock, Counting, batch_steps=4).sample()
    assert batch["heard"].tolist() == [[10, 0, 0], [11, 1, 1], [12, 1, 2], [10, 0, 0]]
    assert np.array_equal(batch["state_out_0"], batch["state_in_0"] + 1)


def test_misuse_of_memory_is_named():
    class Forgetful(rl.Policy):
        def compute_actions(self, obs, states):
            return [0], [np.zeros((1, 2))], {}

    with pytest.raises(ValueError, match="get_initial_state"):
        rl.RolloutWorker(Clock, Forgetful).sample()
    with rl.PPOTrainer({**LOCAL, "model": LSTM}, Recall) as trainer:
        for state in (None, [np.zeros(3)]):
            with pytest.raises(ValueError, match=r"state=policy\.get_initial_state"):
                trainer.compute_action([0], state=state)
    for model in (LSTM, MODELS["module"]):
        with pytest.raises(rl.ConfigError, match="use PPO or A2C"):
            rl.DQNTrainer({"model": model}, Recall)
    with pytest.raises(rl.ConfigError, match="recurrent itself"):
        rl.PPOTrainer({**LOCAL, "model": {**LSTM, "custom_model": Gated}}, Recall)
