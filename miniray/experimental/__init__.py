"""What Ray has not yet made stable. Each part is imported when it is first used."""

from typing import Any

from miniray._dropin import lazy as _lazy

_LAZY_NAMES = {"get_local_object_locations": "locations", "get_object_locations": "locations"}
_LAZY_MODULES = ("compiled_dag_ref", "internal_kv", "locations", "state", "tqdm_ray")


def __getattr__(name: str) -> Any:
    return _lazy.attribute(__name__, name, _LAZY_MODULES, _LAZY_NAMES)
