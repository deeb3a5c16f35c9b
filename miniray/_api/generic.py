"""The type variable of remote functions, actor classes and handles. Left out, it is Any."""

from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    import typing_extensions

    T = typing_extensions.TypeVar("T", covariant=True, default=Any)
else:
    T = TypeVar("T", covariant=True)
