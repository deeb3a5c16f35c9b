"""Ray Data's names can be imported, as Modin needs, and refuse when they are used."""

from typing import Any

from miniray._dropin import absent as _absent

__path__: list[str] = []  # so that importing a part of it is explained too


def __getattr__(name: str) -> Any:
    if name.startswith("_"):
        raise _absent.attribute(__name__, name)
    return _absent.refusal(__name__, name)
