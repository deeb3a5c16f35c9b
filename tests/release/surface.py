"""Describes the imported code in the words of the records `names.txt` and `settings.txt`."""

import argparse
import dis
import importlib
import inspect
from functools import reduce
from pathlib import Path
from unittest import mock

NAMES = Path(__file__).with_name("names.txt")
SETTINGS = Path(__file__).with_name("settings.txt")
COMMANDS = ("evaluate", "export", "plot", "train")


def read(record):
    return [line for line in record.read_text().splitlines() if not line.startswith("#")]


def find(path):
    """What "package.module:Class.member", or a module's name alone, stands for."""
    module, _, attributes = path.partition(":")
    return reduce(getattr, filter(None, attributes.split(".")), importlib.import_module(module))


def own_attributes(cls):
    """What the class itself declares for its instances, or its methods assign to `self`."""
    names = set(inspect.get_annotations(cls))
    for member in vars(cls).values():
        if inspect.isfunction(member):
            owner = None
            for step in dis.get_instructions(inspect.unwrap(member)):
                if step.opname == "STORE_ATTR" and owner == "self":
                    names.add(step.argval)
                if step.opname != "EXTENDED_ARG":
                    # From Python 3.13 on, one instruction may load two variables.
                    is_pair = isinstance(step.argval, tuple) and step.argval
                    owner = step.argval[-1] if is_pair else step.argval
    return names


def settings():
    """A line for each flag, config key and tuned config, and for what the pytest plugin adds."""
    return {*_flags(), *_configs(), *_plugin()}


def _flags():
    for command in COMMANDS:
        parser = argparse.ArgumentParser()
        find(f"rl.cli.{command}:add_arguments")(parser)
        positional = [action for action in parser._actions if not action.option_strings]
        for action in parser._actions:
            for flag in action.option_strings or [f"argument {positional.index(action) + 1}"]:
                values = {None: 1}.get(action.nargs, action.nargs)
                yield f"rl {command} {flag}: values {values}"
                yield from (f"rl {command} {flag}: choice {each}" for each in action.choices or ())
                if action.required:
                    yield f"rl {command} {flag}: required"


def _configs():
    for name in find("rl:__all__"):
        if name.endswith("Trainer"):
            yield from (f"config {name} {key}" for key in flat(find(f"rl:{name}.default_config")))
    yield from (f"algorithm {name}" for name in find("rl.algorithms.registry:ALGORITHMS"))
    yield from (f"tuned {name}" for name in find("rl.experiment.spec:tuned_names")())


def flat(nested, prefix=""):
    """The leaves of nested dicts, by their dotted keys. An empty dict is a leaf."""
    leaves = {}
    for key, value in nested.items():
        is_branch = isinstance(value, dict) and value
        leaves |= flat(value, f"{prefix}{key}.") if is_branch else {f"{prefix}{key}": value}
    return leaves


def _plugin():
    plugin, spy = find("miniray.testing.plugin"), mock.MagicMock()
    plugin.pytest_addoption(spy)
    plugin.pytest_configure(spy)
    for method, arguments, _ in spy.mock_calls:
        if method.endswith("addoption"):
            yield from (f"pytest option {flag}" for flag in arguments)
        elif method == "addini":
            yield f"pytest ini {arguments[0]}"
        elif method == "addinivalue_line":
            yield f"pytest marker {arguments[1].partition('(')[0]}"
    for name, value in vars(plugin).items():
        if is_fixture(value):
            yield f"pytest fixture {name}"


def is_fixture(value):
    is_since_pytest_8_4 = type(value).__name__ == "FixtureFunctionDefinition"
    return is_since_pytest_8_4 or hasattr(value, "_pytestfixturefunction")
