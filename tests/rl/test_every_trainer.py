"""What a user may bring works with each algorithm."""

import numpy as np
import pytest
from gymnasium import spaces

import rl
from tests.rl.modules import Normalised
from tests.rl.sights import CONTINUOUS, DISCRETE, SPACES, Sights, Tally

SMALL = {"seed": 0, "sample_batch_size": 8, "train_batch_size": 16, "min_iter_time_s": 0}
LOCAL, REMOTE = {"num_workers": 0}, {"num_workers": 1}
REPLAY = {"learning_starts": 16, "buffer_size": 256, "timesteps_per_iteration": 32}
NARROW = {"actor_hiddens": [16], "critic_hiddens": [16]}
TRAINERS = {
    "PPOTrainer": (DISCRETE, LOCAL),
    "A2CTrainer": (CONTINUOUS, {**LOCAL, "timesteps_per_iteration": 32}),
    "A3CTrainer": (DISCRETE, {**REMOTE, "optimizer": {"grads_per_step": 2}}),
    "DQNTrainer": (DISCRETE, {**LOCAL, **REPLAY}),
    "ApexTrainer": (DISCRETE, {**REMOTE, **REPLAY}),
    "DDPGTrainer": (CONTINUOUS, {**LOCAL, **REPLAY}),
    "ApexDDPGTrainer": (CONTINUOUS, {**REMOTE, **REPLAY}),
    "SACTrainer": (CONTINUOUS, {**LOCAL, **REPLAY, **NARROW}),
    "TD3Trainer": (CONTINUOUS, {**LOCAL, **REPLAY, **NARROW}),
    "ImpalaTrainer": (DISCRETE, {**REMOTE, "timesteps_per_iteration": 32}),
    "APPOTrainer": (CONTINUOUS, {**LOCAL, "timesteps_per_iteration": 32}),
}
ANY_TRAINER = pytest.mark.parametrize("name", TRAINERS)
# Where Ape-X and DDPG are both tried, CI can do without the two together.
MOST_IN_CI = pytest.mark.parametrize(
    "name",
    [pytest.param(n, marks=pytest.mark.slow if n == "ApexDDPGTrainer" else ()) for n in TRAINERS],
)


@pytest.fixture(scope="module", autouse=True)
def runtime():
    rl.init("miniray")
    yield
    rl.shutdown()


def make(name, observations, actions=None, policy=None, **settings):
    usual_actions, config = TRAINERS[name]
    cls = getattr(rl, name)
    if policy:
        cls = cls.with_updates(default_policy=policy)
    env_config = {"observations": observations, "actions": actions or usual_actions}
    return cls({**SMALL, **config, **settings, "env_config": env_config}, env=Sights)


def train_until_it_has_learned(trainer):
    while not trainer.train()["info"]["num_steps_trained"]:
        pass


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
