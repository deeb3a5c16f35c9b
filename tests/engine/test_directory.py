import pickle

import pytest

from miniray._head.directory import Directory
from miniray._wire.ids import id_source
from miniray.exceptions import ObjectLostError, OwnerDiedError

MAKER, BORROWER = 1, 2


@pytest.fixture
def directory():
    return Directory(bytes(20))


@pytest.fixture
def new_id():
    return id_source(MAKER)


def containing(*ids, block=0):
    return b"", (0,), ids, block


def error_in(payload):
    return type(pickle.loads(payload[0]))


def test_an_object_lives_until_its_last_holder_lets_go(directory, new_id):
    id_, unknown = new_id(), new_id()
    directory.publish(MAKER, [(id_, b"value")])
    assert directory.hold(BORROWER, [id_, id_, unknown]) == [unknown]
    for _ in range(2):
        directory.release(MAKER, [id_, unknown])
    assert directory.payload_of(id_) == b"value"
    directory.release(BORROWER, [id_])
    assert error_in(directory.payload_of(id_)) is ObjectLostError


def test_a_long_chain_of_containers_keeps_a_block_and_frees_it_once(directory, new_id):
    freed, block, chain = [], new_id(), [new_id() for _ in range(5000)]
    directory.create(block, MAKER, lambda: freed.append(block))
    payloads = [*map(containing, chain[1:]), containing(block=block)]
    directory.publish(MAKER, list(zip(chain, payloads, strict=True)))
    directory.hold(BORROWER, chain[:1])
    directory.drop_client(MAKER)
    assert not freed
    directory.drop_client(BORROWER)
    assert freed == [block]
    assert not directory.entries


def test_a_promise_is_kept_once_or_fails_with_its_maker(directory, new_id):
    kept, broken, heard = new_id(), new_id(), []
    directory.publish(MAKER, [(kept, None), (broken, None)])
    directory.hold(BORROWER, [kept, broken])
    for id_ in kept, broken:
        assert directory.payload_of(id_) is None
        directory.watch(id_, heard.append)
    directory.fulfil(kept, b"first")
    directory.fulfil(kept, b"second")
    directory.drop_client(MAKER)
    first, second = heard
    assert first == directory.payload_of(kept) == b"first"
    assert error_in(second) is OwnerDiedError


def test_reconciling_drops_only_the_anchors_that_never_arrived(directory, new_id):
    own, arrived, lost, inner = id_source(BORROWER)(), new_id(), new_id(), new_id()
    directory.publish(BORROWER, [(own, b"")])
    directory.publish(MAKER, [(inner, b"")])
    directory.anchor(arrived, BORROWER, [])
    directory.anchor(lost, BORROWER, [inner])
    directory.drop_client(MAKER)
    assert inner in directory.entries
    directory.reconcile(BORROWER, MAKER, [arrived])
    assert set(directory.entries) == {own, arrived}
