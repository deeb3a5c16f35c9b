"""The "ray" backend of joblib."""

import os
import threading

import numpy as np
import pytest

import miniray
from miniray.util.joblib import register_ray

joblib = pytest.importorskip("joblib")
Parallel, delayed = joblib.Parallel, joblib.delayed


@pytest.fixture(scope="module")
def runtime():
    with miniray.init(num_cpus=3):
        yield


@pytest.fixture(autouse=True)
def backend(runtime):
    register_ray()
    with joblib.parallel_backend("ray"):
        yield


def test_results_are_in_order_from_every_cpu():
    results = Parallel(n_jobs=-1)(delayed(lambda n: (n, os.getpid()))(n) for n in range(500))
    assert [n for n, _ in results] == list(range(500))
    assert len({pid for _, pid in results} - {os.getpid()}) == joblib.effective_n_jobs(-1) == 3


def test_an_error_is_raised_and_the_pool_works_on():
    with Parallel(n_jobs=2) as parallel:
        with pytest.raises(ZeroDivisionError):
            parallel(delayed(divmod)(1, n) for n in (1, 0, 2))
        assert parallel(delayed(abs)(-n) for n in range(3)) == [0, 1, 2]


def test_a_late_unpicklable_argument_is_an_error():
    with pytest.raises(TypeError, match="serialize"):
        Parallel(n_jobs=2)(delayed(id)(each) for each in [*range(50), threading.Lock()])


def test_a_dead_process_is_an_error():
    with pytest.raises(miniray.exceptions.RayActorError):
        Parallel(n_jobs=2)(delayed(os._exit)(1) for _ in range(2))


def test_a_large_argument_is_stored_once_per_call(monkeypatch):
    stored, put = [], miniray.put
    monkeypatch.setattr(miniray, "put", lambda value: stored.append(value) or put(value))
    array = np.ones(100_000)
    with Parallel(n_jobs=2) as parallel:
        for total in 100_000, 200_000:
            assert parallel(delayed(np.sum)(a=array) for _ in range(40)) == [total] * 40
            array *= 2
    assert len(stored) == 2


def test_actor_options_are_honoured():
    options = {"runtime_env": {"env_vars": {"COLOUR": "red"}}}
    with joblib.parallel_backend("ray", ray_remote_args=options):
        assert Parallel(n_jobs=2)([delayed(os.getenv)("COLOUR")]) == ["red"]
