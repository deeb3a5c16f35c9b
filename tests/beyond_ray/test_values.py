"""Values and code that arrive in better shape than on Ray."""

import io
import sys
import threading
import types

import numpy as np
import pytest

import miniray
from miniray.exceptions._warnings import RayWouldDifferWarning
from tests.support.driver import Driver


@pytest.fixture(scope="module")
def ray():
    with miniray.init(num_cpus=1):
        yield miniray


@pytest.fixture
def trip(ray):
    return lambda value: ray.get(ray.put(value))


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def run(tmp_path):
    def finish(program):
        driver = Driver("miniray", tmp_path, program, "file")
        try:
            driver.finish()
        finally:
            driver.close()

    return finish


def test_arrow_slices_travel_alone(trip):
    arrow = pytest.importorskip("pyarrow")
    numbers = [None if n % 7 == 0 else n for n in range(20_000)]
    text = arrow.array([f"a fairly long text {n}" for n in numbers])
    table = arrow.table(
        {
            "number": numbers,
            "text": text,
            "view": text.cast(arrow.string_view()),
            "list": [[n, n] for n in numbers],
            "struct": [{"n": n} for n in numbers],
            "category": arrow.array(["x", "y"] * 10_000).dictionary_encode(),
            "tensor": arrow.FixedShapeTensorArray.from_numpy_ndarray(np.ones((20_000, 2))),
        },
        metadata={"origin": "test"},
    )
    for whole in table, table.to_batches()[0], *table.columns, text:
        part = whole.slice(1003, 9)
        back = trip(part)
        assert type(back) is type(part) and back.equals(part)
        assert back.get_total_buffer_size() < 2000
    assert trip(table).equals(table, check_metadata=True)


def test_rows_of_a_pandas_frame_on_arrow_travel_alone(trip):
    arrow, pandas = pytest.importorskip("pyarrow"), pytest.importorskip("pandas")
    frame = arrow.table({"a": np.arange(20_000)}).to_pandas(types_mapper=pandas.ArrowDtype)
    back = trip(frame.iloc[5:9])
    assert back.equals(frame.iloc[5:9]) and arrow.array(back["a"]).get_total_buffer_size() < 1000


def test_tensor_views_travel_alone_and_keep_their_layout(trip, torch):
    grid = torch.arange(1e6).reshape(1000, 1000)
    images = torch.rand(4, 3, 8, 8).to(memory_format=torch.channels_last)
    for view, strides, elements in (
        (grid[3], (1,), 1000),
        (grid[3, 4], (), 1),
        (grid[:, 3], (1,), 1000),
        (grid[:0], (1000, 1), 0),
        (grid.t(), (1, 1000), 10**6),
        (grid[2:5, 1:3].t(), (1, 2), 6),
        (grid[3].expand(50, 1000), (0, 1), 1000),
        (grid[:, 3:4].expand(1000, 50), (1, 0), 1000),
        (grid[3].unfold(0, 10, 1), (1, 1), 1000),
        (images[1:3], (192, 1, 24, 3), 384),
        (images[:, :, :2, :2], (12, 1, 6, 3), 48),
    ):
        back = trip(view)
        assert torch.equal(back, view) and back.stride() == strides
        assert back.untyped_storage().nbytes() == 4 * elements


def test_tensors_keep_dtype_and_flags(trip, torch):
    for dtype in torch.bfloat16, torch.bool, torch.uint16, torch.float8_e5m2, torch.complex64:
        tensor = torch.arange(12).reshape(3, 4).to(dtype)
        for view in tensor, tensor[:, 1]:
            back = trip(view)
            assert back.dtype == dtype and back.tolist() == view.tolist()
    waves = torch.tensor([1 + 2j, 3 - 4j, 5j])
    for view in waves.conj(), waves.conj()[::2], waves.conj().imag, waves.conj().imag[:1]:
        assert trip(view).tolist() == view.tolist()
    assert trip(waves.conj()).is_conj()
    leaf = torch.ones(3, 3, requires_grad=True)
    for back in trip([leaf, leaf * 2, leaf[:, 0]]):
        assert back.requires_grad and back.is_leaf


@pytest.mark.parametrize("length", [4, 2_000_000])
def test_a_tensor_is_private_and_both_ends_can_be_resized(ray, torch, length):
    tensor = torch.zeros(length)
    ref = ray.put([tensor, tensor, tensor[:2]])
    first, same, view = ray.get(ref)
    first.add_(1).resize_(2 * length)
    tensor.resize_(2 * length)
    assert same is first and not view.any() and not ray.get(ref)[0].any()


def test_a_module_keeps_its_tied_weights(trip, torch):
    model = torch.nn.Sequential(torch.nn.Linear(40, 40), torch.nn.Linear(40, 40))
    model[1].weight = model[0].weight
    back, inputs = trip(model), torch.rand(40)
    assert back[1].weight is back[0].weight and type(back[0].weight) is torch.nn.Parameter
    assert torch.equal(back(inputs), model(inputs))
    back(inputs).sum().backward()
    assert back[0].weight.grad.any()


def test_unusual_tensors_go_torchs_own_way(trip, torch):
    labelled = torch.ones(2)
    labelled.label = "kept"
    assert trip(labelled).label == "kept"
    assert trip(torch.eye(2).to_sparse()).is_sparse
    assert trip(torch.empty(2, device="meta")).is_meta


def test_a_tensor_whose_storage_was_freed_is_not_read(trip, torch):
    tensor = torch.ones(1_000_000)
    tensor.untyped_storage().resize_(0)
    assert trip([tensor, 1])[1] == 1


def test_loaded_code_is_no_view_of_the_store(ray):
    captured = np.zeros(100_000)

    def owner():
        base = captured
        while getattr(base, "base", None) is not None:
            base = base.base
        return type(base.obj)

    assert ray.get(ray.remote(owner).remote()) is bytearray


def test_large_code_warns_and_runs(ray, monkeypatch, capsys):
    monkeypatch.delenv("MINIRAY_STRICT", raising=False)
    ballast = bytes(11 << 20)
    assert ray.get(ray.remote(lambda: len(ballast)).remote()) == len(ballast)
    assert "is very large (11 MiB)" in capsys.readouterr().err
    monkeypatch.setenv("FUNCTION_SIZE_ERROR_THRESHOLD", str(10 << 20))
    with pytest.warns(RayWouldDifferWarning, match="is too large"):
        assert ray.get(ray.remote(lambda: len(ballast)).remote()) == len(ballast)


def test_workers_search_in_the_callers_order_after_their_own_folders(ray, tmp_path, monkeypatch):
    for name in "installed", "checkout", "own":
        (tmp_path / name).mkdir()
        (tmp_path / name / "twin.py").write_text(f"ORIGIN = {name!r}")

    def origin(**runtime_env):
        def look():
            sys.modules.pop("twin", None)
            return __import__("twin").ORIGIN

        return ray.get(ray.remote(look).options(runtime_env=runtime_env).remote())

    for name in "installed", "checkout", "installed":
        monkeypatch.syspath_prepend(tmp_path / name)
        assert origin() == name
    own = str(tmp_path / "own")
    assert origin(working_dir=own) == "own"
    assert origin(py_modules=[f"{own}/twin.py"]) == "own"
    assert origin(env_vars={"PYTHONPATH": own}) == "own"


def test_a_result_that_cannot_be_pickled_is_inspected(ray):
    with pytest.raises(TypeError, match=r"(?s)the value \{'a': .*FailTuple\(\['lock'\]"):
        ray.get(ray.remote(lambda: {"a": 1, "lock": threading.Lock()}).remote())


def test_a_pickling_error_is_short_and_survives_a_broken_repr(ray):
    class Shy:
        def __repr__(self):
            raise KeyError

        def __reduce__(self):
            raise TypeError("too shy")

    values = [Shy() for _ in range(20)]
    with pytest.raises(TypeError, match="too shy") as caught:
        ray.put(values)
    assert str(caught.value).count("FailTuple") == 5
    assert len(ray.util.inspect_serializability(values, print_file=io.StringIO())[1]) == 20


def test_retry_exceptions_that_a_worker_cannot_import(ray, monkeypatch, tmp_path):
    module = types.ModuleType("only_in_the_driver")
    module.Error = type("Error", (Exception,), {"__module__": module.__name__})
    monkeypatch.setitem(sys.modules, module.__name__, module)

    def flaky(mark):
        if not mark.exists():
            mark.touch()
            raise KeyError
        return "retried"

    task = ray.remote(retry_exceptions=[module.Error, KeyError], max_retries=1)(flaky)
    assert ray.get(task.remote(tmp_path / "mark")) == "retried"


def test_retry_exceptions_that_cannot_be_loaded_leave_the_tasks_own_error(ray):
    class Bomb:
        def __reduce__(self):
            return sys.exit, ()

    class Rigged(Exception):
        part = Bomb()

    with pytest.raises(ZeroDivisionError):
        ray.get(ray.remote(retry_exceptions=[Rigged])(lambda: 1 / 0).remote())


@pytest.mark.parametrize("member", ["__reduce__", "__getattr__", "__bool__", "__notes__"])
@pytest.mark.parametrize("problem", ["KeyError", "SystemExit", "Unspeakable"])
def test_an_error_that_misbehaves_does_not_kill_its_worker(ray, member, problem):
    def fail():
        def misbehave(*_):
            unspeakable = type("Unspeakable", (Exception,), {"__str__": None})
            raise {"KeyError": KeyError, "SystemExit": SystemExit}.get(problem, unspeakable)

        members = {member: property(misbehave) if member == "__notes__" else misbehave}
        raise type("Odd", (Exception,), members)

    ref = ray.remote(max_retries=0)(fail).remote()
    with pytest.raises(ray.exceptions.RayTaskError) as caught:
        ray.get(ref)
    assert "Odd" in caught.value.traceback_str


@pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are lazy from 3.14")
def test_annotations_may_name_what_is_not_imported(run):
    program = """
        import dataclasses, functools, io, threading, typing

        LOCK = threading.Lock()

        @dataclasses.dataclass
        class Row:
            frame: Absent
            frames: list[Absent] | None = None

        class Pair(typing.NamedTuple):
            left: Absent

        def logged(function):
            @functools.wraps(function)
            def wrapper(*args, **kwargs):
                return function(*args, **kwargs)
            return wrapper

        @ray.remote
        @logged
        def inner(row: Absent, *, more: io.Absent = 1) -> int:
            return row.frame + more

        @ray.remote
        class Actor:
            field: Absent

            def __init__(self, start: Absent):
                self.start = start

            def add(self, pair: Absent[int]) -> Absent:
                return Row(ray.get(inner.remote(Row(self.start + pair.left))))

        def locked(value: Absent, lock=LOCK): ...

        ray.init(**INIT)
        assert ray.get(Actor.remote(1).add.remote(Pair(2))) == Row(4)
        assert ray.get(ray.remote(Row).remote(1).__ray_ready__.remote())
        _, [fault] = ray.util.inspect_serializability(locked, print_file=io.StringIO())
        assert fault.obj is LOCK
    """
    run(program)
