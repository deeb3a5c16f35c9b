"""Observation normalisation, in one worker and across several."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import rl
from rl import observations
from rl.rollout.filters import MeanStdFilter
from tests.rl import toys
from tests.rl.sights import SPACES
from tests.rl.trainers import MOST_IN_CI, make, train_until_it_has_learned

FILTERED = {"observation_filter": "MeanStdFilter"}


def states(trainer):
    return trainer.workers.foreach_worker(lambda worker: worker.get_filters()["default_policy"])


def test_pooled_statistics_are_those_of_all_the_rows():
    rows = np.random.default_rng(0).normal([1e6, 0], [1, 1e-3], (90, 2))
    pool, first, second = (MeanStdFilter(spaces.Box(-np.inf, np.inf, (2,))) for _ in range(3))
    first(rows[:1], update=True), first(rows[1:30], update=True), second(rows[30:70], update=True)
    pool.add_news(first.take_news()), pool.add_news(second.take_news())
    first(rows[70:], update=True)  # as a worker does that samples while the others are asked
    first.catch_up(pool.get_state())
    pool.add_news(first.take_news()), pool.add_news(second.take_news())
    for each in (pool, first):
        assert each.count == 90
        np.testing.assert_allclose(each(rows), (rows - rows.mean(0)) / rows.std(0), atol=1e-5)
    assert pool(np.array([[0, 1.0]])).tolist() == [[-10, 10]]


def test_each_box_is_normalised_and_categories_and_pixels_are_kept():
    pixels, counts = spaces.Box(0, 255, (4, 4), np.uint8), spaces.Box(0, 99, (2,), int)
    space = spaces.Dict(
        z=spaces.Tuple([counts, spaces.Discrete(5)]), a=pixels, b=spaces.Box(3, 9, ())
    )
    space.seed(0)
    rows = observations.as_column(space, [space.sample() for _ in range(20)])
    filtered = MeanStdFilter(space)(rows, update=True)
    for part in (filtered["z"]["0"], filtered["b"]):
        np.testing.assert_allclose(part.mean(0), 0, atol=1e-6)
        np.testing.assert_allclose(part.std(0), 1, atol=1e-6)
    assert (filtered["a"] == rows["a"]).all() and (filtered["z"]["1"] == rows["z"]["1"]).all()


def test_a_batch_holds_what_the_policy_saw():
    class Echo(toys.Constant):
        def compute_actions(self, obs_batch, state_batches):
            return obs_batch, [], {}

    worker = rl.RolloutWorker(toys.Counter, Echo, batch_steps=500, policy_config=FILTERED)
    batch = worker.sample()
    goes_on = ~batch["dones"][:-1]
    assert (batch["actions"] == batch["obs"]).all()
    assert (batch["new_obs"][:-1][goes_on] == batch["obs"][1:][goes_on]).all()
    np.testing.assert_allclose(batch["obs"][-5:, 0], (np.arange(5) - 2) / 2**0.5, atol=0.02)
    np.testing.assert_allclose(batch["new_obs"][batch["dones"]], 3 / 2**0.5, atol=1e-6)


def test_replayed_rows_are_scaled_by_the_latest_statistics():
    config = {"seed": 0, "n_step": 1}
    worker = rl.RolloutWorker(toys.Counter, rl.DDPGPolicy, policy_config={**config, **FILTERED})
    old = worker.sample()
    assert old["obs"][:5, 0].tolist() == [0, 1, 2, 3, 4]
    worker.env.length = 50
    worker.sample()
    scaled = old.copy()
    for name in ("obs", "new_obs"):
        scaled[name] = worker.filters["default_policy"](old[name])
    unfiltered = rl.RolloutWorker(toys.Counter, rl.DDPGPolicy, policy_config=config).get_policy()
    errors = worker.get_policy().compute_td_error(old)
    assert (errors == unfiltered.compute_td_error(scaled)).all()
    assert (errors != unfiltered.compute_td_error(old)).any()


def test_an_infinity_is_reported_and_spoils_nothing():
    worker = rl.RolloutWorker(toys.Counter, toys.Constant, batch_steps=3, policy_config=FILTERED)
    worker.sample()
    worker.env.obs[0] = np.inf
    with pytest.raises(FloatingPointError, match="observation that is not finite"):
        worker.sample()
    assert worker.filters["default_policy"].mean.tolist() == [1.5]


def test_a_filter_with_nothing_to_do_says_so():
    with pytest.warns(UserWarning, match="changes nothing"):
        rl.RolloutWorker(toys.Identity, toys.Constant, policy_config=FILTERED)


def test_a_task_that_is_far_from_the_origin_is_solved():
    def far_off(config):
        space = spaces.Box(-np.inf, np.inf, (2, 1), np.float64)
        return gym.wrappers.TransformObservation(toys.BoxIdentity(), lambda x: x + 1e4, space)

    returns = {}
    for name in ("NoFilter", "MeanStdFilter"):
        config = {"num_workers": 0, "seed": 0, "gamma": 0.1, "observation_filter": name}
        with rl.PPOTrainer(config, far_off) as trainer:
            for _ in range(6):
                trainer.train()
            returns[name] = toys.greedy_return(trainer, far_off({}))
    assert returns["NoFilter"] < 6 < 8 < returns["MeanStdFilter"]


@pytest.mark.timeout(120)
def test_workers_keep_in_step_with_the_same_bits_on_both_runtimes(both_runtimes, rl_on):
    outcomes = []
    for name in both_runtimes:
        with rl_on(name):
            config = {**FILTERED, "seed": 0, "lr_schedule": [[0, 1e-2], [2000, 0]]}
            with rl.PPOTrainer(config, "CartPole-v1") as trainer:
                steps = [trainer.train()["timesteps_total"] for _ in range(3)][-1]
                local, *remote = states(trainer)
                np.testing.assert_equal(remote, [local] * 2)
                assert local["count"] == steps
                outcomes.append((local, trainer.get_weights()))
    np.testing.assert_equal(*outcomes)


def test_it_reaches_new_and_replacement_workers(on_miniray):
    settings = {**FILTERED, "num_workers": 1, "ignore_worker_failures": True}
    with make("PPOTrainer", SPACES["box"], **settings) as trainer:
        steps = trainer.train()["timesteps_total"]
        trainer.workers.add_workers(1)
        rl.runtime.current().kill(trainer.workers.remote_workers()[0])
        with pytest.warns(Warning, match="worker 1"):
            local, *remote = states(trainer)
        np.testing.assert_equal(remote, [local] * 2)
        assert local["count"] == steps


@MOST_IN_CI
def test_every_trainer_pools_the_filters_of_a_tuple(name, on_miniray):
    with make(name, SPACES["tuple"], **FILTERED) as trainer:
        train_until_it_has_learned(trainer)
        pooled, sampled = states(trainer)[0]["count"], trainer.optimizer.num_steps_sampled
        # Asynchronous workers are ahead of the count by the calls in flight.
        assert pooled >= sampled if name.startswith(("Apex", "Impala")) else pooled == sampled
