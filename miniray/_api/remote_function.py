"""What `@remote` makes of a function."""

from __future__ import annotations

import functools
import inspect
import os
from collections.abc import Callable
from typing import Any, Generic, Literal, NoReturn, overload

from miniray._api import options as _options
from miniray._api import placing
from miniray._api import session as _session
from miniray._api import signature as _signature
from miniray._api.generic import T
from miniray._api.options import Options
from miniray._api.signature import Decorated
from miniray._client import code
from miniray._client.call import Target
from miniray._client.client import Client
from miniray._client.scope import Inherited, Scope, process, thread_scope

_DEFAULT_MAX_RETRIES = 3
_NO_ASYNC = (
    "'async def' should not be used for remote tasks. You can wrap the async function with"
    " `asyncio.run(f())`, or make it a method of an actor."
)


class _Definition:
    """What a function's variants share. Its closure is captured at the first call of a run."""

    def __init__(self, function: Callable[..., Any]) -> None:
        if inspect.iscoroutinefunction(function):
            raise ValueError(_NO_ASYNC)
        self.function = function
        self.name: str = function.__name__
        self.module = _signature.module_of(function)
        self.decorator = getattr(function, "__ray_invocation_decorator__", None)
        self.parameters = _signature.parameters_of(function)
        self.is_generator = inspect.isgeneratorfunction(function)
        self._exported: tuple[Client, code.Code] | None = None

    def code_for(self, client: Client) -> code.Code:
        if self._exported is None or self._exported[0] is not client:
            function = self.function
            if inspect.isasyncgenfunction(function):
                raise ValueError(_NO_ASYNC)
            name = f"the function {self.module}.{self.name}"
            self._exported = client, code.export(client, function, name)
        return self._exported[1]

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_exported": None}


class RemoteFunction(Generic[T]):
    """A function that runs in a worker. Call it with `.remote(...)`, which gives a `T`."""

    def __init__(self, function: Callable[..., Any], options: Options) -> None:
        self._definition = _Definition(function)
        self._function = function
        self._default_options = _options.validate("remote functions", options)
        _options.returns_of(self._default_options, self._definition.is_generator)
        _options.check_together(self._default_options)
        self._function_name = f"{function.__module__}.{function.__name__}"
        definition = self._definition
        self._parameters = _signature.ANYTHING if definition.decorator else definition.parameters
        self._counts = _signature.positional_counts(self._parameters)
        self._bound: tuple[Inherited | None, Target | Decorated | None] = None, None
        functools.update_wrapper(self, function, updated=())
        del self.__wrapped__  # type: ignore[attr-defined]

    def remote(self, /, *args: Any, **kwargs: Any) -> T:
        """Start the function in a worker, and return at once with a ref for its result."""
        if kwargs or len(args) not in self._counts:
            _signature.check(self._parameters, len(args), tuple(kwargs))
        scope = thread_scope.get() or process.scope or _session.scope()
        inherited, target = self._bound
        if inherited is not scope.inherited or target is None:
            target = self._bind(scope)
        return target.submit(args, kwargs)

    @overload
    def options(
        self, *, num_returns: Literal[1] | None = None, **options: Any
    ) -> RemoteFunction[T]: ...
    @overload
    def options(self, *, num_returns: int | str, **options: Any) -> RemoteFunction: ...
    def options(self, **options: Any) -> RemoteFunction:
        """The same function with these options changed."""
        changes = _options.validate("remote functions", options, fixed="max_calls")
        variant = object.__new__(RemoteFunction)
        variant.__dict__.update(self.__getstate__())
        variant._default_options = {**self._default_options, **changes}
        _options.returns_of(variant._default_options, self._definition.is_generator)
        _options.check_together(variant._default_options)
        variant.__dict__["options"] = _options.refuse_chaining
        return variant

    def bind(self, /, *args: Any, **kwargs: Any) -> Any:
        """A node of a graph, which makes this call when the graph is executed."""
        from miniray.dag.function_node import FunctionNode

        options = dict(self._default_options)
        if "options" in self.__dict__:  # Ray reports `max_calls` only as the decorator's
            options.pop("max_calls", None)
        elif max_calls := self._max_calls:
            options["max_calls"] = max_calls
        return FunctionNode(self._function, args, kwargs, options, _function=self)

    @property
    def _num_returns(self) -> int | str:
        return _signature.declared_returns(self._default_options, self._definition.is_generator)

    @property
    def _max_calls(self) -> int:
        """A GPU's memory is given back only when its process ends."""
        options = self._default_options
        return int(_options.value_or(options, "max_calls", 1 if options.get("num_gpus") else 0))

    def _remote(self, args: Any = None, kwargs: Any = None, **options: Any) -> Any:
        return self.options(**options).remote(*args or (), **kwargs or {})

    def _bind(self, scope: Scope) -> Target | Decorated:
        client, definition, options = scope.client, self._definition, self._default_options
        inherited = scope.inherited
        exported = definition.code_for(client)
        shape = placing.shape_of_task(scope, options, definition.name)
        routine = _options.routine_of(
            options,
            definition.name,
            definition.is_generator,
            code=exported.digest,
            max_calls=self._max_calls,
            module=definition.module,
        )
        usual_retries = int(os.environ.get("RAY_TASK_MAX_RETRIES", _DEFAULT_MAX_RETRIES))
        retries = _options.count_or(options, "max_retries", usual_retries)
        queue = client.queue_for(shape, scope.worker, retries != 0)
        plain = Target(client, queue, routine, retries, code=exported)
        decorator = definition.decorator
        target = Decorated(plain, definition.parameters, decorator) if decorator else plain
        self._bound = inherited, target
        return target

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        name = self._function_name
        raise TypeError(
            f"Remote functions cannot be called directly. Instead of running '{name}()',"
            f" try '{name}.remote()'."
        )

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_bound": (None, None)}
