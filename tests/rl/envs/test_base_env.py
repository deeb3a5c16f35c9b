"""Envs that report when they are ready."""

import pytest

import rl
from tests.rl.envs.toys import LOCAL, Opposites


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
