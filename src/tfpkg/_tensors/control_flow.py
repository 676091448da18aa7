"""Loops and branches: Python's own when ops run at once, and functions of the graph otherwise."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tfpkg._tensors import graphs
from tfpkg._tensors.execution import add, graph_for
from tfpkg._tensors.graphs import Graph
from tfpkg._tensors.tensors import Tensor, convert
from tfpkg._util import walks
from tfpkg.tf import Output
from tfpkg.tf._capi import registry
from tfpkg.tf._rewriting import function_defs

Function = Callable[..., Any]


def while_loop(cond: Function, body: Function, values: Sequence[Tensor]) -> list[Any]:
    """Replace `values` by `body(*values)` while `cond(*values)` holds. They keep their shapes."""
    if not (graph := graphs.being_traced() or graph_for(list(values))):
        while cond(*values):
            values = body(*values)
        return list(values)
    traced = _Traced(graph, "while", values, [lambda *given: [cond(*given)], body])
    for before, after in zip(values, traced.results[1], strict=True):
        before.shape.assert_is_compatible_with(after.shape)
    inputs = [*map(graph._output, values), *traced.captured]
    names = traced.define(traced.results[0]), traced.define([*traced.results[1], *traced.captured])
    op = "while_" if traced.is_stateful else "stateless_while"
    results = add(graph, op, inputs, *names, output_shapes=[each.shape for each in inputs])
    return list(results[: len(values)])


def cond(pred: Tensor, if_true: Function, if_false: Function) -> list[Any]:
    """The tensors that one of two functions returns."""
    if not isinstance(pred, graphs.SymbolicTensor):
        return list(if_true() if pred else if_false())
    traced = _Traced(pred.graph, "cond", [], [if_true, if_false])
    types = [each.type_name for each in traced.results[0]]
    shapes = [
        tuple(a if a == b else None for a, b in zip(x.shape or (), y.shape or (), strict=True))
        for x, y in zip(*traced.results, strict=True)
    ]
    op, names = "if_" if traced.is_stateful else "stateless_if", map(traced.define, traced.results)
    arguments = pred._native, traced.captured, types, *names
    return list(add(pred.graph, op, *arguments, output_shapes=shapes))


class _Traced:
    """Functions that were run on placeholders, in a name scope of the graph that will call them.

    What they made in the scope is copied into FunctionDefs, and what they read from outside it is
    captured as further arguments. Nothing else reads the scope, so it never runs.
    """

    def __init__(
        self, graph: Graph, name: str, like: Sequence[Tensor], functions: list[Function]
    ) -> None:
        self._graph = graph
        with graph.name_scope(name) as self._scope:
            given = [add(graph, "placeholder", x.dtype.name, shape=x.shape._sizes) for x in like]
            self.results = [[graph._output(convert(y)) for y in f(*given)] for f in functions]
        self._parameters = [each._native for each in given]
        read = self._upstream([output for each in self.results for output in each])
        self.captured = [output for output in read if not self._is_inner(output)]
        inner = (output.operation.type for output in read if self._is_inner(output))
        self.is_stateful = any(registry.op_def(op).is_stateful for op in inner)

    def define(self, results: list[Output]) -> str:
        """Add to the graph a function of the parameters and captures, and return its name."""
        inputs = [*self._parameters, *self.captured]
        return function_defs.define(self._graph._native, inputs, results)

    def _is_inner(self, output: Output) -> bool:
        return output.name.startswith(self._scope) or output.operation.type == "Const"

    def _upstream(self, results: list[Output]) -> list[Output]:
        found = walks.reachable(results, lambda x: x.operation.inputs * self._is_inner(x))
        return sorted(found, key=lambda output: output.name)
