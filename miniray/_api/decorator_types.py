"""What type checkers are told about `@remote`. Nothing imports this at run time."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, Protocol, TypeVar, overload

from miniray._api.actor_class import ActorClass
from miniray._api.remote_function import RemoteFunction
from miniray._client.refs import ObjectRef
from miniray._client.streams import ObjectRefGenerator

T = TypeVar("T")


class Decorator(Protocol):
    """`remote(...)` with options that leave the number of results alone."""

    @overload
    def __call__(self, cls: type[T], /) -> ActorClass[T]: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(  # type: ignore[overload-overlap]
        self, generator: Callable[..., Iterator[object]], /
    ) -> RemoteFunction[ObjectRefGenerator]: ...
    @overload
    def __call__(self, function: Callable[..., T], /) -> RemoteFunction[ObjectRef[T]]: ...


ManyResultsDecorator = Callable[[Callable[..., object]], RemoteFunction[Any]]
