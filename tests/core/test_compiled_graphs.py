"""Compiled graphs."""

import asyncio
import concurrent.futures
import copy
import os
import pickle
import sys

import numpy as np
import pytest

pytestmark = pytest.mark.slow_on_ray


@pytest.fixture
def dag(ray, sub, monkeypatch):
    # Ray's actors import torch in their first execution, which can take most of the usual limit.
    monkeypatch.setattr(sub("dag").DAGContext.get_current(), "get_timeout", 90)
    return sub("dag")


@pytest.fixture
def errors(sub):
    return sub("exceptions")


@pytest.fixture
def make(ray, own):
    @ray.remote(num_cpus=0)
    class Stage:
        def __init__(self):
            self.total = 0

        def echo(self, value):
            return value

        def add(self, amount, extra=0):
            self.total += amount + extra
            return self.total

        def call(self, function):
            return function()

        def wait(self, board):
            board.mark("begun")
            board.wait("go")
            return "done"

        @ray.method(num_returns=2)
        def split(self, number):
            return divmod(number, 10)

    return lambda **options: own(Stage.options(**options).remote())


@pytest.fixture
def compiled(dag, own):
    """compiled(lambda given: node), which is torn down before its actors are killed."""
    graphs = []

    def build(connect, **options):
        with dag.InputNode() as given:
            output = connect(given)
        output = dag.MultiOutputNode(output) if isinstance(output, list) else output
        graphs.append(output.experimental_compile(**options))
        return graphs[-1]

    yield build
    for graph in graphs:
        graph.teardown()


@pytest.fixture
def kill_waiting(ray, board):
    """Kill a Stage that waits for "go". A process must not get it: it could beat the kill."""

    def kill(actor):
        ray.kill(actor)
        if os.environ.get("MINIRAY_LOCAL"):  # where the step outlives its actor
            board.mark("go")

    return kill


def test_values_pass_along_a_chain_and_back_to_an_actor(ray, sub, make, compiled):
    a, b = make(), make()
    graph = compiled(lambda x: a.add.bind(b.add.bind(a.add.bind(x), extra=100)))
    ref = graph.execute(1)
    assert isinstance(ref, sub("experimental.compiled_dag_ref").CompiledDAGRef)
    assert str(ref) == f"CompiledDAGRef({graph.get_id()}, execution_index=0, channel_index=None)"
    assert [ray.get(ref), ray.get(graph.execute(2))] == [102, 409]
    assert ray.get(b.add.remote(0)) == 305


def test_several_inputs_and_results(ray, make, compiled):
    a, b = make(), make()

    def connect(given):
        tens, ones = a.split.bind(given[0])
        return [b.add.bind(tens, given.extra), ones, b.add.bind(ones)]

    graph = compiled(connect)
    first, second = graph.execute(42, extra=100), graph.execute(11, extra=0)
    assert ray.get(second) == [107, 1, 108]
    assert [ref.get() for ref in reversed(first)] == [106, 2, 104]
    with pytest.raises(ValueError, match="1 positional args, got 2"):
        graph.execute(1, 2, extra=0)
    with pytest.raises(ValueError, match="kwarg `extra`"):
        graph.execute(1)


@pytest.mark.parametrize("size", [10, 12_000, 100_000])
def test_arrays_of_any_size_stay_whole_with_many_in_flight(ray, make, compiled, size):
    a, b = make(), make()
    graph = compiled(lambda x: a.echo.bind(b.echo.bind(a.echo.bind(x))))
    for _ in range(2):
        refs = [graph.execute(np.full(size, float(number))) for number in range(8)]
        assert [ray.get(ref).sum() for ref in refs] == [size * number for number in range(8)]


def test_handles_and_refs_pass_through(ray, make, compiled):
    a, b = make(), make()
    graph = compiled(lambda x: b.echo.bind(a.echo.bind(x)))
    kept = ray.put("kept")
    [ref, actor] = ray.get(graph.execute([kept, a]))
    assert ray.get([ref, actor.echo.remote(1)]) == ["kept", 1]


def test_an_error_is_raised_by_every_ref_and_the_graph_goes_on(ray, errors, make, compiled):
    a, b = make(), make()
    graph = compiled(lambda x: [b.add.bind(a.add.bind(x)), b.echo.bind(x)])
    for ref in graph.execute("text"):
        with pytest.raises(TypeError, match=r"self\.total \+= amount") as caught:
            ray.get(ref)
        assert isinstance(caught.value, errors.RayTaskError)
    assert ray.get(graph.execute(1)) == [1, 1]


def test_a_ref_is_read_once_and_goes_nowhere(ray, make, compiled):
    actor = make()
    ref = compiled(actor.echo.bind).execute(1)
    for misuse in copy.copy, copy.deepcopy, pickle.dumps, lambda ref: ray.get([ref, None]):
        with pytest.raises(ValueError, match="CompiledDAGRef"):
            misuse(ref)
    for misuse in ray.wait, lambda ref: ray.wait([ref]), actor.echo.remote, ray.put:
        with pytest.raises(TypeError):
            misuse(ref)
    assert ray.get(ref) == 1
    with pytest.raises(ValueError, match="only be called once"):
        ray.get(ref)


def test_the_limits_count_refs_that_are_kept(ray, errors, make, compiled):
    graph = compiled(make().add.bind, _max_inflight_executions=2, _max_buffered_results=1)
    for _ in range(5):
        graph.execute(1)
    assert ray.get(graph.execute(1)) == 6
    first, second = graph.execute(1), graph.execute(1)
    with pytest.raises(errors.RayCgraphCapacityExceeded, match="more than 2 in-flight"):
        graph.execute(1)
    with pytest.raises(errors.RayCgraphCapacityExceeded, match="more than 1 buffered"):
        ray.get(second)
    assert ray.get(first) == 7


def test_a_timeout_and_calls_beside_a_running_step(ray, errors, make, compiled, board):
    actor = make()
    graph = compiled(actor.wait.bind)
    ref = graph.execute(board)
    board.wait("begun")
    with pytest.raises(errors.RayChannelTimeoutError):
        ray.get(ref, timeout=0.05)
    assert ray.get(actor.echo.remote(1)) == 1
    board.mark("go")
    assert ray.get(graph.execute(board)) == "done"


def test_teardown_closes_the_graph_and_frees_the_actors(ray, errors, make, compiled):
    actor = make()
    graph = compiled(actor.add.bind)
    graph.execute(1)
    ref = graph.execute(0)
    graph.teardown()
    assert graph.is_teardown
    for use in ref.get, lambda: graph.execute(1):
        with pytest.raises(errors.RayChannelError, match="Channel closed"):
            use()
    again = compiled(actor.add.bind)
    assert ray.get(again.execute(1)) == 2
    again.teardown(kill_actors=True)
    with pytest.raises(errors.RayActorError):
        ray.get(actor.add.remote(1))


def test_a_death_in_the_middle_fails_the_execution(
    ray, errors, make, compiled, board, kill_waiting
):
    a, b, c = make(), make(), make()
    graph = compiled(lambda x: c.echo.bind(b.call.bind(a.echo.bind(x))))
    # On Ray, an actor crashes if it first opens a channel after the writer's death.
    assert ray.get(graph.execute(int)) == 0
    ref = graph.execute(lambda: (board.mark("begun"), board.wait("go")))
    board.wait("begun")
    kill_waiting(b)
    with pytest.raises(errors.ActorDiedError):
        ray.get(ref)
    with pytest.raises(errors.RayChannelError):
        graph.execute(board)
    assert ray.get(compiled(lambda x: c.echo.bind(a.echo.bind(x))).execute(1)) == 1


@pytest.mark.needs_own("process exit")
@pytest.mark.parametrize("leave", [lambda: os._exit(1), sys.exit], ids=["crash", "exit"])
def test_a_step_that_ends_its_actor(ray, errors, make, compiled, leave):
    graph = compiled(make(max_restarts=1).call.bind)
    with pytest.raises(errors.RayActorError):
        ray.get(graph.execute(leave))


def test_futures_are_awaited_in_any_order(errors, make, compiled):
    a, b = make(), make()

    async def main():
        graph = compiled(lambda x: [a.add.bind(x), b.echo.bind(x)], enable_asyncio=True)
        first, second = await graph.execute_async(1), await graph.execute_async(2)
        assert await asyncio.gather(*first) == [1, 1]
        assert [await second[1], await second[0]] == [2, 3]
        with pytest.raises(ValueError, match="only be awaited upon once"):
            await second[0]
        with pytest.raises(TypeError):
            await (await graph.execute_async("text"))[0]
        with pytest.raises(ValueError, match="Use execute_async"):
            graph.execute(1)
        graph.teardown()

    asyncio.run(main())


def test_an_actor_can_own_a_graph(ray, dag, make, own):
    input_node = dag.InputNode

    @ray.remote(num_cpus=0)
    class Owner:
        def __init__(self, stage):
            with input_node() as given:
                self.graph = stage.add.bind(given).experimental_compile()

        def run(self, amount):
            return ray.get(self.graph.execute(amount))

    owner = own(Owner.remote(make()))
    assert ray.get([owner.run.remote(2), owner.run.remote(3)]) == [2, 5]


@pytest.mark.slow
def test_tensors_travel_on_the_cpu(ray, make, compiled):
    torch = pytest.importorskip("torch")
    a, b = make(), make()
    graph = compiled(lambda x: b.echo.bind(a.echo.bind(x).with_tensor_transport(device="cpu")))
    assert torch.equal(ray.get(graph.execute(torch.arange(5))), torch.arange(5))


def test_what_cannot_be_compiled_is_named(ray, dag, make, compiled):
    a = make()
    refused = {
        "No InputNode": lambda x: a.echo.bind(1),
        "require each task to take": lambda x: [a.echo.bind(x), a.echo.bind(1)],
        "as kwargs": lambda x: a.echo.bind(value=x),
        "inside any type of container": lambda x: a.echo.bind([x]),
        "use InputNode.. directly": lambda x: a.add.bind(x, x[0]),
        "but 0 is unused": lambda x: (x[0], a.echo.bind(x[1]))[1],
        "There are 1 leaf nodes": lambda x: a.split.bind(x)[0],
    }
    for message, connect in refused.items():
        with pytest.raises(ValueError, match=message):
            compiled(connect)
    with pytest.raises(NotImplementedError, match="only support actor method"):
        compiled(ray.remote(lambda x: x).bind)
    with dag.InputNode() as given:
        output = a.echo.bind(given)
    output.experimental_compile().teardown()
    with pytest.raises(ValueError, match="multiple times"):
        output.experimental_compile()


class TestBeyondRay:
    @pytest.fixture(autouse=True)
    def only_here(self, runtime_name):
        if runtime_name == "ray":
            pytest.skip("Ray does not promise this")

    def test_threads_share_a_graph(self, ray, make, compiled):
        graph = compiled(make().echo.bind)
        with concurrent.futures.ThreadPoolExecutor(4) as pool:
            results = pool.map(lambda number: ray.get(graph.execute(number)), range(200))
            assert list(results) == list(range(200))

    def test_a_value_that_cannot_travel_fails_only_its_execution(self, ray, make, compiled):
        graph = compiled(make().call.bind)
        with pytest.raises(TypeError, match="generator"):
            graph.execute(each for each in ())
        with pytest.raises(TypeError, match="generator"):
            ray.get(graph.execute(lambda: (each for each in ())))
        assert ray.get(graph.execute(int)) == 0

    def test_a_ref_made_in_a_step_outlives_its_execution(self, ray, make, compiled):
        a, b = make(), make()
        graph = compiled(lambda x: b.echo.bind(a.call.bind(x)))
        refs = [graph.execute(lambda n=n: [ray.put(np.full(20_000, n))]) for n in range(3)]
        inner = [ray.get(ref)[0] for ref in reversed(refs)]
        graph.teardown()
        assert [array[0] for array in ray.get(inner)] == [2, 1, 0]

    def test_a_dropped_graph_leaves_no_thread_in_its_actor(self, ray, dag, make, eventually):
        def threads():
            import threading

            return sum(each.name == "miniray-graph" for each in threading.enumerate())

        actor = make()
        with dag.InputNode() as given:
            graph = actor.echo.bind(given).experimental_compile(enable_asyncio=True)
        assert ray.get(actor.call.remote(threads))
        del graph
        eventually(lambda: not ray.get(actor.call.remote(threads)) and not threads())

    def test_a_death_reaches_a_future(self, errors, make, compiled, board, kill_waiting):
        actor = make()
        graph = compiled(actor.wait.bind, enable_asyncio=True)

        async def main():
            future = await graph.execute_async(board)
            kill_waiting(actor)
            with pytest.raises(errors.ActorDiedError):
                await future

        asyncio.run(main())

    def test_an_accelerator_is_refused(self, make, compiled):
        actor = make()
        for hint in {"transport": "nccl"}, {"device": "cuda"}:
            with pytest.raises(ValueError, match="Use real Ray"):
                compiled(lambda x, hint=hint: actor.echo.bind(x).with_tensor_transport(**hint))
