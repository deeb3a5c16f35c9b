"""A recording as a plain list of calls on arrays that are allocated once."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from rl.learning.kernels import calls_for
from rl.learning.recording import Block, Operand, Step
from rl.learning.weights import aligned

# What these give does not depend on the values of the tensor that they are given.
_SHAPED_LIKE = {"full_like", "new_full", "new_ones", "new_zeros", "ones_like", "zeros_like"}


class Program:
    """Calling it computes the `wanted` operands into `results`, from the inputs as they then are.

    A result for which `homes` has an array is written there.
    """

    def __init__(
        self, steps: Sequence[Step], wanted: Mapping[str, Operand], homes: Mapping[str, np.ndarray]
    ) -> None:
        kept = {operand.block for operand in wanted.values()}
        steps = _needed(list(_varying(steps)), kept)
        self._memory: dict[Block, np.ndarray] = {}
        made = {operand.block for step in steps for operand in step.outputs}
        for name, home in homes.items():
            block, tensor = wanted[name]
            if block in made and tensor.is_contiguous() and block.storage.nbytes() == home.nbytes:
                self._memory.setdefault(block, home.reshape(-1).view(np.uint8))
        self._calls: list[Callable[[], object]] = []
        self._add_calls(steps, kept)
        self.results = {name: self._array(operand) for name, operand in wanted.items()}
        self._copies = [
            (home, self.results[name])
            for name, home in homes.items()
            if not np.may_share_memory(home, self.results[name])
        ]

    def __call__(self) -> None:
        with np.errstate(all="ignore"):  # as in torch
            for call in self._calls:
                call()
        for home, result in self._copies:
            home[...] = result

    def _add_calls(self, steps: Sequence[Step], kept: set[Block]) -> None:
        """Memory is used again as soon as it is free, while it is still in the cache."""
        last_use = {o.block: i for i, step in enumerate(steps) for o in step.inputs + step.outputs}
        free: defaultdict[int, list[np.ndarray]] = defaultdict(list)
        for index, step in enumerate(steps):
            for block, _ in step.outputs:
                if block not in self._memory:
                    size = block.storage.nbytes()
                    self._memory[block] = free[size].pop() if free[size] else aligned(size, "u1")
            kwargs = {name: self._in_arrays(value) for name, value in step.kwargs.items()}
            outputs, args = self._in_arrays(step.outputs), self._in_arrays(step.args)
            self._calls += calls_for(step.operation, outputs, args, kwargs)
            for block in dict.fromkeys(operand.block for operand in step.inputs + step.outputs):
                if last_use[block] == index and block in self._memory and block not in kept:
                    free[block.storage.nbytes()].append(self._memory[block])

    def _array(self, operand: Operand) -> np.ndarray:
        return operand.array(self._memory.get(operand.block))

    def _in_arrays(self, value: Any) -> Any:
        if isinstance(value, Operand):
            return self._array(value)
        return [self._in_arrays(item) for item in value] if isinstance(value, list) else value


def _varying(steps: Sequence[Step]) -> Iterator[Step]:
    """The steps that depend on the batch. What the others gave when recorded is kept."""
    constant: set[Block] = set()
    for step in steps:
        if step.operation.overloadpacket.__name__ in _SHAPED_LIKE:
            step = step._replace(inputs=[])
        is_fixed = not step.is_random and all(each.block in constant for each in step.inputs)
        if is_fixed and not any(each.block.is_rewritten for each in step.outputs):
            constant.update(each.block for each in step.outputs)
        else:
            yield step


def _needed(steps: Sequence[Step], wanted: set[Block]) -> list[Step]:
    blocks, needed = set(wanted), []
    for step in reversed(steps):
        if step.is_random or any(each.block in blocks for each in step.outputs):
            needed.append(step)
            blocks.update(each.block for each in step.inputs)
    return needed[::-1]
