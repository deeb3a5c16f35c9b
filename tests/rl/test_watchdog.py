"""`sample_timeout_s` holds wherever the trainer runs, and takes no signal from anybody."""

import bdb
import signal
import time
import warnings

import pytest

import rl
from rl.supervision.watchdog import Watchdog
from tests.rl import toys

NEVER_S = 20


@pytest.fixture
def watchdog(stopping):
    return stopping(Watchdog(0.05))


@pytest.fixture(autouse=True)
def signals_are_put_back():
    handlers = {number: signal.getsignal(number) for number in signal.valid_signals()}
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, ())
    yield
    signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
    for number, handler in handlers.items():
        if signal.getsignal(number) != handler:
            signal.signal(number, handler)


def block():
    time.sleep(NEVER_S)


def poll():
    for _ in range(NEVER_S * 100):
        time.sleep(0.01)


def assert_is_interrupted(watchdog, stuck):
    returned = []
    with pytest.raises(TimeoutError, match="sample_timeout_s") as caught:
        watchdog.run(lambda: returned.append(stuck()))
    assert not returned
    assert stuck.__name__ in [entry.name for entry in caught.traceback]


def claimed(watchdog):
    """The signals that have a handler of the watchdog's, once it has run."""
    watchdog.run(int)
    handlers = {number: signal.getsignal(number) for number in signal.valid_signals()}
    return [n for n, h in handlers.items() if getattr(h, "__module__", "") == Watchdog.__module__]


def test_others_keep_their_handlers_and_hear_only_their_own_signals(watchdog):
    heard, taken = [], sorted({signal.SIGURG, *claimed(watchdog)})
    for number in taken:
        signal.signal(number, lambda number, _: heard.append(number))

    def signal_and_block():
        for number in taken:
            signal.raise_signal(number)
        block()

    assert_is_interrupted(watchdog, signal_and_block)
    signal.raise_signal(signal.SIGURG)
    assert heard == [*taken, signal.SIGURG]


def test_a_blocked_signal_stays_pending_for_whoever_waits_for_it(watchdog):
    [number, *_] = claimed(watchdog)
    signal.pthread_sigmask(signal.SIG_BLOCK, [number])
    signal.raise_signal(number)
    assert_is_interrupted(watchdog, block)
    assert signal.sigpending() == {number}
    assert signal.sigwait([number]) == number


def test_the_limit_holds_with_every_signal_blocked(watchdog):
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, ())
    assert_is_interrupted(watchdog, block)
    assert signal.pthread_sigmask(signal.SIG_BLOCK, ()) == blocked


@pytest.mark.filterwarnings("ignore:worker 0")
def test_the_limit_holds_when_the_env_takes_the_signal_meanwhile(stopping):
    watchdog, heard = stopping(Watchdog(0.3)), []
    ours = claimed(watchdog)

    def take_and_poll():
        for number in ours:
            signal.signal(number, lambda number, _: heard.append(number))
        poll()

    assert_is_interrupted(watchdog, take_and_poll)
    assert heard == []


def test_a_call_that_goes_on_regardless_is_reported(watchdog, recwarn, eventually):
    def block_signals_and_wait():
        signal.pthread_sigmask(signal.SIG_BLOCK, ours)
        eventually(lambda: any("worker 0" in str(each.message) for each in recwarn))
        return "reported"

    ours = claimed(watchdog)
    assert watchdog.run(block_signals_and_wait) == "reported"


@pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_limit_may_be_longer_than_a_thread_can_wait(stopping):
    watchdog = stopping(Watchdog(1e12))
    watchdog.run(lambda: time.sleep(0.05))
    assert watchdog._thread.is_alive()


def test_a_call_at_a_breakpoint_is_left_alone(watchdog):
    class Pausing(bdb.Bdb):
        def user_line(self, frame):
            time.sleep(0.3)
            self.set_continue()

    def pause():
        Pausing().set_trace()
        return "went on"

    assert watchdog.run(pause) == "went on"


@pytest.fixture
def train(board, toys_travel_by_value):
    """A function for a task or an actor to run. Its env polls, if stuck, until the test ends."""

    def train(seconds, is_stuck=True):
        class Stuck(toys.Counter):
            def step(self, action):
                if is_stuck:
                    board.mark("stuck")
                    board.wait("never")
                return super().step(action)

        config = {"num_workers": 0, "sample_timeout_s": seconds}
        with rl.build_trainer("Toy", toys.Constant)(config, Stuck) as trainer:
            try:
                trainer.train()
            except TimeoutError as error:
                return str(error)
        board.mark("stuck")
        board.wait("never")

    return train


@pytest.mark.slow_on_ray
def test_a_stuck_env_times_out_in_a_task(ray, train):
    assert "sample_timeout_s=0.1" in ray.get(ray.remote(train).remote(0.1))


@pytest.mark.slow_on_ray
def test_a_stuck_env_times_out_in_an_actor(ray, own, train):
    class Host:
        def run(self):
            return train(0.1)

    host = own(ray.remote(Host).remote())
    assert "sample_timeout_s=0.1" in ray.get(host.run.remote())


@pytest.mark.slow_on_ray
@pytest.mark.parametrize("is_stuck", [True, False], ids=["during sampling", "after sampling"])
def test_cancel_still_interrupts_the_task(ray, train, board, is_stuck):
    ref = ray.remote(train).remote(60, is_stuck)
    board.wait("stuck")
    ray.cancel(ref)
    with pytest.raises(ray.exceptions.TaskCancelledError):
        ray.get(ref, timeout=15)


@pytest.mark.slow_on_ray
def test_a_stuck_env_is_reported_in_a_threaded_actor(ray, own, train, board):
    class Host:
        def run(self):
            warnings.simplefilter("always")
            warnings.showwarning = lambda message, *_: board.mark(str(message)[:8])
            return train(0.1)

    host = own(ray.remote(max_concurrency=2)(Host).remote())
    host.run.remote()
    board.wait("worker 0")
    assert board.count("stuck") == 1
