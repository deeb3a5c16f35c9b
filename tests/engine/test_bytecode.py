"""CPython 3.12 and 3.13 leave some loops' backward jumps out of the exception table.

Ctrl-C at such a jump skips the `with` or `try` around the loop, and so may leave a lock held.
It befalls a jump that follows a test. So move the loop or the comprehension into a function of
its own, or write `while True` with a last statement that is no `if`.
"""

import dis
import sys
import types
from pathlib import Path

import pytest

import miniray

PACKAGE = Path(miniray.__file__).parent
BEYOND_CTRL_C = {"_head", "_worker", "steward.py"}  # not on the driver's main thread


def code_objects(code):
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from code_objects(constant)


def unguarded_jumps(code):
    table = dis.Bytecode(code).exception_entries
    instructions = {each.offset: each for each in dis.get_instructions(code)}

    def guard_of(offset):
        """The nearest `with` or `try`, past the clean-up of any inlined comprehension."""
        target = next((each.target for each in table if each.start <= offset < each.end), None)
        if target is None or instructions[target].opname == "PUSH_EXC_INFO":
            return target
        return guard_of(target)

    for jump in instructions.values():
        if jump.opname == "JUMP_BACKWARD" and guard_of(jump.argval):
            raised_at = jump.offset if sys.version_info >= (3, 13) else jump.argval - 2
            if not guard_of(raised_at):
                yield f"{Path(code.co_filename).name}:{jump.positions.lineno} {code.co_name}"


@pytest.mark.skipif(sys.version_info < (3, 12), reason="these jumps are guarded before 3.12")
def test_an_interrupt_in_a_loop_reaches_the_block_around_it():
    modules = [
        compile(path.read_text(), path, "exec")
        for path in PACKAGE.rglob("*.py")
        if BEYOND_CTRL_C.isdisjoint(path.relative_to(PACKAGE).parts)
    ]
    codes = [code for module in modules for code in code_objects(module)]
    assert [jump for code in codes for jump in unguarded_jumps(code)] == []
