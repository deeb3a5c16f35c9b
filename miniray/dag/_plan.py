"""Checking that a graph can be compiled, and dividing it among its actors.

Each value of an execution has a numbered *slot*. The *parties* are the actors, by their place in
`Plan.actors`, and the process that compiled the graph.
"""

from __future__ import annotations

from typing import Any, NamedTuple, TypeGuard

from miniray._api.cluster import cluster_resources
from miniray._api.handles import ActorHandle
from miniray._dropin.absent import explanation
from miniray.dag import _nested
from miniray.dag.class_node import ClassMethodNode
from miniray.dag.dag_node import DAGNode
from miniray.dag.function_node import FunctionNode
from miniray.dag.input_node import InputAttributeNode, InputNode
from miniray.dag.output_node import MultiOutputNode

OWNER = -1  # the party that compiled the graph


class Output(NamedTuple):
    slot: int
    readers: list[int]  # the other parties that need it


class Step(NamedTuple):
    method: str
    args: list[Any]
    kwargs: dict[str, Any]
    inputs: list[tuple[int, int]]  # a place in `args`, and the slot that fills it
    outputs: list[Output]


class Plan(NamedTuple):
    actors: list[ActorHandle[Any]]
    steps: list[list[Step]]  # each actor's, in the order in which it runs them
    inputs: dict[int | str, Output]  # by the argument's place or name
    results: list[int]
    links: set[tuple[int, int]]  # from a party, to a party


def plan_for(output: DAGNode) -> Plan:
    nodes: list[DAGNode] = []
    output.traverse_and_apply(nodes.append)
    _check(nodes, output)
    slots = {node: slot for slot, node in enumerate(nodes)}
    calls = sorted([node for node in nodes if _is_call(node)], key=ClassMethodNode._get_bind_index)
    actors = list(dict.fromkeys(call._actor for call in calls))
    parties: dict[DAGNode, int] = {call: actors.index(call._actor) for call in calls}
    results = _results_of(output)
    links = {link for party in parties.values() for link in ((OWNER, party), (party, OWNER))}

    def route(node: DAGNode, writer: int) -> Output:
        readers = {parties[each] for each in node._downstream_nodes if each in parties}
        readers = (readers | {OWNER} if node in results else readers) - {writer}
        links.update((writer, reader) for reader in readers)
        return Output(slots[node], sorted(readers))

    steps: list[list[Step]] = [[] for _ in actors]
    for call in calls:
        party, args = parties[call], call.get_args()
        step = Step(
            call.get_method_name(),
            [None if isinstance(each, DAGNode) else each for each in args],
            call.get_kwargs(),
            [(place, slots[each]) for place, each in enumerate(args) if isinstance(each, DAGNode)],
            [route(node, party) for node in _outputs_of(call)],
        )
        steps[party].append(step)
    inputs = {key: route(node, OWNER) for key, node in _inputs_of(nodes).items()}
    return Plan(actors, steps, inputs, [slots[node] for node in results], links)


def _is_call(node: DAGNode) -> TypeGuard[ClassMethodNode]:
    return isinstance(node, ClassMethodNode) and node.is_class_method_call


def _outputs_of(call: ClassMethodNode) -> list[DAGNode]:
    return [call] if call.num_returns == 1 else call._downstream_nodes


def _results_of(output: DAGNode) -> list[DAGNode]:
    results = list(output.get_args()) if isinstance(output, MultiOutputNode) else [output]
    for each in results:
        if not isinstance(each, ClassMethodNode):
            raise ValueError(f"A compiled graph's outputs must be actor methods, not {each!r}.")
    return results


def _inputs_of(nodes: list[DAGNode]) -> dict[int | str, DAGNode]:
    [whole] = [node for node in nodes if isinstance(node, InputNode)]
    return {**whole.input_attribute_nodes} or {0: whole}


def _check(nodes: list[DAGNode], output: DAGNode) -> None:
    inputs = [node for node in nodes if isinstance(node, InputNode)]
    if not inputs:
        raise ValueError(
            "No InputNode found in the DAG: when traversing upwards, no upstream node was found"
            f" for {output}."
        )
    if len(inputs) > 1:
        raise AssertionError("More than one InputNode found")
    for node in nodes:
        if node.is_cgraph_output_node and node is not output:
            raise ValueError(
                "The DAG was compiled more than once. The following two nodes call"
                f" `experimental_compile`: (1) {node}, (2) {output}"
            )
        _check_kind(node)
        _check_arguments(node)
        _check_transport(node)
    _check_input(inputs[0], output)
    _check_leaves(nodes, output)


def _check_kind(node: DAGNode) -> None:
    if isinstance(node, FunctionNode):
        raise NotImplementedError("Compiled DAGs currently only support actor method nodes")
    if not isinstance(node, ClassMethodNode):
        if not isinstance(node, InputNode | InputAttributeNode | MultiOutputNode):
            raise ValueError(f"Found unsupported node of type {type(node)}")
    elif node._get_actor_handle() is None:
        raise ValueError(
            "Compiled DAGs can only bind methods to an actor that is already created with"
            " Actor.remote()"
        )
    elif not isinstance(node.num_returns, int) or node.num_returns < 1:
        raise ValueError(f"{node} cannot be compiled with num_returns={node.num_returns!r}.")


def _check_arguments(node: DAGNode) -> None:
    args, keywords = node.get_args(), node.get_kwargs().values()
    if any(isinstance(value, DAGNode) for value in keywords):
        raise ValueError(
            "Compiled DAG currently does not support binding to other DAG nodes as kwargs"
        )
    for value in *args, *keywords:
        if not isinstance(value, DAGNode) and (found := _nested.find(value, DAGNode)):
            raise ValueError(
                f"Found {len(found)} DAGNodes from the arg {value} in {node}. Please ensure that"
                " the argument is a single DAGNode and that a DAGNode is not allowed to be placed"
                " inside any type of container."
            )
    if _is_call(node) and not node._upstream_nodes:
        raise ValueError(
            "Compiled DAGs require each task to take a ray.dag.InputNode or at least one other"
            f" DAGNode as an input. {node} takes none."
        )


def _check_transport(node: DAGNode) -> None:
    hint = node.type_hint
    may_move = hint.device != "default" and (hint.device != "cpu" or "GPU" in cluster_resources())
    if hint.requires_accelerator() or may_move:
        given = f"transport={hint.transport!r}, device={hint.device!r}"
        raise ValueError(explanation(f"transport to or from accelerators ({given} on {node})"))


def _check_input(whole: InputNode, output: DAGNode) -> None:
    parts = whole.input_attribute_nodes
    if parts and len(whole._downstream_nodes) > len(parts):
        raise ValueError(
            "All tasks must either use InputNode() directly, or they must index to specific args"
            " or kwargs."
        )
    needed, reached = {output}, [output]
    for node in reached:
        reached += set(node._upstream_nodes) - needed
        needed.update(node._upstream_nodes)
    if unused := [str(key) for key, part in parts.items() if part not in needed]:
        raise ValueError(
            "Compiled Graph expects input to be accessed using all of attributes"
            f" {', '.join(map(str, parts))}, but {', '.join(unused)}"
            f" {'is' if len(unused) == 1 else 'are'} unused. Ensure all input attributes are used"
            " and contribute to the computation of the Compiled Graph output."
        )
    if any(isinstance(key, int) and key < 0 for key in parts):
        raise ValueError("A compiled graph's input cannot have a negative index.")


def _check_leaves(nodes: list[DAGNode], output: DAGNode) -> None:
    """Nobody would hear of an error in a call whose result goes nowhere."""
    leaves = [
        node.get_method_name()
        for node in nodes
        if isinstance(node, ClassMethodNode)
        and node is not output
        and not any(
            each is output or isinstance(each, ClassMethodNode) for each in node._downstream_nodes
        )
    ]
    if leaves:
        raise ValueError(
            "Compiled DAG doesn't support leaf nodes, i.e., nodes that don't have downstream nodes"
            f" and are not output nodes. There are {len(leaves)} leaf nodes in the DAG. Please add"
            f" the outputs of {leaves} to the MultiOutputNode."
        )
