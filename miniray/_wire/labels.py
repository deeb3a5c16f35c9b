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

    selectors: tuple[Selector, ...] = ((),)  # it must match one, and the earlier the better
    preferred: Selector = ()  # where it goes if there is room
    favourite: str = ""  # the node that it waits for, unless that is gone or could never hold it
    near: tuple[tuple[int, int], ...] = ()  # the blocks of its arguments, with their sizes
    spread: bool = False
    spares_gpus: bool = False  # when it spreads, nodes that have a GPU come last
    needs_a_cpu: bool = False  # the node must have one, though the work holds none
    needs_every_bundle: bool = False  # of its placement group to be on a node
    fails_without_a_node: bool = False  # rather than waiting for one to be added
    fails_when_busy: bool = False


ANY_NODE = NodeChoice()
