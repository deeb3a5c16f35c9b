"""Generators under each kind of `num_returns`, and the corners of a stream."""

import asyncio

import pytest

pytestmark = pytest.mark.slow_on_ray


@pytest.fixture
def count(ray):
    @ray.remote
    def count(n, then_fail=False):
        for i in range(n):
            yield i
        if then_fail:
            raise KeyError("late")

    return count


def test_one_return_takes_a_generator_s_first_item(ray, count):
    assert ray.get(count.options(num_returns=1).remote(1)) == 0
    assert ray.get(ray.remote(lambda: (i for i in [7])).remote()) == 7
    with pytest.raises(ValueError, match="returned 0 objects, but num_returns=1"):
        ray.get(count.options(num_returns=1).remote(0))


def test_dynamic_generator_warns_and_gives_its_error_as_a_last_ref(ray, count):
    with pytest.warns(DeprecationWarning, match="num_returns='dynamic' is deprecated"):
        dynamic = count.options(num_returns="dynamic")
    *good, last = ray.get(dynamic.remote(2, then_fail=True))
    assert ray.get(good) == [0, 1]
    with pytest.raises(KeyError, match="late"):
        ray.get(last)


@pytest.mark.filterwarnings("ignore:num_returns='dynamic'")
def test_dynamic_generator_s_error_is_retried_on_request(ray, tmp_path):
    @ray.remote(num_returns="dynamic", retry_exceptions=[KeyError])
    def flaky(marker):
        yield 0
        if not marker.exists():
            marker.touch()
            raise KeyError("once")
        yield 1

    assert ray.get(list(ray.get(flaky.remote(tmp_path / "failed")))) == [0, 1]


def test_async_generator_can_only_stream(ray, own):
    @ray.remote
    class Source:
        async def items(self):
            yield 1
            yield 2

    with pytest.raises(TypeError):
        ray.get(own(Source.remote()).items.options(num_returns=2).remote())


def test_next_with_a_timeout_gives_the_nil_ref(ray, board):
    @ray.remote
    def gated():
        board.wait("go")
        yield 1

    stream = gated.remote()
    assert stream._next_sync(timeout_s=0).is_nil()
    assert asyncio.run(stream._next_async(timeout_s=0.01)).is_nil()
    board.mark("go")
    assert ray.get(stream._next_sync(timeout_s=30)) == 1
    assert stream._generator_ref == stream.completed()
    with pytest.raises(StopIteration):
        stream._next_sync(timeout_s=30)
    with pytest.raises(NotImplementedError, match=r"ray\.cancel"):
        stream.close()
