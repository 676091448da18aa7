"""Loops and branches: Python's own when ops run at once, and functions of the graph otherwise."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tfpkg._tensors import graphs, nest
from tfpkg._tensors.execution import add, graph_for
from tfpkg._tensors.graphs import Graph
from tfpkg._tensors.tensors import Tensor, convert
from tfpkg._util import walks
from tfpkg.errors import InvalidArgumentError
from tfpkg.tf import Output
from tfpkg.tf._capi import registry
from tfpkg.tf._rewriting import function_defs

Function = Callable[..., Any]


def tensors_in(structure: Any) -> list[Any]:
    """The values of a nest as tensors. Here and below, None is a gap and not a value."""
    return [convert(x) for x in nest.flatten(structure) if x is not None]


def refilled(structure: Any, values: Sequence[Any]) -> Any:
    """The inverse of `tensors_in`."""
    if (needed := sum(x is not None for _, x in walks.leaves(structure))) != len(values):
        raise InvalidArgumentError(f"the structure holds {needed} values, not {len(values)}")
    rest = iter(values)
    return walks.map_leaves(lambda x: x if x is None else next(rest), structure, sort=True)


def each(function: Function, first: Any, *others: Any) -> Any:
    """A nest like `first`, of what `function` returns for the tensors at each place."""
    columns = zip(*map(tensors_in, (first, *others)), strict=True)
    return refilled(first, [function(*column) for column in columns])


def while_loop(cond: Function, body: Function, loop_vars: Any, *, name: Any = None) -> Any:
    """`loop_vars`, replaced by what `body` returns while `cond` holds. They keep their shapes."""

    def flat(function: Function) -> Function:
        return lambda *given: tensors_in(function(*refilled(loop_vars, given)))

    values, goes_on, step = tensors_in(loop_vars), flat(cond), flat(body)
    if not (graph := graphs.being_traced() or graph_for(values)):
        while goes_on(*values)[0]:
            values = step(*values)
        return refilled(loop_vars, values)
    traced = _Traced(graph, "while", values, [goes_on, step])
    for before, after in zip(values, traced.results[1], strict=True):
        before.shape.assert_is_compatible_with(after.shape)
    inputs = [*map(graph._output, values), *traced.captured]
    names = traced.define(traced.results[0]), traced.define([*traced.results[1], *traced.captured])
    op = "while_" if traced.is_stateful else "stateless_while"
    results = add(graph, op, inputs, *names, output_shapes=[x.shape for x in inputs])
    return refilled(loop_vars, results[: len(values)])


def cond(pred: Any, true_fn: Any = None, false_fn: Any = None, name: Any = None) -> Any:
    """What one of two functions returns."""
    if not (graph := graph_for([pred := convert(pred)])):
        return true_fn() if pred else false_fn()
    traced = _Traced(graph, "cond", [], [true_fn, false_fn])
    types = [x.type_name for x in traced.results[0]]
    shapes = [
        tuple(a if a == b else None for a, b in zip(x.shape or (), y.shape or (), strict=True))
        for x, y in zip(*traced.results, strict=True)
    ]
    op, names = "if_" if traced.is_stateful else "stateless_if", map(traced.define, traced.results)
    results = add(graph, op, pred, traced.captured, types, *names, output_shapes=shapes)
    return refilled(traced.returned[0], results)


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
            given = [add(graph, "placeholder", dtype=x.dtype, shape=x.shape) for x in like]
            self.returned = [function(*given) for function in functions]
            self.results = [[*map(graph._output, tensors_in(ys))] for ys in self.returned]
        self._parameters = [x._native for x in given]
        ends = [output for outputs in self.results for output in outputs]
        upstream = walks.reachable(ends, lambda x: x.operation.inputs * self._is_inner(x))
        read = sorted(upstream, key=lambda output: output.name)
        self.captured = [output for output in read if not self._is_inner(output)]
        inner = (output.operation.type for output in read if self._is_inner(output))
        self.is_stateful = any(registry.op_def(op).is_stateful for op in inner)

    def define(self, results: list[Output]) -> str:
        """Add to the graph a function of the parameters and captures, and return its name."""
        inputs = [*self._parameters, *self.captured]
        return function_defs.define(self._graph._native, inputs, results)

    def _is_inner(self, output: Output) -> bool:
        return output.name.startswith(self._scope) or output.operation.type == "Const"
