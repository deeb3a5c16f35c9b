"""The multiprocessing Pool."""

import functools
import multiprocessing
import os
import threading
import time

import pytest


@pytest.fixture
def make_pool(ray, sub):
    made = []

    def make(*args, **kwargs):
        made.append(sub("util.multiprocessing").Pool(*args, **kwargs))
        return made[-1]

    yield make
    for each in made:
        each.terminate()


def test_pool_map_family(make_pool):
    pool = make_pool(2)
    assert pool.map(lambda x: x * x, range(9), chunksize=2) == [x * x for x in range(9)]
    assert pool.map(abs, []) == []
    assert pool.starmap(pow, [(2, 3), (3, 2)]) == [8, 9]
    assert pool.apply(int, ("ff",), {"base": 16}) == 255
    assert list(pool.imap(abs, (-x for x in range(5)))) == [0, 1, 2, 3, 4]
    assert sorted(pool.imap_unordered(abs, [-2, -1])) == [1, 2]


def test_pool_async_results_callbacks_and_errors(sub, board, make_pool, eventually):
    pool, seen = make_pool(1), []
    result = pool.apply_async(lambda: board.wait("go") or "late", callback=seen.append)
    with pytest.raises(sub("util.multiprocessing").TimeoutError) as caught:
        result.get(timeout=0.1)
    assert isinstance(caught.value, multiprocessing.TimeoutError) and not result.ready()
    board.mark("go")
    assert result.get() == "late" and result.successful()
    with pytest.raises(ZeroDivisionError):
        pool.map_async(lambda x: 1 / x, [1, 0], error_callback=seen.append).get()
    eventually(lambda: len(seen) == 2)
    assert seen[0] == "late" and isinstance(seen[1], Exception)


@pytest.mark.slow_on_ray
def test_pool_initializer_and_close(make_pool):
    def setup(value):
        os.environ["CASE_POOL"] = value

    pool = make_pool(2, initializer=setup, initargs=("set",))
    result = pool.map_async(lambda _: os.environ["CASE_POOL"], range(4))
    pool.close()
    pool.join()
    assert result.get() == ["set"] * 4
    with pytest.raises(ValueError):
        pool.map(abs, [1])


@pytest.fixture
def beyond_ray(runtime_name):
    if runtime_name == "ray":
        pytest.skip("Ray's pool differs here from the standard library's")


@pytest.mark.parametrize("size", [0, 5])
@pytest.mark.slow_on_ray
def test_pool_size_must_fit(make_pool, size):
    with pytest.raises(ValueError):
        make_pool(size)


@pytest.mark.slow_on_ray
@pytest.mark.needs_own("pid")
def test_pool_replaces_its_processes(make_pool):
    pool = make_pool(2, maxtasksperchild=1)
    assert len(set(pool.map(lambda _: os.getpid(), range(6), chunksize=1))) == 6


@pytest.mark.slow_on_ray
def test_pool_terminate_fails_unfinished_work(ray, board, make_pool):
    pool, errors = make_pool(2), []
    plain = pool.apply_async(board.wait, ("never",))
    reported = pool.apply_async(board.wait, ("never",), error_callback=errors.append)
    with pytest.raises(ValueError, match="not ready"):
        plain.successful()
    with pytest.raises(ValueError, match="still running"):
        pool.join()
    pool.terminate()
    pool.join()
    for result in (plain, reported):
        with pytest.raises(ray.exceptions.RayActorError):
            result.get(timeout=15)
        assert not result.successful()
    assert len(errors) == 1


@pytest.mark.slow_on_ray
def test_pool_imap_yields_errors_and_survives_a_timeout(board, make_pool):
    pool = make_pool(2)
    one, error, half = pool.imap(lambda x: 1 / x, [1, 0, 2], chunksize=2)
    assert (one, type(error.underlying), half) == (1, ZeroDivisionError, 0.5)
    results = pool.imap(lambda x: x or board.wait("go"), range(4))
    with pytest.raises(multiprocessing.TimeoutError):
        results.next(timeout=0.05)
    board.mark("go")
    assert list(results) == [None, 1, 2, 3]
    with pytest.raises(TypeError, match="not iterable"):
        pool.imap(abs, 3)


@pytest.mark.slow_on_ray
def test_pool_raises_a_returned_error_and_stop_iteration(make_pool):
    pool = make_pool(1)
    with pytest.raises(KeyError):
        pool.apply(KeyError)
    with pytest.raises(StopIteration):
        pool.map(lambda items: next(iter(items)), [[1], [], [2]], chunksize=3)


@pytest.mark.slow_on_ray
def test_pool_reports_the_first_error_once_and_early(board, make_pool, eventually):
    errors = []
    result = make_pool(2).map_async(
        lambda x: board.wait("go") if x else 1 / x, [0, 1, 0], 1, errors.append, errors.append
    )
    eventually(lambda: errors)
    assert not result.ready()
    board.mark("go")
    result.wait()
    assert [type(error.underlying) for error in errors] == [ZeroDivisionError]


@pytest.mark.slow_on_ray
def test_pool_calls_back_on_another_thread(make_pool):
    pool, threads = make_pool(1), []
    for items in ([], [1]):
        pool.map_async(abs, items, callback=lambda _: threads.append(threading.get_ident())).wait()
    assert len(threads) == 2 and threading.get_ident() not in threads


@pytest.mark.slow_on_ray
def test_pool_finishes_an_imap_after_close(beyond_ray, make_pool):
    pool = make_pool(2)
    results = pool.imap(abs, range(9))
    pool.close()
    pool.join()
    assert list(results) == list(range(9))


@pytest.mark.slow_on_ray
def test_pool_imap_reports_bad_input_after_the_good(beyond_ray, make_pool):
    results = make_pool(2).imap(abs, (1 / x for x in (1, 2, 4, 0)), chunksize=2)
    assert [next(results) for _ in range(3)] == [1, 0.5, 0.25]
    with pytest.raises(ZeroDivisionError):
        next(results)


@pytest.mark.slow_on_ray
def test_pool_replacements_wait_their_turn(beyond_ray, board, make_pool):
    pool = make_pool(1, maxtasksperchild=1)
    pool.apply_async(board.wait, ("go",))
    second = pool.apply_async(board.mark, ("second",))
    time.sleep(0.2)
    assert not board.count("second")
    board.mark("go")
    assert second.get(timeout=15) == 1


@pytest.mark.slow_on_ray
def test_pool_map_keeps_order_and_raises_the_earliest_error(make_pool):
    pool = make_pool(3)
    for count, chunksize in [(2, None), (10, 1), (11, 3), (100, None), (3000, 600)]:
        assert pool.map(str, range(count), chunksize) == [str(x) for x in range(count)]
    with pytest.raises(ValueError, match="earliest"):
        pool.map(int, ["0", "1", "earliest", "later", "4"], 1)


@pytest.mark.slow_on_ray
def test_pool_imap_of_many_small_items_keeps_order_and_errors(make_pool):
    items = [*range(-300, 0), 0, *range(1, 300)]
    results = list(make_pool(2).imap(lambda x: 1 / x, items))
    assert type(results.pop(300).underlying) is ZeroDivisionError
    assert results == [1 / x for x in items if x]


@pytest.mark.slow_on_ray
def test_pool_imap_gives_all_that_precedes_a_slow_item(board, make_pool):
    class Late:
        """Arrives as None, and so slowly that a worker that was sent it ahead of time skips it."""

        def __reduce__(self):
            return time.sleep, (0.05,)

    items = [*range(199), Late(), *range(200, 300)]
    results = make_pool(1).imap(lambda x: board.wait("go") if x == 200 else x, items)
    assert [results.next(timeout=15) for _ in range(200)] == [*range(199), None]
    with pytest.raises(multiprocessing.TimeoutError):
        results.next(timeout=0.05)
    board.mark("go")
    assert list(results) == [None, *range(201, 300)]


@pytest.mark.slow_on_ray
def test_pool_imap_runs_each_item_once_and_none_waits_behind_a_slow_one(
    beyond_ray, board, make_pool
):
    def work(x):
        board.mark("runs")
        return board.wait("go") if x == 200 else x

    results = make_pool(2).imap_unordered(work, range(400))
    assert {results.next(timeout=15) for _ in range(399)} == set(range(400)) - {200}
    board.mark("go")
    assert list(results) == [None] and board.count("runs") == 400


@pytest.mark.slow_on_ray
def test_pool_imap_runs_each_item_once_when_many_are_late(beyond_ray, make_pool, tmp_path):
    log = str(tmp_path / "log")

    def work(x):
        with open(log, "a") as file:
            file.write(f"{x}\n")
        time.sleep(x % 9 / 1000 if x % 37 == 0 else 0)
        return x

    assert list(make_pool(2).imap(work, range(2000))) == list(range(2000))
    assert sorted(map(int, (tmp_path / "log").read_text().split())) == list(range(2000))


@pytest.mark.slow_on_ray
def test_pool_imap_reads_a_generator_one_chunk_ahead_for_each_process(make_pool):
    read = []
    results = make_pool(1).imap(abs, (read.append(x) or x for x in range(1000)))
    assert [next(results) for _ in range(100)] == list(range(100))
    assert len(read) == 101


@pytest.mark.slow_on_ray
def test_pool_imap_gives_each_call_its_own_function_and_item(make_pool):
    def grow(seen, item=None):
        seen.append(item)
        return len(seen)

    pool = make_pool(1)
    assert set(pool.imap(functools.partial(grow, []), range(100))) == {1}
    assert set(pool.imap(grow, [[]] * 100)) == {1}


@pytest.mark.slow_on_ray
def test_pool_imap_blames_only_what_cannot_be_pickled(beyond_ray, make_pool):
    items = [*range(200), threading.Lock(), 201]
    results = make_pool(2).imap(lambda x: threading.Lock() if x == 100 else x, items)
    good = [next(results) for _ in range(200)]
    assert isinstance(good.pop(100), TypeError) and good == [*range(100), *range(101, 200)]
    with pytest.raises(TypeError, match="serialize"):
        next(results)
