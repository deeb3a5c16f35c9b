"""Making `import ray` give miniray."""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

from miniray._client.client import Client
from miniray._client.scope import process
from miniray._dropin import absent
from miniray._store.arena import alias_flag

RAY_VERSION = "2.61.0"

_SHIM_FOLDER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "shim")


def install() -> None:
    """Make `import ray` and its submodules give miniray.

    This holds for this process, for its workers, and for Python processes that it starts later.
    Raises `RuntimeError` if real Ray has already been imported.
    """
    present = sys.modules.get("ray")
    if present is None:
        sys.modules.pop("ray", None)
    elif not isinstance(getattr(present, "__loader__", None), _Importer):
        raise RuntimeError(
            "miniray cannot stand in for `ray`: real Ray has already been imported"
            f" ({getattr(present, '__file__', present)}). Call miniray.install() before anything"
            " imports ray, or use `python -m miniray run`."
        )
    if _ALWAYS not in sys.meta_path:
        sys.meta_path.insert(0, _ALWAYS)
    _pass_on_to_children()
    if process.scope is not None:
        announce(process.scope.client)


def announce(client: Client) -> None:
    """If this process has the alias, tell its job's workers to use it too."""
    if _ALWAYS in sys.meta_path:
        client.arena.header[alias_flag(client.job.number)] = 1


def follow(client: Client) -> None:
    """In a worker: have the alias from the moment that it is announced."""
    flag = alias_flag(client.job.number)
    sys.meta_path.insert(0, _Importer(lambda: bool(client.arena.header[flag])))


def _pass_on_to_children() -> None:
    """A subprocess reads the variable; a child of `multiprocessing` copies `sys.path`."""
    paths = [path for path in os.environ.get("PYTHONPATH", "").split(os.pathsep) if path]
    if _SHIM_FOLDER not in paths:
        inherited = [os.environ["PYTHONPATH"]] if paths else []
        os.environ["PYTHONPATH"] = os.pathsep.join([_SHIM_FOLDER, *inherited])
    if _SHIM_FOLDER not in sys.path:
        sys.path.insert(1, _SHIM_FOLDER)


class _Importer:
    """Finds and loads `ray` and all below it. Only `ray` itself is a module of its own."""

    def __init__(self, enabled: Callable[[], bool]) -> None:
        self._enabled = enabled

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name.partition(".")[0] != "ray" or not self._enabled():
            return None
        ours = f"mini{name}"
        module = sys.modules.get(ours)
        original = getattr(module, "__spec__", None) if module else importlib.util.find_spec(ours)
        if module is None and original is None:
            if absent.asker_needs_the_module() or self._would_find_real_ray(name, path):
                raise absent.module(name)
            return None
        spec = ModuleSpec(name, self)  # type: ignore[arg-type]
        if original is not None:
            spec.origin, spec.has_location = original.origin, original.has_location
            spec.submodule_search_locations = original.submodule_search_locations
        return spec

    def _would_find_real_ray(self, name: str, path: Sequence[str] | None) -> bool:
        """An editable install of Ray has a finder that answers whatever the parent's path is."""
        others = (finder for finder in sys.meta_path if not isinstance(finder, _Importer))
        return any(finder.find_spec(name, path) for finder in others)

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__
        original = importlib.import_module(f"mini{name}")
        if name == "ray":
            _mirror(original, module)
        else:
            sys.modules[name] = _as_package(original)
        # Importing one of these later would bind it in its parent, and so hide a function of the
        # same name, such as `util.placement_group`.
        for loaded, submodule in list(sys.modules.items()):
            if submodule and loaded.startswith(f"mini{name}."):
                sys.modules.setdefault(loaded.removeprefix("mini"), _as_package(submodule))


_ALWAYS = _Importer(lambda: True)


def _mirror(package: ModuleType, ray: ModuleType) -> None:
    def forward(name: str) -> object:
        try:
            return getattr(package, name)
        except AttributeError:
            raise absent.attribute("ray", name) from None

    for name, value in vars(package).items():
        vars(ray).setdefault(name, value)
    vars(ray).update(__version__=RAY_VERSION, __doc__=package.__doc__, __getattr__=forward)


def _as_package(module: ModuleType) -> ModuleType:
    """Without a `__path__`, Python would refuse a submodule before our finder could explain."""
    vars(module).setdefault("__path__", [])
    return module
