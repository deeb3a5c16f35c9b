"""Experiment files in the layout of RLlib 0.7."""

import json

import pytest

from rl import ConfigError
from rl.algorithms.registry import ALGORITHMS, trainer_class
from rl.cli import main
from rl.experiment import _rllib_keys as keys
from rl.experiment.spec import Experiment, read_experiments

CARTPOLE = {"env": "CartPole-v1"}


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "a.yaml").write_text(text)
        return read_experiments(tmp_path / "a.yaml")

    return read


def one(config, run="PPO", env="CartPole-v1"):
    return f"a: {{run: {run}, env: {env}, config: {{{config}}}}}"


def test_a_named_experiment_trains_as_it_is(tmp_path):
    (tmp_path / "a.yaml").write_text(
        "balance:\n"
        "    run: PPO\n"
        "    env: CartPole-v1\n"
        "    checkpoint_at_end: True\n"
        "    stop:\n"
        "        training_iteration: 2\n"
        "    config:\n"
        "        num_workers: 0\n"
        "        num_gpus: 0\n"
        "        num_sgd_iter: 1\n"
        "        lr: .0003\n"
        "        vf_share_layers: True\n"
        "        model:\n"
    )
    run = tmp_path / "run"
    assert main(["train", "--config", str(tmp_path / "a.yaml"), "--out", str(run)]) == 0
    assert len((run / "results.jsonl").read_text().splitlines()) == 2
    config = json.loads((run / "config.json").read_text())["config"]
    assert (config["lr"], config["model"]["vf_share_layers"]) == (0.0003, True)


def test_tunes_keys_become_ours(read):
    experiments = read(
        "first: &first\n"
        "  run: ape-x\n"
        "  env: {grid_search: [CartPole-v1, Acrobot-v1]}\n"
        "  num_samples: 3\n"
        "  checkpoint_freq: 5\n"
        "  keep_checkpoints_num: 1\n"
        "  checkpoint_score_attr: min-episode_len_mean\n"
        "  resources_per_trial: {cpu: 1, extra_cpu: 2, gpu: 0}\n"
        "  stop: {time_total_s: 60}\n"
        "second: {<<: *first, run: DQN}\n"
    )
    rest = (
        {"env": {"grid_search": ["CartPole-v1", "Acrobot-v1"]}},
        {"time_total_s": 60},
        {"every": 5, "keep": 1},
        {"metric": "episode_len_mean", "mode": "min"},
        {"num_samples": 3, "cpus_per_trial": 3},
    )
    assert experiments == {"first": Experiment("APEX", *rest), "second": Experiment("DQN", *rest)}


def test_an_experiment_needs_no_name(read):
    assert read("run: A2C\nenv: CartPole-v1") == {"": Experiment("A2C", CARTPOLE)}


@pytest.mark.parametrize(
    ("run", "theirs", "ours"),
    [
        ("DQN", "num_atoms: 1, noisy: false, monitor: false, memory: 0", {}),
        (
            "PPO",
            "vf_share_layers: {grid_search: [true, false]}",
            {"model": {"vf_share_layers": {"grid_search": [True, False]}}},
        ),
        (
            "A3C",
            "observation_filter: ConcurrentMeanStdFilter",
            {"observation_filter": "MeanStdFilter"},
        ),
        (
            "A2C",
            "model: {conv_filters: [[8, [4, 4], 2], [16, [5, 5], 1]]}",
            {"model": {"conv_filters": [[8, [4, 4], 2], [16, [5, 5], 1, 0]]}},
        ),
        (
            "DDPG",
            "noise_scale: 0.5, evaluation_config: {exploration_final_eps: 0}",
            {"exploration_ou_noise_scale": 0.5, "evaluation_config": {}},
        ),
        (
            "SAC",
            "Q_model: {hidden_activation: relu, hidden_layer_sizes: [8]}, target_entropy: null, "
            "optimization: {entropy_learning_rate: 0.1}",
            {"critic_hiddens": [8], "target_entropy": "auto", "alpha_lr": 0.1},
        ),
    ],
)
@pytest.mark.filterwarnings("error")
def test_settings_that_mean_the_same_are_translated_without_a_word(run, theirs, ours, read):
    assert read(one(theirs, run))["a"].config == CARTPOLE | ours


def test_one_warning_names_what_is_done_otherwise(read):
    theirs = "num_gpus: 1, use_pytorch: false, eager: true, model: {dim: 42}"
    with pytest.warns(UserWarning, match="in this RLlib file") as caught:
        config = read(one(theirs, env="Pendulum-v0"))["a"].config
    assert config == {"env": "Pendulum-v1", "device": "auto", "model": {}}
    assert [str(warning.message).split("; ") for warning in caught] == [
        [
            "in this RLlib file, num_gpus takes a GPU only if there is one",
            "the env Pendulum-v0 is retired, so Pendulum-v1 is used",
            "eager, use_pytorch have no effect (the framework is always torch)",
            "dim has no effect (the file names no Atari game)",
        ]
    ]


def test_an_atari_games_preprocessing_moves_to_wrappers(read):
    theirs = "clip_rewards: false, model: {dim: 42}"
    assert read(one(theirs, env="PongNoFrameskip-v4"))["a"].config["env_wrappers"] == [
        {"AtariPreprocessing": {"screen_size": 42}},
        {"FrameStackObservation": {"stack_size": 4}},
    ]


def test_all_keys_that_cannot_be_honoured_are_named_at_once(read):
    with pytest.raises(ConfigError) as caught:
        read(
            "a:\n"
            "  run: DQN\n"
            "  upload_dir: bucket\n"
            "  repeat: 2\n"
            "  gamma: 0.9\n"
            "  stop: {env_runners/episode_return_mean: 1}\n"
            "  config:\n"
            "    num_atoms: {grid_search: [1, 51]}\n"
            "    num_gpus: 2\n"
            "    rollout_fragment_length: 4\n"
            "    env_config: {size: {eval: spec.config.num_workers}}\n"
            "    model: {conv_activation: elu, custom_model: registered, use_lsmt: true}\n"
            "b: {run: ES}\n"
        )
    for words in [
        "'a.upload_dir' (the run's folder is not uploaded)",
        "'a.repeat' (did you mean 'num_samples'?)",
        "'a.gamma' (did you mean 'gamma', under 'config'?)",
        "'a.stop.env_runners/episode_return_mean' (did you mean 'episode_reward_mean'?)",
        "'a.config.num_atoms' (there is no distributional DQN)",
        "'a.config.num_gpus' (for several GPUs",
        "'a.config.rollout_fragment_length' (did you mean 'sample_batch_size'?)",
        "'a.config.env_config.size' (an eval is not run",
        "'a.config.model.conv_activation'",
        "'a.config.model.custom_model' (write a torch module",
        "'a.config.model.use_lsmt' (did you mean 'model.use_lstm'?)",
        "'b.run' ('ES' is not one of",
    ]:
        assert words in str(caught.value)


@pytest.mark.parametrize(
    ("run", "theirs", "words"),
    [
        ("PPO", "use_kl_loss: false", "'config.use_kl_loss'; did you mean 'kl_coeff'"),
        ("DQN", "use_huber: false", "'config.use_huber'"),
        ("DQN", "noise_scale: 1", "'config.noise_scale'"),
        ("DDPG", "exploration_final_eps: 0.02", "the noise keeps its size"),
        ("PPO", "vf_share_layers: true, model: {vf_share_layers: false}", "contradicts"),
    ],
)
def test_a_key_that_would_change_this_algorithm_is_never_dropped(run, theirs, words, read):
    with pytest.raises(ConfigError, match=words):
        read(one(theirs, run))


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_no_key_that_an_algorithm_has_is_listed_as_absent(algorithm):
    defaults = trainer_class(algorithm).default_config
    absent = keys.COMMON | keys.BY_ALGORITHM[algorithm]
    assert absent.keys() & defaults.keys() == {"use_pytorch"}
    assert keys.MODEL.keys().isdisjoint(defaults["model"])
