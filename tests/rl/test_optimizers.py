import numpy as np
import pytest

import rl
from tests.rl.toys import Constant, Counter

COMMON = {"num_steps_sampled", "num_steps_trained", "learner"}
TIMES = {"sample_time_ms", "grad_time_ms", "update_time_ms"}


def local_workers():
    return rl.WorkerSet(Counter, Constant, {"sample_batch_size": 10, "env_config": {"length": 99}})


@pytest.mark.parametrize(
    ("name", "more"),
    [
        ("SyncSamplesOptimizer", {"opt_peak_throughput", "sample_peak_throughput", "opt_samples"}),
        ("MinibatchSGDOptimizer", {"load_time_ms"}),
    ],
)
def test_stats_are_zero_before_the_first_step_and_keep_their_keys(name, more):
    optimizer = getattr(rl, name)(local_workers(), train_batch_size=10)
    assert optimizer.stats().keys() == COMMON | TIMES | more
    assert not any(optimizer.stats().values())
    optimizer.step()
    assert optimizer.stats().keys() == COMMON | TIMES | more
    assert optimizer.stats()["sample_time_ms"] > 0


def test_sync_samples_gathers_enough_and_learns_from_all_of_it():
    workers = local_workers()
    optimizer = rl.SyncSamplesOptimizer(workers, num_sgd_iter=2, train_batch_size=25)
    assert optimizer.step() == optimizer.stats()["learner"] == {"rows": 30}
    assert [batch.count for batch in workers.local_worker().get_policy().learned] == [30, 30]
    assert optimizer.num_steps_sampled == optimizer.num_steps_trained == 30


def test_each_minibatch_epoch_is_a_new_shuffle_of_every_row():
    workers = local_workers()
    optimizer = rl.MinibatchSGDOptimizer(workers, 8, 2, 20, standardize_fields=["obs", "rewards"])
    assert optimizer.step() == {"rows": pytest.approx(20 / 3)}
    learned = workers.local_worker().get_policy().learned
    assert [batch.count for batch in learned] == [8, 8, 4] * 2
    assert set(learned[0]["t"]) != set(learned[3]["t"])
    for minibatches in (learned[:3], learned[3:]):
        epoch = rl.SampleBatch.concat_samples(minibatches)
        assert sorted(epoch["t"]) == list(range(20))
        assert epoch["obs"].ravel() == pytest.approx((epoch["t"] - 9.5) / np.arange(20).std())
        assert not epoch["rewards"].any()


def test_bad_options_are_named():
    with pytest.raises(rl.ConfigError, match="sgd_batch_size"):
        rl.MinibatchSGDOptimizer(local_workers(), sgd_batch_size=0)


def test_the_parameter_server_counts_versions():
    server = rl.ParameterServer(5)
    assert (server.get_param(), server.get_version()) == (5, 0)
    server.set_param(6)
    assert (server.get_param(), server.get_version()) == (6, 1)
