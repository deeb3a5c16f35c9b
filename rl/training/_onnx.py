"""A traced policy as an ONNX model, and running that model. Needs the `onnx` extra."""

import json
import logging
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np
import onnxruntime
import torch
from onnxscript.ir.passes.common import ClearMetadataAndDocStringPass

_ONLY_FATAL = 4


def convert(
    program: torch.export.ExportedProgram,
    inputs: Sequence[str],
    outputs: Sequence[str],
    initial_state: Sequence[np.ndarray],
) -> bytes:
    """`inputs` and `outputs` name the program's tensors, in order."""
    with _quietly():
        converted = torch.onnx.export(
            program, input_names=inputs, output_names=outputs, dynamo=True, verbose=False
        )
    assert converted is not None
    # The notes on each node hold the paths of this machine's files.
    model = ClearMetadataAndDocStringPass()(converted.model).model
    for value in (*model.graph.inputs, *model.graph.outputs):
        if value.shape is not None:
            value.shape = type(value.shape)(["batch", *value.shape[1:]])
    if initial_state:
        model.metadata_props["initial_state"] = json.dumps([it.tolist() for it in initial_state])
    return bytes(converted.model_proto.SerializeToString())


def run(model: bytes, inputs: Mapping[str, np.ndarray]) -> list[np.ndarray]:
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = _ONLY_FATAL, 1
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    return list(session.run(None, dict(inputs)))


@contextmanager
def _quietly() -> Iterator[None]:
    """The converter warns of things that users cannot act on, such as torchvision's absence."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logger.setLevel(level)
