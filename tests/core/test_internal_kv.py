"""`experimental.internal_kv`."""

import importlib

import pytest


@pytest.fixture
def kv(ray, sub):
    return sub("experimental.internal_kv")


def test_put_says_whether_the_key_existed(kv):
    assert kv._internal_kv_get("colour") is None and not kv._internal_kv_exists("colour")
    assert kv._internal_kv_put("colour", "red") is False
    assert kv._internal_kv_put(b"colour", "green", overwrite=False) is True
    assert kv._internal_kv_get("colour") == b"red"
    assert kv._internal_kv_put("colour", b"") is True
    assert kv._internal_kv_get(b"colour") == b"" and kv._internal_kv_exists("colour") is True
    assert [kv._internal_kv_del("colour"), kv._internal_kv_del("colour")] == [1, 0]


def test_namespaces_and_prefixes(kv):
    for key in "ab", "ac", "b":
        kv._internal_kv_put(key, key, namespace="letters")
    assert kv._internal_kv_get("ab") is None
    assert sorted(kv._internal_kv_list("a", namespace=b"letters")) == [b"ab", b"ac"]
    assert kv._internal_kv_del("a", namespace="letters") == 0
    assert kv._internal_kv_del("a", del_by_prefix=True, namespace="letters") == 2
    assert kv._internal_kv_list("", namespace="letters") == [b"b"]


def test_every_process_shares_the_store(ray, kv):
    name, large = kv.__name__, bytes(range(256)) * 8192

    @ray.remote
    def copy():
        kv = importlib.import_module(name)
        kv._internal_kv_put("copy", kv._internal_kv_get("original"))

    kv._internal_kv_put("original", large)
    ray.get(copy.remote())
    client = kv.internal_kv_get_gcs_client()
    assert client.internal_kv_multi_get([b"copy", b"absent"], None) == {b"copy": large}


def test_reset_disconnects_and_keeps_the_contents(kv):
    kv._internal_kv_put("kept", "yes")
    client = kv.internal_kv_get_gcs_client()
    kv._internal_kv_reset()
    assert not kv._internal_kv_initialized()
    kv._initialize_internal_kv(client)
    assert kv._internal_kv_initialized() and kv._internal_kv_get("kept") == b"yes"


def test_bad_input(ray, kv):
    with pytest.raises(ray.exceptions.RaySystemError, match="@namespace_"):
        kv._internal_kv_put("@namespace_a", "b")
    with pytest.raises(AssertionError):
        kv._internal_kv_put("number", 1)
    with pytest.raises(TypeError):
        kv._internal_kv_get("a", namespace=1)
