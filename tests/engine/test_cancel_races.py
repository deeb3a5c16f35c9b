"""A cancel that lands at an awkward moment costs no memory, no CPU and no other task."""

import sys
import time

import pytest

from miniray._client.peer import Peer
from miniray._io.writer import Writer
from miniray.exceptions import TaskCancelledError

LARGE = 200_000


@pytest.fixture
def ray(start):
    return start(num_cpus=1)


@pytest.fixture
def all_comes_back(ray, eventually):
    return lambda: eventually(lambda: ray.available_resources() == ray.cluster_resources())


def test_a_task_that_was_sent_as_ctrl_c_came_does_not_keep_its_worker(ray, board, monkeypatch):
    def send_and_be_interrupted(writer, ledger):
        start(writer, ledger)
        if sys._getframe(1).f_code is Peer.send.__code__:
            interrupted.append(ledger)
            raise KeyboardInterrupt

    interrupted, start = [], Writer.start
    step = ray.remote(lambda endless: board.wait("never") if endless else "ran")
    while not interrupted:  # only a task that finds an idle lease is sent by this thread
        ray.get(step.remote(False))
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(Writer, "start", send_and_be_interrupted)
            ray.cancel(step.remote(True))
            raise KeyboardInterrupt
    assert ray.get(step.remote(False), timeout=15) == "ran"


def test_results_made_before_a_cancel_are_freed(ray, board, all_comes_back):
    @ray.remote(num_returns=2)
    def one_of_two():
        yield bytes(LARGE)
        board.mark("yielded")
        board.wait("never")

    refs = one_of_two.remote()
    board.wait("yielded")
    ray.cancel(refs[0])
    with pytest.raises(TaskCancelledError):
        ray.get(refs)
    all_comes_back()


def test_the_result_of_a_cancelled_actor_call_is_freed(ray, board, all_comes_back):
    @ray.remote
    class Stubborn:
        def finish_anyway(self):
            board.mark("began")
            while not ray.get_runtime_context().is_canceled():
                time.sleep(0.01)
            return bytes(LARGE)

    actor = Stubborn.remote()
    ref = actor.finish_anyway.remote()
    board.wait("began")
    ray.cancel(ref)
    with pytest.raises(TaskCancelledError):
        ray.get(ref)
    all_comes_back()


def test_a_cancel_that_lands_in_a_finalizer_is_raised_again(ray, board):
    @ray.remote
    def endless():
        class Slow:
            def __del__(self):
                board.mark("in the finalizer")
                board.wait("never")

        Slow()
        board.wait("never")

    ref = endless.remote()
    board.wait("in the finalizer")
    ray.cancel(ref)
    with pytest.raises(TaskCancelledError):
        ray.get(ref, timeout=15)


def test_a_forced_cancel_of_a_finished_task_spares_the_next(ray, board):
    @ray.remote(max_retries=0)
    def step(name):
        if name:
            board.mark(name)
            board.wait("go on")
        return name

    client = ray._api.session.scope().client
    while True:
        ray.get(step.remote(""))
        with client.lock:  # keeps the first reply unread
            first = step.remote("")
            if lease := first._call.peer:
                lease.window = 2  # so the next is sent behind it, however slow the last one was
                second = step.remote("second")
                board.wait("second")
                client.cancels.cancel(first._call, force=True, recursive=True)
                break
    time.sleep(0.1)
    board.mark("go on")
    assert ray.get([first, second]) == ["", "second"]
