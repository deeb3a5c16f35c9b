"""Graphs that are built with `bind`, and executed without compiling."""

import asyncio
import pickle

import pytest

pytestmark = pytest.mark.filterwarnings("ignore:DAGNode.execute")


@pytest.fixture
def dag(ray, sub):
    return sub("dag")


@pytest.fixture
def add(ray):
    return ray.remote(lambda a, b=0: a + b)


@pytest.fixture
def counter(ray):
    @ray.remote(num_cpus=0)
    class Counter:
        def __init__(self, start=0):
            self.count = start

        def add(self, amount=1):
            self.count += amount
            return self.count

        @ray.method(num_returns=2)
        def split(self, number):
            return divmod(number, 10)

        def rows(self):
            yield 1

    return Counter


def test_a_shared_node_runs_once_in_each_execution(ray, add, counter, own):
    tick = own(counter.remote()).add.bind(1)
    graph = add.bind(add.bind(tick, 10), b=tick)
    assert [ray.get(graph.execute()) for _ in range(2)] == [12, 14]


def test_execute_warns_that_it_is_deprecated(ray, add):
    with pytest.warns(DeprecationWarning, match="deprecated"):
        assert ray.get(add.bind(1, 2).execute()) == 3


def test_a_node_inside_a_value_arrives_as_a_ref(ray, add):
    class Box:
        pass

    box = Box()
    box.parts = {"one": [add.bind(1)], "two": ray.put(2)}
    total = ray.remote(lambda box: ray.get(box.parts["one"][0]) + ray.get(box.parts["two"]))
    assert ray.get(total.bind(box).execute()) == 3


def test_the_input_and_its_parts(ray, dag, add):
    with dag.InputNode() as given:
        whole = add.bind(given, given)
    assert ray.get(whole.execute(4)) == 8
    with dag.InputNode() as given:
        parts = dag.MultiOutputNode([add.bind(given[0], given.real), add.bind(given["real"])])
    assert ray.get(parts.execute(1, real=2)) == [3, 2]
    with dag.InputNode() as given:
        field = add.bind(given.imag)
    assert ray.get(field.execute(3 + 4j)) == 4


@pytest.mark.slow_on_ray
def test_a_bound_class_is_a_new_actor_whose_calls_keep_their_order(ray, dag, counter):
    actor = counter.bind(10)
    actor.add.bind(1)
    last = actor.add.options(name="last").bind(2)
    assert [ray.get(last.execute()) for _ in range(2)] == [13, 13]
    assert last.get_options() == {"name": "last"} and last.get_method_name() == "add"
    assert last.get_other_args_to_resolve()[dag.PARENT_CLASS_NODE_KEY] is actor
    caller = ray.remote(lambda handle: ray.get(handle.add.remote(5)))
    assert ray.get(caller.bind(counter.bind(1)).execute()) == 6


@pytest.mark.slow_on_ray
def test_a_method_with_several_results_gives_a_node_for_each(ray, dag, counter, own):
    actor = own(counter.remote())
    tens, ones = actor.split.bind(42)
    assert (ones.output_idx, ones.num_returns, ones.is_class_method_output) == (1, 2, True)
    assert ray.get(dag.MultiOutputNode((ones, tens)).execute()) == [2, 4]
    assert ray.get(actor.split.options(num_returns=1).bind(42).execute()) == (4, 2)


def test_nodes_tell_what_was_bound(ray, add):
    first = add.bind(1)
    node = add.options(num_cpus=0, name="sum").bind(first, b=2)
    assert (node.get_args(), node.get_kwargs()) == ((first,), {"b": 2})
    assert node.get_options() == {"num_cpus": 0, "name": "sum"}
    assert node.apply_recursive(lambda each: sum(each.get_args()) + 10) == 21
    result = node.execute(_ray_cache_refs=True)
    refs = asyncio.run(node.get_object_refs_from_last_execute())
    assert refs[node.get_stable_uuid()] == result and ray.get(refs[first.get_stable_uuid()]) == 1


def test_a_graph_can_be_pickled(ray, sub, dag, add):
    with dag.InputNode() as given:
        graph = add.bind(add.bind(given[0]), given[1])
    assert ray.get(pickle.loads(sub("cloudpickle").dumps(graph)).execute(1, 2)) == 3


def test_misuse_is_named(ray, dag, add, counter):
    with pytest.raises(ValueError, match="should not take any args"):
        dag.InputNode(1)
    with pytest.raises(ValueError, match="Invalid input type"):
        dag.MultiOutputNode(add.bind(1))
    with pytest.raises(AssertionError, match="context manager"):
        add.bind(dag.InputNode()).execute(1)
    with dag.InputNode() as one, dag.InputNode() as other:
        with pytest.raises(AssertionError, match="only have one unique InputNode"):
            add.bind(one, other).execute(1)
        with pytest.raises(ValueError, match="cannot be used as args"):
            counter.bind(one)
        with pytest.raises(AssertionError, match="int index or str"):
            one[1, 2]
    with pytest.raises(AttributeError, match=r"\.remote\(\) cannot be used"):
        add.bind(1).remote()
    with pytest.raises(AttributeError, match=r"\.remote\(\) cannot be used"):
        counter.bind().add.remote()
    with pytest.raises(AttributeError, match=r"\.bind\(\) cannot be used again"):
        counter.bind().bind()
    with pytest.raises(ValueError, match="Invalid device"):
        add.bind(1).with_tensor_transport(device="abacus")


def test_what_libraries_read_from_definitions(ray, counter, own):
    actor = own(counter.remote())
    assert {"add", "split", "remote"} <= set(dir(counter)) and "split" in dir(actor)
    counts = [method._num_returns for method in (actor.add, actor.split, actor.rows)]
    assert counts == [1, 2, "streaming"]
    assert ray.remote(num_returns=3)(lambda: (1, 2, 3))._num_returns == 3
    marked = ray.method(num_returns=2, concurrency_group="io")(lambda self: (1, 2))
    assert (marked.__ray_num_returns__, marked.__ray_concurrency_group__) == (2, "io")
    with pytest.raises(TypeError, match=r"too many positional.*signature `\(amount=1\)`"):
        actor.add.bind(1, 2)
