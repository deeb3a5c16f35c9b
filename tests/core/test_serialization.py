"""What a value looks like after it has crossed a process boundary."""

import collections
import dataclasses
import datetime
import decimal
import enum
import gc
import math
import pathlib
import threading

import numpy as np
import pytest


@pytest.fixture
def trip(ray):
    """Send a value to a task and get it back."""
    echo = ray.remote(lambda value: value)
    return lambda value: ray.get(echo.remote(value))


@pytest.mark.slow_on_ray
def test_builtin_values_keep_their_types(trip):
    for value in (
        None, True, 1, 1.0, -0.0, 1 + 2j, "", b"", b"\x00\xff", (), [], {}, (1, [2, (3,)]),
        {1}, frozenset({1}), range(3), slice(1, 2), ..., {(1, 2): 3, 4: 5, None: 6, b"k": 7},
        {"z": 1, "a": 2}, collections.deque([1], maxlen=2), collections.OrderedDict(b=1),
        decimal.Decimal("1.10"), datetime.datetime(2020, 1, 2), pathlib.PurePosixPath("a/b"),
    ):  # fmt: skip
        assert repr(trip(value)) == repr(value)


def test_extreme_numbers(trip):
    numbers = [2**63 - 1, 2**63, 2**64, -(2**63) - 1, 10**100, math.inf, 5e-324, 0.1]
    assert [trip(n) for n in numbers] == trip(numbers) == numbers
    assert math.isnan(trip(math.nan))


def test_lone_surrogates_and_nul_in_strings(trip):
    text = "a\ud800\x00\udcff\U0001f600"
    assert trip(text) == text
    assert trip({text: [text]}) == {text: [text]}


def test_subclasses_of_builtins_keep_class_and_attributes(trip):
    for base, content in ((int, 3), (str, "s"), (tuple, (1,)), (list, [1]), (dict, {1: 2})):
        cls = type("Tagged", (base,), {})
        value = cls(content)
        value.tag = "t"
        for back in (trip(value), trip([value])[0]):
            assert (type(back), back, back.tag) == (cls, content, "t")


def test_local_enum_dataclass_and_namedtuple(trip):
    class Colour(enum.IntEnum):
        RED = 1

    @dataclasses.dataclass(frozen=True)
    class Point:
        x: int
        colour: Colour

    Pair = collections.namedtuple("Pair", "left right")
    back = trip(Pair(Point(1, Colour.RED), Colour.RED))
    assert type(back) is Pair
    assert back.left == Point(1, Colour.RED) and back.right is Colour.RED


def test_shared_identity_and_cycles(trip):
    shared = [1]
    first, second = trip((shared, shared))
    assert first is second
    loop = {"name": "loop"}
    loop["self"] = [loop]
    back = trip(loop)
    assert back["self"][0] is back


@pytest.mark.quirk
def test_plain_lists_lose_shared_identity_and_bytearray_becomes_bytes(trip):
    shared = [1]
    first, second = trip([shared, shared])
    assert first == second and first is not second
    assert type(trip(bytearray(b"a"))) is bytes


def test_functions_closures_and_classes_travel(trip):
    offset = 10

    class Adder:
        def add(self, x):
            return x + offset

    function, cls, method = trip((lambda x: x * offset, Adder, Adder().add))
    assert (function(2), cls().add(1), method(2)) == (20, 11, 12)
    assert trip(collections.defaultdict(lambda: offset))["missing"] == 10


def test_getstate_and_setstate_are_honoured(trip):
    class Guarded:
        def __init__(self):
            self.lock, self.hops = threading.Lock(), 0

        def __getstate__(self):
            return {"hops": self.hops}

        def __setstate__(self, state):
            self.lock, self.hops = threading.Lock(), state["hops"] + 1

    assert trip(Guarded()).hops == 2


def test_unpicklable_input_raises_type_error_at_the_call_site(ray):
    lock = threading.Lock()
    with pytest.raises(TypeError):
        ray.put(lock)
    with pytest.raises(TypeError):
        ray.remote(lambda x: x).remote([lock])
    captures_a_lock = ray.remote(lambda: lock.locked())
    with pytest.raises(TypeError):
        captures_a_lock.remote()


def test_register_and_deregister_serializer(ray, sub):
    class Connection:
        def __init__(self, host):
            self.host, self.lock = host, threading.Lock()

    util = sub("util")
    util.register_serializer(Connection, serializer=lambda c: c.host, deserializer=Connection)
    try:
        assert ray.get(ray.put([Connection("a")]))[0].host == "a"
        assert ray.get(ray.remote(lambda c: c.host).remote(Connection("b"))) == "b"
    finally:
        util.deregister_serializer(Connection)
    with pytest.raises(TypeError):
        ray.put(Connection("c"))


@pytest.mark.parametrize("size", [3, 500_000])
def test_arrays_are_read_only_everywhere(ray, size):
    @ray.remote
    def writeable(direct, by_ref, nested):
        return [a.flags.writeable for a in (direct, by_ref, nested["a"])]

    array = np.zeros(size)
    ref = ray.put(array)
    assert ray.get(writeable.remote(array, ref, {"a": array})) == [False] * 3
    for back in (ray.get(ref), ray.get(ray.remote(lambda: np.zeros(size)).remote())):
        with pytest.raises(ValueError, match="read-only"):
            back[0] = 1
    assert array.flags.writeable


def test_large_array_is_zero_copy_and_a_snapshot(ray):
    array = np.zeros(1_000_000)
    ref = ray.put({"a": array})
    array[:] = 1
    first, second = ray.get(ref)["a"], ray.get(ref)["a"]
    assert np.shares_memory(first, second)
    assert first.sum() == 0 and first.flags.aligned


def test_array_view_outlives_its_ref(ray):
    view = ray.get(ray.put(np.full(1_000_000, 7)))[10:]
    gc.collect()
    for i in range(20):
        assert ray.get(ray.put(np.full(1_000_000, i)))[0] == i
    assert (view == 7).all()


def test_array_argument_kept_by_an_actor_stays_intact(ray, own):
    @ray.remote
    class Keeper:
        def __init__(self):
            self.kept = []

        def keep(self, array):
            self.kept.append(array)
            return [(int(a.min()), int(a.max())) for a in self.kept]

    keeper = own(Keeper.remote())
    for i in range(12):
        ranges = ray.get(keeper.keep.remote(np.full(200_000 if i % 2 else 50, i)))
    assert ranges == [(i, i) for i in range(12)]


ARRAYS = {
    "strided": lambda: np.arange(400_000).reshape(400, 1000)[::-2, ::3],
    "fortran": lambda: np.asfortranarray(np.arange(120_000.0).reshape(300, 400)),
    "object": lambda: np.array([1, "a", None, (2,)], dtype=object),
    "structured": lambda: np.array(
        [(1, 2.5, "ab")], dtype=[("i", ">i2"), ("f", "f8"), ("s", "U3")]
    ),
    "zero_dim": lambda: np.array(3.5, dtype="f2"),
    "empty": lambda: np.zeros((0, 3), dtype=bool),
    "datetime": lambda: np.array(["2020-01-02"], dtype="datetime64[D]"),
    "masked": lambda: np.ma.array([1, 2], mask=[True, False]),
    "scalar": lambda: np.float64(1.5),
}


@pytest.mark.parametrize("kind", ARRAYS)
def test_unusual_arrays(trip, kind):
    array = ARRAYS[kind]()
    back = trip(array)
    assert (type(back), back.dtype, back.shape) == (type(array), array.dtype, array.shape)
    assert back.tolist() == array.tolist()
    assert back.flags.f_contiguous == array.flags.f_contiguous


def test_torch_tensors_keep_dtype_layout_and_requires_grad(ray):
    torch = pytest.importorskip("torch")
    half = torch.arange(6).reshape(2, 3).to(torch.bfloat16).t()
    leaf = torch.ones(2, requires_grad=True)
    back = ray.get(ray.put({"half": half, "leaf": leaf, "derived": leaf * 3}))
    assert back["half"].dtype == torch.bfloat16 and back["half"].stride() == half.stride()
    assert torch.equal(back["half"], half)
    assert back["leaf"].requires_grad and back["derived"].requires_grad
    assert back["derived"].grad_fn is None and back["derived"].tolist() == [3, 3]


@pytest.mark.slow_on_ray
def test_torch_tensors_are_private_writable_copies(ray):
    torch = pytest.importorskip("torch")

    @ray.remote
    def bump(tensor):
        return tensor.add_(1)

    ref = ray.put(torch.zeros(300_000))
    ray.get(ref).add_(5)
    assert ray.get(bump.remote(ref)).sum() == 300_000
    assert ray.get(ref).sum() == 0
