"""What Ray has not yet made stable. Each part is imported when it is first used."""

import importlib
from typing import Any

from miniray._dropin import absent as _absent

_LAZY_NAMES = {"get_local_object_locations": "locations", "get_object_locations": "locations"}
_LAZY_MODULES = ("compiled_dag_ref", "internal_kv", "locations", "state", "tqdm_ray")


def __getattr__(name: str) -> Any:
    if name in _LAZY_NAMES:
        return getattr(importlib.import_module(f"{__name__}.{_LAZY_NAMES[name]}"), name)
    if name in _LAZY_MODULES:
        return importlib.import_module(f"{__name__}.{name}")
    raise _absent.attribute(__name__, name)
