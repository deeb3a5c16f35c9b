"""From a user's class or function to a name, "package.module:Name" or "/file.py:Name", and back."""

import hashlib
import os
import sys
from collections.abc import Iterable
from functools import reduce
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from rl.errors import ConfigError, suggestion

# The config keys under which a string with a colon is such a name.
CODE_KEYS = frozenset({"env", "env_wrappers", "custom_model", "callbacks", "multiagent"})

_files: dict[Path, ModuleType] = {}
_loaded: dict[str, Any] = {}


def absolute(name: str) -> str:
    """`name` in the form that means the same from any working directory."""
    source, _, attribute = name.rpartition(":")
    return f"{Path(source).expanduser().resolve()}:{attribute}" if source.endswith(".py") else name


def load(name: str) -> Any:
    """What `name` stands for. This runs the module or file, once.

    A module is also looked for in the working directory. What a file defines travels to workers
    by value, so they need no copy of the file.
    """
    name = absolute(name)
    source, _, attribute = name.rpartition(":")
    if not source or not attribute:
        raise ConfigError(f"{name!r} is neither 'package.module:Name' nor 'file.py:Name'")
    module = module_of(name)
    try:
        value = _loaded[name] = _attribute(module, attribute)
    except AttributeError:
        known = [key for key, item in vars(module).items() if callable(item) and key[0] != "_"]
        raise ConfigError(f"{source} has no {attribute!r}{suggestion(attribute, known)}") from None
    return value


def module_of(name: str) -> ModuleType:
    """The module or file that `name` begins with, run once."""
    source = absolute(name).rpartition(":")[0]
    return _run_file(Path(source)) if source.endswith(".py") else _import(source)


def name_of(value: Any) -> str | None:
    """The name by which `load` finds `value` in a new process. A lambda or local class has none."""
    for name, loaded in _loaded.items():
        if loaded is value:
            return name
    home, attribute = getattr(value, "__module__", None), getattr(value, "__qualname__", "")
    modules = {module.__name__: module for module in _files.values()} | sys.modules
    if home in modules and _holds(modules[home], attribute, value):
        return _name(modules[home], attribute)
    if isinstance(value, type) and "<locals>" not in attribute:
        # A class made by a function, as trainers are, goes by the variable that holds it.
        for module_name in sorted(modules, key=lambda name: name == "__main__"):
            for key, item in list(getattr(modules[module_name], "__dict__", {}).items()):
                if item is value and (found := _name(modules[module_name], key)):
                    return found
    return None


class Parcel:
    """Carries to another process the files behind `names`, and our names for `values`."""

    def __init__(self, names: Iterable[str], values: Iterable[Any]) -> None:
        sources = {absolute(name).rpartition(":")[0] for name in names}
        self._files = {Path(it): _run_file(Path(it)) for it in sources if it.endswith(".py")}
        self._named = {name: value for value in values if (name := name_of(value))}

    def unpack(self) -> None:
        """A file that is here too is run here, since it may register something."""
        _files.update({path: module for path, module in self._files.items() if not path.exists()})
        _loaded.update(self._named)


def _attribute(module: ModuleType, dotted: str) -> Any:
    return reduce(getattr, dotted.split("."), module)


def _holds(module: ModuleType, attribute: str, value: Any) -> bool:
    try:
        return _attribute(module, attribute) is value
    except AttributeError:
        return False


def _name(module: ModuleType, attribute: str) -> str | None:
    if (spec := getattr(module, "__spec__", None)) and spec.name != "__main__":
        return f"{spec.name}:{attribute}"
    file = getattr(module, "__file__", None) or ""
    return absolute(f"{file}:{attribute}") if file.endswith(".py") else None


def _import(source: str) -> ModuleType:
    # `python -m rl` has the working directory on its path, and the command `rl` has not.
    if "" not in sys.path and os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        return import_module(source)
    except (ImportError, SyntaxError, TypeError) as error:
        raise ConfigError(f"cannot import {source}: {error}") from error


def _run_file(path: Path) -> ModuleType:
    if path in _files:
        return _files[path]
    try:
        code = compile(path.read_bytes(), path, "exec", dont_inherit=True)
    except (OSError, SyntaxError, ValueError) as error:
        raise ConfigError(f"cannot load {path}: {getattr(error, 'strerror', error)}") from error
    tag = hashlib.sha256(bytes(path)).hexdigest()[:8]
    module = ModuleType(f"{path.stem.replace('.', '_')}_{tag}")
    module.__file__ = str(path)
    folder, before = path.parent, set(sys.modules)
    new_on_path = all(Path(entry).resolve() != folder for entry in sys.path)
    if new_on_path:
        sys.path.append(str(folder))
    sys.modules[module.__name__] = module
    try:
        exec(code, vars(module))
    except ImportError as error:
        raise ConfigError(f"cannot load {path}: {error}") from error
    finally:
        # Every runtime's cloudpickle sends by value what it cannot find in `sys.modules`.
        del sys.modules[module.__name__]
        if new_on_path:
            for name in [name for name in sys.modules.keys() - before if _lies_in(folder, name)]:
                del sys.modules[name]
    _files[path] = module
    return module


def _lies_in(folder: Path, module_name: str) -> bool:
    top = module_name.partition(".")[0]
    module = sys.modules.get(top)
    places = [
        getattr(module, "__file__", None),
        *getattr(module, "__dict__", {}).get("__path__", ()),
    ]
    beside = {str(folder / top), str(folder / f"{top}.py")}
    return top not in ("rl", "miniray") and not beside.isdisjoint(places)
