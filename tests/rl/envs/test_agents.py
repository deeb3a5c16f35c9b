"""Several agents: their rows, their policies, and PettingZoo's envs."""

import json
import math

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces

import rl
from rl.cli import main
from tests.rl.envs.toys import LOCAL, TWO_POLICIES, Opposites, Relay
from tests.rl.toys import flat
from tests.support.marks import slow

EACH_ITS_OWN = {"multiagent": {"policies": ["a", "b", "c"]}}


def rows(batch):
    columns = batch["obs"][:, 0], batch["rewards"], batch["new_obs"][:, 0], batch["terminateds"]
    return np.stack(columns, 1).tolist()


@pytest.mark.parametrize("make", [Relay, lambda: rl.BaseEnv.to_base_env(Relay())])
@pytest.mark.parametrize("steps", [1, 4])
def test_rewards_on_others_turns_reach_the_last_action(make, steps):
    worker = rl.RolloutWorker(make, rl.PPOPolicy, batch_steps=steps, policy_config=EACH_ITS_OWN)
    batch = rl.SampleBatch.concat_samples([worker.sample() for _ in range(4 // steps)])
    assert (batch.count, batch.total()) == (4, 6)
    assert {name: rows(each) for name, each in batch.policy_batches.items()} == {
        "a": [[0, 2, 2, 0], [2, 4, 4, 1]],
        "b": [[1, 3, 3, 0], [3, 0, 3, 1]],
        "c": [[1, 0, 2, 0], [2, 100, 3, 1]],
    }
    metrics = rl.collect_metrics(worker)
    assert (metrics["episode_reward_mean"], metrics["episode_len_mean"]) == (110, 4)
    assert metrics["policy_reward_mean"] == {"a": 6, "b": 4, "c": 100}


def test_agents_with_equal_spaces_share_a_policy():
    class Mixed(Relay):
        def __init__(self):
            self.action_spaces = dict.fromkeys("ab", Relay.action_space) | {"c": spaces.Discrete(5)}

    with rl.PPOTrainer(LOCAL, Relay) as trainer:
        assert trainer.train()["policy_reward_mean"] == {"default_policy": pytest.approx(110 / 3)}
        batch = trainer.workers.local_worker().sample().policy_batches["default_policy"]
        assert {part.count for part in batch.split_by_episode()} == {2}
    with rl.PPOTrainer(LOCAL, Mixed) as trainer:
        assert trainer.train()["policy_reward_mean"] == {"a": 5, "c": 100}


def test_whole_episodes_a_horizon_and_callbacks():
    heard = []
    callbacks = {
        "on_episode_end": lambda info: heard.append(info["episode"].agent_rewards),
        "on_postprocess_traj": lambda info: heard.append(info["agent_id"]),
    }
    options = {"batch_mode": "complete_episodes", "episode_horizon": 2, "callbacks": callbacks}
    batch = rl.RolloutWorker(Relay, rl.PPOPolicy, batch_steps=1, **options).sample()
    shared = "default_policy"
    assert batch.count == 2 and batch.policy_batches[shared]["truncateds"].tolist() == [True] * 3
    assert heard == [{("a", shared): 2, ("b", shared): 1, ("c", shared): 0}, "a", "b", "c"]


def test_policies_may_be_given_to_a_worker_and_see_each_others_rows():
    class Spy(rl.Policy):
        def compute_actions(self, obs, states):
            return [self.config["always"]] * len(obs), [], {}

        def postprocess_trajectory(self, batch, other_agent_batches=None, episode=None):
            [(_, theirs)] = other_agent_batches.values()
            batch["theirs"] = theirs["actions"]
            return batch

    policies = {f"p{i}": (Spy, None, None, {"always": i}) for i in (0, 1)}
    worker = rl.RolloutWorker(
        Opposites, policies, batch_steps=2, policy_mapping_fn=TWO_POLICIES["policy_mapping_fn"]
    )
    assert worker.sample().policy_batches["p0"]["theirs"].tolist() == [1, 1]


@pytest.mark.parametrize(
    ("trainer_class", "settings"),
    [
        (rl.PPOTrainer, {"train_batch_size": 256}),
        slow(rl.A2CTrainer, {"timesteps_per_iteration": 400, "lr": 0.02}),
        (rl.DQNTrainer, {"timesteps_per_iteration": 300, "learning_starts": 50}),
    ],
)
def test_each_policy_learns_its_own_part_and_survives_a_checkpoint(
    trainer_class, settings, tmp_path
):
    discrete = Opposites.observation_space, Opposites.action_space
    policies = {"p0": (None, *discrete, {"gamma": 0.5}), "p1": None, "idle": None}
    config = {**LOCAL, **settings, "multiagent": {**TWO_POLICIES, "policies": policies}}
    with trainer_class(config, Opposites) as trainer:
        result = [trainer.train() for _ in range(3)][-1]
        path, weights = trainer.save(tmp_path, replay=True), trainer.get_weights()
    assert result["info"]["learner"].keys() == {"p0", "p1"}
    assert math.isnan(result["policy_reward_mean"]["idle"])
    with rl.load_trainer(path, trust_code=True) as trainer:
        np.testing.assert_equal(trainer.get_weights(), weights)
        assert trainer.get_policy("p0").config["gamma"] == 0.5
        assert [trainer.compute_action(0, False, policy_id=f"p{i}") for i in (0, 1)] == [0, 1]
        assert trainer.evaluate(3)["episode_reward_mean"] == 2
        assert trainer.train()["training_iteration"] == 4
    with trainer_class(LOCAL, Opposites) as other, pytest.raises(rl.CheckpointError, match="p0"):
        other.restore(path)


@pytest.mark.parametrize("trainer_class", [rl.PPOTrainer, slow(rl.A2CTrainer), slow(rl.DQNTrainer)])
def test_only_the_policies_to_train_change(trainer_class):
    agents = {**TWO_POLICIES, "policies_to_train": ["p1"]}
    config = {**LOCAL, "multiagent": agents, "timesteps_per_iteration": 1100}
    with trainer_class(config, Opposites) as trainer:
        before = [flat({"default_policy": w}) for w in trainer.get_weights().values()]
        trainer.train()
        after = [flat({"default_policy": w}) for w in trainer.get_weights().values()]
    assert not np.array_equal(*before)
    assert list(map(np.array_equal, before, after)) == [True, False]


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ({"policies": ["x", "y"]}, "policy_mapping_fn is needed"),
        ({"policies": ["p0"], "policy_mapping_fn": lambda agent: "p7"}, "'p7'"),
        ({"policy_mapping_fn": str}, "needs multiagent.policies"),
        ({**TWO_POLICIES, "policies_to_train": ["p2"]}, "policies_to_train 'p2'"),
        ({"policies": {"x": (None, None)}}, r"must map a string to \(class"),
        ({"policies": {"x": {"gama": 0.5}}}, "policy 'x'.* did you mean 'gamma'"),
        ({"policies": {"x": {"num_sgd_iter": 2}}}, "num_sgd_iter is one for all"),
        ({"policies": {"x": (None, None, spaces.Discrete(9), {})}}, "agent 0 has the spaces"),
    ],
)
def test_a_bad_section_is_named(section, message):
    with pytest.raises(rl.ConfigError, match=message):
        rl.PPOTrainer({**LOCAL, "multiagent": section}, Opposites).train()


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (({0: 0}, {}, {0: True}, {}), "under '__all__'"),
        (({0: 0}, 1.0, {"__all__": False}, {}), "a dict by agent"),
        (({0: [0, 1]}, {}, {"__all__": False}, {}), r"for agent 0, .* of shape \(2,\)"),
        (({0: 0}, {0: math.nan}, {"__all__": False}, {}), "agent 0 a reward that is not finite"),
    ],
)
def test_a_bad_step_is_named(result, message):
    env = type("Spoilt", (Opposites,), {"step": lambda self, actions: result})
    with pytest.raises((FloatingPointError, TypeError, ValueError), match=message):
        rl.RolloutWorker(env, rl.PPOPolicy).sample()


def test_a_turn_based_game_of_pettingzoo_pays_the_loser_too():
    game = pytest.importorskip("pettingzoo.classic.tictactoe.tictactoe")
    options = {"batch_mode": "complete_episodes", "batch_steps": 200}
    worker = rl.RolloutWorker(game.env, rl.PPOPolicy, **options)
    batch = worker.sample()
    sides = batch.policy_batches["default_policy"].split_by_episode()
    assert batch.total() == batch.count and all(side["terminateds"][-1] for side in sides)
    outcomes = [side["rewards"].sum() for side in sides]
    assert {-1, 1} <= set(outcomes) and not np.add(outcomes[::2], outcomes[1::2]).any()


def test_a_parallel_game_of_pettingzoo_is_cut_off_with_its_last_observations():
    game = pytest.importorskip("pettingzoo.classic.rps.rps")
    worker = rl.RolloutWorker(game.parallel_env, rl.DQNPolicy, env_config={"max_cycles": 5})
    batch = worker.sample().policy_batches["default_policy"]
    assert batch.count == 200 and batch["truncateds"].any() and not batch["terminateds"].any()
    assert {each[:2] for each in worker.get_metrics()} == {(5, 0)}


def test_a_config_file_trains_evaluates_and_exports_one_policy(tmp_path, capsys):
    (tmp_path / "game.py").write_text("from tests.rl.envs.toys import Opposites, own_policy\n")
    section = {
        "policies": {"p0": None, "p1": {"lr": 0.01}},
        "policy_mapping_fn": "game.py:own_policy",
    }
    config = {
        "algorithm": "PPO",
        "env": "game.py:Opposites",
        "config": {**LOCAL, "multiagent": section},
    }
    file = tmp_path / "game.json"
    file.write_text(json.dumps(config))
    run, out = str(tmp_path / "run"), str(tmp_path / "p1.pt2")
    assert main(["train", "--config", str(file), "--out", run, "--iterations", "2"]) == 0
    assert main(["train", "--resume", run, "--trust-code", "--iterations", "3"]) == 0
    assert main(["evaluate", run, "--trust-code"]) == 0
    assert "policy_reward_mean.p1" in capsys.readouterr().out
    assert main(["export", run, "--trust-code", "--out", out]) == 2
    assert main(["export", run, "--trust-code", "--out", out, "--policy", "p1"]) == 0
    assert torch.export.load(out).module()(torch.zeros(2, dtype=torch.int64)).tolist() == [1, 1]


def test_a_mask_that_pettingzoo_gives_in_the_info_is_not_ignored_in_silence():
    game = pytest.importorskip("pettingzoo.classic.rps.rps")

    class NoRock(game.raw_env):
        def reset(self, seed=None, options=None):
            super().reset(seed, options)
            self.infos = {agent: {"action_mask": np.int8([0, 1, 1])} for agent in self.agents}

    with pytest.raises(rl.ConfigError, match="action_mask in the info"):
        rl.RolloutWorker(NoRock, rl.PPOPolicy).sample()
    assert rl.RolloutWorker(NoRock, rl.PPOPolicy, policy_config={"mask_actions": False}).sample()


def test_an_env_of_several_agents_may_have_a_gymnasium_id(monkeypatch):
    class Both(Opposites, gym.Env):
        pass

    monkeypatch.setitem(gym.registry, "Both-v0", gym.envs.registration.EnvSpec("Both-v0", Both))
    assert rl.RolloutWorker("Both-v0", rl.PPOPolicy, batch_steps=3).sample().total() == 6
    with pytest.raises(rl.ConfigError, match="use horizon"):
        rl.RolloutWorker("Both-v0", rl.PPOPolicy, env_config={"max_episode_steps": 5})
