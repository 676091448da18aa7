"""Which functions and ops a part of a graph depends on, and whether they can run."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from typing import Any

from tfpkg._util.walks import reachable
from tfpkg.errors import UnsupportedOpError
from tfpkg.tf._capi import registry
from tfpkg.tf._messages import node_defs

PYTHON_OPS = frozenset({"PyFunc", "PyFuncStateless", "EagerPyFunc"})
PYTHON_ADVICE = (
    "export the model with TensorFlow ops in place of the Python function, or compute that step "
    "yourself and cut the graph around it with inputs= and outputs="
)


def needed(graph_def: Any, edges: Iterable[str], fed: Collection[str] = ()) -> list[Any]:
    """The nodes that must run to compute `edges`, given values for `fed`, in the graph's order."""
    nodes = {node.name: node for node in graph_def.node}
    names = node_defs.upstream(nodes, edges, fed)
    return [node for name, node in nodes.items() if name in names]


def keep_only(graph_def: Any, nodes: Collection[Any], library: FunctionLibrary) -> bool:
    """Remove the other nodes and the functions that only they call, and say if there were any."""
    names, called = {node.name for node in nodes}, library.reached(nodes)
    # The optimiser may swap a function for another that implements the same interface.
    twins = {name for name, each in library.functions.items() if "api_implements" in each.attr}
    called |= library.reached(calls=twins if twins & called else ())
    functions = graph_def.library.function
    unused = [(graph_def.node, i) for i, n in enumerate(graph_def.node) if n.name not in names]
    unused += [(functions, i) for i, f in enumerate(functions) if f.signature.name not in called]
    for messages, index in reversed(unused):
        del messages[index]
    return bool(unused)


class FunctionLibrary:
    """The functions of a GraphDef."""

    def __init__(self, graph_def: Any) -> None:
        self.functions = node_defs.functions_of(graph_def)
        self._ops: dict[str, set[str]] = {}
        self._callees: dict[str, set[str]] = {}

    def reached(self, nodes: Iterable[Any] = (), calls: Iterable[str] = ()) -> set[str]:
        """The functions that these nodes and these calls by name lead to."""
        if not self.functions:
            return set()
        return reachable([*calls, *self.called_by(nodes)], self._callees_of)

    def ops(self, nodes: Collection[Any] = (), calls: Iterable[str] = ()) -> set[str]:
        """The ops that these nodes and calls run, in the functions too."""
        in_functions = (self._ops[name] for name in self.reached(nodes, calls))
        return {node.op for node in nodes}.union(*in_functions) - self.functions.keys()

    def refusal(
        self, model: str, nodes: Collection[Any] = (), calls: Iterable[str] = ()
    ) -> UnsupportedOpError | None:
        """Why these nodes and calls cannot run, if they cannot."""
        ops = self.ops(nodes, calls)
        if python := ops & PYTHON_OPS:
            places = [f" at {node.name!r}" for node in nodes if node.op in python]
            return UnsupportedOpError(
                f"{model} needs {min(python)}{min(places, default='')}, which calls a Python "
                f"function that is not in the file; {PYTHON_ADVICE}"
            )
        missing = registry.lacking(ops)
        return registry.unsupported(model, missing) if missing else None

    def called_by(self, nodes: Iterable[Any]) -> Iterator[str]:
        """The functions that these nodes themselves call."""
        for node in nodes:
            if (op := node.op) in self.functions:
                yield op
            elif registry.function_attrs(op):
                yield from filter(self.functions.__contains__, node_defs.called_functions(node))

    def _callees_of(self, name: str) -> set[str]:
        if name not in self._callees:
            body = self.functions[name].node_def
            self._ops[name] = {node.op for node in body}
            self._callees[name] = set(self.called_by(body))
        return self._callees[name]
