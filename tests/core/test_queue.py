"""The distributed queue."""

import asyncio
import queue

import pytest


@pytest.fixture
def make_queue(ray, sub):
    made = []

    def make(*args, **kwargs):
        made.append(sub("util.queue").Queue(*args, **kwargs))
        return made[-1]

    yield make
    for each in made:
        each.shutdown(force=True)


def test_queue_order_size_and_limits(sub, make_queue):
    module, q = sub("util.queue"), make_queue(maxsize=2)
    assert q.empty() and not q.full()
    q.put("a")
    q.put_nowait(None)
    assert (q.qsize(), q.size(), len(q), q.full()) == (2, 2, 2, True)
    for put in (lambda: q.put_nowait(1), lambda: q.put(1, timeout=0.1)):
        with pytest.raises(module.Full) as full:
            put()
    assert [q.get(), q.get_nowait()] == ["a", None]
    for get in (q.get_nowait, lambda: q.get(timeout=0.1)):
        with pytest.raises(module.Empty) as empty:
            get()
    assert isinstance(full.value, queue.Full) and isinstance(empty.value, queue.Empty)
    with pytest.raises(ValueError):
        q.get(timeout=-1)


def test_queue_batches_are_all_or_nothing(sub, make_queue):
    module, q = sub("util.queue"), make_queue(3, actor_options={"num_cpus": 0})
    q.put_nowait_batch([1, 2])
    with pytest.raises(module.Full):
        q.put_nowait_batch([3, 4])
    with pytest.raises(module.Empty):
        q.get_nowait_batch(3)
    assert q.get_nowait_batch(2) == [1, 2]


@pytest.mark.slow_on_ray
def test_queue_blocks_across_processes(ray, make_queue):
    q = make_queue(maxsize=1)
    consumer = ray.remote(lambda q: list(iter(q.get, None))).remote(q)
    for item in [*range(20), None]:
        q.put(item)
    assert ray.get(consumer) == list(range(20))


@pytest.mark.slow_on_ray
def test_queue_async_methods_and_ref_items(ray, make_queue):
    q = make_queue()

    async def main():
        getter = asyncio.ensure_future(q.get_async())
        await q.put_async(ray.put("resolved"))
        return await getter

    assert asyncio.run(main()) == "resolved"


@pytest.mark.slow_on_ray
def test_queue_refuses_bad_arguments_and_keeps_its_items(make_queue):
    q = make_queue()
    q.put(1)
    for call in (lambda: q.put_nowait_batch(1), lambda: q.get_nowait_batch("1")):
        with pytest.raises(TypeError):
            call()
    for call in (lambda: q.put(2, timeout=-1), lambda: q.get_nowait_batch(-1)):
        with pytest.raises(ValueError):
            call()
    assert q.get() == 1 and q.empty()


@pytest.mark.slow_on_ray
def test_queue_async_methods_raise_full_and_empty(sub, make_queue):
    module, q = sub("util.queue"), make_queue(1)

    async def main():
        for options in ({"block": False}, {"timeout": 0.01}):
            with pytest.raises(module.Empty):
                await q.get_async(**options)
            await q.put_async("kept")
            with pytest.raises(module.Full):
                await q.put_async("refused", **options)
            assert await q.get_async() == "kept"

    asyncio.run(main())


@pytest.mark.parametrize("force", [False, True])
@pytest.mark.slow_on_ray
def test_queue_shutdown_ends_its_actor_and_its_waiters(ray, make_queue, force):
    q = make_queue()
    actor = q.actor
    waiter = actor.get.remote()
    assert q.empty()
    q.shutdown(force=force, grace_period_s=0.1)
    assert q.actor is None
    with pytest.raises(ray.exceptions.RayActorError):
        ray.get(waiter, timeout=15)
