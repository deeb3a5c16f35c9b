"""Lets the import system find this private corner, which `_private` defines."""

import importlib
import sys

sys.modules[__name__] = importlib.import_module("miniray._private").corners[__name__]
