"""What callbacks are given, in which order, and what becomes of custom metrics."""

import math
import threading

import numpy as np
import pytest

import rl
from tests.rl import toys

pytestmark = pytest.mark.usefixtures("on_miniray")

Plain = rl.build_trainer("Plain", toys.Constant, {"sample_batch_size": 10, "train_batch_size": 1})


class Doubling(toys.Constant):
    def postprocess_trajectory(self, batch):
        batch["rewards"] *= 2
        return batch


def test_episode_callbacks_come_in_order():
    events = []

    def note(name):
        def callback(info):
            episode = info["episode"]
            assert info["env"] is worker.env
            events.append((name, episode.length, episode.last_observation_for()[0]))

        return callback

    callbacks = {f"on_episode_{name}": note(name) for name in ("start", "step", "end")}
    worker = rl.RolloutWorker(
        toys.Counter, toys.Constant, batch_steps=3, episode_horizon=2, callbacks=callbacks
    )
    worker.sample(), worker.sample()
    assert events == [("start", 0, 0), ("step", 1, 1), ("step", 2, 2), ("end", 2, 2)] * 3


@pytest.mark.parametrize("batch_mode", ["truncate_episodes", "complete_episodes"])
def test_batch_callbacks_see_the_rows_of_their_episode(batch_mode):
    ended = []

    def on_postprocess_traj(info):
        episode, before, after = info["episode"], info["pre_batch"], info["post_batch"]
        assert set(before["eps_id"]) == {episode.episode_id}
        assert (set(before["rewards"]), set(after["rewards"])) == ({1}, {2})
        after["rewards"] += 1
        episode.custom_metrics["rows"] = episode.custom_metrics.get("rows", 0) + after.count

    callbacks = {"on_postprocess_traj": on_postprocess_traj, "on_sample_end": ended.append}
    options = {"batch_steps": 7, "num_envs": 2, "batch_mode": batch_mode, "callbacks": callbacks}
    worker = rl.RolloutWorker(toys.Counter, Doubling, **options)
    for _ in range(2):
        batch = worker.sample()
        assert ended[-1]["worker"] is worker and ended[-1]["samples"] is batch
        assert set(batch["rewards"]) == {3}
    metrics = rl.collect_metrics(worker)["custom_metrics"]
    assert (metrics["rows_min"], metrics["rows_max"]) == (5, 6)


def test_metrics_come_from_remote_workers_and_a_curriculum_reaches_them():
    lock = threading.Lock()  # It cannot be pickled, so the callback must stay in the driver.

    def on_episode_end(info):
        index = info["env"].config.worker_index
        only_second = np.float32(7) if index == 2 else math.nan
        info["episode"].custom_metrics.update(worker=index, second=only_second)

    def on_train_result(info):
        info["result"]["locked"] = lock.locked()
        info["trainer"].workers.foreach_worker(
            lambda worker: worker.foreach_env(lambda env: setattr(env, "length", 2))
        )

    callbacks = {"on_episode_end": on_episode_end, "on_train_result": on_train_result}
    with Plain({"callbacks": callbacks}, toys.Counter) as trainer:
        first, second = trainer.train(), trainer.train()
    assert first["locked"] is False
    assert first["custom_metrics"] == {
        "worker_mean": 1.5,
        "worker_min": 1,
        "worker_max": 2,
        "second_mean": 7,
        "second_min": 7,
        "second_max": 7,
    }
    assert (first["episodes_this_iter"], second["episodes_this_iter"]) == (4, 10)


def test_a_metric_that_is_no_number_is_named():
    callbacks = {"on_episode_end": lambda info: info["episode"].custom_metrics.update(path=[1, 2])}
    worker = rl.RolloutWorker(toys.Counter, toys.Constant, callbacks=callbacks)
    worker.sample()
    with pytest.raises(TypeError, match=r"custom_metrics\['path'\] must be one number"):
        worker.get_metrics()


@pytest.mark.parametrize(
    ("callbacks", "message"),
    [
        ({"on_episode_ned": print}, "on_episode_end"),
        ({"on_sample_end": 3}, "callbacks.on_sample_end must be"),
        ({"on_sample_end": "math:pi"}, "'math:pi' must be a function"),
    ],
)
def test_bad_callbacks_are_refused(callbacks, message):
    with pytest.raises(rl.ConfigError, match=message):
        Plain({"callbacks": callbacks}, toys.Counter)
    with pytest.raises(rl.ConfigError, match=message):
        rl.RolloutWorker(toys.Counter, toys.Constant, callbacks=callbacks)
