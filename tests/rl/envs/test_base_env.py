"""Envs that report when they are ready."""

import pytest

import rl
from tests.rl.envs.toys import LOCAL, Opposites


class Queued(rl.BaseEnv):
    """Episodes of three steps that pay 1 each. One env reports at a time, and only once."""

    observation_space, action_space = Opposites.observation_space, Opposites.action_space

    def __init__(self, count=1, keeps_ids=True):
        self.keeps_ids, self.steps, self.ready, self.polls = keeps_ids, {}, [], 0
        for key in range(count):
            self.open(key)

    def open(self, key):
        self.steps[key] = 0
        self.ready.append(key)

    def poll(self):
        self.polls += 1
        assert self.ready and self.polls < 500, "this would never end"
        key = self.ready.pop(0)
        steps = self.steps[key]
        if steps == 3:
            self.open(key if self.keeps_ids else len(self.steps))
        values = {"a": 0}, {"a": 1 if steps else None}, {"__all__": steps == 3}, {}
        return *({key: value} for value in values), {}

    def send_actions(self, actions):
        for key in actions:
            assert key not in self.ready
            self.steps[key] += 1
            self.ready.append(key)


@pytest.mark.parametrize("last", [{0: 0, 1: 0}, {0: 0}, {}])
def test_a_converted_game_that_is_cut_off_is_not_terminated(last):
    class Cut(Opposites):
        def step(self, actions):
            return last, {}, {"__all__": False}, {"__all__": True}, {}

    config = {**LOCAL, "sample_batch_size": 1}
    with rl.PPOTrainer(config, lambda: rl.BaseEnv.to_base_env(Cut())) as trainer:
        batch = trainer.workers.local_worker().sample()
    assert batch["truncateds"].all() and not batch["terminateds"].any()

    env = rl.BaseEnv.to_base_env(Cut())
    env.poll()
    env.send_actions({0: {0: 0, 1: 0}})
    assert env.poll()[3] == {0: {agent: {"TimeLimit.truncated": True} for agent in last}}


def test_evaluation_ends_when_each_episode_has_an_env_id_of_its_own():
    with rl.PPOTrainer(LOCAL, lambda: Queued(2, keeps_ids=False)) as trainer:
        assert trainer.evaluate(5)["episode_reward_mean"] == 3


class Resettable(Queued):
    def try_reset(self, env_id):
        self.ready = [key for key in self.ready if key != env_id]
        self.steps[env_id] = 0
        return {"a": 0}

    def poll(self):
        result = super().poll()
        [(key, dones)] = result[2].items()
        if dones["__all__"]:
            self.ready.remove(key)
        return result


@pytest.mark.parametrize("make", [Queued, Resettable, lambda: Resettable(3)])
def test_a_later_evaluation_or_a_restore_begins_whole_episodes(make, tmp_path):
    with rl.PPOTrainer(
        {**LOCAL, "sample_batch_size": 9, "num_envs_per_worker": 1}, make
    ) as trainer:
        for episodes in (1, 4, 2):
            figures = trainer.evaluate(episodes)
            assert figures["episode_reward_min"] == figures["episode_len_mean"] == 3
        worker = trainer.workers.local_worker()
        worker.sample()
        trainer.restore(trainer.save(tmp_path))
        worker.sample()
        assert {episode[:2] for episode in worker.get_metrics()} == {(3, 3)}


def test_a_horizon_needs_try_reset():
    with pytest.raises(rl.ConfigError, match=r"Queued, which has no try_reset"):
        rl.PPOTrainer({**LOCAL, "horizon": 2}, Queued)
    with pytest.raises(rl.ConfigError, match=r"Queued, which has no try_reset"):
        rl.RolloutWorker(Queued, rl.PPOPolicy, episode_horizon=2)
