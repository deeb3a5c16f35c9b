import numpy as np
import pytest

from rl import SampleBatch, compute_advantages


def test_columns_become_arrays_and_dones_is_either_ending():
    batch = SampleBatch({"terminateds": [True, False, False]}, truncateds=[False, True, False])
    assert batch.count == 3
    assert batch["dones"].tolist() == [True, True, False]
    assert next(batch.rows()) == {"terminateds": True, "truncateds": False, "dones": True}
    assert [c.tolist() for c in batch.slice(1, 3).columns(["dones"])] == [[True, False]]


def test_columns_must_agree():
    with pytest.raises(ValueError, match="'a': 1, 'b': 2"):
        SampleBatch(a=[1], b=[1, 2])
    with pytest.raises(ValueError, match="'b' has 2 rows"):
        SampleBatch(a=[1])["b"] = [1, 2]
    with pytest.raises(ValueError, match="one value for each row"):
        SampleBatch(a=1)
    with pytest.raises(ValueError, match=r"\['b'\]"):
        SampleBatch.concat_samples([SampleBatch(a=[1]), SampleBatch(a=[1], b=[2])])


def test_concat_keeps_order_and_passes_over_empty_batches():
    parts = [SampleBatch(a=[1, 2]), SampleBatch(), SampleBatch(a=[3])]
    assert SampleBatch.concat_samples(parts)["a"].tolist() == [1, 2, 3]
    assert SampleBatch.concat_samples([]).count == 0


def test_shuffle_keeps_rows_together_and_spares_the_source():
    source = np.arange(50)
    batch = SampleBatch(a=source, b=-source)
    batch.shuffle(np.random.default_rng(0))
    assert batch["a"].tolist() != source.tolist() == sorted(batch["a"])
    assert (batch["a"] == -batch["b"]).all()


def test_a_copy_shares_nothing():
    batch = SampleBatch(a=[1], infos=[{"k": 1}])
    copy = batch.copy()
    copy["a"][0] = copy["infos"][0]["k"] = 2
    assert next(batch.rows()) == {"a": 1, "infos": {"k": 1}}


@pytest.mark.parametrize("marks", [{"eps_id": [7, 7, 3, 5, 5]}, {"dones": [0, 1, 1, 0, 1]}])
def test_split_by_episode(marks):
    episodes = SampleBatch(marks, a=range(5)).split_by_episode()
    assert [episode["a"].tolist() for episode in episodes] == [[0, 1], [2], [3, 4]]


ROLLOUT = {"rewards": [1.0, 2.0, 3.0], "vf_preds": [4.0, 2.0, 6.0]}


@pytest.mark.parametrize(
    ("lambda_", "expected"), [(0, [-2, 3, 1]), (0.5, [-1.1875, 3.25, 1]), (1, [-0.25, 3.5, 1])]
)
def test_gae_against_values_worked_out_by_hand(lambda_, expected):
    rollout = SampleBatch(ROLLOUT)
    batch = compute_advantages(rollout, last_r=8, gamma=0.5, lambda_=lambda_)
    assert batch["advantages"].tolist() == expected
    assert (batch["value_targets"] - batch["vf_preds"]).tolist() == expected
    assert "advantages" not in rollout


def test_without_gae_advantages_are_discounted_returns():
    batch = compute_advantages({"rewards": [1, 2, 3]}, 8, gamma=0.5, use_gae=False)
    assert batch["advantages"].tolist() == batch["value_targets"].tolist() == [3.75, 5.5, 7]


@pytest.mark.parametrize(("terminated", "target"), [(True, 3), (False, 7)])
def test_only_termination_stops_bootstrapping(terminated, target):
    rollout = {**ROLLOUT, "terminateds": [0, 0, terminated], "truncateds": [0, 0, not terminated]}
    assert compute_advantages(rollout, 8, gamma=0.5)["value_targets"][-1] == target


def test_advantages_refuse_what_they_cannot_compute():
    with pytest.raises(ValueError, match="several episodes"):
        compute_advantages({**ROLLOUT, "dones": [1, 0, 0]}, 0)
    with pytest.raises(ValueError, match="vf_preds"):
        compute_advantages({"rewards": [1]}, 0)
