"""Refs as ids: made up, nil, and naming their task."""

import pickle

import pytest


def test_nil_and_random_refs_compare_by_their_bytes(ray):
    nil, random = ray.ObjectRef.nil(), ray.ObjectRef.from_random()
    assert (nil.is_nil(), random.is_nil(), ray.put(1).is_nil()) == (True, False, False)
    assert len({nil, ray.ObjectRef.nil(), random, ray.ObjectRef(random.binary())}) == 2
    assert isinstance(random, ray.ObjectRef)
    assert pickle.loads(pickle.dumps(nil)) == nil


def test_made_up_ref_cannot_be_fetched_or_sent(ray):
    with pytest.raises(ValueError, match="owner is unknown"):
        ray.get(ray.ObjectRef.nil(), timeout=1)
    for argument in (ray.ObjectRef.from_random(), [ray.ObjectRef.from_random()]):
        with pytest.raises(ValueError, match="owner is unknown"):
            ray.remote(lambda _: None).remote(argument)


@pytest.mark.slow_on_ray
def test_ref_names_its_task_and_job(ray):
    ref = ray.remote(lambda: ray.get_runtime_context().get_task_id()).remote()
    assert ray.get(ref, timeout=-1) == ref.task_id().hex()
    assert ref.job_id().hex() == ray.get_runtime_context().get_job_id()


def test_put_takes_no_owner(ray):
    with pytest.raises(ValueError, match="removed"):
        ray.put(1, _owner=object())
