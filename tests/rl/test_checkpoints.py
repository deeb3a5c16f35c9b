"""Saving and restoring: what is kept, and what a bad checkpoint or a bad disk leaves."""

import errno
import json
import os
import pickle
import resource
import signal
import subprocess
import sys
from collections import Counter, OrderedDict, defaultdict, deque
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as st_numpy

import rl
from rl import checkpoints, naming
from rl.checkpoints import file, values
from rl.replay.buffer import ReplayBuffer
from rl.replay.resharding import reshard
from tests.rl import sights, toys

SAMPLE = Path(__file__).parent / "checkpoint_format_1"
SMALL = {"num_workers": 0, "seed": 1, "train_batch_size": 32, "sample_batch_size": 8}
REPLAY = {**SMALL, "learning_starts": 32, "timesteps_per_iteration": 96}


@pytest.fixture
def ppo(stopping):
    def make(env="CartPole-v1", **config):
        return stopping(rl.PPOTrainer({**SMALL, "num_sgd_iter": 1, **config}, env))

    return make


def snapshot(trainer):
    worker_state = trainer.workers.local_worker().get_state()
    return worker_state, trainer.optimizer.save(), trainer.iteration, dict(trainer.state)


def round_trip(value):
    encoder = values.Encoder()
    text = json.dumps(encoder.state(value, "value"), allow_nan=False)
    return values.decode(json.loads(text), encoder.arrays.__getitem__)


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.binary(),
        lambda inner: (
            st.lists(inner)
            | st.tuples(inner, inner)
            | st.dictionaries(st.sampled_from(["$", "value", "a.b", "", 0, (1, 2)]), inner)
        ),
        max_leaves=8,
    ),
    st_numpy.arrays(st_numpy.nested_dtypes(max_leaves=2), st_numpy.array_shapes(min_dims=0)),
)
def test_data_comes_back_as_it_was(value, array):
    back, array_back = round_trip([value, array])
    assert repr(back) == repr(value)
    assert (array_back.dtype, array_back.shape) == (array.dtype, array.shape)
    assert array_back.tobytes() == array.tobytes()


class Learner(toys.Constant):
    extra = None

    def get_state(self):
        return {"weight": self.weight, "extra": self.extra}

    def set_state(self, state):
        self.weight, self.extra = state["weight"], state["extra"]


LearnerTrainer = rl.build_trainer("Learner", Learner, {**SMALL, "weight": 0.0})


def test_a_users_states_are_kept_with_their_types(tmp_path, stopping):
    module = torch.nn.Linear(2, 2)
    adam = torch.optim.Adam(module.parameters())
    module(torch.ones(2)).sum().backward()
    adam.step()
    extra = {
        "torch": [module.state_dict(), adam.state_dict(), torch.ones(2, 3).T.bfloat16()],
        "empty": [torch.zeros(0, 2), np.zeros((0, 3)), b""],
        "numpy": [np.float32(0.1), np.array(3), np.eye(3)[::2].T, np.array([{}, 1], object)],
        "plain": [2**127 + 1, {1}, deque([1], 3), Counter("aa"), OrderedDict(a=1), -np.inf],
    }
    first = stopping(LearnerTrainer({"weight": 5.0}, toys.Counter))
    first.train()
    first.get_policy().extra = extra
    first.state = {"rng": np.random.default_rng(3), "seen": defaultdict(list, a=[1])}
    second = stopping(rl.load_trainer(first.save(tmp_path), trust_code=True))
    assert type(second).__name__ == "Learner"
    assert second.get_policy().weight == 6
    assert repr(second.get_policy().extra) == repr(extra)
    assert second.state["rng"].random() == first.state["rng"].random()
    assert repr(second.state["seen"]) == repr(first.state["seen"])
    assert second.train()["training_iteration"] == 2


def test_a_state_that_is_not_data_is_refused_by_its_place(ppo, tmp_path):
    trainer = ppo()
    trainer.state["stages"] = [1, object()]
    with pytest.raises(rl.CheckpointError, match=r"trainer\.state\.stages\.1, a object"):
        trainer.save(tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_restored_trainer_counts_on_and_saves_its_live_state(ppo, tmp_path):
    config = {"observation_filter": "MeanStdFilter", "lr_schedule": [[0, 1e-2], [640, 0]]}
    first, second = ppo(**config), ppo(**config, seed=2)
    last = [first.train() for _ in range(3)][-1]
    path = first.save(tmp_path)
    assert path == str(tmp_path / "checkpoint_3" / "checkpoint-3")
    for form in (path, Path(path).parent, tmp_path):
        second.restore(form)
        np.testing.assert_equal(second.get_policy().get_state(), first.get_policy().get_state())
    filters = [each.workers.local_worker().get_filters() for each in (first, second)]
    np.testing.assert_equal(*filters)
    assert second.collect_metrics()["episode_reward_mean"] == last["episode_reward_mean"]
    result = second.train()
    assert (result["training_iteration"], result["timesteps_total"]) == (4, 128)
    assert result["episodes_total"] == last["episodes_total"] + result["episodes_this_iter"]
    assert result["time_total_s"] > last["time_total_s"]
    assert result["info"]["learner"]["cur_lr"] == first.train()["info"]["learner"]["cur_lr"]
    first.restore(second.save(tmp_path))
    np.testing.assert_equal(first.get_policy().get_state(), second.get_policy().get_state())


def test_every_restore_goes_on_alike_whatever_the_seed_and_the_past(tmp_path, stopping):
    first, second = (stopping(rl.DDPGTrainer({**REPLAY, "seed": s}, "Pendulum-v1")) for s in (1, 2))
    first.train()
    path = first.save(tmp_path, replay=True)
    first.train()
    for trainer in (first, second):
        trainer.restore(path)
        trainer.train()
    np.testing.assert_equal(snapshot(first)[0]["policies"], snapshot(second)[0]["policies"])


def test_replay_is_saved_on_request(tmp_path, stopping):
    env_config = {"observations": sights.SPACES["dict"]}
    first, second = (
        stopping(rl.DQNTrainer({**REPLAY, "env_config": env_config}, sights.Sights))
        for _ in range(2)
    )
    first.train()
    second.restore(first.save(tmp_path))
    assert len(second.optimizer.replay_buffer) == 0
    second.restore(first.save(tmp_path, replay=True))
    np.testing.assert_equal(second.optimizer.save_replay(), first.optimizer.save_replay())
    assert len(second.optimizer.replay_buffer) == 96


@pytest.mark.parametrize(
    ("capacities", "kept"), [([20], 10), ([4, 4, 4], 10), ([3, 3], 6), ([1] * 12, 10)]
)
def test_resharding_keeps_the_newest_rows_with_their_priorities(capacities, kept):
    old = [ReplayBuffer(5, alpha=0.5) for _ in range(2)]
    for row in range(1, 15):
        old[row % 2].add({"row": [row]}, [row])
    states = reshard([buffer.get_state() for buffer in old], capacities, 1.0)
    filled = [state for state in states if state["added_count"]]
    rows = np.concatenate([state["columns"]["row"] for state in filled])
    assert sorted(rows) == list(range(15 - kept, 15))
    np.testing.assert_allclose(np.concatenate([state["leaves"] for state in filled]), rows)


def flip(content, at):
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]


class Bomb:
    def __reduce__(self):
        return pytest.fail, ("the checkpoint was unpickled",)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: b"", "truncated"),
        (lambda content: content[:100], "truncated"),
        (lambda content: content[:-1], "truncated"),
        (lambda content: content + b" ", "altered"),
        (lambda content: flip(content, len(content) // 2), "altered"),
        (lambda content: content.replace(b'"iteration": 1', b'"iteration": 7'), "altered"),
        (lambda content: content.replace(b'"F32"', b'"I32"'), "altered"),
        (lambda content: content.replace(b'version":"2"', b'version":"3"'), "version 3.*newer"),
        (lambda content: pickle.dumps(Bomb()), "not a checkpoint"),
        (lambda content: safetensors.numpy.save({"a": np.ones(1)}), "no format version"),
    ],
)
def test_a_damaged_checkpoint_changes_nothing(ppo, tmp_path, damage, message):
    trainer = ppo()
    earlier = trainer.save(tmp_path)
    trainer.train()
    path = Path(trainer.save(tmp_path))
    trainer.train()
    path.write_bytes(damage(path.read_bytes()))
    before = snapshot(trainer)
    with pytest.raises(rl.CheckpointError, match=f"checkpoint-1 .*{message}.*checkpoint_0"):
        trainer.restore(tmp_path)
    np.testing.assert_equal(snapshot(trainer), before)
    trainer.restore(earlier)
    assert trainer.iteration == 0


def test_no_byte_can_change_unnoticed(tmp_path):
    path = tmp_path / "checkpoint"
    file.write(path, file.encode({}, {"a": np.ones(2)}))
    content = path.read_bytes()
    for at in range(len(content)):
        path.write_bytes(flip(content, at))
        with pytest.raises(rl.CheckpointError):
            file.read(path, "state")


def test_a_checkpoint_of_something_else_changes_nothing(ppo, tmp_path, stopping):
    path = ppo(seed=2).save(tmp_path)
    for trainer, message in [
        (stopping(rl.A2CTrainer(SMALL, "CartPole-v1")), "saved by PPO, and this is A2C"),
        (ppo("Acrobot-v1"), r"observation space is Box\(\[4\]\)"),
        (ppo(model={"fcnet_hiddens": [64, 32]}), "shape"),
        (ppo(model={"fcnet_activation": "relu"}), "fcnet_activation is 'tanh'"),
        (ppo(observation_filter="MeanStdFilter"), "observation_filter is 'NoFilter'"),
    ]:
        before = snapshot(trainer)
        with pytest.raises(rl.CheckpointError, match=f"does not fit.*{message}"):
            trainer.restore(path)
        np.testing.assert_equal(snapshot(trainer), before)


def test_a_mismatch_found_after_the_weights_are_in_is_undone(ppo, tmp_path, stopping):
    plain = rl.PPOTrainer.with_updates(make_policy_optimizer=None)
    path = stopping(plain({**SMALL, "seed": 2}, "CartPole-v1")).save(tmp_path)
    trainer = ppo()
    trainer.train()
    before = snapshot(trainer)
    with pytest.raises(rl.CheckpointError, match="lacks 'rng'"):
        trainer.restore(path)
    np.testing.assert_equal(snapshot(trainer), before)


def test_a_place_without_a_checkpoint_is_named(ppo, tmp_path):
    assert checkpoints.latest(tmp_path / "none") is None
    with pytest.raises(rl.CheckpointError, match="holds no checkpoint"):
        ppo().restore(tmp_path)
    with pytest.raises(rl.CheckpointError, match="none: no such file"):
        ppo().restore(tmp_path / "none")


@pytest.mark.parametrize("iterations", [0, 1], ids=["over the last", "beside it"])
@pytest.mark.parametrize("when", ["write", "flush"])
def test_a_full_disk_leaves_the_folder_as_it_was(ppo, tmp_path, monkeypatch, iterations, when):
    def contents():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    def no_space(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    trainer, limits = ppo(), resource.getrlimit(resource.RLIMIT_FSIZE)
    trainer.save(tmp_path)
    before = contents()
    for _ in range(iterations):
        trainer.train()
    if when == "write":
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, limits[1]))
    else:
        monkeypatch.setattr(os, "fsync", no_space)
    try:
        with pytest.raises(rl.CheckpointError, match=r"cannot write .*(too large|No space)"):
            trainer.save(tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert contents() == before


def test_a_killed_save_is_not_seen_and_the_next_clears_it_away(ppo, tmp_path):
    trainer = ppo()
    whole = Path(trainer.save(tmp_path))
    script = """
import os, sys
from rl.checkpoints import file, folders
os.fsync = lambda descriptor: os.kill(os.getpid(), 9)
folders.add(sys.argv[1], 5, file.encode({}, {}))
"""
    killed = subprocess.run([sys.executable, "-c", script, tmp_path], check=False)
    assert killed.returncode == -signal.SIGKILL
    assert len(list(tmp_path.iterdir())) == 2
    assert checkpoints.latest(tmp_path) == whole
    trainer.save(tmp_path)
    assert list(tmp_path.iterdir()) == [whole.parent]


def test_named_code_is_imported_only_on_trust(ppo, tmp_path, stopping):
    path = ppo(toys.Identity, callbacks={"on_sample_end": toys.pid_of}).save(tmp_path)
    assert checkpoints.describe(path).code == ["tests.rl.toys:Identity", "tests.rl.toys:pid_of"]
    with pytest.raises(rl.CheckpointError, match=r"toys:Identity, .*toys:pid_of.*--trust-code"):
        rl.load_trainer(path)
    assert stopping(rl.load_trainer(path, trust_code=True)).config["env"] is toys.Identity


@pytest.mark.parametrize(
    "config",
    [
        {"env": "absent:Env-v0"},
        {"model": {"custom_model": "absent:Model"}},
        {"callbacks": {"on_sample_end": "absent:function"}},
        {"evaluation_config": {"env": "absent:Env-v0"}},
    ],
)
def test_a_plain_string_that_would_import_needs_trust_too(ppo, tmp_path, config):
    trainer = ppo()
    trainer.config.update(config)
    with pytest.raises(rl.CheckpointError, match="would import and run absent:"):
        rl.load_trainer(trainer.save(tmp_path))


def test_a_lambda_must_be_passed_again(ppo, tmp_path, stopping):
    trainer = ppo(lambda config: toys.Identity())
    trainer.train()
    path = trainer.save(tmp_path)
    with pytest.raises(rl.CheckpointError, match=r"env \(.*<lambda>\).*again from Python"):
        rl.load_trainer(path, trust_code=True)
    assert stopping(rl.load_trainer(path, config_overrides={"env": toys.Identity})).iteration == 1


HookedTrainer = rl.PPOTrainer.with_updates(name="Hooked", after_init=toys.pid_of)


def test_a_trainer_with_hooks_is_found_by_its_variable(tmp_path, stopping):
    path = stopping(HookedTrainer(SMALL, "CartPole-v1")).save(tmp_path)
    assert checkpoints.describe(path).code == [f"{__name__}:HookedTrainer"]
    assert type(stopping(rl.load_trainer(path, trust_code=True))) is HookedTrainer


def test_the_sample_of_format_1_opens_acts_and_trains(stopping, request):
    """The sample is never written again: a later format gets a sample of its own."""
    request.addfinalizer(rl.shutdown)
    expected = json.loads((SAMPLE / "expected.json").read_text())
    trainer = stopping(rl.load_trainer(SAMPLE))
    actions = [trainer.compute_action(each, explore=False) for each in expected["observations"]]
    np.testing.assert_allclose(actions, expected["actions"], rtol=1e-4)
    assert len(trainer.optimizer.replay_buffer) == 32
    assert trainer.train()["timesteps_total"] == 96


def test_a_worker_saves_and_restores_without_a_trainer(stopping):
    first, second = (
        stopping(rl.RolloutWorker("CartPole-v1", rl.PPOPolicy, policy_config={"seed": seed}))
        for seed in (1, 2)
    )
    first.learn_on_batch(first.sample())
    state = first.save()
    for worker in (first, second):
        worker.restore(round_trip(state))
    np.testing.assert_equal(first.sample().data, second.sample().data)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("mine.py:Mazes", "has no 'Mazes'; did you mean 'Maze'"),
        ("absent.py:Maze", "cannot load .*absent.py: No such file"),
        ("broken.py:Maze", "cannot load .*broken.py: .*line 1"),
        ("absent.module:Maze", "cannot import absent.module"),
        ("Maze", "is neither"),
    ],
)
def test_a_name_that_leads_nowhere_says_why(in_scratch, name, message):
    Path("mine.py").write_text("class Maze: ...")
    Path("broken.py").write_text("class Maze(")
    with pytest.raises(rl.ConfigError, match=message):
        naming.load(name)


def test_overrides_may_add_to_the_free_form_sections_of_a_saved_config(ppo, tmp_path):
    saved = {"evaluation_config": {"horizon": 5}, "model": {"custom_options": {"width": 1}}}
    path = ppo(**saved).save(tmp_path)
    more = {"evaluation_config": {"seed": 3}, "model": {"custom_options": {"depth": 2}}}
    with rl.load_trainer(path, config_overrides=more) as trainer:
        assert trainer.config["evaluation_config"] == {"horizon": 5, "seed": 3}
        assert trainer.config["model"]["custom_options"] == {"width": 1, "depth": 2}
    with pytest.raises(rl.ConfigError, match="in evaluation_config: unknown config key 'sede'"):
        rl.load_trainer(path, config_overrides={"evaluation_config": {"sede": 3}})
