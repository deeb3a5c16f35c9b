"""Imported as `ray` by a child process, in which it installs the alias and gives way to it."""

import importlib
import importlib.util
import os
import sys

if __name__ == "ray":
    del sys.modules["ray"]
    if importlib.util.find_spec("miniray"):
        importlib.import_module("miniray").install()
    else:  # another environment's Python keeps its own Ray
        sys.path[:] = [path for path in sys.path if path != os.path.dirname(__file__)]
    importlib.import_module("ray")
