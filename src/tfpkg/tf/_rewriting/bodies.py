"""Runs the rules over a graph and over each function that it calls.

Each of those bodies is imported into a graph of its own, where the library infers the shapes and
the rules add their nodes. A node that is replaced keeps its name, and passes the new values on.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tfpkg._native import protos
from tfpkg.errors import ModelError
from tfpkg.tf._analysis.dependencies import FunctionLibrary
from tfpkg.tf._graph import Graph
from tfpkg.tf._messages import attr_values, node_defs
from tfpkg.tf._ops.ops import Ops
from tfpkg.tf._rewriting import function_defs
from tfpkg.tf._rewriting.rules import Flex, Replacement, Site, Value

_SHAPES = "_output_shapes"


def apply(
    graph_def: Any, rules: Mapping[str, Any], concerns: Callable[[Any], bool] = lambda node: True
) -> list[tuple[Any, str]]:
    """Rewrite a GraphDef in place. Returns each node that a rule called `Flex`, with the reason.

    A body is imported only if it has a node that has a rule and that `concerns` accepts.
    """
    kept, library = [], FunctionLibrary(graph_def)
    functions, used = library.functions, library.reached(graph_def.node)
    for function in (None, *(functions[name] for name in sorted(used))):
        nodes = function.node_def if function else graph_def.node
        is_template = function and function.signature.attr  # Its nodes' types are not known yet.
        if is_template or not any(node.op in rules and concerns(node) for node in nodes):
            continue
        if function:
            outer = {inner: outer for outer, inner in function_defs.edges(nodes, functions)}
            function_defs.rewire(function, outer)
        flat = _as_graph(nodes, function, library, graph_def.versions)
        flex = _rewrite(flat, nodes, rules, graph_def.library)
        kept += [(node, flex[node.name]) for node in nodes if node.name in flex]
        if function:
            inner = {f"{arg.name}:0": arg.name for arg in function.signature.input_arg}
            function_defs.rewire(function, inner | dict(function_defs.edges(nodes, functions)))
    return kept


def _as_graph(nodes: Any, function: Any, library: FunctionLibrary, versions: Any) -> Any:
    """A body as a GraphDef, with a placeholder for each argument and no callee's own body."""
    flat = protos.message("tensorflow.GraphDef")(versions=versions, node=nodes)
    for name in set(library.called_by(nodes)):
        flat.library.function.add(signature=library.functions[name].signature)
    for node in flat.node:
        if any(library.called_by([node])):
            node.attr["_disable_call_shape_inference"].b = True
    for index, arg in enumerate(function.signature.input_arg if function else ()):
        node = node_defs.add(flat, "Placeholder", arg.name, dtype=arg.type, shape=None)
        if index in function.arg_attr and _SHAPES in (attrs := function.arg_attr[index].attr):
            for shape in attrs[_SHAPES].list.shape if arg.type != node_defs.RESOURCE else ():
                node.attr["shape"].shape.CopyFrom(shape)
    return flat


def _rewrite(flat: Any, nodes: Any, rules: Mapping[str, Any], library: Any) -> dict[str, str]:
    """Rewrite `nodes`, which `flat` repeats, and return why some must stay Flex ops."""
    known, flex = {node.name for node in flat.node}, {}
    has_frames = any(node.op == "Enter" for node in nodes)
    with _imported(flat) as graph:
        ops, roots = Ops(graph), list[str]()
        for node in (node for node in nodes if node.op in rules):
            site = Site(graph.operation(node.name), ops)
            new = _replacement(site, rules[node.op], has_frames)
            if isinstance(new, Flex):
                flex[node.name] = new.reason
                shapes = [output.shape for output in site.outputs]
                node.attr[_SHAPES].CopyFrom(attr_values.encode("list(shape)", shapes, node.name))
            elif new is not None:
                _pass_on(node, [new] if isinstance(new, Value) else new, bool(site.outputs))
                roots += node.input
        whole = protos.message("tensorflow.GraphDef").FromString(graph.to_graph_def())
    added = {node.name: node for node in whole.node if node.name not in known}
    needed = node_defs.upstream(added, roots)
    nodes.extend(node for name, node in added.items() if name in needed)
    defined = {each.signature.name for each in library.function}
    library.function.extend(f for f in whole.library.function if f.signature.name not in defined)
    return flex


def _imported(flat: Any) -> Graph:
    graph = Graph()
    try:
        graph._import(flat, "the model")
    except ModelError:  # Shapes that an older TensorFlow recorded may not be today's.
        for node in flat.node:
            node.attr.pop(_SHAPES, None)
        graph._import(flat, "the model")
    return graph


def _replacement(site: Site, rules: Sequence[Any], has_frames: bool) -> Replacement:
    with site.ops.name_scope(f"{site.operation.name}/rewritten"):
        waits_for = site.operation.control_inputs
        if has_frames and site.inputs:  # This puts new constants in a TensorFlow 1 loop's frame.
            waits_for.append(site.identity(site.inputs[0]).operation)
        with site.ops.control_dependencies(waits_for):
            answers = (rule(site, *site.inputs) for rule in rules)
            return next((answer for answer in answers if answer is not None), None)


def _pass_on(node: Any, values: Sequence[Value], has_outputs: bool) -> None:
    names, types = [v.name for v in values], [v._code for v in values]
    shapes = [*node.attr[_SHAPES].list.shape] if _SHAPES in node.attr else []
    if not has_outputs:
        node_defs.rewrite(node, "NoOp", [f"^{value.operation.name}" for value in values])
    elif len(values) == 1:
        node_defs.rewrite(node, "Identity", names, T=types[0])
    else:
        node_defs.rewrite(node, "IdentityN", names, T=types)
    if shapes:
        node.attr[_SHAPES].list.shape.extend(shapes)
