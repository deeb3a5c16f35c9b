"""Networks for images, and replay that keeps each frame once."""

import copy
import tracemalloc

import numpy as np
import pytest
import torch
from gymnasium import spaces

import rl
from rl import config
from rl.networks.activations import ACTIVATIONS
from rl.replay import room
from rl.replay.buffer import ReplayBuffer
from rl.replay.resharding import reshard
from tests.rl.sights import SPACES
from tests.rl.trainers import make, stale_batch

pytestmark = pytest.mark.usefixtures("on_miniray")

ATARI = spaces.Box(0, 255, (4, 84, 84), np.uint8)
NATURE = {"conv_filters": "nature", "fcnet_hiddens": [512], "fcnet_activation": "relu"}
FRAME_BYTES = 84 * 84


@pytest.mark.parametrize("name", sorted({*ACTIVATIONS, *config._ACTIVATIONS}))
def test_an_activation_is_the_same_in_numpy_and_torch(name):
    config.resolve(config.COMMON_CONFIG, {"model": {"fcnet_activation": name}})
    x, (in_numpy, in_torch) = np.float32([-200, -3, -0.5, 0, 0.5, 3, 200]), ACTIVATIONS[name]
    np.testing.assert_allclose(in_numpy(x.copy()), in_torch(torch.tensor(x)), atol=1e-6)


def test_the_shared_nature_network_has_the_papers_weights():
    model = {**NATURE, "vf_share_layers": True}
    weights = rl.PPOPolicy(ATARI, spaces.Discrete(6), {"model": model}).get_weights()
    assert [array.shape for array in weights.values() if array.ndim > 1] == [
        *((32, 4, 8, 8), (64, 32, 4, 4), (64, 64, 3, 3), (3136, 512), (512, 7))
    ]
    with pytest.raises(rl.ConfigError, match="layer 2 leaves nothing of an image"):
        rl.PPOPolicy(SPACES["image"], spaces.Discrete(2), {"model": NATURE})
    with pytest.raises(rl.ConfigError, match=r"no use for model\.vf_share_layers"):
        rl.DQNPolicy(ATARI, spaces.Discrete(2), {"model": {"vf_share_layers": True}})


@pytest.mark.parametrize("shape", [(8, 10, 3), (2, 9, 8), (2, 9, 8, 3), (9, 8)])
def test_bytes_give_the_gradient_of_floats_and_a_users_loss_gets_floats(shape):
    class Own(rl.PPOPolicy):
        def loss(self, weights, batch):
            assert batch["obs"].dtype == torch.float32
            return super().loss(weights, batch)

    given = {
        "observations": spaces.Box(0, 255, shape, np.uint8),
        "model": {"vf_share_layers": True},
    }
    (policy, batch), (own, _) = (stale_batch(cls, **given) for cls in (rl.PPOPolicy, Own))
    for ours, theirs in zip(*(p.compute_gradients(batch)[0] for p in (policy, own)), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


def stacks(count, axis=1, seed=0):
    """Rows of a game whose observations are its last four frames."""
    frames = np.random.default_rng(seed).integers(256, size=(count + 4, 84, 84), dtype=np.uint8)
    seen = np.stack([frames[start : start + count + 1] for start in range(4)], axis)
    return {"obs": seen[:-1], "new_obs": seen[1:], "t": np.arange(count)}


def in_a_dict(rows):
    def column(images):
        values = np.zeros(len(images), [("speed", "f4"), ("view", "u1", images.shape[1:])])
        values["view"], values["speed"] = images, images[:, 0, 0, 0]
        return values

    return {**rows, "obs": column(rows["obs"]), "new_obs": column(rows["new_obs"])}


def filled(rows, capacity):
    buffer = ReplayBuffer(capacity, alpha=0.6, rng=np.random.default_rng(0))
    for start in range(0, len(rows["t"]), 7):
        buffer.add({name: column[start : start + 7] for name, column in rows.items()})
    return buffer


def assert_holds(buffer, rows, oldest=0):
    batch = buffer.sample(200)
    assert batch["t"].min() >= oldest
    for name, column in rows.items():
        assert batch[name].dtype == column.dtype
        assert np.array_equal(batch[name], column[batch["t"]])


@pytest.mark.parametrize("form", ["frames first", "frames last", "dict"])
def test_each_frame_is_kept_once_and_comes_back(form):
    rows = stacks(500, axis=-1 if form == "frames last" else 1)
    rows = in_a_dict(rows) if form == "dict" else rows
    tracemalloc.start()
    buffer = filled(rows, 400)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 1.15 * 500 * FRAME_BYTES
    assert buffer.nbytes == pytest.approx(400 * FRAME_BYTES, rel=0.05)
    assert_holds(buffer, rows, oldest=100)

    state, again = buffer.get_state(), ReplayBuffer(400, alpha=0.6)
    assert sum(map(len, state["frames"]["chunks"])) < 1.02 * 400 * FRAME_BYTES
    again.set_state(state)
    again.set_state(again.get_state())
    assert_holds(copy.deepcopy(again), rows, oldest=100)
    for part in reshard([state], [150, 150], None):
        shard = ReplayBuffer(150)
        shard.set_state(part)
        assert_holds(shard, rows, oldest=200)


def test_a_column_of_frames_widens_like_any_other():
    rows = stacks(14)
    buffer = filled({name: column[:7] for name, column in rows.items()}, 20)
    rows["obs"] = rows["obs"].astype(np.int16)
    rows["obs"][7:] -= 300
    buffer.add({name: column[7:] for name, column in rows.items()})
    assert_holds(buffer, rows)


def test_a_state_with_whole_images_is_taken_too():
    rows = stacks(20)
    state = filled({"t": rows["t"]}, 20).get_state() | {"columns": rows}
    buffer = ReplayBuffer(20, alpha=0.6)
    buffer.set_state(state)
    assert_holds(buffer, rows)


def test_a_checkpoint_holds_the_frames(tmp_path):
    space = spaces.Box(0, 255, (2, 32, 32), np.uint8)
    with make("DQNTrainer", space) as trainer, make("DQNTrainer", space) as other:
        trainer.train()
        other.restore(trainer.save(tmp_path, replay=True))
        np.testing.assert_equal(
            *(t.optimizer.replay_buffer.sample(9).data for t in (trainer, other))
        )


def test_a_memory_too_large_is_told_of_at_the_start_and_stopped_in_time(monkeypatch):
    monkeypatch.setattr(room, "free_bytes", lambda: 5 * 10**9)
    with pytest.warns(RuntimeWarning, match=r"takes about 7\.3 GB, and only 5\.0 GB is free"):
        make("DQNTrainer", ATARI, buffer_size=10**6).stop()
    buffer, rows = ReplayBuffer(10**6), stacks(100)
    monkeypatch.setattr(room, "free_bytes", lambda: 10**6)
    with pytest.raises(MemoryError, match=r"of its 1,000,000 rows.*lower buffer_size"):
        for _ in range(20):
            buffer.add(rows)
    assert_holds(buffer, rows)


def test_a_containers_cached_files_count_as_free(monkeypatch, tmp_path):
    files = {"max": "1000", "current": "990", "stat": "active_file 500\ninactive_file 100"}
    for name, text in files.items():
        (tmp_path / f"memory.{name}").write_text(text)
    monkeypatch.setattr(room, "_CGROUP", tmp_path)
    assert room.free_bytes() == pytest.approx(540, abs=1)
