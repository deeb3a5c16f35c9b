"""`util.collective`. On Ray each member imports torch, which takes seconds."""

import contextlib
import importlib
import socket

import numpy as np
import pytest

pytestmark = pytest.mark.slow_on_ray
SIZE = 3
# Ray's Gloo would connect its members through the address of the machine's name.
INIT = {"runtime_env": {"env_vars": {"GLOO_SOCKET_IFNAME": socket.if_indextoname(1)}}}


@pytest.fixture(scope="module")
def spawn(ray):
    """spawn() makes an actor whose `run(job, *args)` gives `job(collective, *args)`."""
    name = f"{ray.__name__}.util.collective"

    @ray.remote(num_cpus=0)
    class Member:
        def run(self, job, *args):
            return job(importlib.import_module(name), *args)

    return Member.remote


@pytest.fixture(scope="module")
def together(ray, spawn):
    """together(job) runs `job(collective, rank)` on each member of the default group."""
    members = [spawn() for _ in range(SIZE)]

    def run(job):
        refs = [member.run.remote(job, rank) for rank, member in enumerate(members)]
        for ref in refs:  # or the errors after the first would be reported as unhandled
            with contextlib.suppress(Exception):
                ray.get(ref)
        return ray.get(refs)

    run(lambda col, rank: col.init_collective_group(SIZE, rank, "gloo"))
    return run


@pytest.fixture
def ours(runtime_name):
    if runtime_name == "ray":
        pytest.skip("Ray would wait for half an hour, or end the process")


def test_ranks_and_sizes(together):
    def look(col, rank):
        inside = col.get_rank(), col.get_collective_group_size()
        return *inside, col.get_rank("other"), col.is_group_initialized("default")

    assert together(look) == [(rank, SIZE, -1, True) for rank in range(SIZE)]


@pytest.mark.parametrize("op, expected", [("SUM", 9), ("PRODUCT", 24), ("MIN", 2), ("MAX", 4)])
@pytest.mark.parametrize("shape", [(), (2, 3), (300, 200)])
def test_allreduce(together, op, expected, shape):
    def job(col, rank):
        array = np.full(shape, rank + 2, np.float32)
        col.allreduce(array, op=col.types.ReduceOp[op])
        return array

    for array in together(job):
        np.testing.assert_array_equal(array, np.full(shape, expected, np.float32), strict=True)


def test_the_other_operations(together):
    def job(col, rank):
        reduced, spread, scattered, passed = (np.array([rank + 1]) for _ in range(4))
        gathered = [np.array([0]) for _ in range(SIZE)]
        col.allgather(gathered, reduced)
        col.reduce(reduced, dst_rank=1)
        col.broadcast(spread, src_rank=2)
        col.reducescatter(scattered, [np.array([10 * i + rank]) for i in range(SIZE)])
        if rank == 0:
            col.send(passed, 2)
        elif rank == 2:
            col.recv(passed, 0)
        col.barrier()
        return np.concatenate([*gathered, reduced, spread, scattered, passed]).tolist()

    assert together(job) == [
        [1, 2, 3, 1, 3, 3, 1],
        [1, 2, 3, 6, 3, 33, 2],
        [1, 2, 3, 3, 3, 63, 1],
    ]


@pytest.mark.slow
def test_torch_tensors_mix_with_arrays(together):
    def job(col, rank):
        import torch

        mixed = np.ones(4, np.float32) if rank else torch.nn.Parameter(torch.ones(4)).data
        col.allreduce(mixed)
        halves = torch.full((2, 20_000), rank, dtype=torch.bfloat16)
        col.allreduce(halves)
        return mixed.tolist(), halves.unique().tolist()

    assert together(job) == [([3] * 4, [3])] * SIZE


def test_an_array_that_arrived_read_only_is_overwritten(ray, together):
    arrays = [ray.put(np.ones(size)) for size in (4, 50_000) for _ in range(SIZE)]

    def job(col, rank):
        received = ray.get(arrays[rank::SIZE])
        for array in received:
            col.allreduce(array)
        return [set(array.tolist()) for array in received]

    assert together(job) == [[{3}, {3}]] * SIZE


@pytest.mark.parametrize(
    "job, error",
    [
        (lambda col, rank: col.allreduce([1.0]), RuntimeError),
        (lambda col, rank: col.allreduce(np.ones(1), "unknown"), RuntimeError),
        (lambda col, rank: col.broadcast(np.ones(1), SIZE), ValueError),
        (lambda col, rank: col.reduce(np.ones(1), -1), ValueError),
        (lambda col, rank: col.send(np.ones(1), rank), RuntimeError),
        (lambda col, rank: col.allgather([np.ones(1)], np.ones(1)), RuntimeError),
        (lambda col, rank: col.allgather([np.ones(2)] * SIZE, np.ones(1)), RuntimeError),
        (lambda col, rank: col.allreduce_multigpu([np.ones(1)]), RuntimeError),
        (lambda col, rank: col.init_collective_group(SIZE, rank, "gloo"), RuntimeError),
        (lambda col, rank: col.init_collective_group(1, 1, "gloo", "other"), AssertionError),
        (lambda col, rank: col.init_collective_group(1, 0, "nccl", "other"), ValueError),
    ],
)
def test_bad_input(together, job, error):
    with pytest.raises(error):
        together(job)


def test_the_driver_is_no_member(ray, sub):
    col = sub("util.collective")
    assert col.gloo_available() and not col.nccl_available()
    assert col.types.Backend("torch_gloo") == "GLOO"
    with pytest.raises(RuntimeError, match="inside a Ray actor or task"):
        col.init_collective_group(1, 0, "gloo")


def test_a_declared_group_can_be_destroyed_and_declared_again(ray, sub, spawn):
    col, members = sub("util.collective"), [spawn(), spawn()]

    def job(col):
        array = np.ones(1)
        col.allreduce(array, "declared")
        return col.get_rank("declared"), array.item()

    with pytest.raises(RuntimeError, match="permutation"):
        col.create_collective_group(members, 2, [1, 2], "gloo", "declared")
    for ranks in [1, 0], [0, 1]:
        col.create_collective_group(members, 2, ranks, "gloo", "declared")
        with pytest.raises(RuntimeError, match="twice"):
            col.create_collective_group(members, 2, ranks, "gloo", "declared")
        assert ray.get([each.run.remote(job) for each in members]) == [(r, 2) for r in ranks]
        for each in members:
            ray.get(each.run.remote(lambda col: col.destroy_collective_group("declared")))


def test_members_that_disagree_get_an_error_and_can_go_on(ours, together):
    with pytest.raises(RuntimeError, match=r"disagree.*1 x float64.*2 x float64"):
        together(lambda col, rank: col.allreduce(np.ones(rank + 1)))
    assert together(lambda col, rank: col.barrier()) == [None] * SIZE


def test_a_view_is_written_in_place_and_a_read_only_file_is_not(ours, together, tmp_path):
    def job(col, rank):
        grid = np.ones((2, 2))
        col.allreduce(grid[:, 1])
        return grid.tolist()

    assert together(job) == [[[1, 3], [1, 3]]] * SIZE
    np.save(path := tmp_path / "array.npy", np.ones(4))
    with pytest.raises(ValueError, match="read-only"):
        together(lambda col, rank: col.allreduce(np.load(path, mmap_mode="r")))


@pytest.mark.parametrize("how", ["died", "destroyed"])
def test_a_member_that_has_gone_fails_the_others(ours, ray, spawn, how):
    members = stays, goes = spawn(), spawn()
    join = lambda col, rank: col.init_collective_group(2, rank, "gloo", "pair")  # noqa: E731
    ray.get([member.run.remote(join, rank) for rank, member in enumerate(members)])
    waiting = stays.run.remote(lambda col: col.recv(np.ones(1), 1, "pair"))
    if how == "died":
        ray.kill(goes)
    else:
        ray.get(goes.run.remote(lambda col: col.destroy_collective_group("pair")))
    with pytest.raises(RuntimeError, match=f"rank 1 has {how}"):
        ray.get(waiting)


def test_a_declared_member_that_dies_before_joining_fails_the_others(ours, ray, sub, spawn):
    members = stays, goes = spawn(), spawn()
    sub("util.collective").create_collective_group(members, 2, [0, 1], "gloo", "doomed")
    ray.kill(goes)
    with pytest.raises(RuntimeError, match="rank 1 has died"):
        ray.get(stays.run.remote(lambda col: col.barrier("doomed")))


def test_a_member_that_never_comes_times_out(ours, ray, sub, spawn):
    members = spawn(), spawn()
    with pytest.raises(TimeoutError, match=r"rendezvous.*without \[1\]"):
        ray.get(members[0].run.remote(lambda col: col.init_collective_group(2, 0, "gloo", "a", 1)))
    sub("util.collective").create_collective_group(members, 2, [0, 1], "gloo", "late", 1)
    with pytest.raises(TimeoutError, match=r"barrier.*without \[1\]"):
        ray.get(members[0].run.remote(lambda col: col.barrier("late")))


def test_a_backend_of_ones_own(ray, spawn):
    def job(col):
        base = importlib.import_module(f"{col.__name__}.collective_group.base_collective_group")
        methods = dict.fromkeys(base.BaseGroup.__abstractmethods__, lambda *_: True)
        methods["allreduce"] = lambda self, tensors, options: tensors[0].fill(self.world_size)
        col.register_collective_backend("mine", type("Mine", (base.BaseGroup,), methods))
        col.init_collective_group(7, 0, col.types.Backend.MINE, "custom")
        col.allreduce(array := np.zeros(1), "custom")
        col.destroy_collective_group("custom")
        return array.item()

    assert ray.get(spawn().run.remote(job)) == 7
