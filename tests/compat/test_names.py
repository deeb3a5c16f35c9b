"""What libraries ask of Ray beyond its everyday calls."""

import inspect
import io
import pickle
import queue
import threading

import pytest

pytestmark = pytest.mark.slow_on_ray

INIT = {"labels": {"zone": "a"}}


def test_cloudpickle_keeps_closures_and_file_names(ray):
    offset = 3
    copy = pickle.loads(ray.cloudpickle.dumps(lambda x: x + offset))
    assert copy(1) == 4
    assert copy.__code__.co_filename == __file__


def test_cloudpickle_honours_custom_serializers(ray):
    class Guarded:
        def __init__(self):
            self.lock = threading.Lock()

    ray.util.register_serializer(Guarded, serializer=lambda _: 6, deserializer=lambda n: n + 1)
    file = io.BytesIO()
    ray.cloudpickle.dump(Guarded(), file)
    ray.util.deregister_serializer(Guarded)
    assert ray.cloudpickle.loads(file.getvalue()) == 7


def test_ids(ray, sub):
    assert isinstance(ray.put(1), ray.ObjectID)
    assert sub("types").ObjectRef[int].__args__ == (int,)
    node = ray.get_runtime_context().get_node_id()
    assert ray.NodeID.from_hex(node).hex() == ray.nodes()[0]["NodeID"]
    for kind in ray.ActorClassID, ray.FunctionID, ray.UniqueID, ray.WorkerID:
        assert kind(b"\xff" * 28).is_nil()


def test_actor_classes_and_handles_as_libraries_use_them(ray, own):
    class Store:
        def __len__(self):
            return 2

        def __getitem__(self, key):
            return key * 2

        def _getattr(self, name):
            return name

    remote_class = ray.remote(num_gpus=None, resources=None)(Store)
    remote_class.is_remote = True
    assert isinstance(remote_class, ray.actor.ActorClass) and remote_class.is_remote
    store = own(remote_class.options().remote())
    assert isinstance(store, ray.actor.ActorHandle)
    calls = [store.__len__.remote(), store.__getitem__.remote(4), store._getattr.remote("a")]
    assert ray.get(object_refs=[*calls, store.__ray_ready__.remote()]) == [2, 8, "a", True]
    members = {name for name, _ in inspect.getmembers(store) if not name.startswith("__ray_")}
    assert members == {"__init__", "__len__", "__getitem__", "_getattr"}


def test_remote_functions_as_libraries_use_them(ray):
    def pair(first, second=0):
        return (each for each in (first, second))

    task = ray.remote(pair)
    assert isinstance(task, ray.remote_function.RemoteFunction)
    variant = task.options(num_returns=2, num_cpus=1.0, resources=None, max_retries=0, name="p")
    refs = variant.remote(1, second=ray.put(2))
    assert ray.get(refs) == [1, 2]
    ray.cancel(refs[0])
    assert refs[0].future().result() == 1


def test_on_completed_gives_the_value_or_a_bare_task_error(ray):
    outcomes, divide = queue.Queue(), ray.remote(lambda n: 4 // n)
    refs = divide.remote(2), divide.remote(0)
    refs[0]._on_completed(outcomes.put)
    assert outcomes.get(timeout=30) == 2
    refs[1]._on_completed(outcomes.put)
    assert type(outcomes.get(timeout=30)) is ray.exceptions.RayTaskError


def test_private_corners_answer_in_workers_too(ray):
    assert ray._private.state.cluster_resources()["CPU"] == ray.cluster_resources()["CPU"]
    address = ray.get(ray.remote(lambda: ray._private.services.get_node_ip_address()).remote())
    assert address == ray.util.get_node_ip_address() == ray.nodes()[0]["NodeManagerAddress"]


def test_inspect_serializability_finds_the_culprit(ray):
    lock, report = threading.Lock(), io.StringIO()

    def uses_lock():
        return lock

    class Holder:
        def method(self):
            return uses_lock()

    for value in uses_lock, Holder:
        fine, failures = ray.util.inspect_serializability(value, name="value", print_file=report)
        assert not fine and {each.obj for each in failures} == {lock}
    assert "lock" in report.getvalue()
    assert ray.util.inspect_serializability([1], print_file=report) == (True, set())


def test_inspect_serializability_looks_into_containers_and_survives_cycles():
    from miniray.util import inspect_serializability

    value = {"fine": 1, "locks": [threading.Lock()]}
    value["again"] = value
    _, [failure] = inspect_serializability(value, print_file=io.StringIO())
    assert failure.path == ("['locks']", "[0]") and failure.parent is value["locks"]


def test_node_labels_are_matched(ray, sub):
    kinds = sub("util.scheduling_strategies")
    task = ray.remote(lambda: 1)
    assert ray.get_runtime_context().get_node_labels()["zone"] == "a"

    def run(hard, soft=None):
        strategy = kinds.NodeLabelSchedulingStrategy(hard, soft=soft)
        return ray.get(task.options(scheduling_strategy=strategy).remote())

    assert run({"zone": kinds.In("a", "b"), "rack": kinds.DoesNotExist()}) == 1
    assert run({"zone": kinds.NotIn("b")}, soft={"rack": kinds.Exists()}) == 1
    for bad in {}, {"zone": "a"}:
        with pytest.raises(ValueError):
            run(bad)
    with pytest.raises(ValueError):
        kinds.In()
    if ray.__name__ == "miniray":  # Ray waits for such a node to join
        with pytest.raises(ray.exceptions.TaskUnschedulableError, match="zone"):
            run({"zone": kinds.In("b")})


def test_runtime_env_class(ray, sub):
    kind = sub("runtime_env").RuntimeEnv
    env = kind(env_vars={"COLOUR": "red"}, config={"setup_timeout_seconds": 60})
    assert kind.deserialize(env.serialize()).env_vars() == {"COLOUR": "red"}
    assert not env.has_working_dir() and env.py_modules() == []
    read = ray.remote(lambda: __import__("os").environ["COLOUR"])
    assert ray.get(read.options(runtime_env=env).remote()) == "red"
    with pytest.raises(TypeError):
        kind(env_vars={"COLOUR": 1})


def test_annotations(sub):
    marks = sub("util.annotations")

    @marks.PublicAPI(stability="beta")
    @marks.DeveloperAPI
    @marks.Deprecated(message="Use another.", warning=True)
    def old():
        """Old."""
        return 1

    with pytest.warns(marks.RayDeprecationWarning, match="Use another"):
        assert old() == 1
    assert all(word in old.__doc__ for word in ("Old.", "beta", "DeveloperAPI", "DEPRECATED"))


def test_log_once(sub):
    debug = sub("util.debug")
    assert [debug.log_once("key"), debug.log_once("key")] == [True, False]
    debug.reset_log_once("key")
    assert debug.log_once("key")
