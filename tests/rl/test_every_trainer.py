"""What a user may bring works with each algorithm."""

import numpy as np
import pytest
from gymnasium import spaces

import rl
from tests.rl.modules import Normalised
from tests.rl.sights import CONTINUOUS, DISCRETE, SPACES, Tally
from tests.rl.trainers import ANY_TRAINER, TRAINERS, make, train_until_it_has_learned

pytestmark = pytest.mark.usefixtures("on_miniray")


def cases():
    """A worker takes seconds to import torch, so CI gives each remote trainer only one case."""
    in_ci = {"A3CTrainer": "custom_model", "ApexTrainer": "dict", "ApexDDPGTrainer": "image"}
    in_ci |= {"ImpalaTrainer": "tuple", "TD3Trainer": "dict", "APPOTrainer": "image"}
    for name in TRAINERS:
        for case in ("dict", "tuple", "image", "channels_first", "custom_model"):
            marks = [] if in_ci.get(name, case) == case else [pytest.mark.slow]
            yield pytest.param(name, case, marks=marks)


@pytest.mark.parametrize(("name", "case"), list(cases()))
def test_every_weight_learns_and_the_trainer_acts(name, case):
    space = SPACES.get(case, SPACES["box"])
    model = {"custom_model": Normalised} if case == "custom_model" else {}
    with make(name, space, model=model) as trainer:
        before = trainer.get_weights()["default_policy"]
        train_until_it_has_learned(trainer)
        after = trainer.get_weights()["default_policy"]
        for explore in (True, False):
            assert TRAINERS[name][0].contains(trainer.compute_action(space.sample(), explore))

    unchanged = {key for key in before if np.array_equal(before[key], after[key])}
    # Batch norm takes out the mean, so the bias before it has no gradient but rounding errors.
    unchanged -= {key for key in before if key.endswith("linear.bias")}
    assert unchanged == {key for key in before if key.endswith("gain:buffer")}
    assert any(".image0." in key for key in before) == (case not in ("tuple", "custom_model"))
    assert any("running_mean" in key for key in before) == (case == "custom_model")


@ANY_TRAINER
@pytest.mark.filterwarnings("ignore:the batch has no column 'advantages'")
def test_a_users_policy_is_trained(name):
    with make(name, SPACES["dict"], policy=Tally) as trainer:
        train_until_it_has_learned(trainer)
        assert trainer.get_weights()["default_policy"] > 0
        assert TRAINERS[name][0].contains(trainer.compute_action(SPACES["dict"].sample()))


@ANY_TRAINER
def test_an_action_space_that_it_cannot_handle_is_refused(name):
    refused = [spaces.MultiDiscrete([2, 2]), spaces.Tuple([DISCRETE]), spaces.Box(0, 3, (1,), int)]
    if name in ("A2CTrainer", "A3CTrainer", "PPOTrainer", "ImpalaTrainer", "APPOTrainer"):
        refused = [spaces.Text(3), spaces.Sequence(DISCRETE)]
    elif "DDPG" in name or name in ("SACTrainer", "TD3Trainer"):
        refused += [DISCRETE, spaces.Box(-np.inf, np.inf, (1,))]
    elif name in ("DQNTrainer", "ApexTrainer"):
        refused += [CONTINUOUS]
    for space in refused:
        with pytest.raises(rl.ConfigError, match="action space") as error:
            make(name, SPACES["box"], space)
        assert str(space) in str(error.value)


@ANY_TRAINER
def test_an_observation_that_is_not_finite_stops_the_run(name):
    def spoil(env):
        env.sights = [np.full(3, np.nan)] * 2

    with make(name, SPACES["box"], policy=Tally) as trainer:
        trainer.workers.foreach_worker(lambda worker: worker.foreach_env(spoil))
        where = f"worker {trainer.config['num_workers']}, env 0 .* observation that is not finite"
        with pytest.raises(FloatingPointError, match=where):
            while True:
                trainer.train()
