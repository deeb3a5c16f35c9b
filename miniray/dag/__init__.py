"""Graphs of calls: built with `bind`, and run with `execute` or compiled."""

from typing import TYPE_CHECKING

from miniray._dropin import absent as _absent
from miniray.dag.class_node import ClassMethodNode, ClassNode
from miniray.dag.constants import (
    BIND_INDEX_KEY,
    IS_CLASS_METHOD_OUTPUT_KEY,
    PARENT_CLASS_NODE_KEY,
    PREV_CLASS_METHOD_CALL_KEY,
)
from miniray.dag.context import DAGContext
from miniray.dag.dag_node import DAGNode
from miniray.dag.function_node import FunctionNode
from miniray.dag.input_node import DAGInputData, InputAttributeNode, InputNode
from miniray.dag.output_node import MultiOutputNode

__all__ = [
    "BIND_INDEX_KEY",
    "IS_CLASS_METHOD_OUTPUT_KEY",
    "PARENT_CLASS_NODE_KEY",
    "PREV_CLASS_METHOD_CALL_KEY",
    "ClassMethodNode",
    "ClassNode",
    "DAGContext",
    "DAGInputData",
    "DAGNode",
    "FunctionNode",
    "InputAttributeNode",
    "InputNode",
    "MultiOutputNode",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        raise _absent.attribute(__name__, name)
