"""Choosing nodes by their labels."""

from collections.abc import Mapping
from typing import NamedTuple

NODE_ID = "ray.io/node-id"

# A label, whether it must be among the values or must not, and the values (None: any value).
Condition = tuple[str, bool, tuple[str, ...] | None]
Selector = tuple[Condition, ...]


def matches(selector: Selector, labels: Mapping[str, str]) -> bool:
    return all(
        (key in labels and (values is None or labels[key] in values)) == wanted
        for key, wanted, values in selector
    )


def describe(selector: Selector) -> str:
    return " and ".join(
        f"{key} {'' if wanted else 'not '}{'set' if values is None else f'in {list(values)}'}"
        for key, wanted, values in selector
    )


def only_node(id_: str) -> Selector:
    return ((NODE_ID, True, (id_,)),)


class NodeChoice(NamedTuple):
    """On which nodes a task or an actor may run, and which it tries first."""

    selectors: tuple[Selector, ...] = ((),)  # the first that a large enough node matches applies
    preferred: Selector = ()
    spread: bool = False
    needs_a_cpu: bool = False  # the node must have one, though the work holds none
    fails_without_a_node: bool = False  # rather than waiting for one to be added
    fails_when_busy: bool = False


ANY_NODE = NodeChoice()
