"""Ray Data's names can be imported, as Modin needs, and refuse when they are used."""

import functools
from typing import Any, NoReturn

from miniray._dropin import absent as _absent

__path__: list[str] = []  # so that importing a part of it is explained too


class _Refusal(type):
    """Each name is a class, so that it serves in annotations and in `isinstance`."""

    def __call__(cls, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(_absent.explanation(f"ray.data.{cls.__name__}"))

    def __getattr__(cls, name: str) -> NoReturn:
        raise AttributeError(_absent.explanation(f"ray.data.{cls.__name__}.{name}"))


@functools.cache
def __getattr__(name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _Refusal(name, (), {"__module__": __name__})
