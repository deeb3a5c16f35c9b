"""Wrappers and presets from a config, and what a checkpoint keeps of them."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import rl
from rl import checkpoints
from rl.experiment.spec import Experiment
from tests.rl.envs.toys import LOCAL, Clock, Masked

STACK = gym.wrappers.FrameStackObservation


class Colours(Clock):
    observation_space = spaces.Box(0, 255, (8, 8, 3), np.uint8)

    def look(self):
        return np.full((8, 8, 3), self.now, np.uint8)


def worker_with(env, **config):
    return rl.RolloutWorker(env, rl.PPOPolicy, batch_steps=6, policy_config=config)


@pytest.mark.parametrize(
    "wrapper",
    [
        {"FrameStackObservation": {"stack_size": 2}},
        {"gymnasium.wrappers.FrameStackObservation": {"stack_size": 2}},
        ["gymnasium.wrappers:FrameStackObservation", {"stack_size": 2}],
        (STACK, {"stack_size": 2}),
        lambda env: STACK(env, 2),
    ],
)
def test_a_stack_of_colour_frames_goes_through_a_cnn(wrapper):
    worker = worker_with(Colours, env_wrappers=[wrapper])
    assert worker.get_policy().get_weights()["actor.image0.0.weight"].shape[1] == 6
    batch = worker.sample()
    assert batch["obs"][2, :, 0, 0, 0].tolist() == [1, 2]
    assert worker.learn_on_batch(batch)["learner_stats"]["grad_gnorm"] > 0


@pytest.mark.parametrize(
    ("wrappers", "message"),
    [
        (["NormaliseReward"], "did you mean 'NormalizeReward'"),
        ("NormalizeReward", "must be a list"),
        (["my.module.Wrapper"], "'module:Class'"),
        ([{"TimeLimit": {"steps": 3}}], "cannot wrap .* in TimeLimit"),
    ],
)
def test_a_bad_wrapper_is_named(wrappers, message):
    with pytest.raises(rl.ConfigError, match=message):
        worker_with(Clock, env_wrappers=wrappers)


@pytest.mark.parametrize(
    ("env", "config"),
    [
        (Clock, {"env_wrappers": ["NormalizeReward", "RecordEpisodeStatistics"]}),
        (lambda: gym.wrappers.NormalizeReward(Clock()), {}),
        (lambda: Clock(9), {"env_wrappers": ["NormalizeReward"], "horizon": 3}),
    ],
)
def test_returns_are_the_envs_own(env, config):
    with rl.PPOTrainer({**LOCAL, **config}, env) as trainer:
        assert trainer.train()["episode_reward_mean"] == 6
        assert trainer.evaluate(1)["episode_reward_mean"] == 6
        assert trainer.workers.local_worker().sample()["rewards"].max() != 3


@pytest.mark.filterwarnings("ignore:NormalizeObservation")
def test_the_statistics_of_a_workers_wrappers_reach_checkpoints_and_evaluation(rl_on, tmp_path):
    def spreads(worker):
        return [np.sum(worker.env.get_wrapper_attr(name).var) for name in ("obs_rms", "return_rms")]

    config = {"num_workers": 1, "env_wrappers": ["NormalizeObservation", "NormalizeReward"]}
    with rl_on("miniray"):
        with rl.PPOTrainer(config, "CartPole-v1") as trainer:
            trainer.train()
            path, learned = trainer.save(tmp_path), trainer.workers.foreach_worker(spreads)[1]
        with rl.load_trainer(path) as trainer:
            assert trainer.workers.foreach_worker(spreads) == [learned] * 2
            trainer.evaluate(1)
            assert spreads(trainer.evaluation_workers.local_worker()) == learned
    assert learned[1] > 2


def test_a_users_wrapper_counts_as_code_however_it_is_written(tmp_path):
    wrappers = ["ClipAction", {"mine:Wrapper": {"size": 2}}]
    assert Experiment(config={"env_wrappers": wrappers}).code() == ["mine:Wrapper"]
    with rl.PPOTrainer({**LOCAL, "env_wrappers": ["gymnasium:Wrapper"]}, "CartPole-v1") as trainer:
        assert checkpoints.describe(trainer.save(tmp_path)).code == ["gymnasium:Wrapper"]


def test_foreach_env_reaches_beneath_wrappers():
    worker = worker_with(Clock, env_wrappers=["FlattenObservation"])
    assert worker.foreach_env(lambda env: env.length) == [3]
    assert worker.foreach_env(type) == [gym.wrappers.FlattenObservation]
    with pytest.raises(AttributeError, match="width"):
        worker.foreach_env(lambda env: env.width)


@pytest.mark.parametrize(
    ("package", "env", "config", "shape"),
    [
        ("minigrid", "MiniGrid-Empty-5x5-v0", {}, (7, 7, 3)),
        (
            "minigrid",
            "MiniGrid-Empty-5x5-v0",
            {"env_wrappers": ["minigrid.wrappers:FullyObsWrapper", "FlattenObservation"]},
            (75,),
        ),
        ("minatar", "MinAtar/Breakout-v1", {}, (10, 10, 4)),
        ("ale_py", "ALE/Pong-v5", {}, (4, 84, 84)),
        ("ale_py", "ALE/Pong-v5", {"env_preset": False}, (210, 160, 3)),
    ],
)
def test_an_installed_family_needs_only_its_id(package, env, config, shape):
    pytest.importorskip(package)
    assert worker_with(env, **config).sample()["obs"].shape == (6, *shape)


def test_a_family_that_is_not_installed_is_named(monkeypatch):
    monkeypatch.setattr("rl.envs.presets.find_spec", lambda name: None)
    with pytest.raises(rl.ConfigError, match="pip install ale-py"):
        worker_with("ALE/Absent-v5")


def test_a_restored_agent_keeps_the_settings_that_it_acts_by(tmp_path):
    seen = Masked().reset(seed=0)[0]
    with rl.PPOTrainer({**LOCAL, "mask_actions": False}, Masked) as trainer:
        path = trainer.save(tmp_path)
    with rl.PPOTrainer({**LOCAL, "model": {"fcnet_hiddens": [3]}}, Masked) as trainer:
        with pytest.raises(rl.CheckpointError, match="does not fit"):
            trainer.restore(path)
        assert trainer.config["mask_actions"] and trainer.train()["training_iteration"] == 1
    with rl.PPOTrainer(LOCAL, Masked) as trainer:
        trainer.restore(path)
        assert len({int(trainer.compute_action(seen)) for _ in range(99)}) == 5
    with pytest.raises(rl.CheckpointError, match="must keep its own mask_actions"):
        rl.load_trainer(path, trust_code=True, config_overrides={"mask_actions": True})


def normalised(index=0):
    return gym.wrappers.NormalizeReward(Clock())


def in_step(mode):
    return lambda: gym.vector.SyncVectorEnv([normalised] * 2, autoreset_mode=mode)


def in_a_vector_env():
    return rl.VectorEnv.wrap(normalised, num_envs=2)


@pytest.mark.parametrize(
    ("env", "config", "own"),
    [
        *[(in_step(mode), {}, 6) for mode in gym.vector.AutoresetMode],
        *[(in_step(mode), {"horizon": 2}, 3) for mode in gym.vector.AutoresetMode],
        (in_step(gym.vector.AutoresetMode.NEXT_STEP), {"env_wrappers": ["NormalizeReward"]}, 6),
        (in_a_vector_env, {}, 6),
        (in_a_vector_env, {"horizon": 2}, 3),
        (normalised, {"multiagent": {"policies": ["only"]}}, 6),
    ],
)
def test_returns_and_statistics_are_reached_inside_any_kind_of_env(env, config, own, tmp_path):
    def counts(trainer):
        return trainer.workers.local_worker().foreach_env(lambda env: env.return_rms.count)

    config = {**LOCAL, "sample_batch_size": 12, "num_envs_per_worker": 2, **config}
    with rl.PPOTrainer(config, env) as trainer:
        worker = trainer.workers.local_worker()
        worker.sample()
        assert {episode.episode_reward for episode in worker.get_metrics()} == {own}
        assert trainer.evaluate(2)["episode_reward_mean"] == own
        path, learned = trainer.save(tmp_path), counts(trainer)[0]
    with rl.PPOTrainer(config, env) as trainer:
        trainer.restore(path)
        assert counts(trainer) == [learned] * 2


def test_the_vector_form_of_atari_learns_from_clipped_rewards_and_reports_the_score():
    pytest.importorskip("ale_py")
    worker = rl.RolloutWorker(
        "ALE/SpaceInvaders-v5",
        rl.PPOPolicy,
        batch_steps=230,
        env_config={"max_num_frames_per_episode": 900},
        policy_config={"vector_env": True, "seed": 0},
    )
    rewards = worker.sample()["rewards"]
    assert rewards.max() == 1 and worker.get_metrics()[0].episode_reward > rewards.sum()


@pytest.mark.parametrize(
    ("wrapper", "bound"),
    [("ImgObs", 10), ("FullyObs", 10), ("OneHotPartialObs", 1), ("RGBImgPartialObs", 255)],
)
def test_minigrids_codes_are_not_scaled_as_pixels_under_its_own_wrappers(wrapper, bound):
    pytest.importorskip("minigrid")
    wrappers = [f"minigrid.wrappers:{wrapper}Wrapper"]
    worker = worker_with("MiniGrid-DoorKey-5x5-v0", env_wrappers=wrappers)
    assert worker.sample()["obs"].max() <= worker.env.observation_space.high.max() == bound
