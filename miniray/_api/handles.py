"""Handles to running actors, and their methods."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any, Generic, NoReturn

from miniray._api import options as _options
from miniray._api import signature as _signature
from miniray._api.generic import T
from miniray._api.options import Options
from miniray._api.signature import Decorated
from miniray._client.call import Target
from miniray._client.refs import ObjectRef
from miniray._client.scope import Scope, current_scope
from miniray._wire import ids
from miniray._wire.id_types import ActorID
from miniray._wire.interface import Interface, load_interface
from miniray.exceptions import ActorHandleNotFoundError, RaySystemError


class ActorMethod:
    """A method of a running actor. Call it with `.remote(...)`."""

    def __init__(
        self, actor: ObjectRef[Any], interface: bytes, name: str, options: Options
    ) -> None:
        self._actor = actor
        self._pickled_interface = interface
        self._method_name = name
        self._method = load_interface(interface).methods[name]
        self._options = {**self._method.options, **options}
        method = self._method
        self._parameters = _signature.ANYTHING if method.decorator else method.parameters
        self._counts = _signature.positional_counts(self._parameters)
        self._target: Target | Decorated | None = None

    def remote(self, /, *args: Any, **kwargs: Any) -> Any:
        """Queue the call, and return at once with a ref for its result."""
        if kwargs or len(args) not in self._counts:
            _signature.check(self._parameters, len(args), tuple(kwargs))
        try:
            return (self._target or self._bind()).submit(args, kwargs)
        except RaySystemError:
            self._scope()
            raise

    def options(self, **options: Any) -> ActorMethod:
        """The same method with these options changed."""
        changes = {**self._options, **_options.validate("actor methods", options)}
        _options.returns_of(changes, self._method.is_generator)
        variant = ActorMethod(self._actor, self._pickled_interface, self._method_name, changes)
        variant.__dict__["options"] = _options.refuse_chaining
        return variant

    def bind(self, /, *args: Any, **kwargs: Any) -> Any:
        """A node of a graph for this call, or a node for each of its several results."""
        from miniray.dag.class_node import _bind_method

        name = self._method_name
        try:
            _signature.check(self._parameters, len(args), tuple(kwargs))
        except TypeError as error:
            raise TypeError(
                f"{error}. The function `{name}` has a signature"
                f" `{_signature.as_signature(self._parameters)}`, but the given arguments to `bind`"
                f" doesn't match. args: {args}. kwargs: {kwargs}."
            ) from None
        actor: ActorHandle[Any] = ActorHandle(self._actor, self._pickled_interface)
        options = {**self._options, "num_returns": self._num_returns}
        return _bind_method(actor, name, args, kwargs, options)

    @property
    def _num_returns(self) -> int | str:
        return _signature.declared_returns(self._options, self._method.is_generator)

    def _remote(self, args: Any = None, kwargs: Any = None, **options: Any) -> Any:
        return self.options(**options).remote(*args or (), **kwargs or {})

    def _scope(self) -> Scope:
        """The caller's, which must be of the actor's own run."""
        scope = current_scope()
        if scope is None or scope.client is not self._actor._client:
            self._actor._client.check_not_forked()
            raise ActorHandleNotFoundError(
                "Can't find this handle's actor. It might be dead or it's from a different"
                " cluster: its run of miniray has been shut down."
            ) from None
        return scope

    def _bind(self) -> Target | Decorated:
        client, options = self._actor._client, self._options
        interface = load_interface(self._pickled_interface)
        scope = self._scope()
        group = options.get("concurrency_group")
        if group not in (None, "_ray_system") and group not in interface.concurrency_groups:
            raise ValueError(f"{interface.class_name} has no concurrency group {group!r}.")
        name = f"{interface.class_name}.{self._method_name}"
        routine = _options.routine_of(
            options,
            name,
            self._method.is_generator,
            method=self._method_name,
            module=interface.module,
            recorded=_options.value_or(options, "enable_task_events", interface.recorded),
        )
        channel = client.channel_for(
            self._actor._id, scope.worker, interface.ordered, interface.max_pending_calls
        )
        retries = _options.count_or(options, "max_task_retries", interface.max_task_retries)
        plain = Target(client, channel, routine, retries, actor=self._actor)
        decorator = self._method.decorator
        self._target = Decorated(plain, self._method.parameters, decorator) if decorator else plain
        return self._target

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        name = self._method_name
        raise TypeError(
            f"Actor methods cannot be called directly. Instead of running 'object.{name}()',"
            f" try 'object.{name}.remote()'."
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return ActorMethod, (self._actor, self._pickled_interface, self._method_name, self._options)


class ActorHandle(Generic[T]):
    """A running actor, which lives for as long as any handle to it, or any call on it."""

    def __init__(self, actor: ObjectRef[Any], interface: bytes) -> None:
        self._ray_actor = actor
        self._ray_pickled_interface = interface

    @property
    def _ray_interface(self) -> Interface:
        return load_interface(self._ray_pickled_interface)

    @property
    def _actor_id(self) -> ActorID:
        actor = self._ray_actor
        return ActorID(ids.actor_binary(actor._id, actor._client.settings.session))

    _ray_actor_id = _actor_id

    @property
    def _ray_actor_creation_function_descriptor(self) -> SimpleNamespace:
        """Where programs look for the name of a handle's class."""
        interface = self._ray_interface
        return SimpleNamespace(
            module_name=interface.module, class_name=interface.class_name, function_name="__init__"
        )

    def __getattr__(self, name: str) -> ActorMethod:
        if name.startswith("_ray_") or name not in self._ray_interface.methods:
            raise AttributeError(f"'ActorHandle' object has no attribute '{name}'")
        method = self.__dict__[name] = ActorMethod(
            self._ray_actor, self._ray_pickled_interface, name, {}
        )
        return method

    def __dir__(self) -> list[str]:
        return list(self._ray_interface.methods)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, ActorHandle):
            return NotImplemented
        return other._ray_actor is self._ray_actor

    def __hash__(self) -> int:
        return self._ray_actor._id

    def __repr__(self) -> str:
        return f"Actor({self._ray_interface.class_name}, {self._actor_id.hex()})"

    def __reduce__(self) -> tuple[Any, ...]:
        return ActorHandle, (self._ray_actor, self._ray_pickled_interface)
