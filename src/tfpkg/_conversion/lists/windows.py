"""Splits a loop that fills a list in two, so that a step does not copy all of the list's tensor.

Lite changes no tensor in place. The inner loop writes to a window of a few items, which the outer
loop cuts out of the tensor and puts back.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from tfpkg._conversion.lists.flow import GROWS, LOOPS, SET_ITEM, Body, Flow
from tfpkg.tf import Graph
from tfpkg.tf._capi import datatypes
from tfpkg.tf._messages import attr_values
from tfpkg.tf._rewriting import function_defs
from tfpkg.tf._rewriting.rules import Site, Value

SIZE = 32
MARK = "_in_window"
"""The attribute of a write whose index counts from its window's start."""
_WINDOW, _INT32 = "tfpkg_window", datatypes.CODES["int32"]


def split_loops(graph_def: Any) -> None:
    """Edit a GraphDef in place. A loop's body gets the window's number as one more value."""
    flow = Flow(graph_def)
    with Graph() as graph:
        for loop in (node for _, node in flow.nodes() if node.op in LOOPS):
            cond, body = (flow.bodies[loop.attr[key].func.name] for key in ("cond", "body"))
            if not (found := [*_lone_writes(cond, body)]):
                continue
            counter = found[0][1]
            writes = {position: node for position, index, node in found if index == counter}
            loop.attr["body"].func.name = _outer_body(graph, loop, counter, writes)
            for write in writes.values():
                write.attr[MARK].b = True
            if _WINDOW not in (function := body.function).ret:  # Two loops may share a body.
                function.signature.input_arg.add(name=f"{_WINDOW}_in", type=_INT32)
                function.signature.output_arg.add(name=_WINDOW, type=_INT32)
                function.ret[_WINDOW] = f"{_WINDOW}_in"
                function.attr.pop("_input_shapes", None)
        graph_def.library.MergeFrom(type(graph_def).FromString(graph.to_graph_def()).library)


def _lone_writes(cond: Body, body: Body) -> Iterator[tuple[int, int, Any]]:
    """Each list that a loop only sets one item of, at an index that is one of the loop's values."""
    reads = Counter(port for b in (cond, body) for node in b.nodes for port in b.inputs(node))
    reads.update(body.results)
    for position, (argument, port) in enumerate(zip(body.arguments, body.results, strict=True)):
        node = body.by_name.get(port[1])
        while node and node.op == "Identity" and reads[port] == 1:
            node = body.by_name.get((port := body.port(node.input[0]))[1])
        if node and node.op == SET_ITEM and not (GROWS in node.attr and node.attr[GROWS].b):
            ports = port, body.port(argument), cond.port(cond.arguments[position])
            is_alone = node.input[0] == argument and [reads[each] for each in ports] == [1, 1, 0]
            if is_alone and node.input[1] in body.arguments:
                yield position, body.arguments.index(node.input[1]), node


def _outer_body(graph: Graph, loop: Any, counter: int, writes: Mapping[int, Any]) -> str:
    """Define the function that runs a loop for as long as its counter stays in one window."""
    attrs = {name: attr_values.decode(value) for name, value in loop.attr.items()}
    types, shapes = attrs["T"], attrs.get("output_shapes")
    lists = {at: datatypes.name_of(node.attr["element_dtype"].type) for at, node in writes.items()}

    def goes_on(g: Site, *state: Value) -> list[Value]:
        (more,) = g.stateful_partitioned_call(state[:-1], ["bool"], attrs["cond"])
        return [more & g.equal(state[counter] // SIZE, state[-1])]

    def fill_window(g: Site, *state: Value) -> list[Value]:
        inner, whole = [*state, window := state[counter] // SIZE], {}
        # For an index out of range the window is too short, and the write fails.
        ends = [g.pack([g.maximum(SIZE * each, 0)]) for each in (window, window + 1)]
        for at, dtype in lists.items():
            whole[at] = g.tensor_list_stack(state[at], -1, element_dtype=dtype)
            inner[at] = g.tensor_list_from_tensor(g.strided_slice(whole[at], *ends, [1]), -1)
        cond = function_defs.trace(graph, goes_on, [*types, "int32"])
        *results, _ = g.while_(inner, cond, attrs["body"], output_shapes=shapes and [*shapes, ()])
        for at, dtype in lists.items():
            rows = g.tensor_list_stack(results[at], -1, element_dtype=dtype)
            results[at] = updated(g, whole[at], rows, SIZE * window)
        # The converter crashes if a variable's handle is read from a loop's results.
        return [x if x.type_name == "resource" else y for x, y in zip(state, results, strict=True)]

    return function_defs.trace(graph, fill_window, types)


def updated(g: Site, tensor: Value, rows: Value, first: Value) -> Any:
    """The list of a tensor in which some rows are replaced."""
    start = g.concat_v2([g.pack([first]), g.fill(g.pack([g.rank(rows) - 1]), 0)], 0)
    return g.tensor_list_from_tensor(g.xla_dynamic_update_slice(tensor, rows, start), -1)
