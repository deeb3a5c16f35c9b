"""What `@remote` makes of a class."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, Generic, NoReturn, TypeVar, overload

from miniray._api import options as _options
from miniray._api import placing
from miniray._api import session as _session
from miniray._api import signature as _signature
from miniray._api.generic import T
from miniray._api.handles import ActorHandle
from miniray._api.options import Options, count_or, value_or
from miniray._client import code
from miniray._client.call import capture
from miniray._client.client import Client
from miniray._client.scope import EXIT_REQUESTED, current_scope
from miniray._client.values import payload_of
from miniray._launch.settings import check_namespace
from miniray._wire import messages, pickling
from miniray._wire.interface import Interface, Method, load_interface
from miniray._worker.builtins import BUILT_IN_METHODS, ActorExit
from miniray.exceptions import ActorAlreadyExistsError, AsyncioActorExit
from miniray.exceptions._warnings import refuse_as_ray

_Function = TypeVar("_Function", bound=Callable[..., Any])

_DEFAULT_ASYNC_CONCURRENCY = 1000
_METHOD_OPTIONS = "__ray_method_options__"
_RESOURCE_OPTIONS = ("num_cpus", "num_gpus", "memory", "resources", "accelerator_type")
_METADATA = {
    **dict.fromkeys((*_RESOURCE_OPTIONS, "runtime_env", "concurrency_groups")),
    "scheduling_strategy": None,
    "max_restarts": 0,
    "max_task_retries": 0,
}


class ActorClassInheritanceException(TypeError):
    """A class tried to inherit from an actor class."""


@overload
def method(function: _Function, /) -> _Function: ...
@overload
def method(**options: Any) -> Callable[[_Function], _Function]: ...
def method(*args: Any, **options: Any) -> Any:
    """Set default options for an actor's method, as in `@method(num_returns=2)`."""
    checked = _options.validate("@method", options)

    def annotate(function: Callable[..., Any]) -> Callable[..., Any]:
        _options.returns_of(checked, _is_generator(function))
        setattr(function, _METHOD_OPTIONS, checked)
        for name, value in checked.items():  # Ray's marks, which libraries look for
            setattr(function, f"__ray_{name.lstrip('_')}__", value)
        return function

    if args and (len(args) > 1 or options or not callable(args[0])):
        raise TypeError("@method takes only keywords, as in '@method(num_returns=2)'.")
    return annotate(args[0]) if args else annotate


def exit_actor() -> NoReturn:
    """End the actor from inside one of its methods. It is not restarted."""
    scope = current_scope()
    if scope is None or scope.actor is None:
        raise TypeError("exit_actor API is called on a non-actor worker. Call it inside an actor.")
    scope.cancelled.add(EXIT_REQUESTED)  # in case the method catches what is raised
    raise AsyncioActorExit() if load_interface(scope.actor.interface).is_async else ActorExit(0)


def _is_generator(function: object) -> bool:
    return inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)


def _describe(function: Any, takes_self: bool) -> Method:
    return Method(
        _signature.parameters_of(function, takes_self),
        _is_generator(function) or _is_generator(inspect.unwrap(function)),
        getattr(function, _METHOD_OPTIONS, {}),
        getattr(function, "__ray_invocation_decorator__", None),
    )


class _Definition:
    """What a class's variants share."""

    def __init__(self, cls: type) -> None:
        if inspect.isabstract(cls):
            missing = ", ".join(sorted(getattr(cls, "__abstractmethods__", ())))
            raise TypeError(f"Can't instantiate abstract class {cls.__name__}: it lacks {missing}.")
        self.cls = cls
        self.module = _signature.module_of(cls)
        functions = dict(inspect.getmembers(cls, _is_method))
        self.is_async = any(
            inspect.iscoroutinefunction(each) or inspect.isasyncgenfunction(each)
            for each in functions.values()
        )
        self.methods = {name: _describe(each, True) for name, each in BUILT_IN_METHODS.items()}
        self.methods["__init__"] = Method((), False, {})
        for name, function in functions.items():
            static = isinstance(inspect.getattr_static(cls, name, None), staticmethod)
            self.methods[name] = _describe(function, not static and not inspect.ismethod(function))
        self._exported: tuple[Client, code.Code] | None = None

    def code_for(self, client: Client) -> code.Code:
        if self._exported is None or self._exported[0] is not client:
            name = f"the actor class {self.module}.{self.cls.__name__}.__init__"
            self._exported = client, code.export(client, self.cls, name)
        return self._exported[1]

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_exported": None}


def _is_method(member: object) -> bool:
    return _signature.is_function(member) or inspect.ismethod(member)


class ActorClass(Generic[T]):
    """A class whose instances run in workers. Make one with `.remote(...)`."""

    def __init__(self, cls: type, options: Options, *namespace: object) -> None:
        if namespace:  # Python took this class for a metaclass
            bases: Any = options
            base: Any = next(each for each in bases if isinstance(each, ActorClass))
            name = base.__ray_actor_class__.__name__
            raise ActorClassInheritanceException(
                f"Attempted to define subclass '{cls}' of actor class '{name}'."
                " Inheriting from actor classes is not currently supported. Inherit from a plain"
                " class, and decorate the subclass."
            )
        self._definition = _Definition(cls)
        self._default_options = _options.validate("actors", options)
        self.__ray_actor_class__ = cls
        _options.check_together(self._default_options)
        self.__doc__ = cls.__doc__
        self.__module__ = cls.__module__

    @property
    def __ray_metadata__(self) -> SimpleNamespace:
        """Tests take `modified_class` from here, to make an instance in their own process."""
        cls = self._definition.cls
        methods = dict(inspect.getmembers(cls, _is_method))
        return SimpleNamespace(
            class_name=cls.__qualname__,
            modified_class=cls,
            method_meta=SimpleNamespace(methods=methods),
            **{name: self._default_options.get(name, usual) for name, usual in _METADATA.items()},
        )

    def _remote(self, args: Any = None, kwargs: Any = None, **options: Any) -> ActorHandle[T]:
        return self.options(**options).remote(*args or (), **kwargs or {})

    def options(self, **options: Any) -> ActorClass[T]:
        """The same class with these options changed."""
        changes = _options.validate("actors", options, fixed="concurrency_groups")
        variant = object.__new__(ActorClass)
        variant.__dict__.update(self.__dict__)
        variant._default_options = {**self._default_options, **changes}
        variant.__dict__["options"] = _options.refuse_chaining
        _options.check_together(variant._default_options)
        return variant

    def remote(self, /, *args: Any, **kwargs: Any) -> ActorHandle[T]:
        """Start an actor, and return its handle without waiting for the constructor."""
        definition, options = self._definition, self._default_options
        name, namespace = options.get("name"), options.get("namespace")
        if name == "":
            raise ValueError("Actor name cannot be an empty string.")
        check_namespace(namespace)
        _options.check_names(options)
        scope = _session.scope()
        client = scope.client
        namespace = namespace or client.job.namespace
        reuses = options.get("get_if_exists")
        if name and reuses and (found := client.find_actor(name, namespace)):
            return ActorHandle(*found)
        _signature.check(definition.methods["__init__"].parameters, len(args), tuple(kwargs))
        interface = pickling.dumps(self._interface())
        shape = placing.shape_of_actor(scope, options, definition.cls.__name__)
        exported = definition.code_for(client)
        arguments, keeps, dependencies = capture(client, args, kwargs)
        default_lifetime = "detached" if client.job.detached_by_default else None
        creation = messages.CreateActor(
            actor=client.next_id(),
            creator=scope.worker,
            label=definition.cls.__name__,
            shape=shape,
            name=name,
            namespace=namespace,
            detached=value_or(options, "lifetime", default_lifetime) == "detached",
            max_restarts=count_or(options, "max_restarts", 0, bits=64),
            interface=interface,
            code=payload_of(exported.value),
            arguments=arguments,
            dependencies=[(slot, ref._id) for slot, ref in dependencies],
            class_name=definition.cls.__qualname__,
            parent=client.current_call_id()
            if value_or(options, "enable_task_events", True)
            else None,
        )
        actor, interface = client.create_actor(creation, [ref for _, ref in dependencies])
        del keeps  # the head holds the arguments from here on
        if reuses or actor._id == creation.actor:
            return ActorHandle(actor, interface)
        raise ActorAlreadyExistsError(
            f"The name {name} (namespace={namespace}) is already taken. Please use a different"
            f" name or get the existing actor using ray.get_actor({name!r},"
            f" namespace={namespace!r})."
        )

    def bind(self, /, *args: Any, **kwargs: Any) -> Any:
        """A node of a graph, which starts an actor each time that the graph is executed."""
        from miniray.dag.class_node import ClassNode

        options = dict(self._default_options)
        return ClassNode(self._definition.cls, args, kwargs, options, _actor_class=self)

    def _interface(self) -> Interface:
        definition, options = self._definition, self._default_options
        default_width = _DEFAULT_ASYNC_CONCURRENCY if definition.is_async else 1
        width = count_or(options, "max_concurrency", default_width)
        groups = value_or(options, "concurrency_groups", {})
        if width < 1 or not all(isinstance(n, int) and n >= 1 for n in groups.values()):
            raise ValueError("max_concurrency and each concurrency group must be at least 1.")
        for name, method in definition.methods.items():
            group = method.options.get("concurrency_group")
            if group is not None and group not in groups:
                refuse_as_ray(AssertionError(f"{name} is in an undefined concurrency group."))
        concurrent = definition.is_async or width > 1
        unordered = value_or(options, "allow_out_of_order_execution", concurrent)
        if concurrent and not unordered:
            kind = "async" if definition.is_async else "multi-threaded"
            raise ValueError(
                f"If you're using {kind} actors, Ray can't execute actor tasks in"
                " order. Set `allow_out_of_order_execution=True` to allow out-of-order execution."
            )
        return Interface(
            class_name=definition.cls.__name__,
            module=definition.module,
            methods=definition.methods,
            is_async=definition.is_async,
            max_concurrency=width,
            concurrency_groups=groups,
            ordered=not unordered,
            max_task_retries=value_or(options, "max_task_retries", 0),
            max_pending_calls=count_or(options, "max_pending_calls", -1),
            recorded=value_or(options, "enable_task_events", True),
        )

    def __getattr__(self, name: str) -> Any:
        """Static methods and class attributes stay within reach."""
        if "_definition" not in self.__dict__ or (name.startswith("__") and name != "__init__"):
            raise AttributeError(f"'ActorClass' object has no attribute '{name}'")
        return getattr(self._definition.cls, name)

    def __dir__(self) -> list[str]:
        inherited = [name for name in dir(self._definition.cls) if not name.startswith("__")]
        return list({*super().__dir__(), *inherited})

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        name = self._definition.cls.__name__
        raise TypeError(
            f"Actors cannot be instantiated directly. Instead of '{name}()', use '{name}.remote()'."
        )
