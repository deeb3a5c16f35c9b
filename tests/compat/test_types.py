"""Types follow a call under mypy."""

import subprocess
import sys
from pathlib import Path

import pytest

import miniray

PROGRAM = """
from collections.abc import Iterator
from typing_extensions import assert_type

import miniray as ray
from miniray.actor import ActorHandle

@ray.remote
def text(n: int) -> str:
    return str(n)

@ray.remote(num_cpus=2)
def number(word: str = "") -> int:
    return len(word)

@ray.remote(num_returns=2)
def pair() -> tuple[int, str]:
    return 1, ""

@ray.remote
def count() -> Iterator[int]:
    yield 1

assert_type(text.remote(1), ray.ObjectRef[str])
assert_type(ray.get(text.remote(1)), str)
assert_type(ray.get(number.remote(word="a"), timeout=1), int)
assert_type(ray.get(text.options(num_cpus=1).remote(1)), str)
assert_type(ray.get([text.remote(n) for n in range(3)]), list[str])
assert_type(ray.get(text.remote(number.remote(word=ray.put("a")))), str)
assert_type(ray.get(ray.wait([number.remote()])[0]), list[int])
assert_type(count.remote(), ray.ObjectRefGenerator)
first, second = pair.remote()
first, second = text.options(num_returns=2).remote(1)
ray.get(text.remote(1)) + 1  # type: ignore[operator]
ray.nonsense  # type: ignore[attr-defined]

async def awaits() -> None:
    assert_type(await text.remote(1), str)

class Plain:
    @ray.method(num_returns=1)
    def add(self, n: int) -> int:
        return n

plain = ray.remote(Plain).options(name="a").remote()
assert_type(plain, ActorHandle[Plain])
total: int = ray.get(plain.add.options(name="b").remote(1))

@ray.remote
class Bare:
    def __init__(self, n: int) -> None: ...

@ray.remote(max_restarts=1)
class WithOptions: ...

assert_type(Bare.remote(1), ActorHandle[Bare])
handles: list[ActorHandle] = [WithOptions.options(name="a").remote(), plain]
ray.kill(handles[0])
"""


def test_types_follow_a_call(tmp_path):
    pytest.importorskip("mypy")
    (tmp_path / "program.py").write_text(PROGRAM)
    (tmp_path / "mypy.ini").write_text(
        "[mypy]\nstrict = True\nfollow_imports = silent\nplugins = miniray.mypy_plugin\n"
        f"mypy_path = {Path(miniray.__file__).parents[1]}\n"
        "[mypy-numpy.*,torch.*,pytest.*,coverage.*]\n"
        "follow_imports = skip\nfollow_imports_for_stubs = True\n"
    )
    command = [sys.executable, "-m", "mypy", "program.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.startswith("Success"), done.stdout + done.stderr
