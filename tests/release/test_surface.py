"""A program written against the release keeps working: its names, parameters and flags remain."""

import functools
import inspect
from inspect import Parameter

import pytest

from rl.cli import main
from tests.release import surface
from tests.support.scripts import CHECKOUT, run_python

_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
# The insides of two policies, which no doc offered. Traced losses do their work.
_HAND_DERIVED_GRADIENTS = (
    "rl.algorithms.dqn_gradient",
    "rl.algorithms.ppo_gradient",
    "rl.policy.backprop",
)
_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


def signature(parameters):
    return inspect.signature(eval(f"lambda {parameters}: None"))


def changes(old, new):
    """Why a call that fitted the signature `old` might not fit `new`, or mean something else."""
    before, after = list(old.parameters.values()), list(new.parameters.values())
    by_place = dict(enumerate(each for each in after if each.kind in _POSITIONAL))
    matched = []
    for place, was in enumerate(before):
        if was.kind in _VARIADIC:
            now = next((each for each in after if each.kind == was.kind), None)
        elif was.kind == Parameter.POSITIONAL_ONLY:
            now = by_place.get(place)
        else:
            now = new.parameters.get(was.name)
        matched.append(now)
        if now is None:
            yield f"{was.name} is gone"
        elif now.kind not in (was.kind, Parameter.POSITIONAL_OR_KEYWORD):
            yield f"{was.name} is now {now.kind.description}"
        elif was.kind in (*_POSITIONAL, Parameter.VAR_POSITIONAL) and after.index(now) != place:
            yield f"{was.name} has moved"
        elif was.default is not was.empty and now.default is now.empty:
            yield f"{was.name} has lost its default"
    for now in after:
        if now not in matched and now.default is now.empty and now.kind not in _VARIADIC:
            yield f"{now.name} is new and required"


@functools.cache
def instance_attributes(cls):
    return {name for base in cls.__mro__ for name in surface.own_attributes(base)}


def faults(line):
    if "(" in line:
        path, _, parameters = line.removesuffix(")").partition("(")
        yield from changes(signature(parameters), inspect.signature(surface.find(path)))
    elif " " in line:
        path, relation, other = line.split()
        one, two = surface.find(path), surface.find(other)
        if not (one is two if relation == "is" else issubclass(one, two)):
            yield "no longer so"
    elif "." in line.partition(":")[2]:
        path, _, name = line.rpartition(".")
        cls = surface.find(path)
        if name not in dir(cls) and name not in instance_attributes(cls):
            yield "it is gone"
    else:
        surface.find(line)


def broken(lines):
    found = []
    for line in lines:
        try:
            found += [f"{line}: {fault}" for fault in faults(line)]
        except (AttributeError, ImportError) as error:
            found.append(f"{line}: {error}")
    return found


@pytest.mark.parametrize("package", ["miniray", "rl"])
def test_every_name_and_parameter_remains(package):
    lines = [line for line in surface.read(surface.NAMES) if line.startswith(package)]
    lines = [line for line in lines if line.partition(":")[0] not in _HAND_DERIVED_GRADIENTS]
    assert lines
    assert not (found := broken(lines)), "\n".join(found)


def test_exported_names_need_no_import_of_their_own():
    """In this process, other imports have already bound the lazy ones."""
    prefixes = ("miniray:", "miniray.util:", "miniray._private.")
    paths = {line.partition("(")[0].split()[0] for line in surface.read(surface.NAMES)}
    names = [path for path in paths if path.startswith(prefixes)]
    names = sorted(name.replace(":", ".") for name in names if "." not in name.partition(":")[2])
    program = "\n".join(["import miniray", *names, "print('found')"])
    assert run_python("-c", program, cwd=CHECKOUT) == "found\n"


def test_every_flag_and_config_key_remains():
    recorded, now = set(surface.read(surface.SETTINGS)), surface.settings()
    # A flag may stop being required, and an empty section may gain keys.
    now |= {line.rpartition(".")[0] for line in now if line.startswith("config ")}
    assert [line for line in sorted(recorded - now) if not line.endswith(": required")] == []
    assert [line for line in sorted(now - recorded) if line.endswith(": required")] == []


@pytest.mark.parametrize("command", surface.COMMANDS)
def test_the_command_line_offers_each_command_with_its_flags(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    shown = capsys.readouterr().out.replace(",", " ").split()
    lines = [line for line in surface.read(surface.SETTINGS) if line.startswith(f"rl {command} -")]
    assert {line.split()[2].rstrip(":") for line in lines} <= set(shown)


@pytest.mark.parametrize("program", [["program.py"], ["-m", "program"]], ids=" ".join)
def test_miniray_runs_a_script_or_a_module(program, tmp_path):
    source = "import sys, miniray, ray; print(ray.get is miniray.get, *sys.argv[1:])"
    (tmp_path / "program.py").write_text(source)
    assert run_python("-m", "miniray", "run", *program, "-h", "x", cwd=tmp_path) == "True -h x\n"


@pytest.mark.parametrize("arguments", [["-h"], ["run", "--help"]], ids=" ".join)
def test_miniray_explains_its_command(arguments):
    assert "miniray run" in run_python("-m", "miniray", *arguments, cwd=CHECKOUT)


@pytest.mark.parametrize(
    ("old", "new", "found"),
    [
        ("a, b=1", "a=0, b=1, c=2, *, d=3", []),
        ("a, /, *, b", "x, b", []),
        ("a, b", "a", ["b is gone"]),
        ("a, b", "b, a", ["a has moved", "b has moved"]),
        ("a, b=1", "a, *, b=1", ["b is now keyword-only"]),
        ("a", "a, /", ["a is now positional-only"]),
        ("a=1", "a", ["a has lost its default"]),
        ("a", "a, *, b", ["b is new and required"]),
        ("*args, **options", "a=1, *args", ["args has moved", "options is gone"]),
    ],
)
def test_the_check_tells_a_break_from_an_addition(old, new, found):
    assert list(changes(signature(old), signature(new))) == found


def test_the_check_notices_what_is_missing():
    lines = ["rl.absent", "rl:absent", "rl:Trainer.absent", "rl:Agent extends rl:Trainer"]
    assert len(broken(lines)) == len(lines)
