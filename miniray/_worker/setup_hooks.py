"""What a `runtime_env` has a worker run before its first call."""

from __future__ import annotations

import binascii
import importlib
import json
import pickle
import traceback
from collections.abc import Callable
from typing import Any

from miniray._hooks.runtime_env import LOGGING_SETUP, PICKLED, SETUP_HOOK


def run(runtime_env: str) -> str | None:
    """Returns what went wrong."""
    settings = json.loads(runtime_env)
    for source in filter(None, map(settings.get, (LOGGING_SETUP, SETUP_HOOK))):
        step = "deserialize" if source.startswith(PICKLED) else "execute"
        try:
            hook = _load(source)
            step = "execute"
            hook()
        except BaseException:
            return f"Failed to {step} the setup hook method.\n{traceback.format_exc()}"
    return None


def _load(source: str) -> Callable[[], Any]:
    if source.startswith(PICKLED):
        hook: Callable[[], Any] = pickle.loads(binascii.a2b_base64(source.removeprefix(PICKLED)))
    else:
        module, _, name = source.rpartition(".")
        if not module:
            raise ValueError(f"{source!r} is not an import path, such as 'package.function'.")
        hook = getattr(importlib.import_module(module), name)
    return hook
