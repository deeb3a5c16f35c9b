"""Vector envs give the rows that the same envs give one by one."""

import sys

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode

import rl
from tests.rl.envs.toys import LOCAL, Clock, Masked, Recall, clocks


def singles():
    return clocks(AutoresetMode.DISABLED).envs


def polled():
    return rl.BaseEnv.to_base_env(rl.VectorEnv.wrap(existing_envs=singles()))


KINDS = {mode.value: lambda mode=mode: clocks(mode) for mode in AutoresetMode} | {
    "VectorEnv": lambda: rl.VectorEnv.wrap(existing_envs=singles()),
    "BaseEnv": polled,
}
every_kind = pytest.mark.parametrize("make", KINDS.values(), ids=KINDS)


def worker_on(make, policy=rl.PPOPolicy, **options):
    return rl.RolloutWorker(make, policy, **{"batch_steps": 5, **options})


@every_kind
@pytest.mark.parametrize("mode", ["truncate_episodes", "complete_episodes"])
def test_every_step_is_a_row_once_with_its_true_next_observation(make, mode):
    worker = worker_on(make, batch_mode=mode)
    batches = [worker.sample() for _ in range(6)]
    assert mode == "complete_episodes" or {batch.count for batch in batches} == {15}
    batch = rl.SampleBatch.concat_samples(batches)
    (now, length), dones = batch["obs"].T, batch["dones"]
    assert np.array_equal(batch["new_obs"], batch["obs"] + [1, 0])
    assert batch["rewards"].tolist() == [info["now"] for info in batch["infos"]] == list(now + 1)
    assert np.array_equal(dones, now + 1 == length)
    assert np.array_equal(batch["truncateds"], dones & (length == 4))
    for episode in set(batch["eps_id"]):
        steps = batch["t"][batch["eps_id"] == episode]
        assert steps.tolist() == list(range(len(steps)))
    assert {each[:2] for each in worker.get_metrics()} == {(1, 1), (3, 6), (4, 10)}


@every_kind
def test_advantages_of_a_whole_batch_are_those_of_its_fragments(make):
    class ByFragment(rl.PPOPolicy):
        def postprocess_trajectory(self, batch):
            assert len(set(batch["eps_id"])) == 1
            return super().postprocess_trajectory(batch)

    options = {"policy_config": {"seed": 0}, "batch_steps": 11}
    whole, parts = (worker_on(make, p, **options).sample() for p in (rl.PPOPolicy, ByFragment))
    for name in ("vf_preds", "advantages", "value_targets"):
        np.testing.assert_allclose(whole[name], parts[name], atol=1e-5)


@every_kind
def test_callbacks_and_horizon_see_each_episode(make):
    seen = []

    def on_episode_end(info):
        episode = info["episode"]
        seen.append((episode.length, episode.last_observation_for()[0], episode.total_reward))

    callbacks = {"on_episode_end": on_episode_end, "on_postprocess_traj": lambda info: None}
    worker = worker_on(make, episode_horizon=2, callbacks=callbacks)
    batch = worker.sample()
    assert set(seen) == {(1, 1, 1), (2, 2, 3)}
    assert np.array_equal(batch["truncateds"], batch["t"] == 1)
    assert np.array_equal(batch["obs"][:, 0], batch["t"])
    assert worker.foreach_env(lambda env: env.length) == [1, 3, 4]


@every_kind
def test_evaluation_plays_each_envs_share(make):
    with rl.PPOTrainer(LOCAL, make) as trainer:
        figures = trainer.evaluate(7)
    assert figures["episodes_this_iter"] == 7
    assert figures["episode_len_mean"] == pytest.approx((3 * 1 + 2 * 3 + 2 * 4) / 7, abs=0.5)


@pytest.mark.parametrize("mode", AutoresetMode)
def test_masks_and_memory_hold_across_resets(mode):
    def vector_of(env):
        return lambda: gym.vector.SyncVectorEnv([env] * 3, autoreset_mode=mode)

    assert worker_on(vector_of(Masked), batch_steps=20).sample().count == 60
    config = {"model": {"use_lstm": True}}
    batch = worker_on(vector_of(Recall), batch_steps=9, policy_config=config).sample()
    assert np.array_equal(batch["state_in_0"].any(1), batch["t"] > 0)


@pytest.mark.parametrize("policy", [rl.PPOPolicy, rl.DQNPolicy])
def test_no_python_runs_for_each_env_or_episode(policy):
    def lines_run(envs):
        config = {"vector_env": True, "seed": 0}
        worker = worker_on(
            "CartPole-v1", policy, num_envs=envs, batch_steps=1, policy_config=config
        )
        for _ in range(30):
            worker.sample()
        lines, earlier = [], sys.gettrace()

        def trace(frame, event, _):
            lines.append(event)
            return trace

        sys.settrace(trace)
        try:
            worker.sample()
        finally:
            sys.settrace(earlier)
        return len(lines)

    assert lines_run(1000) < 1.2 * lines_run(200)


def test_the_native_form_trains_with_its_wrappers_and_reports_its_own_returns():
    config = {"vector_env": True, "num_envs_per_worker": 16, "env_wrappers": ["NormalizeReward"]}
    with rl.PPOTrainer({**LOCAL, **config}, "CartPole-v1") as trainer:
        result = trainer.train()
        assert trainer.workers.local_worker().env.num_envs == 16
        assert trainer.evaluate(2)["episodes_this_iter"] == 2
    assert result["timesteps_total"] == 16 * 64
    assert result["episode_reward_mean"] == result["episode_len_mean"]


def test_a_vector_env_of_ones_own_may_step_as_in_rllib():
    class Ticks(rl.VectorEnv):
        num_envs, action_space = 2, spaces.Tuple([spaces.Discrete(2), spaces.Discrete(3)])
        observation_space = spaces.Discrete(9)

        def vector_reset(self):
            self.now = [0, 0]
            return self.now

        def reset_at(self, index):
            self.now[index] = 0
            return 0

        def vector_step(self, actions):
            assert all(map(self.action_space.contains, actions))
            self.now = [now + 1 for now in self.now]
            infos = [{}, {"TimeLimit.truncated": True}]
            return self.now, [1, 1], [now == 2 for now in self.now], infos

    batch = worker_on(Ticks, batch_steps=2).sample()
    assert batch["new_obs"].tolist() == [1, 2, 1, 2]
    assert batch["terminateds"].tolist() == [0, 1, 0, 0]
    assert batch["truncateds"].tolist() == [0, 0, 0, 1]


@pytest.mark.parametrize(
    ("env", "config", "message"),
    [
        ("Acrobot-v1", {"vector_env": True}, "no vector form"),
        (Clock, {"vector_env": True}, "needs env to be a gymnasium id"),
        ("CartPole-v1", {"vector_env": True, "horizon": 5}, "max_episode_steps"),
        (KINDS["NextStep"], {"multiagent": {"policies": ["a"]}}, "vector env"),
    ],
)
def test_what_a_vector_env_cannot_do_is_refused(env, config, message):
    with pytest.raises(rl.ConfigError, match=message):
        rl.PPOTrainer({**LOCAL, **config}, env)


def test_a_count_that_the_factory_overrules_is_warned_of():
    with pytest.warns(UserWarning, match="num_envs_per_worker is 7"):
        assert worker_on(KINDS["NextStep"], num_envs=7).num_envs == 3


def test_envpool_gives_true_transitions():
    envpool = pytest.importorskip("envpool")
    worker = worker_on(lambda: envpool.make_gymnasium("CartPole-v1", num_envs=4), batch_steps=80)
    batch = worker.sample()
    assert batch.count == 320 and set(batch["rewards"]) == {1}
    assert np.abs(batch["obs"][batch["t"] == 0]).max() <= 0.05
    assert (np.abs(batch["new_obs"][batch["dones"], 2]) > 0.2).all()


def test_one_object_as_several_envs_of_a_gymnasium_vector_env_is_named():
    env = Clock()
    with pytest.raises(rl.ConfigError, match="the same Clock object"):
        worker_on(lambda: gym.vector.SyncVectorEnv([lambda: env] * 2))
