"""Calls that end other than by returning: cancelled, skipped, or with their actor."""

import asyncio
import contextlib

import pytest

pytestmark = pytest.mark.slow_on_ray


def test_interrupted_call_is_a_task_error_too(ray, sub, own, board):
    @ray.remote
    def task():
        board.mark("task")
        board.wait("never")

    @ray.remote
    class Stubborn:
        async def method(self):
            with contextlib.suppress(asyncio.CancelledError):
                board.mark("method")
                await asyncio.sleep(40)

    for name, ref in {
        "task": task.remote(),
        "method": own(Stubborn.remote()).method.remote(),
    }.items():
        board.wait(name)
        ray.cancel(ref)
        with pytest.raises(sub("exceptions").RayTaskError, match="was cancelled") as caught:
            ray.get(ref)
        assert isinstance(caught.value, sub("exceptions").TaskCancelledError)


def test_task_s_own_keyboard_interrupt_does_not_interrupt_the_caller(ray, sub):
    @ray.remote
    def interrupted():
        raise KeyboardInterrupt

    with pytest.raises(BaseException, match="was cancelled") as caught:
        ray.get(interrupted.remote())
    assert isinstance(caught.value, sub("exceptions").TaskCancelledError)


def test_skipped_task_names_itself_and_the_one_that_failed(ray):
    @ray.remote
    def source():
        raise KeyError("root")

    @ray.remote
    def sink(_):
        pass

    with pytest.raises(KeyError, match=r"(?s)sink\(\).*input arguments.*source\(\).*root"):
        ray.get(sink.remote(source.remote()))


@pytest.mark.parametrize("kind", ["plain", "threaded", "async"])
def test_exit_actor_holds_even_if_the_method_catches_it(ray, sub, own, kind):
    class Leaver:
        def leave(self):
            with contextlib.suppress(BaseException):
                ray.actor.exit_actor()

    class AsyncLeaver(Leaver):
        async def other(self):
            pass

    cls = ray.remote(AsyncLeaver if kind == "async" else Leaver)
    actor = own(cls.options(max_concurrency=1 if kind == "plain" else 2).remote())
    with pytest.raises(sub("exceptions").ActorDiedError, match="INTENDED_USER_EXIT"):
        ray.get(actor.leave.remote())


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
def test_async_actor_awaits_only_async_methods_and_cannot_poll_for_a_cancel(ray, own):
    @ray.remote
    class Mixed:
        def coroutine(self):
            return asyncio.sleep(0)

        async def poll(self):
            return ray.get_runtime_context().is_canceled()

    actor = own(Mixed.remote())
    with pytest.raises(TypeError, match="coroutine"):
        ray.get(actor.coroutine.remote())
    with pytest.raises(RuntimeError, match="async actor"):
        ray.get(actor.poll.remote())


def test_ray_error_as_a_whole_value_is_raised(ray, sub):
    @ray.remote
    def fail():
        raise KeyError("inner")

    @ray.remote
    def hand_back(wrap):
        try:
            ray.get(fail.remote())
        except KeyError as error:
            return wrap(error)

    with pytest.raises(KeyError, match="inner"):
        ray.get([hand_back.remote(lambda error: error)])
    assert ray.get(hand_back.remote(lambda error: [str(error.cause)])) == ["'inner'"]
    error = sub("exceptions").RayError("stored")
    with pytest.raises(type(error), match="stored"):
        ray.get(ray.put(error))
    assert str(ray.get(ray.put([error]))[0]) == "stored"


def test_error_whose_class_hides_args_keeps_its_class(ray):
    class Hiding(LookupError):
        args = property(lambda self: (1,))

    @ray.remote
    def fail():
        raise Hiding

    with pytest.raises(LookupError):
        ray.get(fail.remote())
