"""A NaN or an infinity stops the run, and the error says where it arose."""

import numpy as np
import pytest
from gymnasium import spaces

import rl
from tests.rl.sights import Sights, Tally
from tests.rl.toys import Constant, Counter, flat

pytestmark = pytest.mark.filterwarnings("ignore:invalid value:RuntimeWarning")


class Spoilt(Counter):
    """The second env of a worker goes wrong at step 3, and refuses a NaN action after that."""

    def step(self, action):
        if np.isnan(action).any():
            raise ValueError("bad action")
        obs, reward, *rest = super().step(action)
        if self.config.vector_index == 1 and obs[0] == 4:
            obs, reward = self.config.get("obs", obs), self.config.get("bad_reward", reward)
        return obs, reward, *rest


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize(("key", "what"), [("obs", "an observation"), ("bad_reward", "a reward")])
def test_the_worker_env_and_step_are_named(key, what, value):
    worker = rl.RolloutWorker(
        Spoilt,
        rl.PPOPolicy,
        num_envs=2,
        worker_index=7,
        env_config={key: value},
        policy_config={"clip_rewards": True},
    )
    message = rf"worker 7, env 1 .*Spoilt.* step 3 .* gave {what} that is not finite: \[?{value}"
    with pytest.raises(FloatingPointError, match=message):
        worker.sample()


def test_the_part_of_an_observation_from_reset_is_named():
    space = spaces.Dict(arm=spaces.Dict(angle=spaces.Box(0, 1), load=spaces.Box(0, 1)))
    worker = rl.RolloutWorker(Sights, Tally, env_config={"observations": space})
    for sight in worker.env.sights:
        sight["arm"]["load"][0] = np.nan
    with pytest.raises(FloatingPointError, match=r"reset\(\) gave .* part 'arm\.load'"):
        worker.sample()


def test_a_policy_is_blamed_for_its_own_action():
    worker = rl.RolloutWorker(Spoilt, Constant, policy_config={"weight": np.nan})
    with pytest.raises(FloatingPointError, match="step 0 of an episode the policy gave an action"):
        worker.sample()


def test_a_loss_stops_the_run_though_its_gradient_is_finite():
    class Diverging(rl.PPOPolicy):
        def loss(self, weights, batch):
            total, stats = super().loss(weights, batch)
            return total + np.inf, stats

    with rl.PPOTrainer.with_updates(default_policy=Diverging)({"num_workers": 0}, Counter) as t:
        before = flat(t.get_weights())
        with pytest.raises(FloatingPointError, match="loss of Diverging is not finite at update 1"):
            t.train()
        assert np.array_equal(flat(t.get_weights()), before)


def test_a_loss_names_the_columns_that_spoilt_it():
    worker = rl.RolloutWorker(Counter, rl.PPOPolicy, worker_index=2)
    batch = worker.sample()
    batch["advantages"][5] = np.nan
    with pytest.raises(FloatingPointError, match=r"in worker 2 .* infinity in advantages$"):
        worker.compute_gradients(batch)


def test_the_loss_that_a_users_policy_reports_stops_the_run():
    class Lost(Tally):
        def compute_gradients(self, batch):
            return 1, {"learner_stats": {"explained_variance": np.nan, "td_loss": np.nan}}

    trainer = rl.build_trainer("Lost", Lost)({"num_workers": 0}, "CartPole-v1")
    with trainer, pytest.raises(FloatingPointError, match="td_loss"):
        trainer.train()
