"""Certain deadlocks raise, starvation warns, and slowness does neither."""

import time

import pytest

import miniray as ray
from miniray.exceptions import DeadlockError, GetTimeoutError
from miniray.util import placement_group
from tests.support.marks import slow

LONGER_THAN_DETECTION = 1.5


@ray.remote
class Link:
    def relay(self, chain, timeout=None):
        return ray.get(chain[0].relay.remote(chain[1:]), timeout=timeout) if chain else "end"

    def run(self, function, *args):
        return function(*args)


@pytest.mark.parametrize("length, local_mode", [(1, False), slow(3, False), (2, True)])
def test_a_cycle_of_gets_is_named_and_the_actors_live_on(start, length, local_mode):
    start(local_mode=local_mode)
    links = [Link.remote() for _ in range(length)]
    with pytest.raises(DeadlockError, match=" -> ".join(["Link.relay"] * (length + 1)) + r"\."):
        ray.get(links[0].relay.remote([*links[1:], links[0]]))
    assert ray.get([link.relay.remote([]) for link in links]) == ["end"] * length


def test_a_cycle_through_a_task_and_an_argument(start):
    start()
    link, echo = Link.remote(), ray.remote(lambda x: x)

    @ray.remote
    def call_back():
        return ray.get(echo.remote(link.relay.remote([])))

    with pytest.raises(DeadlockError, match="call_back"):
        ray.get(link.run.remote(lambda: ray.get(call_back.remote())))


def test_work_that_can_never_fit_names_the_resource(start):
    start()
    task = ray.remote(lambda *_: 1)
    for ref, text in (
        (task.options(num_cpus=3).remote(), "asks for 3 CPU, but this machine has 2"),
        (task.remote(task.options(resources={"tpu": 1}).remote()), "1 tpu"),
        (Link.options(num_gpus=64).remote().relay.remote([]), "actor Link asks for 64 GPU"),
        (placement_group([{"CPU": 2}, {"CPU": 2}]).ready(), "placement group .* 4 CPU"),
    ):
        with pytest.raises(DeadlockError, match=text):
            ray.get([ray.put(0), ref])
    assert ray.get(task.remote()) == 1


def test_waits_that_can_end_raise_no_alarm(start, capsys):
    start(num_cpus=1)
    sleeper, first, second, timed, rescued = (Link.remote() for _ in range(5))

    @ray.remote
    def fail_late():
        time.sleep(LONGER_THAN_DETECTION)
        raise KeyError

    @ray.remote(max_concurrency=2)
    class Threaded:
        def outer(self, me):
            return ray.get(me.inner.remote())

        def inner(self):
            time.sleep(LONGER_THAN_DETECTION)

    threaded = Threaded.remote()
    sleeper.run.remote(time.sleep, LONGER_THAN_DETECTION)
    chain = first.relay.remote([second, sleeper])
    timed_cycle = timed.relay.remote([timed], timeout=LONGER_THAN_DETECTION)
    ended = rescued.run.remote(lambda: ray.get([rescued.relay.remote([]), fail_late.remote()]))
    assert ray.get([chain, threaded.outer.remote(threaded)]) == ["end", None]
    with pytest.raises(GetTimeoutError):
        ray.get(timed_cycle)
    with pytest.raises(KeyError):
        ray.get(ended)
    assert "warning" not in capsys.readouterr().err


def test_starvation_warns_with_the_holders_and_the_work_runs_later(start, capsys, eventually):
    start()
    hog = Link.options(num_cpus=2, name="hog").remote()
    ray.get(hog.relay.remote([]))

    @ray.remote
    def hungry():
        return "fed"

    ref, seen = hungry.remote(), []
    warning = "task hungry cannot start: it needs 1 CPU, which is held by actor Link 'hog' (2)"
    eventually(lambda: seen.append(capsys.readouterr().err) or warning in "".join(seen))
    ray.kill(hog)
    assert ray.get(ref) == "fed"


def test_a_get_in_a_finalizer_on_the_runtimes_own_thread_raises(start, eventually):
    def finalizer():
        try:
            ray.get(Link.remote().relay.remote([]))
        except DeadlockError as error:
            errors.append(str(error))

    start()
    errors = []
    ray.put(0)._client.steward.post(finalizer)
    eventually(lambda: errors)
    assert "finalizer" in errors[0]
