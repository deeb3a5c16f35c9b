"""What `@remote` makes: its refusals, its warnings, and the attributes that programs lean on."""

import abc
import functools
import threading

import pytest


@pytest.fixture
def echo(ray):
    @ray.remote
    def echo(*args, **kwargs):
        return args, kwargs

    return echo


@pytest.fixture
def Echo(ray):
    @ray.remote(max_restarts=2)
    class Echo:
        def __init__(self, prefix=""):
            self.prefix = prefix

        def say(self, text):
            return self.prefix + text

    return Echo


@pytest.mark.slow_on_ray
def test_remote_with_explicit_args_and_kwargs(ray, own, echo, Echo):
    assert ray.get(echo._remote(args=[1], kwargs={"a": 2}, num_returns=2)) == [(1,), {"a": 2}]
    actor = own(Echo._remote(args=["a"], name="explicit"))
    assert ray.get_actor("explicit") == actor
    assert ray.get(actor.say._remote(kwargs={"text": "b"})) == "ab"


@pytest.mark.slow_on_ray
def test_invocation_decorator_reshapes_the_call_and_its_result(ray, own):
    def doubling(invoke):
        return lambda args, kwargs: (invoke([args[0], args[0]], {}), kwargs)

    def add(a, b):
        return a + b

    class Adder:
        def add(self, a, b):
            return a + b

    add.__ray_invocation_decorator__ = Adder.add.__ray_invocation_decorator__ = doubling
    for callee in (ray.remote(add), own(ray.remote(Adder).remote()).add):
        ref, extra = callee.remote(3, flag=True)
        assert (ray.get(ref), extra) == (6, {"flag": True})


@pytest.mark.slow_on_ray
def test_metadata_names_the_class_and_gives_a_local_instance(own, Echo):
    metadata = Echo.__ray_metadata__
    assert metadata.class_name == "Echo.<locals>.Echo"
    assert (metadata.max_restarts, metadata.num_cpus) == (2, None)
    assert metadata.modified_class("a").say("b") == "ab"
    assert Echo.__module__ == __name__
    assert own(Echo.remote())._ray_actor_creation_function_descriptor.class_name.endswith("Echo")


@pytest.mark.slow_on_ray
def test_function_name_has_its_module(ray, own):
    def names(self=None):
        context = ray.get_runtime_context()
        return context.get_task_name(), context.get_task_function_name()

    class Named:
        def ask(self):
            return names()

    assert ray.get(ray.remote(names).options(name="x").remote()) == ("x", f"{__name__}.names")
    actor = own(ray.remote(Named).remote())
    assert ray.get(actor.ask.remote()) == ("Named.ask", f"{__name__}.Named.ask")


@pytest.mark.slow_on_ray
def test_wrapped_generator_method_streams(ray, own):
    def traced(function):
        @functools.wraps(function)
        def wrapper(*args):
            return function(*args)

        return wrapper

    @ray.remote
    class Source:
        @traced
        def items(self):
            yield 1
            yield 2

    assert [ray.get(ref) for ref in own(Source.remote()).items.remote()] == [1, 2]


@pytest.mark.slow_on_ray
def test_options_do_not_chain_and_a_method_refuses_unknown_ones(own, echo, Echo):
    say = own(Echo.remote()).say
    for callee in (echo, Echo, say):
        with pytest.raises(AttributeError, match="no attribute 'options'"):
            callee.options(name="a").options(name="b")
    with pytest.raises(TypeError, match="unexpected keyword argument 'num_cpus'"):
        say.options(num_cpus=1).remote("a")


@pytest.mark.parametrize(
    "options",
    [
        {"retry_exceptions": None},
        {"enable_task_events": None},
        {"scheduling_strategy": 3},
        {"placement_group": 3},
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore:placement_group parameter")
def test_option_of_a_wrong_type_is_refused_at_once(echo, options):
    with pytest.raises(TypeError, match=f"type of keyword '{next(iter(options))}'"):
        echo.options(**options)


def test_mistakes_are_refused_where_they_are_written(ray, Echo):
    class Abstract(abc.ABC):
        @abc.abstractmethod
        def missing(self): ...

    class OnlyNew:
        def __new__(cls, *args):
            return object.__new__(cls)

    async def coroutine():
        pass

    with pytest.raises(TypeError, match="Can't instantiate abstract class"):
        ray.remote(Abstract)
    with pytest.raises(TypeError, match="too many positional arguments"):
        ray.remote(OnlyNew).remote(1)
    with pytest.raises(ValueError, match="'async def' should not be used"):
        ray.remote(coroutine)
    with pytest.raises(AssertionError, match=r"Unexpected keyword argument to @ray\.method"):
        ray.method(name="x")
    with pytest.raises(ValueError, match="name must be specified"):
        Echo.options(get_if_exists=True)
    with pytest.raises(ValueError, match="Actor name cannot be an empty string"):
        Echo.options(name="").remote()
    with pytest.raises(TypeError, match="actor classes is not currently supported"):

        class Derived(Echo):
            pass


@pytest.mark.slow_on_ray
def test_deprecated_options_warn(ray, echo, Echo):
    with pytest.warns(DeprecationWarning, match="'object_store_memory' for actors is deprecated"):
        Echo.options(object_store_memory=10**8)
    with pytest.warns(DeprecationWarning, match="placement_group parameter is deprecated"):
        ray.get(echo.options(placement_group=None).remote())


def test_serialization_error_says_what_was_being_sent(ray, echo):
    lock = threading.Lock()

    class Locked:
        def method(self):
            return lock

    for subject, attempt in {
        "argument": lambda: echo.remote(lock),
        "put value": lambda: ray.put(lock),
        f"function {__name__}.*<lambda>": lambda: ray.remote(lambda: lock).remote(),
        f"actor class {__name__}": lambda: ray.remote(Locked).remote(),
    }.items():
        with pytest.raises(TypeError, match=f"Could not serialize the {subject}"):
            attempt()


def test_context_is_one_object_and_lists_other_accelerators(ray):
    assert ray.get_runtime_context() is ray.get_runtime_context()
    assert ray.get_runtime_context().get_accelerator_ids()["TPU"] == []
