"""The operations that torch runs for a loss and its gradient, and the memory that each uses."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import BackwardCFunction
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

# These hand a tensor's values to Python without an operation.
_ESCAPES = {
    *(Tensor.numpy, Tensor.tolist, Tensor.__array__, Tensor.__dlpack__),
    *(Tensor.__bool__, Tensor.__float__, Tensor.__index__, Tensor.__int__),
}
# These read the values of tensors that they are given inside a list.
_CONSTRUCTORS = {torch.tensor, torch.as_tensor, torch.asarray, Tensor.new_tensor, Tensor.new}
# These take the shapes of their results from a second tensor, and no tag says so.
_SHAPED_BY_VALUES = {torch.tensor_split, Tensor.tensor_split, torch._pack_padded_sequence}


@dataclass(eq=False)
class Block:
    """The memory under a tensor and its views. It `is_given` if no recorded step made it."""

    storage: torch.UntypedStorage
    is_given: bool
    is_rewritten: bool = False


class Operand(NamedTuple):
    block: Block
    tensor: Tensor

    def array(self, memory: np.ndarray | None = None) -> np.ndarray:
        """An array with this tensor's layout, over `memory` or else over the tensor's own."""
        own = self.tensor.numpy()
        if memory is None:
            return own
        offset = int(self.tensor.storage_offset()) * own.itemsize
        return np.ndarray(own.shape, own.dtype, memory, offset, own.strides)


class Step(NamedTuple):
    """An in-place step has the operand that it changes among both `inputs` and `outputs`."""

    operation: Any
    args: list[Any]
    kwargs: dict[str, Any]
    inputs: list[Operand]
    outputs: list[Operand]

    @property
    def is_random(self) -> bool:
        return torch.Tag.nondeterministic_seeded in self.operation.tags


class Recording:
    """Views leave no step. `obstacle` says why the steps cannot stand for another batch, if so."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.obstacle: str | None = None
        self._blocks: dict[int, Block] = {}
        self._random_state = torch.get_rng_state()

    @contextmanager
    def running(self) -> Iterator[None]:
        with _Escapes(self), _Operations(self):
            yield

    def operand(self, tensor: Tensor, is_given: bool = True) -> Operand:
        storage = tensor.untyped_storage()
        block = self._blocks.setdefault(storage.data_ptr(), Block(storage, is_given))
        return Operand(block, tensor.detach())

    def check_graph(self, loss: Tensor, inputs: Iterable[Tensor]) -> None:
        """Note an obstacle in the backward pass to come, where reading a value goes unseen."""
        own = set(map(id, inputs))
        nodes: list[Any] = [loss.grad_fn]
        seen: set[Any] = {None}
        while nodes:
            if (node := nodes.pop()) in seen:
                continue
            seen.add(node)
            nodes += [earlier for earlier, _ in node.next_functions]
            leaf = getattr(node, "variable", None)
            if isinstance(node, BackwardCFunction):
                self.obstacle = f"its backward pass runs Python, in {type(node).__name__}"
            elif leaf is not None and id(leaf) not in own and self.operand(leaf).block.is_given:
                self.obstacle = "it gives a gradient to a tensor that is not among the weights"

    def run(self, operation: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        inputs: list[Operand] = []

        def noted(value: Any) -> Any:
            if isinstance(value, list | tuple):
                return [noted(item) for item in value]
            if isinstance(value, Tensor):
                inputs.append(value := self.operand(value))
            return value

        if self.obstacle:
            return operation(*args, **kwargs)
        try:
            given = noted(args), {name: noted(value) for name, value in kwargs.items()}
        except (NotImplementedError, RuntimeError):
            self.obstacle = f"it gives {operation} a tensor that is not dense"
            return operation(*args, **kwargs)
        is_random = torch.Tag.nondeterministic_seeded in operation.tags
        if is_random and not torch.get_rng_state().equal(self._random_state):
            self.obstacle = "it sets the state of torch's generator"
        result = operation(*args, **kwargs)
        if is_random:
            self._random_state = torch.get_rng_state()
        results = result if isinstance(result, list | tuple) else [result]
        tensors = [each for each in results if isinstance(each, Tensor)]
        if _depends_on_values(operation, inputs) or not tensors:
            self.obstacle = f"what it does depends on a tensor's values, through {operation}"
        elif any(each.layout != torch.strided or not each.numel() for each in tensors):
            self.obstacle = f"{operation} gives a tensor that is empty or not dense"
        else:
            self._add(Step(operation, *given, inputs, [self.operand(t, False) for t in tensors]))
        return result

    def _add(self, step: Step) -> None:
        operation, read = step.operation, {each.block for each in step.inputs}
        old = [each.block for each in step.outputs if each.block in read]
        if old and (not operation._schema.is_mutable or torch.Tag.inplace_view in operation.tags):
            return
        changes_more = operation._schema.is_mutable and not old
        if changes_more or "batch_norm" in str(operation) or any(each.is_given for each in old):
            self.obstacle = f"{operation} changes a tensor that outlasts the loss"
        for block in old:
            block.is_rewritten = True
        self.steps.append(step)


def _depends_on_values(operation: Any, inputs: list[Operand]) -> bool:
    if operation is torch.ops.aten.index.Tensor:
        return any(each.tensor.dtype in (torch.bool, torch.uint8) for each in inputs[1:])
    tags = operation.tags
    return torch.Tag.dynamic_output_shape in tags or torch.Tag.data_dependent_output in tags


class _Operations(TorchDispatchMode):
    def __init__(self, recording: Recording) -> None:
        super().__init__()
        self._recording = recording

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # skipping it would import it, which takes seconds

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        with torch._C.DisableTorchFunction():
            return self._recording.run(func, args, kwargs or {})


class _Escapes(TorchFunctionMode):
    def __init__(self, recording: Recording) -> None:
        super().__init__()
        self._recording = recording

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is Tensor.register_hook:
            self._recording.obstacle = "it has a hook in its backward pass"
        elif _reads_values(func, [*args, *kwargs.values()]):
            self._recording.obstacle = f"it reads a tensor's values with {func.__name__}()"
        return func(*args, **kwargs)


def _reads_values(function: Any, args: list[Any]) -> bool:
    if function in _CONSTRUCTORS:
        return _holds_tensor([each for each in args if not isinstance(each, Tensor)])
    return function in _ESCAPES or (function in _SHAPED_BY_VALUES and _holds_tensor(args[1:]))


def _holds_tensor(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_holds_tensor, value))
    return isinstance(value, Tensor)
