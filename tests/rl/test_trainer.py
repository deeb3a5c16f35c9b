import copy
import math

import gymnasium as gym
import numpy as np
import pytest
import torch

import rl
from tests.rl.toys import Constant, Counter

Toy = rl.build_trainer(
    "Toy", Constant, {"num_workers": 0, "sample_batch_size": 4, "train_batch_size": 4, "weight": 0}
)


def test_results_count_steps_and_episodes():
    with Toy(env=Counter) as trainer:
        first, second = trainer.train(), trainer.train()
    assert math.isnan(first["episode_reward_mean"])
    assert second.pop("time_total_s") == first["time_this_iter_s"] + second.pop("time_this_iter_s")
    assert second.pop("info")["num_steps_trained"] == 8
    assert second == {
        "episode_reward_mean": 5,
        "episode_reward_min": 5,
        "episode_reward_max": 5,
        "episode_len_mean": 5,
        "episodes_this_iter": 1,
        "episodes_total": 1,
        "timesteps_this_iter": 4,
        "timesteps_total": 8,
        "training_iteration": 2,
        "num_healthy_workers": 0,
        "custom_metrics": {},
    }


def test_an_iteration_meets_both_minimums():
    assert Toy({"timesteps_per_iteration": 10}, Counter).train()["timesteps_this_iter"] == 12
    assert Toy({"min_iter_time_s": 0.05}, Counter).train()["time_this_iter_s"] >= 0.05


def test_hooks_run_in_order_and_their_results_are_used():
    class Other(Constant):
        pass

    calls = []

    def recorded(name, hook):
        return lambda *args: (calls.append(name), hook(*args))[1]

    hooks = {
        "validate_config": lambda config: None,
        "get_initial_state": lambda t: {"k": 1},
        "get_policy_class": lambda config: Other,
        "before_init": lambda t: None,
        "make_workers": lambda t, env_creator, policy, c: rl.WorkerSet(env_creator, policy, c),
        "make_policy_optimizer": lambda workers, c: rl.SyncSamplesOptimizer(workers, 1, 12),
        "after_init": lambda t: None,
        "before_train_step": lambda t: None,
        "after_optimizer_step": lambda t, fetches: t.state.update(fetches),
        "collect_metrics_fn": lambda t: {**t.collect_metrics(), "mine": 1},
        "after_train_result": lambda t, result: result.update(t.state),
    }
    trainer = Toy.with_updates(**{k: recorded(k, hook) for k, hook in hooks.items()})(env=Counter)
    result = trainer.train()
    assert calls == list(hooks)
    assert type(trainer.get_policy()) is Other
    assert [result[key] for key in ("k", "rows", "mine", "episodes_total")] == [1, 12, 1, 2]
    assert "mine" not in Toy(env=Counter).train()
    with pytest.raises(TypeError, match="did you mean 'after_init'"):
        Toy.with_updates(after_int=print)


def test_with_updates_replaces_only_what_it_names():
    class Other(Constant):
        pass

    calls = []
    base = rl.build_trainer(
        "Base",
        Constant,
        {"num_workers": 0},
        before_init=lambda t: calls.append("kept"),
        after_init=lambda t: calls.append("old"),
    )
    updated = base.with_updates(
        name="New", default_policy=Other, after_init=lambda t: calls.append("new")
    )
    policies = [type(cls(env=Counter).get_policy()) for cls in (updated, base)]
    assert (updated.__name__, policies) == ("New", [Other, Constant])
    assert calls == ["kept", "new", "kept", "old"]


def test_an_updated_default_config_keeps_the_other_keys():
    updated = rl.PPOTrainer.with_updates(default_config={"lr": 0.5, "mine": 1})
    assert updated.default_config == {**rl.PPOTrainer.default_config, "lr": 0.5, "mine": 1}
    assert "mine" not in rl.PPOTrainer.default_config


def test_learner_threads_also_holds_for_a_users_policy():
    for threads in (2, 1):
        Toy({"learner_threads": threads}, Counter)
        assert torch.get_num_threads() == threads


def test_the_callers_config_and_the_defaults_are_never_changed():
    config = {"model": {"fcnet_hiddens": [8]}, "env": Counter, "train_batch_size": 4e0}
    given, defaults = copy.deepcopy(config), copy.deepcopy(Toy.default_config)
    trainer = Toy(config)
    assert trainer.config["model"] == {
        **rl.PPOTrainer.default_config["model"],
        "fcnet_hiddens": [8],
    }
    trainer.config["model"]["fcnet_hiddens"].append(1)
    trainer.config["env_config"]["added"] = 1
    assert (config, Toy.default_config) == (given, defaults)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"num_worker": 1}, "unknown config key 'num_worker'; did you mean 'num_workers'"),
        ({"fcnet_hiddens": [1]}, "did you mean 'model.fcnet_hiddens'"),
        ({"model.fcnet_hiddens": [1]}, "nested dicts"),
        ({"model": 3}, "model must be a dict"),
        ({"model": {"fcnet_hiddens": [0]}}, "model.fcnet_hiddens must be"),
        ({"optimizer": {"num_sgd_itr": 1}}, "did you mean 'optimizer.num_sgd_iter'"),
        ({"optimizer": {"num_sgd_iter": 0}}, "optimizer.num_sgd_iter must be"),
        ({"batch_mode": "complete_episode"}, "did you mean 'complete_episodes'"),
        ({"observation_filter": "MeanStd"}, "observation_filter must be .*'MeanStdFilter'"),
        ({"gamma": 1.5}, "gamma must be"),
        ({"lr": math.nan}, "lr must be"),
        ({"num_workers": True}, "num_workers must be"),
        ({"sample_batch_size": 2.5}, "sample_batch_size must be"),
        ({"env": None}, "env must be"),
    ],
)
@pytest.mark.parametrize("algorithm", [Toy, rl.PPOTrainer])
def test_bad_config_is_named(algorithm, config, message):
    with pytest.raises(rl.ConfigError, match=message):
        algorithm({"env": Counter, **config})


@pytest.mark.parametrize(
    ("kind", "space"),
    [
        ("action", gym.spaces.Text(3)),
        ("action", gym.spaces.Box(0, 10**6, (1,), int)),
        ("observation", gym.spaces.Text(3)),
        ("observation", gym.spaces.Sequence(gym.spaces.Discrete(2))),
    ],
)
def test_an_unsupported_space_is_named_and_the_env_closed(kind, space):
    envs = []

    def make(config):
        envs.append(Counter(config))
        setattr(envs[-1], f"{kind}_space", space)
        return envs[-1]

    with pytest.raises(rl.ConfigError, match=f"unsupported {kind} space {type(space).__name__}"):
        rl.PPOTrainer(env=make)
    assert {env.closed for env in envs} == {True}


def test_compute_action_clips_and_checks_the_observation():
    trainer = Toy({"weight": 3}, Counter)
    assert trainer.compute_action(obs=[0]).tolist() == [1]
    with pytest.raises(ValueError, match=r"shape \(2,\)"):
        trainer.compute_action(np.zeros(2))


def test_stop_closes_the_envs_and_may_be_repeated():
    trainer = Toy(env=Counter)
    trainer.stop()
    trainer.stop()
    assert trainer.workers.local_worker().env.closed
    with pytest.raises(RuntimeError, match="stopped"):
        trainer.train()
