"""A signature of a TensorFlow graph, with its functions opened, as the row proof reads it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, partial
from graphlib import TopologicalSorter
from typing import Any

from tfpkg._runtime.rows.proof import Wiring
from tfpkg._runtime.rows.steps import MOST_NESTED, Function, Step, leading_to, opened
from tfpkg.tf import Graph
from tfpkg.tf._analysis import dataflow
from tfpkg.tf._analysis.dataflow import Scope, Spot, Wire
from tfpkg.tf._capi import registry
from tfpkg.tf._messages import attr_values, graph_defs, node_defs

_FRAME_OPS = ("Enter", "Exit", "Merge", "Switch")
_FUNCTIONS = {"If": ("then_branch", "else_branch"), "While": ("cond", "body")}
_MATMUL_OPTIONS = {"adj_x": "transpose_a", "adj_y": "transpose_b"}


def wiring(graph: Graph, feeds: Mapping[str, str], fetches: Iterable[str]) -> Wiring:
    """The ops that lead from some tensors, each under an input's name, to others."""
    top = dataflow.view(graph._outline())
    inputs, outputs = {k: top.source(v) for k, v in feeds.items()}, list(map(top.source, fetches))
    fed = set(inputs.values())

    steps = leading_to([*_steps(outputs, fed, 0)], outputs)
    ranked: dict[Wire, Any] = {}

    @cache
    def recorded(wire: Wire) -> Any:
        if wire.spot.scope.call:
            return node_defs.declared_shape(wire.spot.node, wire.position)
        return graph.output(f"{wire.spot.path}:{wire.position}").shape

    def shape(wire: Wire) -> Any:
        return ranked.get(wire) if recorded(wire) is None else recorded(wire)

    for step in steps:  # A loop of TensorFlow 1 forgets all shapes, though its ops keep the ranks.
        if (step.type in _FRAME_OPS or step.kind == "broadcast") and shape(step.outputs[0]) is None:
            shapes = [*map(shape, step.inputs[:1] if step.type in _FRAME_OPS else step.inputs)]
            if shapes and None not in shapes:
                ranked |= dict.fromkeys(step.outputs, (None,) * max(map(len, shapes)))

    def integers(wire: Wire) -> Any:
        values = None if wire in fed else graph_defs.small_constant(wire.spot.node)
        return values if values and isinstance(values[0], int) else None

    return Wiring(steps, inputs, outputs, shape, cache(integers))


def _steps(outputs: Sequence[Wire], fed: set[Wire], depth: int) -> Iterator[Step]:
    before = {  # A loop of TensorFlow 1 is cut open where it closes.
        spot: [
            w.spot for w in spot.inputs if w not in fed and "NextIteration" not in w.spot.node.op
        ]
        for spot in dataflow.upstream(outputs, fed, control=False)
    }
    for spot in TopologicalSorter(before).static_order():
        op, results = spot.node.op, [Wire(spot, i) for i in range(len(spot.outputs))]
        step = Step(spot.short_path, op, spot.inputs, results, partial(_option, spot))
        if (plain := op.removeprefix("Stateless")) in _FUNCTIONS:
            if depth < MOST_NESTED:
                yield from opened(step._replace(type=plain), partial(_function, spot, depth + 1))
            else:
                yield step._replace(type="")
        elif op == "IdentityN":
            for pair in zip(spot.inputs, results, strict=True):
                yield step._replace(type="Identity", inputs=pair[:1], outputs=pair[1:])
        elif op == "BiasAdd" and _option(spot, "data_format") == b"NCHW":
            yield step._replace(type="Conv2D")  # Which also keeps only axis 0 apart.
        elif op == "DenseBincount" and (node_defs.declared_shape(spot.node, 0) or [None])[-1]:
            yield step._replace(inputs=spot.inputs[::2])  # Its size is computed, yet is fixed.
        else:
            yield step


def _function(spot: Spot, depth: int, which: int, arguments: Sequence[Wire]) -> Function:
    node, functions = spot.node, spot.scope.functions
    function = functions[node.attr[_FUNCTIONS[node.op.removeprefix("Stateless")][which]].func.name]
    call = Spot(spot.scope, node)
    call.inputs = list(arguments)
    scope = Scope(function.node_def, functions, function, call)
    results = [scope.result(index) for index in range(len(function.ret))]
    return [*_steps(results, set(arguments), depth)], results


def _option(spot: Spot, name: str) -> Any:
    node = spot.node
    if name == "axis" and node.op in ("ConcatV2", "GatherV2"):
        return (graph_defs.small_constant(spot.inputs[-1].spot.node) or [None])[0]
    if name == "axis" and node.op == "ResourceGather" and _option(spot, "batch_dims"):
        return None
    name = _MATMUL_OPTIONS[name] if node.op == "MatMul" else name
    defaults = {attr.name: attr.default_value for attr in registry.op_def(node.op).attr}
    value = node.attr[name] if name in node.attr else defaults.get(name)
    return 0 if value is None else attr_values.decode(value)
