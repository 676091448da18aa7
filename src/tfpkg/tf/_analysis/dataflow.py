"""A graph seen with every function call replaced by the function's body.

TensorFlow 2 keeps a whole model inside nested calls. This view follows tensors through the calls,
and reads only as much of the graph as is asked for.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from tfpkg._util.lazy import lazy
from tfpkg._util.walks import reachable
from tfpkg.errors import ModelError
from tfpkg.tf._analysis.dependencies import FunctionLibrary, needed
from tfpkg.tf._messages import node_defs

CALL_OPS = ("PartitionedCall", "StatefulPartitionedCall")
INLINED = "inlined/"
FUNCTION_SCOPE = "tfpkg_function"
_CALL_NAME = re.compile(rf"(?<![^/])((Stateful)?PartitionedCall|{FUNCTION_SCOPE})(_\d+)*/")


class Wire(NamedTuple):
    """One output of a spot."""

    spot: Spot
    position: int

    @property
    def outer_name(self) -> str | None:
        """The name of the tensor in the graph itself, or None if the tensor stays in a function."""
        call = self.spot
        while call.scope.call:
            call = call.scope.call
        if (body := call.body) is None:
            return f"{call.path}:{self.position}"
        results = [body.result(index) for index in range(len(body.function.ret))]
        return f"{call.path}:{results.index(self)}" if self in results else None


class Spot:
    """A node at one place in the view. A function that is called twice has two spots a node."""

    def __init__(self, scope: Scope, node: Any) -> None:
        self.scope, self.node = scope, node
        self.path: str = f"{scope.call.path}/{node.name}" if scope.call else node.name

    @property
    def short_path(self) -> str:
        """The path without the names of the calls, as the model's author would know it."""
        is_inner = self.scope.call or self.path.startswith(INLINED)
        return _CALL_NAME.sub("", self.path.removeprefix(INLINED)) if is_inner else self.path

    @lazy
    def body(self) -> Scope | None:
        """The function that this node calls. A loop, a branch and a recursive call stay closed."""
        node, functions = self.node, self.scope.functions
        function = functions.get(node.attr["f"].func.name if node.op in CALL_OPS else node.op)
        if function is None or function.signature.attr or self.scope.is_inside(function):
            return None
        return Scope(function.node_def, functions, function, self)

    @lazy
    def inputs(self) -> list[Wire]:
        """The wires that the node reads."""
        return [self.scope.source(edge) for edge in node_defs.data_edges(self.node)]

    @lazy
    def outputs(self) -> list[tuple[str, int]]:
        """The label and the type code of each output."""
        return node_defs.outputs(self.node, self.scope.functions)

    @lazy
    def waits_for(self) -> list[Spot]:
        """The control inputs of the node and of the calls around the node."""
        own = (edge[1:] for edge in self.node.input if edge.startswith("^"))
        inherited = self.scope.call.waits_for if self.scope.call else []
        spots = [*inherited, *(spot for name in own for spot in self.scope.completion(name))]
        return list(dict.fromkeys(spots))

    def walk(self) -> Iterator[Spot]:
        """This spot and, if it is a call, every spot inside."""
        yield self
        for spot in self.body.spots.values() if self.body else ():
            yield from spot.walk()


class Scope:
    """The nodes of the graph itself, or of one call of a function."""

    def __init__(
        self,
        nodes: Iterable[Any],
        functions: Mapping[str, Any],
        function: Any = None,
        call: Spot | None = None,
    ) -> None:
        self.functions, self.function, self.call = functions, function, call
        self.spots = {node.name: Spot(self, node) for node in nodes}
        arguments = function.signature.input_arg if function else ()
        self._arguments = {argument.name: index for index, argument in enumerate(arguments)}

    def source(self, edge: str) -> Wire:
        """The wire behind an edge of this scope, which may lie outside the scope or deeper in."""
        try:
            if self.call and edge in self._arguments:
                return self.call.inputs[self._arguments[edge]]
            name, _, label = edge.partition(":")
            spot = self.spots[name]
            index = [out for out, _ in spot.outputs].index(label) if self.call else int(label or 0)
            return spot.body.result(index) if spot.body else Wire(spot, index)
        except ModelError:
            raise
        except (LookupError, ValueError, RecursionError):
            raise ModelError(f"the graph has no tensor {edge!r} for a node that reads it") from None

    def result(self, index: int) -> Wire:
        """The wire that the function returns at this position."""
        return self.source(self.function.ret[self.function.signature.output_arg[index].name])

    def completion(self, name: str) -> list[Spot]:
        """The spots that have run once the node of this name has."""
        if name not in self.spots:
            return [self.source(name).spot]
        if (body := self.spots[name].body) is None:
            return [self.spots[name]]
        effects = (
            spot for end in body.function.control_ret.values() for spot in body.completion(end)
        )
        return [*effects, *(body.result(i).spot for i in range(len(body.function.ret)))]

    def is_inside(self, function: Any) -> bool:
        """Whether this scope, or a scope around it, is a call of `function`."""
        return self.function is function or bool(self.call and self.call.scope.is_inside(function))


class Route:
    """The part of a graph that computes `edges` from `feeds`, which has a tensor for each input."""

    def __init__(self, graph_def: Any, edges: Iterable[str], feeds: Mapping[str, str]) -> None:
        self.top, self.library, self._feeds = view(graph_def), FunctionLibrary(graph_def), feeds
        nodes = needed(graph_def, edges, set(feeds.values()))
        self.spots = [spot for node in nodes for spot in self.top.spots[node.name].walk()]
        """The spots of the graph that are needed, in order, each with every spot inside."""

    @lazy
    def feeds(self) -> dict[str, Wire]:
        """The wire of each input."""
        return {name: self.top.source(tensor) for name, tensor in self._feeds.items()}

    def inputs_reaching(self, wires: list[Wire]) -> list[str]:
        """The inputs whose values go into `wires`."""
        spots = upstream(wires, set(self.feeds.values()), control=False)
        read = {*wires, *(wire for spot in spots for wire in spot.inputs)}
        return [name for name, wire in self.feeds.items() if wire in read]


def view(graph_def: Any) -> Scope:
    """The top scope of a GraphDef."""
    return Scope(graph_def.node, node_defs.functions_of(graph_def))


def upstream(wires: Iterable[Wire], fed: Collection[Wire] = (), *, control: bool) -> set[Spot]:
    """The spots that compute `wires` from `fed`, and with `control` those that must run first."""

    def sources(spot: Spot) -> list[Spot]:
        read = [wire.spot for wire in spot.inputs if wire not in fed]
        return read + spot.waits_for if control else read

    return reachable((wire.spot for wire in wires if wire not in fed), sources)
