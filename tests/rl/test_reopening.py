"""Opening a checkpoint under new settings or as a fork, and which checkpoint a folder means."""

import math
import shutil
from pathlib import Path

import numpy as np
import pytest

import rl
from rl import checkpoints
from rl.algorithms.loading import open_checkpoint
from rl.checkpoints import folders
from rl.cli import main
from rl.training import saving
from tests.rl.envs.toys import LOCAL, TWO_POLICIES, Opposites
from tests.rl.toys import flat

STORED = Path(__file__).parents[1] / "release/stored"
PPO = {**LOCAL, "sample_batch_size": 8, "train_batch_size": 32, "num_sgd_iter": 2}
REPLAY = {**LOCAL, "learning_starts": 8, "timesteps_per_iteration": 16, "train_batch_size": 8}
CONTINUOUS = {**REPLAY, "actor_hiddens": [8], "critic_hiddens": [8], "pure_exploration_steps": 8}
NOT_OF_LEARNING = ("num_workers", "num_learners", "learner_threads", "min_iter_time_s", "seed")


@pytest.fixture
def saved(tmp_path, stopping):
    """A trainer that has trained once and saved itself in `tmp_path`."""

    def make(cls=rl.PPOTrainer, config=PPO, env="CartPole-v1", **more):
        trainer = stopping(cls({**config, **more}, env))
        trainer.train(), trainer.save(tmp_path, replay=True)
        return trainer

    return make


@pytest.fixture
def reopened(tmp_path, stopping):
    def make(fork=False, cls=None, **overrides):
        options = {"cls": cls, "trust_code": cls is None, "overrides": overrides, "fork": fork}
        return stopping(open_checkpoint(tmp_path, **options))

    return make


def weights_after_training(trainer):
    trainer.train()
    return flat(trainer.get_weights()).tolist()


def agent_of(trainer):
    state = trainer.workers.local_worker().get_state()
    learned = {
        name: {key: own[key] for key in ("weights", "adam", "target") if key in own}
        for name, own in state["policies"].items()
    }
    return learned, state["filters"], state["wrappers"]


def test_a_given_class_needs_no_name_and_restores_in_its_own_way(saved, reopened):
    class Local(rl.PPOTrainer):
        _default_config = {"callbacks": {"on_train_result": lambda info: None}}  # noqa: RUF012

        def restore(self, checkpoint_path):
            super().restore(checkpoint_path)
            self.restored_at = self.iteration

    saved(Local)
    assert reopened(cls=Local).restored_at == 1
    with pytest.raises(rl.CheckpointError, match="could not store trainer"):
        reopened()


def test_a_fork_has_the_agent_and_nothing_of_the_run(saved, reopened):
    more = {"observation_filter": "MeanStdFilter", "env_wrappers": ["NormalizeReward"]}
    parent = saved(rl.DQNTrainer, REPLAY, **more, lr_schedule=[[0, 0.1], [32, 0]])
    fork = reopened(fork=True, env="CartPole-v0")
    np.testing.assert_equal(agent_of(fork), agent_of(parent))
    assert fork.get_policy().cur_epsilon == 1 > parent.get_policy().cur_epsilon
    assert len(fork.optimizer.replay_buffer) == 0
    assert fork.optimizer.stats()["learner"]["cur_lr"] == 0.1
    result = fork.train()
    assert (result["training_iteration"], result["timesteps_total"]) == (1, 16)
    assert result["time_total_s"] == result["time_this_iter_s"]
    assert result["episodes_total"] == result["episodes_this_iter"]


def test_a_fork_of_an_untrained_agent_is_a_new_run_with_those_weights(tmp_path, reopened):
    with rl.PPOTrainer(PPO, "CartPole-v1") as parent:
        parent.workers.local_worker().sample()
        parent.save(tmp_path)
    with rl.PPOTrainer({**PPO, "seed": 5}, "CartPole-v1") as new:
        new.set_weights(parent.get_weights())
        assert weights_after_training(new) == weights_after_training(reopened(fork=True, seed=5))


def test_a_fork_of_several_policies_starts_their_kl_weights_again(saved, reopened):
    parent = saved(env=Opposites, multiagent=TWO_POLICIES)
    fork = reopened(fork=True)
    np.testing.assert_equal(agent_of(fork), agent_of(parent))
    assert parent.get_policy("p1").kl_coeff != fork.get_policy("p1").kl_coeff == 0.2


@pytest.mark.slow
@pytest.mark.parametrize("name", ["a3c", "apex-ddpg", "apex-memory", "dqn-memory", "ppo-filter"])
def test_a_released_run_forks_onto_all_workers(name, rl_on):
    run = STORED / "trainers" / name
    with rl_on("miniray"):
        with rl.load_trainer(run) as parent:
            agent, expected = agent_of(parent), parent.get_weights()
        overrides = {"num_workers": 1, "seed": 9}
        with open_checkpoint(run, cls=None, trust_code=False, overrides=overrides, fork=True) as it:
            np.testing.assert_equal(agent_of(it), agent)
            weights = it.workers.foreach_worker(lambda worker: worker.get_weights())
            np.testing.assert_equal(weights, [expected] * 2)
            result = it.train()
    assert result["training_iteration"] == 1
    assert result["timesteps_total"] == result["timesteps_this_iter"]


def test_the_whole_config_given_again_changes_nothing(saved, reopened):
    parent = saved(env="Pendulum-v1", lr_schedule=[[0, 0.1], [99, 0]], model={"initial_std": 0.5})
    again = reopened(**parent.config)
    assert again.get_policy().kl_coeff == parent.get_policy().kl_coeff != 0.2
    assert weights_after_training(again) == weights_after_training(reopened())


def test_a_new_kl_coeff_is_used(saved, reopened, tmp_path):
    parent = saved(kl_coeff=0.5)
    assert reopened(kl_coeff=0.7).train()["info"]["learner"]["cur_kl_coeff"] == 0.7
    for config, expected in [({"kl_coeff": 0}, 0), ({}, parent.get_policy().kl_coeff)]:
        with rl.PPOTrainer({**PPO, **config}, "CartPole-v1") as by_hand:
            by_hand.restore(tmp_path)
            assert by_hand.get_policy().kl_coeff == expected


def test_a_setting_of_one_policy_leaves_the_other_alone(saved, reopened):
    parent = saved(env=Opposites, multiagent=TWO_POLICIES)
    trainer = reopened(multiagent={"policies": {"p1": {"kl_coeff": 3}}})
    found = [trainer.get_policy(name).kl_coeff for name in ("p0", "p1")]
    assert found == [parent.get_policy("p0").kl_coeff, 3]


def test_a_new_lr_is_used_and_under_a_schedule_is_refused(saved, reopened):
    parent = saved(lr_schedule=[[0, 0.1], [999, 0]])
    for fork in (False, True):
        with pytest.raises(rl.CheckpointError, match=r"a new lr .* give lr_schedule=None"):
            reopened(fork, lr=0)
        still = reopened(fork, lr=0, lr_schedule=None)
        assert weights_after_training(still) == flat(parent.get_weights()).tolist()


@pytest.mark.parametrize(
    ("cls", "config", "key", "weight"),
    [
        (rl.SACTrainer, CONTINUOUS, {"initial_alpha": 0.25}, "log_alpha"),
        # A share of half the actions' range, which is 2.
        (rl.PPOTrainer, PPO, {"model": {"initial_std": 0.125}}, "log_std"),
    ],
)
def test_a_new_starting_value_resets_its_weight_alone(cls, config, key, weight, saved, reopened):
    before = saved(cls, config, "Pendulum-v1").get_policy().get_weights()
    after = reopened(**key).get_policy().get_weights()
    assert [name for name in before if (before[name] != after[name]).any()] == [weight]
    assert after[weight] == pytest.approx(math.log(0.25))


@pytest.mark.parametrize(("cls", "config"), [(rl.PPOTrainer, PPO), (rl.DQNTrainer, REPLAY)])
def test_a_new_seed_gives_new_random_streams(cls, config, saved, reopened):
    saved(cls, config)
    old, new, again, other = (weights_after_training(reopened(seed=s)) for s in (0, 1, 1, 2))
    assert old != new == again != other


def test_new_settings_of_exploration_and_replay_hold_at_once(saved, reopened):
    saved(rl.DQNTrainer, REPLAY)
    trainer = reopened(exploration_fraction=0, exploration_final_eps=0.3, buffer_size=10)
    assert (trainer.get_policy().cur_epsilon, len(trainer.optimizer.replay_buffer)) == (0.3, 10)


@pytest.mark.parametrize("setting", [{"gamma": 0.5}, {"n_step": 2}, {"clip_rewards": 0.5}])
def test_rows_that_hold_an_earlier_setting_are_not_learned_from(setting, saved, reopened):
    saved(rl.DQNTrainer, REPLAY)
    with pytest.warns(UserWarning, match=f"starts empty.* the earlier {next(iter(setting))}"):
        assert len(reopened(**setting).optimizer.replay_buffer) == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cls", "config", "env"),
    [
        (rl.PPOTrainer, PPO, "Pendulum-v1"),
        (rl.DQNTrainer, REPLAY, "CartPole-v1"),
        (rl.DDPGTrainer, CONTINUOUS, "Pendulum-v1"),
        (rl.SACTrainer, CONTINUOUS, "Pendulum-v1"),
    ],
)
def test_any_new_number_acts_as_if_the_run_had_always_had_it(cls, config, env, tmp_path):
    def trained(first, given):
        with cls({**config, **first}, env) as untrained:
            path = untrained.save(tmp_path)
        with rl.load_trainer(path, config_overrides=given) as trainer:
            trainer.train()
            return weights_after_training(trainer)

    for key, value in {**cls.default_config, **config}.items():
        if type(value) in (int, float) and key not in NOT_OF_LEARNING:
            new = {key: (value * 2 or 8) if type(value) is int else (value / 2 or 0.1)}
            assert trained({}, new) == trained(new, {}), key


def test_the_command_refuses_a_new_lr_under_a_schedule_and_leaves_the_run(tmp_path, capsys):
    config = {**PPO, "lr_schedule": [[0, 3e-3], [512, 0]]}
    rl.run("PPO", config, env="CartPole-v1", stop={"iterations": 1}, out=tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.glob("*.json*")}
    resume = ["train", "--resume", str(tmp_path), "--iterations", "2", "--set", "lr=1e-3"]
    assert main(resume) == 2
    assert "give lr_schedule=None" in capsys.readouterr().err
    assert {path: path.read_bytes() for path in tmp_path.glob("*.json*")} == before
    assert main([*resume, "lr_schedule=None"]) == 0
    assert checkpoints.describe(tmp_path).config["lr"] == 1e-3


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"actor_hiddens": [9]}, r"its actor_hiddens is \[8\], and this trainer's is \[9\]"),
        ({"twin_q": False}, "its twin_q is True"),
        ({"model": {"fcnet_activation": "tanh"}}, "its model.fcnet_activation is 'relu'"),
        ({"lr": 0.5}, "actor_lr and critic_lr take its place"),
        ({"learning_starts": 5}, "optimizer.learning_starts takes its place"),
    ],
)
def test_what_cannot_change_is_refused_by_name(overrides, message, saved, reopened):
    own = {"actor_lr": 0.1, "critic_lr": 0.1, "optimizer": {"learning_starts": 99}}
    saved(rl.TD3Trainer, CONTINUOUS, "Pendulum-v1", **own)
    with pytest.raises(rl.CheckpointError, match=message):
        reopened(**overrides)


def test_the_kl_weight_stays_bounded_and_needs_a_target_only_if_it_is_used(stopping):
    policy = stopping(rl.PPOTrainer(PPO, "CartPole-v1")).get_policy()
    for _ in range(300):
        policy.update_kl(1.0)
    assert policy.kl_coeff == 1e6
    off = stopping(rl.PPOTrainer({**PPO, "kl_coeff": 0, "kl_target": 0}, "CartPole-v1"))
    assert [off.train()["info"]["learner"]["cur_kl_coeff"] for _ in range(2)] == [0, 0]
    with pytest.raises(rl.ConfigError, match="kl_target, unless kl_coeff is 0, must be"):
        rl.PPOTrainer({**PPO, "kl_target": 0}, "CartPole-v1")


def test_a_snapshot_and_training_leave_each_other_alone(stopping):
    config = {**REPLAY, "observation_filter": "MeanStdFilter", "buffer_size": 20}
    plain, watched = (stopping(rl.DQNTrainer(config, "CartPole-v1")) for _ in range(2))
    plain.train(), watched.train()
    watched.state["visits"] = np.zeros(3)
    snapshot = saving.encode(watched, replay=True)
    copy = {name: array.copy() for name, array in snapshot.items()}
    watched.state["visits"] += 1
    assert weights_after_training(watched) == weights_after_training(plain)
    np.testing.assert_equal(snapshot, copy)


def add(folder, *iterations):
    return [folders.add(folder, each, {"x": np.zeros(1)}) for each in iterations]


def iterations_in(folder):
    return sorted(int(each.name.partition("_")[2]) for each in folder.iterdir())


@pytest.mark.parametrize(
    "saves", [(10, 5), (5, 10, 5), (10, 5, 7), (10, 5, 3), (10, 5, 10), (9, 10)]
)
def test_a_folder_means_the_checkpoint_saved_last_also_in_a_copy(saves, tmp_path):
    *_, last = add(tmp_path / "run", *saves)
    copy = shutil.copytree(tmp_path / "run", tmp_path / "copy", copy_function=shutil.copyfile)
    assert checkpoints.find(copy) == copy / last.relative_to(tmp_path / "run")
    assert iterations_in(copy) == sorted(set(saves))


def test_keep_last_keeps_those_saved_last_and_never_shows_half_a_checkpoint(tmp_path, monkeypatch):
    add(tmp_path, 20, 1, 2, 3)
    folders.keep_last(tmp_path, 3)
    assert iterations_in(tmp_path) == [1, 2, 3]

    def killed(path):
        raise KeyboardInterrupt

    monkeypatch.setattr(shutil, "rmtree", killed)
    with pytest.raises(KeyboardInterrupt):
        folders.keep_last(tmp_path, 2)
    assert not (tmp_path / "checkpoint_1").exists()
    monkeypatch.undo()
    [left] = tmp_path.glob(".removing-*")
    left.rename(tmp_path / ".removing-999999999-0123abcd")
    folders.keep_last(tmp_path, 2)
    assert iterations_in(tmp_path) == [2, 3]


def test_a_folder_of_models_means_the_one_saved_last(tmp_path):
    from rl.manager.model_files import load_weights, save_weights

    for count, epoch in enumerate([9, 10, 5, 6, 2, 10]):
        save_weights({"count": count}, tmp_path, epoch)
        assert load_weights(tmp_path) == {"count": count}
    assert load_weights(tmp_path / "model_9.safetensors") == {"count": 0}
