"""The sample manager's pool of actors, on each runtime."""

import os
import signal
import threading

import pytest

import rl
from tests.rl import manager_toys
from tests.rl.manager_toys import Corridor, Table, column
from tests.support.pickling import sent_by_value

ALWAYS = [{"q_values": [99, 0]}, {"q_values": [0, 99]}]


@pytest.fixture(scope="module", autouse=True)
def toys_travel_by_value(ray):
    with sent_by_value(manager_toys, ray):
        yield


@pytest.fixture(scope="module")
def manager(toys_travel_by_value):
    # With no time to wait, most waits come back empty.
    with rl.SampleManager(Table, Corridor, 2, 6, remote_time_out=0.001) as manager:
        yield manager


def calls_until_both_answer(manager):
    calls = []
    while {worker for data in calls for worker in column(data, "worker")} != {1, 2}:
        calls.append(manager.get_data())
    return {key: [row for data in calls for row in data[key]] for key in calls[0]}


def test_a_slow_runner_blocks_nothing_and_no_row_is_lost_or_repeated(manager, tmp_path):
    manager.set_env({"gate": tmp_path / "gate"})
    early = [manager.get_data() for _ in range(5)]
    assert [column(data, "worker") for data in early] == [[1] * 6] * 5
    (tmp_path / "gate").touch()
    calls = [*early, calls_until_both_answer(manager), manager.get_data(total_steps=300)]
    for worker in (1, 2):
        rows = [(s[2], s[3]) for data in calls for s in data["state"] if s[0] == worker]
        assert rows == [divmod(index, 3) for index in range(len(rows))]


def test_rows_of_old_weights_are_dropped_and_the_actors_last(manager, tmp_path):
    manager.set_agent(ALWAYS[0])
    pids = set(column(calls_until_both_answer(manager), "pid"))
    manager.set_env({"gate": tmp_path / "gate"})
    for _ in range(5):
        assert set(manager.get_data()["action"]) == {0}
    manager.set_agent(ALWAYS[1])
    assert manager.get_agent().get_weights() == ALWAYS[1]
    (tmp_path / "gate").touch()
    data = calls_until_both_answer(manager)
    assert set(data["action"]) == {1}
    assert set(column(data, "pid")) == pids
    # One call was in flight, however often `get_data` ran: at most episode 0 was dropped.
    assert next(state[2] for state in data["state"] if state[0] == 2) <= 1


def test_an_envs_error_is_raised_and_the_manager_goes_on(manager, tmp_path):
    (tmp_path / "fault").touch()
    manager.set_env({"fault": tmp_path / "fault"})
    with pytest.raises(OSError, match="the simulator broke"):
        while True:
            manager.get_data()
    steps = column(calls_until_both_answer(manager), "step")
    assert steps == [0, 1, 2] * (len(steps) // 3)


def test_close_leaves_no_actor_or_thread(tmp_path, alive, eventually):
    threads = set(threading.enumerate())
    options = {"env_kwargs": {"closed_in": tmp_path}, "remote_min_returns": 2, "num_steps": 2}
    with rl.SampleManager(Table, Corridor, 2, 1, **options) as manager:
        data = manager.get_data()
    assert column(data, "worker") == [1, 1, 2, 2]
    assert {path.name for path in tmp_path.iterdir()} == {"0", "1", "2"}
    eventually(lambda: not any(map(alive, column(data, "pid"))))
    assert set(threading.enumerate()) <= threads
    manager.close()
    with pytest.raises(RuntimeError, match="closed"):
        manager.get_data()


@pytest.mark.slow_on_ray
def test_runners_draw_from_their_own_streams_of_the_seed():
    def run():
        options = {"seed": 3, "remote_min_returns": 2, "num_steps": 40}
        with rl.SampleManager(Table, "CartPole-v1", 2, 80, **options) as manager:
            data = manager.get_data()
        assert data["action"][:40] != data["action"][40:]
        assert data["state"][0].tolist() != data["state"][40].tolist()
        return [state.tolist() for state in data["state"]]

    assert run() == run()


@pytest.mark.slow_on_ray
def test_a_runners_death_is_an_error_not_a_hang(ray):
    with rl.SampleManager(Table, Corridor, 1, 3) as manager:
        os.kill(column(manager.get_data(), "pid")[0], signal.SIGKILL)
        with pytest.raises(ray.exceptions.RayActorError):
            manager.get_data(total_steps=10**9)


@pytest.mark.slow_on_ray
def test_a_runner_box_as_an_actor(ray, own):
    box = own(rl.RunnerBox.as_remote().remote(rl.Agent, Table, Corridor, 7, []))
    data, position = ray.get(box.run_n_steps.remote(4))
    assert (column(data, "step"), position) == ([0, 1, 2, 0], 7)
