"""Turns a graph's nodes into a function, such as the body of a loop."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from tfpkg._native import protos
from tfpkg._util.hashing import digest
from tfpkg._util.walks import reachable
from tfpkg.tf._capi import registry
from tfpkg.tf._graph import Graph
from tfpkg.tf._messages import attr_values, node_defs
from tfpkg.tf._operation import Operation, Output
from tfpkg.tf._ops.ops import Ops
from tfpkg.tf._rewriting.rules import Site, Value


def trace(target: Graph, build: Callable[..., Sequence[Value]], types: Iterable[Any]) -> str:
    """Define the function that `build` makes, as a rule would, of arguments of these types."""
    with Graph() as graph:
        ops = Ops(graph)
        inputs = [ops.placeholder(dtype) for dtype in types]
        site = Site(inputs[0].operation, ops)
        results = build(site, *(Value(site, each) for each in inputs))
        effects = [each for each in graph if _is_stateful(each)]
        return define(target, inputs, results, effects)


def define(
    target: Graph,
    inputs: Sequence[Output],
    results: Sequence[Output],
    effects: Sequence[Operation] = (),
) -> str:
    """Give `target` a function that computes `results` from `inputs`, and return its name.

    Its nodes are copies, from this or another graph. It runs `effects` though nothing reads them.
    """
    arguments = {x.name: f"tfpkg_x{index}" for index, x in enumerate(inputs)}

    def sources(outputs: Iterable[Output]) -> list[Operation]:
        return [output.operation for output in outputs if output.name not in arguments]

    ends = [*sources(results), *effects]
    needed = reachable(ends, lambda each: sources(each.inputs) + each.control_inputs)
    by_name = {each.name: each for each in needed}
    # An import needs the library's version, which an empty graph has.
    graph_def = protos.message("tensorflow.GraphDef").FromString(Graph().to_graph_def())
    function = graph_def.library.function.add(
        node_def=[by_name[name]._node_def() for name in sorted(by_name)],
        control_ret={each.name: each.name for each in effects},
    )
    for node in function.node_def:  # The row proof reads these.
        _record_shapes(node.attr, by_name[node.name].outputs)
    function.signature.control_output[:] = [each.name for each in effects]
    function.signature.is_stateful = any(map(_is_stateful, needed))
    for index, x in enumerate(inputs):
        function.signature.input_arg.add(name=arguments[x.name], type=x._code)
        _record_shapes(function.arg_attr[index].attr, [x])
    for index, y in enumerate(results):
        function.signature.output_arg.add(name=f"tfpkg_y{index}", type=y._code)
        function.ret[f"tfpkg_y{index}"] = y.name
    rewire(function, dict(edges(function.node_def, {})) | arguments)
    name = f"tfpkg_{digest(function.SerializeToString(deterministic=True)).hex()[:16]}"
    function.signature.name = name
    target._import(graph_def, "the function")
    return name


def _record_shapes(attrs: Any, outputs: Iterable[Output]) -> None:
    shapes = attr_values.encode("list(shape)", [output.shape for output in outputs], "")
    attrs["_output_shapes"].CopyFrom(shapes)


def _is_stateful(operation: Operation) -> bool:
    return bool(registry.op_def(operation.type).is_stateful)


def rewire(function: Any, new_edges: Mapping[str, str]) -> None:
    """Replace edges in a function's nodes and results. The key `x:0` also stands for `x`."""

    def new(edge: str) -> str:
        return new_edges.get(edge if ":" in edge else f"{edge}:0", edge)

    for node in function.node_def:
        node.input[:] = [*map(new, node.input)]
    function.ret.update({key: new(edge) for key, edge in function.ret.items()})


def edges(nodes: Any, functions: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Each output's name in a graph, and in a function."""
    for node in nodes:
        for index, (label, _) in enumerate(node_defs.outputs(node, functions)):
            yield f"{node.name}:{index}", f"{node.name}:{label}"
