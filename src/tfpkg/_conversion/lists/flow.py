"""Follows each tensor list through the loops, branches and calls of a graph."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

from tfpkg._util.walks import reachable
from tfpkg.tf._analysis.dependencies import FunctionLibrary
from tfpkg.tf._capi import datatypes
from tfpkg.tf._messages import nests, node_defs

LOOPS = ("While", "StatelessWhile")
HANDS_ON = ("Identity", "IdentityN", *LOOPS)
"""Ops whose every output is the input at the same position."""
RESERVE, FROM_TENSOR = "TensorListReserve", "TensorListFromTensor"
SET_ITEM, STACK, LENGTH = "TensorListSetItem", "TensorListStack", "TensorListLength"
READS = ("TensorListGetItem", "TensorListGather")
GROWS = "resize_if_index_out_of_bounds"
_ITEM_SHAPE_INPUT = {RESERVE: 0, FROM_TENSOR: 1, STACK: 1, **dict.fromkeys(READS, 2)}

Port: TypeAlias = tuple["Body", str, int]
"""One output of a node, or an argument."""


class Body:
    """The nodes of the graph, or of one function."""

    def __init__(self, nodes: Any, function: Any = None) -> None:
        self.nodes, self.function = nodes, function
        self.by_name = {node.name: node for node in nodes}
        self.arguments = [arg.name for arg in function.signature.input_arg] if function else []
        results = function.signature.output_arg if function else ()
        self.results = [self.port(function.ret[result.name]) for result in results]

    def port(self, edge: str) -> Port:
        """Where an edge comes from."""
        return self, *node_defs.port_of(edge)

    def inputs(self, node: Any) -> list[Port]:
        """What a node reads."""
        return [*map(self.port, node_defs.data_edges(node))]


class TensorList(NamedTuple):
    """What the ops on one list say about it."""

    nodes: list[Any]
    shapes: list[list[int]]
    """The items' shape, with -1 for an open size, as each op that knows the rank has it."""

    @property
    def dtypes(self) -> set[int]:
        """The items' type, unless one function takes lists of several."""
        return {node.attr["element_dtype"].type for node in self.nodes if node.op != LENGTH}

    @property
    def item_shape(self) -> datatypes.Shape:
        """As much as is known of the items' shape."""
        axes = (set(sizes) - {-1} for sizes in zip(*self.shapes, strict=False))
        return tuple(s.pop() if len(s) == 1 else None for s in axes) if self.shapes else None


class Flow:
    """The bodies of a graph, each before its callers, and the list that each port carries."""

    def __init__(self, graph_def: Any) -> None:
        self.library = library = FunctionLibrary(graph_def)
        names = sorted(library.reached(graph_def.node))
        names.sort(key=lambda name: len(library.reached(calls=[name])))
        self.bodies = {f: Body(library.functions[f].node_def, library.functions[f]) for f in names}
        self.bodies[""] = Body(graph_def.node)
        self._linked = links = defaultdict[Port, list[Port]](list)
        for body, node in self.nodes():
            for one, other in self._links(body, node):
                links[one].append(other)
                links[other].append(one)
        self.lists: dict[Port, TensorList] = {}
        for body, node in self.nodes():
            if node.op in (*_ITEM_SHAPE_INPUT, SET_ITEM, LENGTH):
                if (port := self.list_port(body, node)) not in self.lists:
                    self.lists |= dict.fromkeys(self.linked(port), TensorList([], []))
                self.lists[port].nodes.append(node)
                self.lists[port].shapes.extend(_item_shapes(body, node))

    def nodes(self) -> list[tuple[Body, Any]]:
        """Every node that a call may run."""
        return [(body, node) for body in self.bodies.values() for node in body.nodes]

    def linked(self, port: Port) -> set[Port]:
        """Every port that may carry the same list or variable as this one."""
        return reachable([port], self._linked.__getitem__)

    @staticmethod
    def list_port(body: Body, node: Any) -> Port:
        """The list that a list op makes or reads."""
        return body.port(node.name if node.op in (RESERVE, FROM_TENSOR) else node.input[0])

    def _links(self, body: Body, node: Any) -> Iterator[tuple[Port, Port]]:
        inputs = body.inputs(node)
        passed = inputs if node.op in HANDS_ON else inputs[:1] if node.op == SET_ITEM else []
        yield from ((port, (body, node.name, i)) for i, port in enumerate(passed))
        for name in self.library.called_by([node]):
            callee = self.bodies[name]
            # An `If` or a `Case` takes its choice ahead of the arguments.
            yield from zip(inputs[::-1], map(callee.port, callee.arguments[::-1]), strict=False)
            if node.op not in LOOPS or name == node.attr["body"].func.name:
                yield from ((port, (body, node.name, i)) for i, port in enumerate(callee.results))


def _item_shapes(body: Body, node: Any) -> Iterator[list[int]]:
    if node.op in _ITEM_SHAPE_INPUT:
        source = body.by_name.get(node_defs.node_of(node.input[_ITEM_SHAPE_INPUT[node.op]]))
        if source and source.op == "Const" and source.attr["value"].tensor.tensor_shape.dim:
            yield nests.array_of(source.attr["value"].tensor).tolist()  # A scalar is any rank.
