"""Programs written for RLlib 0.7, RLgraph and ReAllY, and hooks beside an algorithm's own steps."""

import platform

import gymnasium as gym
import numpy as np
import pytest

import rl
from tests.rl import manager_toys

LOCAL = {"num_workers": 0, "seed": 0}
SHORT = {**LOCAL, "timesteps_per_iteration": 64, "target_network_update_freq": 16}


def test_older_names_and_keys():
    assert (rl.Optimizer, rl.PolicyGraph) == (rl.PolicyOptimizer, rl.Policy)
    assert rl.PolicyEvaluator is rl.RolloutWorker
    assert rl.merge_dicts({"a": {"b": 1, "c": 2}}, {"a": {"c": 3}}) == {"a": {"b": 1, "c": 3}}
    config = {**LOCAL, "use_pytorch": True, "optimizer_class": "SyncSamplesOptimizer"}
    with rl.PPOTrainer(config, "CartPole-v1") as trainer:
        assert type(trainer.optimizer) is rl.SyncSamplesOptimizer
        assert trainer.train()["timesteps_total"] == 512
    for key, value in {"use_pytorch": False, "optimizer_class": "Adam"}.items():
        with pytest.raises(rl.ConfigError, match=key):
            rl.PPOTrainer({key: value}, "CartPole-v1")


def test_an_optimizer_class_that_would_drop_num_sgd_iter_is_refused():
    config = {"optimizer_class": "AsyncReplayOptimizer", "num_sgd_iter": 2}
    with pytest.raises(rl.ConfigError, match="AsyncReplayOptimizer does not take it"):
        rl.SACTrainer(config, "Pendulum-v1")


def test_a_trainer_of_ones_own_needs_no_workers(tmp_path):
    class Idler(rl.Trainer):
        _name, _default_config = "Idler", rl.with_common_config({"rollouts": 3})

        def _init(self, config, env_creator):
            self.env = env_creator(config["env_config"])

        def _train(self):
            return {"timesteps_this_iter": self.config["rollouts"], "id": self.env.spec.id}

    with Idler({"rollouts": 5}, "CartPole-v1") as trainer:
        result = [trainer.train(), trainer.train()][-1]
        with pytest.raises(NotImplementedError, match="Idler cannot save"):
            trainer.save(tmp_path)
    assert (result["id"], result["timesteps_total"], result["training_iteration"]) == (
        "CartPole-v1",
        10,
        2,
    )


def test_a_trainer_of_ones_own_with_workers_saves_and_evaluates(tmp_path):
    class Plain(rl.Trainer):
        _default_config = rl.A2CTrainer._default_config

        def _init(self, config, env_creator):
            self.workers = self._make_workers(env_creator, rl.A2CPolicy, config, 0)
            self.optimizer = rl.SyncSamplesOptimizer(self.workers)

        def _train(self):
            self.optimizer.step()
            return self.collect_metrics()

    with Plain(LOCAL, "CartPole-v1") as trainer, Plain(LOCAL, "CartPole-v1") as other:
        assert trainer.train()["timesteps_this_iter"] == 80
        other.restore(trainer.save(tmp_path))
        assert other.train()["timesteps_total"] == 160
        assert other.evaluate(2)["episodes_this_iter"] == 2


def test_a_subclass_may_wrap_train():
    class Twice(rl.DQNTrainer):
        def _train(self):
            super()._train()
            self.update_target_if_needed()
            return {"steps": self.global_timestep}

    with Twice(SHORT, "CartPole-v1") as trainer:
        result = trainer.train()
    assert (result["steps"], result["timesteps_this_iter"]) == (64, 64)


def test_workers_may_be_added_after_ape_x_is_made(rl_on, stopping):
    with rl_on("miniray"):
        workers = stopping(rl.WorkerSet("CartPole-v1", rl.DQNPolicy, num_workers=1))
        optimizer = stopping(rl.AsyncReplayOptimizer(workers))
        workers.add_workers(1)
        optimizer._set_workers(workers.remote_workers())
        optimizer.step()
        assert optimizer.stats()["pending_sample_tasks"] == 4
        with pytest.raises(ValueError, match="add_workers"):
            optimizer._set_workers([])
        optimizer.stop(), workers.stop()


class CountsTargets(rl.DQNPolicy):
    updates = 0

    def update_target(self):
        self.updates += 1


@pytest.mark.parametrize(
    ("hook", "updates"),
    [
        (lambda trainer, fetches: None, 4),
        (lambda trainer, fetches: trainer.get_policy().update_target(), 8),
        (lambda trainer, fetches: trainer.update_target_if_needed(), 4),
        (None, 0),
    ],
)
def test_targets_are_updated_by_the_algorithm_or_by_a_hook_but_not_both(hook, updates):
    variant = rl.DQNTrainer.with_updates(default_policy=CountsTargets, after_optimizer_step=hook)
    with variant(SHORT, "CartPole-v1") as trainer:
        trainer.train()
        assert trainer.get_policy().updates == updates
        assert "update_target" not in vars(trainer.get_policy())


@pytest.mark.parametrize(
    ("hook", "weight"),
    [
        (lambda trainer, fetches: None, 0.1),
        (lambda trainer, fetches: trainer.get_policy().update_kl(fetches["kl"]), 0.1),
        (lambda trainer, fetches: setattr(trainer.get_policy(), "kl_coeff", 7), 7),
    ],
)
def test_the_kl_weight_is_adapted_once(hook, weight):
    variant = rl.PPOTrainer.with_updates(after_optimizer_step=hook)
    with variant({**LOCAL, "kl_target": 9.0}, "CartPole-v1") as trainer:
        trainer.train()
        assert trainer.get_policy().kl_coeff == weight


def test_a_hook_may_set_exploration_itself():
    variant = rl.DQNTrainer.with_updates(after_init=lambda t: t.get_policy().set_epsilon(0.25))
    with variant(SHORT, "CartPole-v1") as trainer:
        trainer.train()
        assert trainer.get_policy().cur_epsilon == 0.25


def test_a_built_in_policy_needs_no_trust(tmp_path):
    with rl.build_trainer("Mine", rl.PPOPolicy)(LOCAL, "CartPole-v1") as trainer:
        path = trainer.save(tmp_path)
    with rl.load_trainer(path) as trainer:
        assert isinstance(trainer.get_policy(), rl.PPOPolicy)


def test_rlgraphs_names():
    memory = rl.MemPrioritizedReplay(capacity=8)
    records = gym.spaces.Dict(states=gym.spaces.Dict(x=gym.spaces.Box(0, 1, (2,))))
    memory.create_variables({"records": records})
    memory.insert_records(memory.record_space_flat.sample(size=3))
    assert memory.size == 3
    assert issubclass(rl.RayMemoryActor, rl.RayActor)
    assert rl.RayActor().get_host() == platform.node()


def test_reallys_names(rl_on):
    model = manager_toys.Table
    with (
        rl_on("miniray") as api,
        rl.SampleManager(model, "CartPole-v1", 1, 5, num_steps=5) as manager,
    ):
        manager.set_epsilon(0.5)
        assert (manager.runner_steps, manager.kwargs["epsilon"]) == (5, 0.5)
        assert manager.env_instance.action_space.n == 2
        assert len(manager.get_data_no_ray(7)["state"]) == len(manager.data["reward"]) == 10
        manager.reset_data()
        assert manager.data["state"] == []
        box = rl.RunnerBox.remote(rl.Agent, model, "CartPole-v1", 3, temperature=2)
        assert api.get(box.run_n_steps.remote(2))[1] == 3
        options = api.get(box.get_agent_kwargs.remote())
    agent = rl.Agent(model, **options)
    assert agent.temperature == 2
    np.testing.assert_equal(agent.get_weights(), options["weights"])
