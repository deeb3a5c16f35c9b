"""Test modules and conftest files, which pytest imports in ways that a worker cannot repeat.

What a worker can import by name travels by reference, as on Ray. The rest travels by value.
"""

from __future__ import annotations

import inspect
import os
import sys
from types import FunctionType, ModuleType

import cloudpickle

# The length of sys.path when each module was judged: it grows while pytest collects.
_judged: dict[str, int] = {}


def consider(value: object) -> None:
    """Called before `value` is pickled."""
    module = _home_of(value)
    if module is not None and _judged.get(module.__name__) != len(sys.path):
        _judged[module.__name__] = len(sys.path)
        if _is_of_suite(module) and not _worker_can_import(module):
            cloudpickle.register_pickle_by_value(module)


def note_runtime_start() -> None:
    """A module that starts a runtime as it is imported must not be imported by a worker."""
    frame = inspect.currentframe() if "_pytest" in sys.modules else None
    while frame:
        if frame.f_code.co_name == "<module>":
            module = sys.modules.get(frame.f_globals.get("__name__", ""))
            if module is not None and _is_of_suite(module):
                cloudpickle.register_pickle_by_value(module)
        frame = frame.f_back


def _home_of(value: object) -> ModuleType | None:
    kind = type(value)
    if kind is FunctionType or issubclass(kind, type):
        name = getattr(value, "__module__", None)
    elif kind is ModuleType:
        name = getattr(value, "__name__", None)
    else:
        return None
    module = sys.modules.get(name) if isinstance(name, str) else None
    return module if type(module) is ModuleType and module.__name__ in sys.modules else None


def _is_of_suite(module: ModuleType) -> bool:
    names = vars(module)
    file = os.path.basename(names.get("__file__") or "")
    if file == "__init__.py":  # cloudpickle would take its submodules by value too
        return False
    named_so = file == "conftest.py" or file.startswith("test_") or file.endswith("_test.py")
    return named_so or "@pytest_ar" in names  # pytest adds that when it rewrites asserts


def _worker_can_import(module: ModuleType) -> bool:
    file = _locate(module.__name__)
    if file is None or os.path.realpath(file) != os.path.realpath(module.__file__ or ""):
        return False
    return not _uses_conftest(module) or _count_conftests() < 2


def _locate(name: str) -> str | None:
    """The file that `name` leads to in a process that has imported nothing."""
    parts, path, file = name.split("."), None, None
    finders = [each for each in sys.meta_path if not type(each).__module__.startswith("_pytest")]
    for depth in range(1, len(parts) + 1):
        try:
            specs = (finder.find_spec(".".join(parts[:depth]), path) for finder in finders)
            spec = next(filter(None, specs))
            path, file = list(spec.submodule_search_locations or ()), spec.origin
        except (StopIteration, ImportError, KeyError, AttributeError):
            return None
    return file


def _uses_conftest(module: ModuleType) -> bool:
    homes = map(_home_of, [module, *vars(module).values()])
    return any(home and home.__name__ == "conftest" for home in homes)


def _count_conftests() -> int:
    """Outside packages they are all called `conftest`, and a worker could import the wrong one."""
    files = {os.path.realpath(os.path.join(folder, "conftest.py")) for folder in sys.path}
    return sum(map(os.path.exists, files))
