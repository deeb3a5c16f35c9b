import math

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.classic_control import PendulumEnv

import rl
from rl.rollout.metrics import EpisodeHistory, EpisodeMetrics
from tests.rl.toys import Constant, Counter


def counting(policy=Constant, **options):
    return rl.RolloutWorker(Counter, policy, **options)


def test_episodes_continue_across_calls_and_keep_their_final_observation():
    worker = counting(batch_steps=3, env_config={"length": 4})
    batch = worker.sample().concat(worker.sample())
    assert batch["obs"].ravel().tolist() == batch["t"].tolist() == [0, 1, 2, 3, 0, 1]
    assert batch["new_obs"].ravel().tolist() == [1, 2, 3, 4, 1, 2]
    assert batch["terminateds"].tolist() == batch["dones"].tolist() == [0, 0, 0, 1, 0, 0]
    assert [episode.count for episode in batch.split_by_episode()] == [4, 2]


def test_each_env_gives_batch_steps_rows_and_each_fragment_is_postprocessed():
    class Sizes(Constant):
        def postprocess_trajectory(self, batch):
            batch["size"] = [batch.count] * batch.count
            return batch

    batch, count = counting(
        Sizes, batch_steps=4, num_envs=2, env_config={"length": 2}
    ).sample_with_count()
    assert count == 8
    assert batch["size"].tolist() == [2, 2, 2, 2, 3, 3, 3, 1]
    assert len(set(batch["eps_id"])) == 4


@pytest.mark.parametrize("num_envs", [1, 3])
@pytest.mark.parametrize("batch_steps", [1, 5, 7, 30])
def test_complete_episodes_are_whole_and_none_is_lost_or_repeated(batch_steps, num_envs):
    worker = counting(batch_steps=batch_steps, num_envs=num_envs, batch_mode="complete_episodes")
    ids = []
    for _ in range(6):
        batch = worker.sample()
        episodes = batch.split_by_episode()
        assert batch_steps * num_envs <= batch.count < (batch_steps + 7) * num_envs
        assert sorted(e.count for e in episodes) == sorted(m[0] for m in worker.get_metrics())
        for episode in episodes:
            assert episode["obs"].ravel().tolist() == list(range(episode.count))
            assert episode["dones"][-1]
            ids.append(episode["eps_id"][0])
    assert len(ids) == len(set(ids))


@pytest.mark.parametrize(
    ("options", "ending"),
    [
        ({"episode_horizon": 2}, "truncateds"),
        ({"env_config": {"length": 2, "truncate": True}}, "truncateds"),
        ({"env_config": {"length": 2}, "episode_horizon": 2}, "terminateds"),
    ],
)
def test_termination_and_truncation_are_kept_apart(options, ending):
    batch = counting(batch_steps=4, **options).sample()
    assert batch[ending].tolist() == batch["dones"].tolist() == [0, 1, 0, 1]
    assert not (batch["terminateds"] & batch["truncateds"]).any()


@pytest.mark.parametrize(("clip", "received"), [(True, 1), (False, 3)])
def test_actions_are_clipped_for_the_env_but_stored_as_chosen(clip, received):
    batch = counting(batch_steps=1, policy_config={"weight": 3, "clip_actions": clip}).sample()
    assert (batch["actions"][0, 0], batch["infos"][0]["got"]) == (3, received)


@pytest.mark.parametrize(("clip", "stored"), [(None, -3), (False, -3), (True, -1), (2, -2)])
def test_rewards_are_clipped_for_learning_but_not_in_metrics(clip, stored):
    worker = counting(
        batch_steps=5, env_config={"reward": -3}, policy_config={"clip_rewards": clip}
    )
    assert set(worker.sample()["rewards"]) == {stored}
    assert rl.collect_metrics(worker)["episode_reward_mean"] == -15
    assert math.isnan(rl.collect_metrics(worker)["episode_reward_mean"])


def test_each_env_knows_its_place_and_has_its_own_config():
    config = {"nested": {}}
    worker = counting(num_envs=2, worker_index=3, env_config=config)
    places = worker.foreach_env(lambda env: (env.config.worker_index, env.config["vector_index"]))
    assert places == [(3, 0), (3, 1)]
    worker.env.config["nested"]["edited"] = True
    assert config == {"nested": {}}


@pytest.mark.parametrize(
    "env", ["Pendulum-v1", "gymnasium:Pendulum-v1", PendulumEnv, lambda c: PendulumEnv(**c)]
)
def test_every_way_of_naming_an_env_gets_the_env_config(env):
    assert rl.RolloutWorker(env, Constant, env_config={"g": 3}).env.unwrapped.g == 3


def test_seed_worker_and_env_each_give_their_own_stream():
    def first_rows(seed, index):
        options = {"num_envs": 2, "worker_index": index, "policy_config": {"seed": seed}}
        batch = rl.RolloutWorker("Pendulum-v1", rl.PPOPolicy, batch_steps=1, **options).sample()
        return [*batch["obs"][:, 0], *batch["actions"][:, 0].round(3), *batch["eps_id"]]

    assert first_rows(0, 1) == first_rows(0, 1)
    assert len({*first_rows(0, 1), *first_rows(0, 2), *first_rows(1, 1)}) == 18
    assert first_rows(None, 1) != first_rows(None, 1)


def test_a_seed_also_covers_a_policy_that_uses_the_global_generator():
    class Random(rl.Policy):
        def compute_actions(self, obs_batch, state_batches):
            return np.random.rand(len(obs_batch)), [], {}

    runs = [counting(Random, policy_config={"seed": s}).sample()["actions"] for s in (1, 1, 2)]
    assert runs[0].tolist() == runs[1].tolist() != runs[2].tolist()


def test_the_policy_is_reachable_in_each_listed_way():
    worker = counting()
    worker.set_weights({"default_policy": 2})
    assert worker.get_weights() == {"default_policy": 2}
    assert worker.for_policy(lambda p: p) is worker.policy_map["default_policy"]
    assert worker.foreach_trainable_policy(lambda p, id_: (p.weight, id_)) == [
        (2, "default_policy")
    ]
    with pytest.raises(ValueError, match="default_policy"):
        worker.set_weights({"other": 1})
    with pytest.raises(NotImplementedError, match="Constant does not define compute_gradients"):
        worker.compute_gradients(worker.sample())


def test_a_policy_or_env_that_breaks_the_contract_is_told_how():
    class TooMany(rl.Policy):
        def compute_actions(self, obs_batch, state_batches):
            return [0, 0], [], {}

    class OldGym(Counter):
        def reset(self, seed=None):
            return self.obs

    class WrongShape(Counter):
        observation_space = gym.spaces.Box(0, 1, (3,))

    with pytest.raises(ValueError, match=r"actions of shape \(2,\)"):
        counting(TooMany).sample()
    with pytest.raises(TypeError, match=r"\(observation, info\)"):
        rl.RolloutWorker(OldGym, Constant).sample()
    with pytest.raises(ValueError, match=r"observation of shape \(1,\)"):
        rl.RolloutWorker(WrongShape, Constant).sample()


@pytest.mark.parametrize(
    "options", [{"batch_steps": 0}, {"num_envs": 0}, {"batch_mode": "x"}, {"episode_horizon": 0}]
)
def test_bad_options_are_named(options):
    with pytest.raises(rl.ConfigError, match=next(iter(options))):
        counting(**options)


def test_history_pads_to_a_hundred_episodes_and_drops_no_new_one():
    history = EpisodeHistory()
    first = history.summarize([EpisodeMetrics(1, 0.0)] * 50 + [EpisodeMetrics(1, 4.0)] * 150)
    assert (first["episode_reward_mean"], first["episode_reward_min"]) == (3, 0)
    second = history.summarize([EpisodeMetrics(5, 8.0)] * 25)
    assert (second["episode_reward_mean"], second["episode_len_mean"]) == (5, 2)
    assert second["episodes_this_iter"] == 25
