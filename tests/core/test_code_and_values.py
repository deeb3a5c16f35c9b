"""What travels with code, other libraries' values, and what a failure to pickle says."""

import importlib
import os
import pickle
import sys
import threading

import numpy as np
import pytest


@pytest.mark.parametrize("length", [3, 100_000])
@pytest.mark.slow_on_ray
def test_arrays_that_travel_with_code_are_writable(ray, own, length):
    captured = np.zeros(length)

    def bump():
        captured[0] += 1
        return captured[0]

    class Counter:
        counts = np.zeros(length)

        def bump(self, scratch=np.zeros(length)):  # noqa: B008
            self.counts += 1
            scratch += 2
            return self.counts[-1] + scratch[-1]

    assert ray.get(ray.remote(bump).remote()) == 1
    assert ray.get(own(ray.remote(Counter).remote()).bump.remote()) == 3


def test_a_function_that_captures_100_mb_is_refused(ray, monkeypatch):
    monkeypatch.setenv("MINIRAY_STRICT", "1")
    ballast = bytes(10**8)
    with pytest.raises(ValueError, match=r"is too large \(95 MiB > FUNCTION_SIZE_ERROR_THRESHOLD"):
        ray.remote(lambda: len(ballast)).remote()


def test_a_pickling_error_shows_the_value_and_the_inspection(ray):
    lock = threading.Lock()
    for subject, attempt in {
        r"put value <unlocked _thread.lock[^\n]*": lambda: ray.put(lock),
        r"argument <unlocked _thread.lock[^\n]*": lambda: ray.remote(lambda *_: 0).remote(1, lock),
        r"function [^\n]*": lambda: ray.remote(lambda: lock).remote(),
    }.items():
        layout = rf"(?s)^Could not serialize the {subject}:\n=+\nChecking Serializability of .*"
        with pytest.raises(TypeError, match=layout + r"serialization: cannot pickle.*FailTuple"):
            attempt()


@pytest.mark.needs_own("environment")
@pytest.mark.slow_on_ray
def test_env_vars_expand(ray):
    spellings = {
        "A_FIRST": ("one", "one"),
        "BARE": ("/opt:$HOME/x", f"/opt:{os.environ['HOME']}/x"),
        "BRACED": ("${HOME}x", f"{os.environ['HOME']}x"),
        "EARLIER": ("${A_FIRST}$A_FIRST", "oneone"),
        "LATER": ("${Z_LAST}$Z_LAST", "$Z_LAST"),
        "NO_NAME": ("$ $$ ${} ${ ~ %HOME%", "$ $$ ${} ${ ~ %HOME%"),
        "UNSET": ("a${NOT_SET}b$NOT_SET ${not_set} ${NO:-x}", "ab$NOT_SET ${not_set} ${NO:-x}"),
        "Z_LAST": ("two", "two"),
    }
    variables = {name: given for name, (given, _) in spellings.items()}
    read = ray.remote(lambda: {name: os.environ[name] for name in variables})
    found = ray.get(read.options(runtime_env={"env_vars": variables}).remote())
    assert found == {name: expected for name, (_, expected) in spellings.items()}


@pytest.mark.slow_on_ray
def test_a_fastapi_app_and_its_state_travel(ray):
    app = pytest.importorskip("fastapi").FastAPI()
    app.state.visits = 3
    app.state.app = app
    app.get("/double")(lambda number=1: 2 * number)

    def describe(app):
        return app.state.visits, app.state.app is app, app.routes[-1].endpoint(4)

    assert describe(ray.get(ray.put(app))) == (3, True, 8)
    assert ray.get(ray.remote(describe).remote(app)) == (3, True, 8)
    assert ray.get(ray.remote(lambda: describe(app)).remote()) == (3, True, 8)


def test_starlette_state_travels(ray, sub):
    state = pytest.importorskip("starlette.datastructures").State({"visits": 3})
    assert ray.get(ray.put(state)).visits == 3
    assert pickle.loads(sub("cloudpickle").dumps(state)).visits == 3


@pytest.mark.skipif(sys.version_info >= (3, 14), reason="pydantic 1 does not run there")
def test_a_field_of_pydantic_1_travels(ray):
    pytest.importorskip("pydantic")

    class Model(importlib.import_module("pydantic.v1").BaseModel):
        numbers: list[int]

    field = ray.get(ray.put(Model.__fields__["numbers"]))
    assert field.validate(["1"], {}, loc="numbers") == ([1], None)


def test_a_slice_of_an_arrow_table_travels_alone(ray, sub):
    rows = pytest.importorskip("pyarrow").table({"a": np.arange(100_000)}).slice(7, 3)
    back = ray.get(ray.put(rows))
    assert back.equals(rows) and back.get_total_buffer_size() < 1000
    assert len(sub("cloudpickle").dumps(rows)) < 5000
