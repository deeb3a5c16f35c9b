import sys

import pytest

import rl
from tests.rl.toys import flat


def weights_after_three_iterations(env, seed):
    with rl.PPOTrainer({"num_workers": 2, "seed": seed}, env) as trainer:
        initial = flat(trainer.get_weights())
        for _ in range(3):
            trainer.train()
        assert (flat(trainer.get_weights()) != initial).any()
        handles = trainer.workers.remote_workers()
        return flat(trainer.get_weights()).tobytes(), type(handles[0]).__module__.split(".")[0]


@pytest.mark.parametrize(
    "env", ["CartPole-v1", pytest.param("Pendulum-v1", marks=pytest.mark.slow)]
)
def test_ppo_gives_the_same_bits_on_both_runtimes(env, both_runtimes):
    weights = {}
    for name in both_runtimes:
        rl.init(name, num_cpus=2, include_dashboard=False)
        try:
            weights[name], ran_on = weights_after_three_iterations(env, seed=0)
            assert ran_on == name
            if name == "miniray":
                other_seed, _ = weights_after_three_iterations(env, seed=1)
        finally:
            rl.shutdown()
        assert not sys.modules[name].is_initialized()
    assert weights["miniray"] == weights["ray"] != other_seed
