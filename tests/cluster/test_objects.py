"""Where objects are, and what becomes of them when their node goes. The head has no CPU."""

import pytest

pytestmark = pytest.mark.slow_on_ray

SIZE = 1 << 20
LARGE = bytes(SIZE)
AT_HEAD = {"num_cpus": 0, "resources": {"node:__internal_head__": 0.01}}


@pytest.fixture
def make(ray, cluster, board):
    """A task with a large result. It counts its runs under its first argument."""

    @ray.remote
    def make(name="made", *_, size=SIZE):
        board.mark(name)
        return bytes(size)

    return make


@pytest.fixture
def finished(ray):
    """Waits for a ref without fetching it."""

    def wait(ref):
        ray.wait([ref], fetch_local=False)
        return ref

    return wait


@pytest.fixture
def nodes_of(ray):
    return lambda ref: set(ray.experimental.get_object_locations([ref])[ref]["node_ids"])


@pytest.fixture
def replace(add_node, remove_node):
    def replace(node):
        remove_node(node)
        return add_node()

    return replace


def lost(ray, reason):
    error = ray.exceptions.ObjectReconstructionFailedError
    return pytest.raises(error, match=f"OBJECT_UNRECONSTRUCTABLE_{reason}")


def test_locations_and_sizes(ray, ids, make, finished, add_node):
    node = add_node()
    large, small = finished(make.remote()), finished(make.remote(size=10))
    put, pending = ray.put(1), make.options(num_cpus=9).remote()
    refs = [large, small, put, pending]
    found = ray.experimental.get_object_locations(refs)
    assert [found[ref]["node_ids"] for ref in refs] == [[node.node_id], [], [ids["head"]], []]
    assert SIZE <= found[large]["object_size"] < SIZE + 1000
    assert 0 < found[small]["object_size"] < 1000 and found[pending]["object_size"] is None
    assert found[large]["did_spill"] is False
    assert ray.experimental.get_local_object_locations(refs) == found
    assert ray.experimental.get_object_locations([]) == {}
    ray.cancel(pending)


def test_an_object_is_copied_to_the_nodes_that_read_it(
    ray, ids, make, where, finished, nodes_of, add_node, on, eventually
):
    first, second = add_node().node_id, add_node().node_id
    ref = finished(make.options(**on(first)).remote())
    ray.get(where.options(**on(second)).remote([ref]))
    assert nodes_of(ref) == {first}
    ray.get(where.options(**on(second)).remote(ref))
    eventually(lambda: nodes_of(ref) == {first, second})
    ray.get(ref)
    eventually(lambda: nodes_of(ref) == {first, second, ids["head"]})


def test_small_and_copied_objects_outlive_their_node(
    ray, make, where, finished, nodes_of, add_node, remove_node, eventually
):
    node = add_node()
    once = make.options(max_retries=0)
    small, got, awaited, passed = once.remote(size=10), *(once.remote() for _ in range(3))
    finished(small)
    ray.get([got, where.options(**AT_HEAD).remote(passed)])
    ray.wait([awaited])
    eventually(lambda: all(len(nodes_of(ref)) == 2 for ref in (got, awaited, passed)))
    remove_node(node)
    assert ray.get([small, got, awaited, passed]) == [bytes(10), LARGE, LARGE, LARGE]
    eventually(lambda: node.node_id not in nodes_of(got))


def test_an_object_without_retries_is_lost(ray, make, where, resident, finished, add_node, replace):
    node = add_node()
    from_task = finished(make.options(max_retries=0).remote())
    from_actor = finished(resident(max_restarts=1).run.remote(bytes, SIZE))
    replace(node)
    for ref in from_task, from_actor:
        with lost(ray, "RETRIES_DISABLED") as caught:
            ray.get(ref)
        assert isinstance(caught.value, ray.exceptions.ObjectLostError)
        assert ref.hex() in str(caught.value)
    assert ray.wait([from_task]) == ([from_task], [])
    with lost(ray, "RETRIES_DISABLED") as caught:
        ray.get(where.remote(from_task))
    assert isinstance(caught.value, ray.exceptions.RayTaskError)


def test_a_lost_object_is_rebuilt_unasked_once_a_node_can(
    ray, make, finished, nodes_of, add_node, remove_node, board, is_pending, eventually
):
    node = add_node()
    ref = finished(make.remote())
    remove_node(node)
    eventually(lambda: nodes_of(ref) == set())
    assert is_pending(ref)
    add_node()
    board.wait("made", 2)
    assert ray.get(ref) == LARGE and board.count("made") == 2


def test_each_rebuilding_costs_a_retry(ray, make, where, finished, add_node, replace):
    node = add_node()
    ref = finished(make.options(max_retries=1).remote())
    node = replace(node)
    assert ray.get(where.remote(ref)) == node.node_id
    replace(node)
    with lost(ray, "MAX_ATTEMPTS_EXCEEDED"):
        ray.get(ref)


def test_a_chain_is_rebuilt_from_what_remains(ray, make, finished, add_node, replace, board):
    node = add_node()
    kept = make.options(**AT_HEAD).remote("kept")
    ref = finished(make.remote("last", make.remote("dropped", kept, ray.put(LARGE))))
    replace(node)
    assert ray.get(ref) == LARGE
    assert [board.count(name) for name in ("kept", "dropped", "last")] == [1, 2, 2]


def test_a_chain_fails_where_a_link_has_no_retries(ray, make, finished, add_node, replace):
    node = add_node()
    first = make.options(max_retries=0).remote()
    ref = finished(make.remote("second", first))
    replace(node)
    with lost(ray, "RETRIES_DISABLED"):
        ray.get(ref)


def test_one_run_rebuilds_every_result_of_a_task(ray, add_node, replace, board):
    @ray.remote(num_returns=3)
    def three():
        board.mark("ran")
        return b"a" * SIZE, b"b", b"c" * SIZE

    node = add_node()
    refs = three.remote()
    ray.wait(refs, num_returns=3, fetch_local=False)
    replace(node)
    assert ray.get(refs) == [b"a" * SIZE, b"b", b"c" * SIZE] and board.count("ran") == 2


def test_one_run_rebuilds_results_that_were_dropped_on_two_paths(
    ray, make, finished, add_node, replace, runtime_name
):
    if runtime_name == "ray":
        pytest.skip("there it depends on timing")

    @ray.remote(num_returns=2, max_retries=1)
    def two():
        return bytes(SIZE), bytes(SIZE)

    node = add_node()
    left, right = two.remote()
    last = finished(make.remote("last", make.remote("between", left), right))
    del left, right
    replace(node)
    assert ray.get(last) == LARGE


def test_the_items_of_a_generator_are_rebuilt(ray, add_node, replace, finished):
    @ray.remote
    def items():
        for number in range(3):
            yield bytes([number]) * SIZE

    node = add_node()
    stream = items.remote()
    refs = list(stream)
    finished(stream.completed())
    replace(node)
    assert ray.get(refs) == [bytes([number]) * SIZE for number in range(3)]


def test_an_actor_with_retries_rebuilds_its_result(ray, resident, finished, add_node, replace):
    node = add_node()
    actor = resident(num_cpus=1, max_restarts=-1, max_task_retries=-1)
    ref = finished(actor.run.remote(bytes, SIZE))
    replace(node)
    assert ray.get(ref) == LARGE


def test_a_borrower_gets_the_rebuilt_object(ray, make, resident, finished, add_node, replace):
    node = add_node()
    ref, borrower = finished(make.remote()), resident(**AT_HEAD)

    def keep(box):
        ray.kept_by_the_test = box

    ray.get(borrower.run.remote(keep, [ref]))
    replace(node)
    assert ray.get(borrower.run.remote(lambda: len(ray.get(ray.kept_by_the_test[0])))) == SIZE


def test_what_a_lost_worker_put_or_made_is_lost_with_it(ray, make, resident, add_node, remove_node):
    def create():
        refs = [ray.put(bytes(SIZE)), make.options(num_cpus=0).remote()]
        ray.wait(refs, num_returns=2)
        return refs

    node = add_node()
    refs = ray.get(resident(num_cpus=1).run.remote(create))
    remove_node(node)
    for ref in refs:
        with pytest.raises(ray.exceptions.OwnerDiedError):
            ray.get(ref)


def test_a_borrower_gets_a_result_that_was_lost_as_soon_as_it_was_made(
    ray, board, finished, resident, add_node, remove_node, eventually, monkeypatch
):
    if ray.__name__ == "ray":
        pytest.skip("it holds up a step inside miniray")
    from miniray._client import client

    @ray.remote
    def make_late():
        board.wait("go")
        return LARGE

    node, notify, held_up = add_node(), client._notify_watchers, []
    ref = make_late.remote()
    size = resident(**AT_HEAD).run.remote(lambda box: len(ray.get(box[0])), [ref])
    with monkeypatch.context() as patch:
        patch.setattr(client, "_notify_watchers", held_up.append)
        board.mark("go")
        finished(ref)
        eventually(lambda: held_up)
        remove_node(node)
    notify(ref)
    add_node()
    assert ray.get(size, timeout=20) == SIZE
