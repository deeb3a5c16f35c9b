"""Prints, as JSON, each public name of Ray core, and how miniray's compares with it.

It imports real Ray, so it runs in a process of its own.
"""

import importlib
import inspect
import json
import pkgutil

MODULES = """
    actor exceptions job_config remote_function runtime_context runtime_env types
    util.annotations util.joblib util.multiprocessing util.queue util.scheduling_strategies
""".split()  # noqa: SIM905
CLASSES = """
    ObjectRef ObjectRefGenerator actor.ActorClass actor.ActorMethod remote_function.RemoteFunction
    job_config.JobConfig runtime_context.RuntimeContext runtime_env.RuntimeEnv util.ActorPool
    util.multiprocessing.Pool util.placement_group.PlacementGroup util.queue.Queue
""".split()  # noqa: SIM905
ABSENT = object()


def find(root, name):
    try:
        return pkgutil.resolve_name(f"{root}.{name}")
    except (ImportError, AttributeError):
        return ABSENT


def names_in(module):
    if hasattr(module, "__all__"):
        return module.__all__
    return [
        name
        for name, value in vars(module).items()
        if getattr(value, "__module__", None) == module.__name__
        and (inspect.isclass(value) or inspect.isfunction(value))
    ]


def public_names():
    for prefix in "", "util.", *(f"{name}." for name in MODULES):
        module = importlib.import_module(f"ray.{prefix}".rstrip("."))
        yield from (prefix + name for name in names_in(module) if not name.startswith("_"))
    for owner in CLASSES:
        yield owner
        yield from (f"{owner}.{name}" for name in vars(find("ray", owner)) if name[0] != "_")


def missing_parameters(name):
    """The public parameters of Ray's that miniray's does not take."""
    try:
        theirs, ours = (
            inspect.signature(find(root, name)).parameters for root in ("ray", "miniray")
        )
    except (TypeError, ValueError):
        return []
    if any(each.kind is each.VAR_KEYWORD for each in ours.values()):
        return []
    named = (key for key, each in theirs.items() if each.default is not each.empty)
    return [key for key in named if key not in ours and not key.startswith("_")]


def compare(name):
    return None if find("miniray", name) is ABSENT else missing_parameters(name)


if __name__ == "__main__":
    print(json.dumps({name: compare(name) for name in public_names()}))
