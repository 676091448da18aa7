"""Make a model's tensor lists fit for the kernels in `lite_lists.c`.

Lite's C API cannot carry a variant, so each list becomes an int64 token. Each token also gets
exactly one reader: where it had several, or none, a TensorListShare node hands out copies. The
kernels can then count a list's readers, change the list in place while it has a single reader, and
free it after the last.
"""

from __future__ import annotations

from collections import Counter

from tfpkg.lite._format import schema as fbs
from tfpkg.lite._format import subgraphs
from tfpkg.lite._format.custom_names import BORROW, PORTS, SHARE
from tfpkg.lite._format.editing import TENSOR, Draft, Table
from tfpkg.lite._format.schema import FLEX, Schema
from tfpkg.lite._format.subgraphs import Op, Subgraph

_TOKEN = {
    fbs.TENSOR_TYPE: subgraphs.INT64,
    fbs.TENSOR_SHAPE: [],
    fbs.TENSOR_BUFFER: 0,
    fbs.TENSOR_SIGNATURE: None,
    fbs.TENSOR_ELEMENTS: None,
}


def obstacles(schema: Schema) -> dict[str, str]:
    """The ops that keep the lists from being repaired, each with the reason."""
    found = {}
    entries = {entry.subgraph for entry in schema.all_entries}
    for number, graph in enumerate(subgraphs.subgraphs(schema)):
        lists = graph.of_type(subgraphs.VARIANT)
        outer = lists & {*graph.inputs, *graph.outputs} if number in entries else set()
        for op in graph.ops:
            used = lists & {*op.inputs, *op.outputs}
            expected = PORTS.get(op.name.removeprefix(FLEX))
            if used & outer:
                found[op.name] = "its tensor list is an input or output of the model"
            elif expected and expected != _ports(op, lists):
                found[op.name] = "it holds variants in a list, or lacks an input or output"
            elif op.name in (SHARE, BORROW) or (used and not (expected or op.callees)):
                found[op.name] = "it passes variant tensors, which only TensorList ops may"
    return found


def repair(schema: Schema) -> memoryview:
    """The bytes of a model that has no obstacles, with tokens for its lists."""
    draft = Draft(schema)
    loops = (op for graph in draft.graphs for op in graph.ops if op.name == "WHILE")
    conditions = {op.callees[0] for op in loops}
    for number, graph in enumerate(draft.graphs):
        _give_tokens(graph, is_condition=number in conditions)
    return draft.write()


def _ports(op: Op, lists: set[int]) -> tuple[str, ...]:
    return tuple(
        "".join("L" if index in lists else "t" if index >= 0 else "-" for index in side)
        for side in (op.inputs, op.outputs)
    )


def _give_tokens(graph: Subgraph, *, is_condition: bool) -> None:
    """Repair one subgraph. A loop's condition only borrows its inputs from the body."""
    lists, ops = graph.of_type(subgraphs.VARIANT), list[Op]()
    readers = Counter([*graph.outputs, *(index for op in graph.ops for index in op.inputs)])
    copies: dict[int, list[int]] = {}  # The tokens that no reader has taken yet.

    def hand_out(tensors: list[int], *, borrowed: bool = False) -> None:
        for index in filter(lists.__contains__, tensors):
            # Lite overwrites a body's inputs while it copies the outputs, which breaks a swap.
            handed_back = index in graph.inputs and index in graph.outputs
            if handed_back or readers[index] != (0 if borrowed else 1):
                copies[index] = [graph.add(graph.tensors[index]) for _ in range(readers[index])]
                ops.append(Op(BORROW if borrowed else SHARE, [index], [*copies[index]]))

    def take(tensors: list[int]) -> list[int]:
        return [copies[index].pop() if index in copies else index for index in tensors]

    for index in lists:
        graph.tensors[index] = Table(TENSOR, _TOKEN, graph.tensors[index])
    hand_out(graph.inputs, borrowed=is_condition)
    for op in graph.ops:
        ops.append(op._replace(inputs=take(op.inputs)))
        hand_out(op.outputs)
    graph.ops, graph.outputs = ops, take(graph.outputs)
