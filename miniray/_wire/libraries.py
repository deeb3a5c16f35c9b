"""Other libraries' classes that pickle badly by themselves. Nothing here imports a library."""

from __future__ import annotations

import functools
import sys
from typing import Any

from miniray._wire.lazy_annotations import reduce_forward_reference

_ARROW_SLACK = 1024


def _reduce_arrow_array(array: Any) -> Any:
    """A slice would bring all of its parent. Tables, batches and columns pickle as arrays."""
    arrow = sys.modules["pyarrow"]
    wider = {"string_view": "large_string", "binary_view": "large_binary"}.get(str(array.type))
    try:
        if wider:  # joining these would keep the parent's text
            array = array.cast(wider).cast(array.type)
        elif array.get_total_buffer_size() > array.nbytes + _ARROW_SLACK:
            array = arrow.concat_arrays([array])
    except arrow.ArrowException:  # a type that this version cannot measure or join
        return NotImplemented
    return array.__reduce__()


def _reduce_starlette_state(state: Any) -> Any:
    """Its `__getattr__` recurses without end on an instance that has not been initialised."""
    if type(state).__module__ != "starlette.datastructures":
        return NotImplemented  # a subclass may take other arguments
    return type(state), (state._state,)


def _reduce_pydantic_field(field: Any) -> Any:
    """A field of pydantic 1 holds compiled validators, which its constructor makes again."""
    names = "name class_validators model_config default default_factory required alias field_info"
    settings = {name: getattr(field, name) for name in names.split()}
    kind: type = type(field)
    return functools.partial(kind, type_=field.outer_type_, **settings), ()


_REDUCERS = (
    ("pyarrow.lib", "Array", _reduce_arrow_array),
    ("starlette.datastructures", "State", _reduce_starlette_state),
    ("pydantic.v1.fields", "ModelField", _reduce_pydantic_field),
    ("annotationlib", "ForwardRef", reduce_forward_reference),
)


def reduce(value: object) -> Any:
    for module, name, reducer in _REDUCERS:
        if module in sys.modules:
            kind: Any = getattr(sys.modules[module], name, None)
            if kind in type(value).__mro__ and type(value).__reduce__ is kind.__reduce__:
                return reducer(value)
    return NotImplemented
