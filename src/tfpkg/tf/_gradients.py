"""Symbolic gradients, by the library's own C++ gradient functions."""

from __future__ import annotations

from typing import Any

from tfpkg._native.extension import ffi
from tfpkg._native.libraries import tensorflow
from tfpkg._util.walks import reachable
from tfpkg.errors import InvalidArgumentError, UnimplementedError
from tfpkg.tf._capi import calls, naming
from tfpkg.tf._operation import GraphView, Operation, Output


def add(graph: GraphView, ys: Any, xs: Any, grad_ys: Any, prefix: str | None) -> list[Output]:
    """See `Graph.gradients`."""
    ys, wanted = _outputs(graph, ys, "ys"), _outputs(graph, xs, "xs")
    xs = list(dict.fromkeys(wanted))  # Of equal xs, the library answers only the last.
    _refuse_loops(ys, xs)
    weights = ys if grad_ys is None else _outputs(graph, grad_ys, "grad_ys")
    given, needed = ([output.type_name for output in outputs] for outputs in (weights, ys))
    if given != needed:
        raise InvalidArgumentError(f"grad_ys must match ys, {needed}, but holds {given}")
    y, x, dx = ([output._native for output in outputs] for outputs in (ys, xs, weights))
    arguments = y, len(y), x, len(x), ffi.NULL if grad_ys is None else dx
    scope = naming.prefix(prefix) or ffi.NULL
    results, status = ffi.new("TF_Output[]", len(xs)), calls.new_status()
    with graph._handle as pointer, graph._handle.editing:
        tensorflow().TF_AddGradientsWithPrefix(pointer, scope, *arguments, status, results)
        calls.check(status)
        found = {}
        for output, result in zip(xs, results, strict=True):
            if not result.oper:
                raise InvalidArgumentError(f"no gradient flows from ys to {output.name!r}")
            found[output] = Output(Operation(graph, result.oper), result.index)
    return [found[x] for x in wanted]


def _refuse_loops(ys: list[Output], xs: list[Output]) -> None:
    """The library crashes if a gradient reaches the exit of a loop that was imported."""
    starts, ends = ({output.operation for output in outputs} for outputs in (xs, ys))
    before = reachable(ends, lambda op: [output.operation for output in op.inputs])
    exits = {operation for operation in before if operation.type in ("Exit", "RefExit")}
    if not exits:
        return
    after = reachable(starts, lambda op: [reader for y in op.outputs for reader in y.consumers])
    if crossed := exits & (after | ends):
        raise UnimplementedError(
            f"libtensorflow has no gradient for the loop that ends at "
            f"{min(operation.name for operation in crossed)!r}; add the gradients with TensorFlow "
            "before exporting the graph"
        )


def _outputs(graph: GraphView, values: Any, what: str) -> list[Output]:
    values = values if isinstance(values, list | tuple) else [values]
    if not values:
        raise InvalidArgumentError(f"{what} is empty; give at least one output")
    return [graph._as_output(value, f"one of {what}") for value in values]
