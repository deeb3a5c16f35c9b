"""ActorPool, as_completed and map_unordered."""

import pytest


@pytest.fixture
def doublers(ray, own, board):
    @ray.remote
    class Doubler:
        def double(self, x):
            if x == "slow":
                board.wait("go")
            return 2 * x

    return [own(Doubler.remote()) for _ in range(2)]


@pytest.mark.slow_on_ray
def test_actor_pool_map_is_ordered_and_map_unordered_is_not(sub, board, doublers):
    assert sub("util").ActorPool is sub("util.actor_pool").ActorPool
    pool = sub("util").ActorPool(doublers)
    call = lambda actor, x: actor.double.remote(x)  # noqa: E731
    assert list(pool.map(call, range(7))) == [0, 2, 4, 6, 8, 10, 12]
    results = pool.map_unordered(call, ["slow", 1, 2])
    assert [next(results), next(results)] == [2, 4]
    board.mark("go")
    assert list(results) == ["slowslow"]


def test_actor_pool_submit_timeout_and_exhaustion(sub, board, doublers):
    pool = sub("util").ActorPool(doublers[:1])
    for x in ("slow", 1):
        pool.submit(lambda actor, x: actor.double.remote(x), x)
    assert pool.has_next() and not pool.has_free() and pool.pop_idle() is None
    with pytest.raises(TimeoutError):
        pool.get_next(timeout=0.1)
    board.mark("go")
    assert [pool.get_next(), pool.get_next()] == ["slowslow", 2]
    with pytest.raises(StopIteration):
        pool.get_next()
    assert pool.pop_idle() == doublers[0] and not pool.has_free()
    pool.push(doublers[1])
    assert pool.has_free()


def test_actor_pool_keeps_its_actor_after_an_error(sub, doublers):
    pool = sub("util").ActorPool(doublers[:1])
    for x in (None, 4):
        pool.submit(lambda actor, x: actor.double.remote(x), x)
    with pytest.raises(TypeError):
        pool.get_next()
    assert pool.get_next() == 8


def double(actor, x):
    return actor.double.remote(x)


@pytest.mark.slow_on_ray
def test_actor_pool_drops_a_dead_actor(ray, sub, board, doublers):
    pool = sub("util").ActorPool(doublers[:1])
    for x in ("slow", 1):
        pool.submit(double, x)
    ray.kill(doublers[0])
    with pytest.raises(ray.exceptions.ActorDiedError):
        pool.get_next()
    assert not pool.has_free()
    pool.push(doublers[1])
    assert pool.get_next() == 2
    with pytest.raises(ValueError, match="already belongs"):
        pool.push(doublers[1])


@pytest.mark.slow_on_ray
def test_actor_pool_forgets_ignored_and_earlier_results(sub, board, doublers):
    pool = sub("util").ActorPool(doublers)
    pool.submit(double, "slow")
    with pytest.raises(TimeoutError, match="ignored"):
        pool.get_next(timeout=0, ignore_if_timedout=True)
    assert not pool.has_next()
    board.mark("go")
    for x in range(3):
        pool.submit(double, x)
    assert list(pool.map(double, [5, 6])) == [10, 12]


@pytest.mark.slow_on_ray
def test_actor_pool_takes_lists_of_refs(sub, doublers):
    pool = sub("util").ActorPool(doublers)
    results = pool.map(lambda actor, x: [actor.double.remote(x), actor.double.remote(-x)], [1, 2])
    assert list(results) == [[2, -2], [4, -4]]


@pytest.mark.slow_on_ray
def test_as_completed_yields_what_is_ready_first(sub, board, doublers):
    refs = [double(doublers[0], "slow"), double(doublers[1], 1)]
    results = sub("util").as_completed(refs, chunk_size=1)
    assert next(results) == 2
    board.mark("go")
    assert list(results) == ["slowslow"]
    assert list(sub("util").as_completed(refs, yield_obj_refs=True)) == refs


@pytest.mark.slow_on_ray
def test_map_unordered_holds_back_its_input(sub, doublers):
    items = iter(range(9))
    results = sub("util").map_unordered(doublers[0].double, items, backpressure_size=3)
    assert next(results) == 0 and next(items) == 3
    assert sorted(results) == [2, 4, 8, 10, 12, 14, 16]
    for bad in ({"chunk_size": 0}, {"backpressure_size": 0}, {"num_returns": 1}):
        with pytest.raises(ValueError):
            list(sub("util").map_unordered(doublers[0].double, [1], **bad))
