"""What the explorer says: stories, tokens, and what escaped it."""

import datetime
import os
import random
import subprocess
import threading
import time

import pytest

import miniray as ray
from miniray.testing import ExplorationWarning, ScheduleFailure, explore
from tests.explore.log import Log, send


def in_order():
    ray.init(num_cpus=4)
    log, noise = Log.remote(), Log.remote()
    ray.get([noise.add.remote(n) for n in range(10)])
    ray.get([send.remote(log, 1), send.remote(log, 2)])
    assert ray.get(log.read.remote()) == (1, 2)


@pytest.mark.parametrize("seed", range(4))
def test_a_failure_is_shrunk_to_one_departure_and_its_token_repeats_it(seed):
    with pytest.raises(ScheduleFailure, match="after 1 departure from") as found:
        explore(in_order, seed=seed)
    assert found.match(r"send\(\) #2 starts, called by the test at .*test_reports.py:\d+: ray.get")
    assert found.match(f"--miniray-replay={found.value.token}$")
    with pytest.raises(ScheduleFailure) as again:
        explore(in_order, replay=found.value.token)
    assert str(again.value).splitlines()[-4:] == str(found.value).splitlines()[-4:]
    with pytest.raises(ValueError, match="not a replay token"):
        explore(in_order, replay=found.value.token[:-3])
    with pytest.warns(ExplorationWarning, match="does not fit"):
        explore(lambda: None, replay=found.value.token)


def test_a_token_repeats_the_programs_random_numbers():
    def program():
        assert ray.get(ray.remote(lambda: random.random()).remote()) > 0.2

    with pytest.raises(ScheduleFailure, match="random numbers") as found:
        explore(program)
    with pytest.raises(ScheduleFailure):
        explore(program, replay=found.value.token)


def test_a_failure_that_does_not_come_again_gets_no_token():
    runs = []

    def program():
        runs.append(ray.get(Log.remote().read.remote()))
        assert len(runs) != 5

    with pytest.raises(ScheduleFailure, match="differently under the same schedule") as found:
        explore(program)
    assert found.value.token is None


@pytest.mark.parametrize("most, words", [(1, "failed in run 2"), (99, "makes other calls")])
def test_state_that_outlives_a_run_is_a_caveat(most, words):
    runs = []

    def program():
        runs.append(ray.get([Log.remote().read.remote() for _ in range(len(runs) + 1)]))
        assert len(runs) <= most

    with pytest.warns(ExplorationWarning, match=f"differently under the same schedule.*{words}"):
        explore(program, 4)


def test_a_function_that_uses_no_ray_runs_once_in_real_time():
    runs = []

    def program():
        start = datetime.datetime.now()
        time.sleep(0.01)
        runs.append(datetime.datetime.now() - start)

    assert explore(program) == (1, None)
    assert len(runs) == 1 and runs[0].total_seconds() >= 0.01


def blocks_on_a_pipe():
    reading, writing = os.pipe()
    ray.remote(lambda: os.write(writing, b"x")).remote()
    assert os.read(reading, 1) == b"x"
    os.close(reading), os.close(writing)


def starts_a_thread_first():
    thread = threading.Thread(target=lambda: ray.get(Log.remote().read.remote()))
    thread.start()
    thread.join()


def starts_a_thread_later():
    log = Log.remote()
    thread = threading.Thread(target=lambda: ray.get(log.add.remote(1)))
    thread.start()
    thread.join()
    assert ray.get(log.read.remote()) == (1,)


def waits_for_a_process():
    ray.get(Log.remote().read.remote())
    subprocess.Popen(["sleep", "0.1"]).wait(timeout=30)


def reads_the_date():
    start = datetime.datetime.now()
    ray.get(ray.remote(lambda: time.sleep(0.3)).remote())
    assert (datetime.datetime.now() - start).total_seconds() >= 0.29


@pytest.mark.parametrize(
    "program, words",
    [
        (blocks_on_a_pipe, r"blocks outside Ray.*os\.read"),
        (starts_a_thread_first, "its own thread"),
        (starts_a_thread_later, "threads of its own"),
        (waits_for_a_process, "a process that it started"),
        (reads_the_date, "only in real time"),
    ],
)
def test_what_escapes_is_named_and_does_not_fail(program, words):
    with pytest.warns(ExplorationWarning, match=words):
        explore(program, 10)


def test_a_running_runtime_is_left_as_it_is():
    with ray.init(num_cpus=1):
        log = Log.remote()
        with pytest.raises(ScheduleFailure):
            explore(in_order)
        assert ray.get(log.read.remote()) == ()
