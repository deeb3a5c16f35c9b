"""What the release stored opens whole, and its agents act as they did."""

import json
import shutil

import numpy as np
import pytest

import rl
from rl import checkpoints, naming
from rl.algorithms.registry import trainer_class
from rl.cli import main
from rl.experiment.results import read_results
from rl.experiment.spec import read_experiment
from tests.release import contents, surface
from tests.release.contents import STORED
from tests.support.marks import slow

TRAINERS = STORED / "trainers"
NAMES = sorted(path.name for path in TRAINERS.iterdir())
WITH_ACTORS = {"a3c", "apex-ddpg", "apex-memory", "ppo-filter"}
BY_COMMAND = [name for name in NAMES if not name.startswith("built-")]


def quick_only(quick, names=NAMES):
    return [name if name in quick else slow(name) for name in names]


@pytest.fixture(scope="module", autouse=True)
def user_code():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(STORED)
        patch.setenv("RL_RUNTIME", "miniray")
        yield
        rl.shutdown()


def expected(folder):
    """The observations, their greedy actions, and all else that must come back."""
    with np.load(folder / "expected.npz") as file:
        arrays = dict(file)
    return arrays.pop("observations"), arrays.pop("actions"), arrays


def stored_config(name):
    return json.loads((TRAINERS / name / "expected_config.json").read_text())


def assert_holds(found, arrays):
    """State may gain entries, but a network may not gain weights."""
    assert {key for key in found if key.startswith("weights/")} <= arrays.keys() <= found.keys()
    for key, array in arrays.items():
        np.testing.assert_array_equal(found[key], array, err_msg=key, strict=True)


def assert_is_as_stored(trainer, name):
    observations, actions, arrays = expected(TRAINERS / name)
    assert_holds(contents.of_trainer(trainer, name.endswith("-memory")), arrays)
    found = contents.greedy_actions(trainer, observations)
    assert (found.dtype, found.shape) == (actions.dtype, actions.shape)
    np.testing.assert_allclose(found, actions, rtol=1e-4, atol=1e-5)


def assert_has_settings(config, name):
    found = surface.flat(json.loads(json.dumps(config, default=naming.name_of)))
    for key, value in surface.flat(stored_config(name)).items():
        assert value == {} or found[key] == value, key


def class_of(name):
    algorithm = checkpoints.describe(TRAINERS / name).algorithm
    if name in BY_COMMAND:
        return trainer_class(algorithm)
    return naming.load(f"release_user:{algorithm}")


def test_every_algorithm_of_the_release_has_a_run():
    released = {line.split()[1] for line in surface.read(surface.SETTINGS) if "algorithm " in line}
    assert {checkpoints.describe(TRAINERS / name).algorithm for name in BY_COMMAND} == released


@pytest.mark.parametrize("name", NAMES)
def test_load_trainer_gives_the_stored_agent_whatever_the_defaults(name, monkeypatch):
    defaults = class_of(name).default_config
    activation = {"tanh": "relu", "relu": "tanh"}[defaults["model"]["fcnet_activation"]]
    monkeypatch.setitem(defaults["model"], "fcnet_activation", activation)
    for key in defaults.keys() & {"clip_actions", "dueling", "prioritized_replay"}:
        monkeypatch.setitem(defaults, key, not defaults[key])
    with rl.load_trainer(TRAINERS / name, trust_code=True) as trainer:
        assert_has_settings(trainer.config, name)
        assert_is_as_stored(trainer, name)


@pytest.mark.parametrize("name", quick_only(set(NAMES) - WITH_ACTORS))
def test_restore_gives_the_stored_agent(name):
    with class_of(name)({**stored_config(name), "seed": 1}) as trainer:
        trainer.restore(TRAINERS / name / "checkpoint_2" / "checkpoint-2")
        assert_is_as_stored(trainer, name)


@pytest.mark.parametrize("name", quick_only({"a2c-image", "built-variant", "ddpg-dict-memory"}))
def test_a_stored_agent_trains_on(name):
    with rl.load_trainer(TRAINERS / name, trust_code=True) as trainer:
        steps = trainer.optimizer.num_steps_sampled
        result = trainer.train()
    assert result["training_iteration"] == 3
    assert result["timesteps_total"] == steps + result["timesteps_this_iter"] > steps


@pytest.mark.parametrize(
    ("side", "filters"),
    [
        (12, [[16, 3, 2]]),
        (13, [[16, 3, 2], [32, 3, 2]]),
        (63, [[16, 3, 2], [32, 3, 2], [32, 3, 2], [32, 3, 2]]),
        (64, [[16, 7, 4], [32, 3, 2], [32, 3, 2]]),
    ],
)
def test_a_stored_conv_filters_of_none_means_the_same_layers(side, filters):
    """For images whose checkpoints would be too large to keep here."""
    config = {**stored_config("a2c-image"), "env_config": {"shape": [side, side, 1]}}
    spelt_out = {**config, "model": {**config["model"], "conv_filters": filters}}
    with rl.A2CTrainer(config) as stored, rl.A2CTrainer(spelt_out) as known:
        stored.set_weights(known.get_weights())
        picture = contents.observation_space(known).sample()
        actions = [each.compute_action(picture, explore=False) for each in (stored, known)]
    np.testing.assert_array_equal(*actions)


@pytest.mark.parametrize("name", BY_COMMAND)
def test_the_config_and_the_results_are_read_whole(name):
    folder = TRAINERS / name
    experiment = read_experiment(folder / "config.json")
    assert experiment.algorithm == checkpoints.describe(folder).algorithm
    assert experiment.stop["training_iteration"] == 2
    assert experiment.checkpoint.get("replay", False) == name.endswith("-memory")
    assert_has_settings(experiment.config, name)
    lines = (folder / "results.jsonl").read_text().splitlines()
    assert read_results(folder / "results.jsonl") == [json.loads(line) for line in lines] != []


@pytest.mark.parametrize("name", quick_only({"dqn-memory", "ppo-custom-model", "built-hooked"}))
def test_a_stored_run_resumes(name, tmp_path):
    folder = shutil.copytree(TRAINERS / name, tmp_path / name)
    results = folder / "results.jsonl"
    before = read_results(results) if name in BY_COMMAND else []
    assert main(["train", "--resume", str(folder), "--iterations", "3", "--trust-code"]) == 0
    *kept, new = read_results(results)
    assert kept == before
    assert new["training_iteration"] == checkpoints.describe(folder).iteration == 3
    for old in before[:1]:
        assert old.keys() <= new.keys()
        assert new["episodes_total"] >= before[-1]["episodes_total"]
    assert_has_settings(checkpoints.describe(folder).config, name)


@pytest.mark.parametrize("name", quick_only({"apex-ddpg"}))
def test_a_stored_run_is_evaluated(name, capsys):
    command = ["evaluate", str(TRAINERS / name), "--episodes", "1", "--json", "--trust-code"]
    assert main(command) == 0
    assert json.loads(capsys.readouterr().out)["training_iteration"] == 2


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_a_stored_run_is_exported(name, tmp_path):
    out = tmp_path / "agent.pt2"
    assert main(["export", str(TRAINERS / name), "--out", str(out), "--trust-code"]) == 0
    assert out.stat().st_size


@pytest.mark.slow
def test_stored_results_are_plotted(tmp_path):
    folders = [str(TRAINERS / name) for name in BY_COMMAND]
    assert main(["plot", *folders, "--out", str(tmp_path / "curves.png")]) == 0
    assert (tmp_path / "curves.png").stat().st_size


def test_a_config_file_means_what_it_did():
    written = read_experiment(STORED / "experiment.yaml")
    understood = read_experiment(TRAINERS / "ppo-filter" / "config.json")
    assert understood.overridden_by(written) == understood
    assert (written.stop, written.checkpoint) == (understood.stop, understood.checkpoint)


def test_every_path_that_a_checkpoint_may_name_imports():
    names = json.loads((STORED / "code_names.json").read_text())
    for export, name in names.items():
        assert naming.load(name) is getattr(rl, export), name
    assert checkpoints.describe(TRAINERS / "built-plain").code == [names["A2CPolicy"]]


@pytest.mark.parametrize("file", ["", "model_10.safetensors"], ids=["folder", "file"])
@pytest.mark.parametrize("name", ["Brain", "NestedBrain"])
def test_the_sample_manager_loads_a_stored_model(name, file):
    folder, model = STORED / "models" / name, naming.load(f"release_user:{name}")
    observations, actions, weights = expected(folder)
    with rl.SampleManager(model, "CartPole-v1", 1, 1, use_ray=False, seed=1) as manager:
        assert_holds(
            contents.leaves(manager.load_model(folder / file).get_weights(), "weights"), weights
        )
        np.testing.assert_array_equal(manager.get_agent(test=True).act(observations), actions)
