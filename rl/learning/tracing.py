"""The fast path: a loss and its gradient are recorded once, and then replayed on each batch.

On a small network, Python and autograd's graph cost several times what the arithmetic does.
"""

from collections.abc import Hashable, Sequence
from operator import is_
from typing import Any

import numpy as np
import torch

from rl.learning.autograd import (
    Autograd,
    Figures,
    TensorColumns,
    as_numbers,
    as_tensor,
    use_threads,
)
from rl.learning.program import Program
from rl.learning.recording import Recording
from rl.learning.weights import aligned
from rl.sample_batch import SampleBatch

_MOST_TRACES = 8


class Tracer:
    """It fills `autograd.gradient`, as `autograd` would. After an `obstacle`, it is of no use."""

    def __init__(self, autograd: Autograd) -> None:
        self._autograd = autograd
        self._traces: dict[Hashable, _Trace] = {}
        self._settings: Sequence[object] = ()
        self.obstacle: str | None = None

    def backward(
        self, figures_of: Figures, batch: SampleBatch, case: Hashable, settings: Sequence[object]
    ) -> dict[str, Any]:
        """Each `case` has its own trace, and all are dropped when one of `settings` changes."""
        use_threads(self._autograd.threads)
        if len(settings) != len(self._settings) or not all(map(is_, settings, self._settings)):
            self._traces, self._settings = {}, settings
        trace = self._traces.get(case)
        if trace is not None and trace.load(batch):
            return trace.run()
        if len(self._traces) >= _MOST_TRACES:
            self._traces.clear()
        return self._record(figures_of, batch, case)

    def _record(self, figures_of: Figures, batch: SampleBatch, case: Hashable) -> dict[str, Any]:
        autograd, recording, columns = self._autograd, Recording(), _OwnColumns(batch)
        parameters, random_state = autograd.parameters, torch.get_rng_state()
        with torch.enable_grad(), recording.running():
            figures = figures_of(parameters, columns)
        recording.check_graph(figures["total_loss"], [*parameters.values(), *columns.values()])
        if recording.obstacle:
            self.obstacle = recording.obstacle
            autograd.gradient.zero_()
            torch.autograd.backward(figures["total_loss"])
            return as_numbers(figures)
        with recording.running():
            found = torch.autograd.grad(
                figures["total_loss"], list(parameters.values()), materialize_grads=True
            )
        gradients = {f"d {name}": each for name, each in zip(parameters, found, strict=True)}
        homes = dict(zip(gradients, (p.grad.numpy() for p in parameters.values()), strict=True))  # type: ignore[union-attr]
        if recording.obstacle is None:
            wanted = {name: recording.operand(it) for name, it in {**figures, **gradients}.items()}
            try:
                program = Program(recording.steps, wanted, homes)
            except (TypeError, RuntimeError) as error:  # a tensor that numpy has no view of
                recording.obstacle = str(error)
            else:
                # Run it again as a replay, which rounds in its own way. Otherwise the first update
                # after a resume would differ from the same update of an unbroken run.
                torch.set_rng_state(random_state)
                self._traces[case] = _Trace(program, columns, list(figures))
                return self._traces[case].run()
        self.obstacle = recording.obstacle
        for name, home in homes.items():
            home[...] = gradients[name].numpy()
        return as_numbers(figures)


class _OwnColumns(TensorColumns):
    """Copies, which later batches are written over."""

    def __init__(self, batch: SampleBatch) -> None:
        super().__init__(batch)
        self.copies: list[tuple[str, np.dtype, np.ndarray]] = []

    def _tensor(self, name: str) -> torch.Tensor:
        column = self._batch[name]
        dtype = np.float32 if column.dtype.kind == "f" else column.dtype
        copy = aligned(column.size, dtype).reshape(column.shape)
        copy[...] = column
        self.copies.append((name, column.dtype, copy))
        return as_tensor(copy)


class _Trace:
    def __init__(self, program: Program, columns: _OwnColumns, figures: Sequence[str]) -> None:
        self._program, self._inputs = program, columns.copies
        self._figures = {name: program.results[name] for name in figures}

    def load(self, batch: SampleBatch) -> bool:
        """False if the batch is of another form than the recorded one."""
        for name, dtype, place in self._inputs:
            column = batch[name]
            if column.shape != place.shape or column.dtype != dtype:
                return False
            place[...] = column
        return True

    def run(self) -> dict[str, Any]:
        self._program()
        return as_numbers(self._figures)
