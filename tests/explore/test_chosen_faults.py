"""One chosen fault, in an ordinary runtime."""

import pytest

import miniray as ray
from miniray.exceptions import ActorDiedError
from miniray.testing import delay_reply, kill_at_call


@pytest.fixture(scope="module", autouse=True, params=["processes", "local"])
def runtime(request):
    with ray.init(num_cpus=2, local_mode=request.param == "local"):
        yield


@pytest.fixture(params=["sync", "threaded", "async"])
def Till(request, board):
    class Till:
        def charge(self):
            return board.mark("charges")

        def look(self):
            return board.count("charges")

    async def idle(self):
        pass

    if request.param == "async":
        Till.idle = idle
    return ray.remote(max_concurrency=1 + (request.param != "sync"))(Till)


@pytest.mark.parametrize("after, charges", [(False, [1, 2, 3]), (True, [1, 3, 4])])
def test_an_actor_dies_at_the_chosen_call_and_restarts(Till, after, charges):
    till = Till.options(max_restarts=1, max_task_retries=1).remote()
    kill_at_call(till, 2, method="charge", after=after)
    assert ray.get(till.look.remote()) == 0
    assert [ray.get(till.charge.remote()) for _ in range(3)] == charges


def test_without_a_restart_the_call_fails(Till):
    kill_at_call(till := Till.remote())
    with pytest.raises(ActorDiedError):
        ray.get(till.look.remote())


def test_a_reply_is_late_though_its_call_has_run(Till, board):
    delay_reply(till := Till.remote(), 600, method="charge")
    late = till.charge.remote()
    board.wait("charges")
    delay_reply(till, 0.01)
    assert ray.get(till.look.remote()) == 1
    assert ray.wait([late], timeout=0.1)[0] == []
    ray.kill(till)


def test_bad_arguments_are_named(Till):
    till = Till.remote()
    with pytest.raises(ValueError, match="no method 'pay'"):
        kill_at_call(till, method="pay")
    with pytest.raises(ValueError, match="counted from 1"):
        kill_at_call(till, 0)
    with pytest.raises(ValueError, match="seconds"):
        delay_reply(till, -1)
    with pytest.raises(TypeError, match="handle"):
        delay_reply(Till, 1)
