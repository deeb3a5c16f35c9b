"""Writes `names.txt` and `settings.txt` from a checkout of the release.

PYTHONPATH=CHECKOUT python tests/release/record_surface.py CHECKOUT
"""

import ast
import inspect
import re
import sys
import typing
from pathlib import Path

import surface

import miniray
import rl

_LEGEND = """\
# The public names of release 0.1.0 (80ac055), by record_surface.py. No line may go or change.
#   module:name                  it exists; a class's attribute may be set on its instances
#   module:name(a, *, b=...)     it takes these parameters; `...` is any default
#   module:Name is other:Name    one class under two names; its members stand under the second
#   module:Name extends other:Name
"""
_REFUSING = {f"miniray.{name}" for name in ("dag", "rllib", "serve", "train", "tune")}
_CORNERS = [
    *(f"miniray._private.{name}" for name in ("services", "state", "worker")),
    *("miniray._raylet", "miniray.util.client", "miniray.util.client.common"),
]
# Only the runtime makes these, from its private parts.
_NO_CONSTRUCTOR = {
    *("ActorClass", "ActorHandle", "ActorMethod", "RemoteFunction", "BaseContext"),
    *("ObjectRefGenerator", "DynamicObjectRefGenerator", "RuntimeContext"),
}
_PROTOCOL = re.compile(
    "__(a?enter|a?exit|a?iter|a?next|await|bool|call|contains|len|(get|set|del)item)__"
)


def modules(checkout):
    for file in [*checkout.glob("miniray/**/*.py"), *checkout.glob("rl/**/*.py")]:
        parts = file.relative_to(checkout).with_suffix("").parts
        name = ".".join(parts).removesuffix(".__init__")
        if "._" not in name and name not in _REFUSING:
            yield name


def names_in(name, checkout):
    """What the module defines, exports or is documented to have; not what it merely imports."""
    module = surface.find(name)
    if name in _CORNERS:
        return {key for key in vars(module) if key[0] != "_"}
    found = set(vars(module).get("__all__", ()))
    statements = ast.parse(inspect.getsource(module)).body
    for node in statements:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            found.add(node.name)
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            stored = [each for each in ast.walk(node) if isinstance(each, ast.Name)]
            found |= {each.id for each in stored if isinstance(each.ctx, ast.Store)}
        elif isinstance(node, ast.If | ast.Try | ast.With):
            statements += node.body + getattr(node, "orelse", [])
    found |= documented(name.removeprefix("mini"), checkout)
    found = {key for key in found if key[0] != "_" or key == "__version__"}
    found |= set(vars(module).get("_LAZY_MODULES", ()))
    return {key for key in found if hasattr(module, key)}


def documented(name, checkout):
    page = (checkout / "docs/compatibility.md").read_text()
    table = page.partition(f"### `{name}`\n")[2].partition("###")[0]
    rows = re.findall(r"^\| (.*?) \| (?:Same|Differs) \|", table, re.MULTILINE)
    return set(re.findall(r"\w+", " ".join(rows)))


def is_ours(value):
    return str(getattr(value, "__module__", "")).partition(".")[0] in ("miniray", "rl")


def parameters(function):
    signature = inspect.signature(function)
    bare = [
        each.replace(annotation=each.empty, default=each.empty if each.default is each.empty else 0)
        for each in signature.parameters.values()
    ]
    return str(inspect.Signature(bare)).replace("=0", "=...")


def describe_class(path, cls, homes):
    constructors = [cls.__init__, cls.__new__]
    is_made = any(map(inspect.isfunction, constructors)) and not vars(cls).get("_is_protocol")
    yield path + (parameters(cls) if is_made and cls.__name__ not in _NO_CONSTRUCTOR else "")
    for base in cls.__mro__[1:]:
        if base in homes:
            yield f"{path} extends {homes[base]}"
        elif base.__module__ == "builtins" and base not in (object, BaseException):
            yield f"{path} extends builtins:{base.__name__}"
    for base in filter(is_ours, cls.__mro__):
        for name in {*vars(base), *surface.own_attributes(base)}:
            if name[0] != "_" or name == "__call__":
                member = getattr(cls, name, None)
                is_method = inspect.isfunction(member) or inspect.ismethod(member)
                yield f"{path}.{name}{parameters(member) if is_method else ''}"
            elif _PROTOCOL.fullmatch(name):
                yield f"{path}.{name}"


def describe(checkout):
    names = {*modules(checkout), *_CORNERS}
    values = {
        f"{name}:{key}": getattr(surface.find(name), key)
        for name in names
        for key in names_in(name, checkout)
    }
    homes = {}
    for path in sorted(values, key=lambda path: ("._" in path, path.count("."), path)):
        if isinstance(values[path], type) and is_ours(values[path]):
            homes.setdefault(values[path], path)
    yield from names
    for path, value in values.items():
        if isinstance(value, typing.TypeVar) or surface.is_fixture(value) or ":pytest_" in path:
            continue
        if isinstance(value, type) and is_ours(value):
            is_home = homes[value] == path
            yield from (
                describe_class(path, value, homes) if is_home else [f"{path} is {homes[value]}"]
            )
        else:
            is_function = is_ours(value) and inspect.isfunction(inspect.unwrap(value))
            yield path + (parameters(value) if is_function else "")


if __name__ == "__main__":
    checkout = Path(sys.argv[1]).resolve()
    for package in miniray, rl:
        if Path(package.__file__).parents[1] != checkout:
            sys.exit(f"{package.__name__} was imported from {package.__file__}, not {checkout}")
    heading = "# The flags and keys of release 0.1.0 (80ac055), by record_surface.py.\n"
    for record, legend, lines in [
        (surface.NAMES, _LEGEND, describe(checkout)),
        (surface.SETTINGS, heading, surface.settings()),
    ]:
        record.write_text(legend + "\n".join(sorted(set(lines))) + "\n")
