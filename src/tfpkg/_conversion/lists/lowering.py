"""Replaces the list ops by ops on tensors, and gives the lists' edges the tensors' types.

The rules leave `TensorListStack` and `TensorListFromTensor` wherever a list meets a tensor, so that
the graph is valid at each stage. Those become `Identity` once the types have changed.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from tfpkg._conversion.lists import first_items, windows
from tfpkg._conversion.lists.flow import (
    FROM_TENSOR,
    GROWS,
    HANDS_ON,
    LENGTH,
    READS,
    RESERVE,
    SET_ITEM,
    STACK,
    Body,
    Flow,
    Port,
)
from tfpkg.tf._capi import datatypes
from tfpkg.tf._messages import attr_values, node_defs
from tfpkg.tf._rewriting import bodies, function_defs
from tfpkg.tf._rewriting.rules import Replacement, Rules, Site, Value

_WRITABLE = {datatypes.CODES[name] for name in ("float32", "int32", "int64", "bool")}
_SHAPES = "_output_shapes"
_RULES = Rules()


def as_tensors(graph_def: Any) -> str | None:
    """Edit a GraphDef in place, or return why its lists must stay lists."""
    flow = Flow(graph_def)
    if reason := _obstacle(flow) or _shape_new_lists(flow):
        return reason
    if flow.lists:
        windows.split_loops(graph_def)
        bodies.apply(graph_def, _RULES)
        _retype(flow := Flow(graph_def))
        for body in flow.bodies.values():
            _drop_conversions(body)
    return None


def _obstacle(flow: Flow) -> str | None:
    known = (*_RULES, FROM_TENSOR, *HANDS_ON)
    for body, node in flow.nodes():
        is_list_op = "TensorList" in node.op or any(map(flow.lists.get, body.inputs(node)))
        if is_list_op and node.op not in known and not any(flow.library.called_by([node])):
            return f"a tensor list meets {node.op}, which has no form for a plain tensor"
    for items in flow.lists.values():
        is_written = any(node.op == SET_ITEM for node in items.nodes)
        if len(items.dtypes) > 1 or (is_written and items.dtypes - _WRITABLE):
            return "a tensor list holds items of a type that no built-in op can write"
    return None


def _shape_new_lists(flow: Flow) -> str | None:
    """Note for the rules what they cannot see from one body."""
    for body, node in flow.nodes():
        if node.op not in (RESERVE, LENGTH):
            continue
        items = flow.lists[flow.list_port(body, node)]
        (node.attr["_dtype"].type,) = items.dtypes
        # Keras reserves lists that it never uses.
        shape = items.item_shape if len(items.nodes) > 1 else ()
        node.attr["_item_shape"].CopyFrom(attr_values.encode("shape", shape, node.name))
        if node.op == RESERVE and (shape is None or None in shape):
            # Any other list may hold items of several shapes.
            only_stacked = {each.op for each in items.nodes} <= {RESERVE, SET_ITEM, LENGTH, STACK}
            if not (item := only_stacked and first_items.edge(flow, body, node.name)):
                return f"the shape of the items of {node.name!r} cannot be known when it is made"
            like = body.by_name[f"{node.name}/shape"] = body.nodes.add(name=f"{node.name}/shape")
            out_type = node.attr["shape_type"].type
            node_defs.rewrite(like, "Shape", [item], T=node.attr["_dtype"].type, out_type=out_type)
            node.input[0] = f"{like.name}:output:0" if body.function else like.name
    return None


@_RULES.add(RESERVE)
def _reserve(g: Site, item_shape: Value, length: Value) -> Replacement:
    shape = g["_item_shape"]
    if shape is None or None in shape:
        sizes = g.concat_v2([g.pack([length]), g.cast(item_shape, DstT=np.int32)], 0)
    else:
        sizes = g.pack([length, *shape])
    known = -1 if shape is None else np.array([-1 if s is None else s for s in shape], np.int32)
    return g.tensor_list_from_tensor(g.fill(sizes, np.zeros((), g["element_dtype"])), known)


@_RULES.add(LENGTH)
def _length(g: Site, items: Value) -> Replacement:
    return g.identity(g.tensor_list_stack(items, -1, element_dtype=g["_dtype"]).size(0))


@_RULES.add(*READS)
def _get_item(g: Site, items: Value, index: Value, item_shape: Value) -> Replacement:
    tensor = g.tensor_list_stack(items, item_shape, element_dtype=g["element_dtype"])
    return g.gather_v2(tensor, index, 0)


@_RULES.add(SET_ITEM)
def _set_item(g: Site, items: Value, index: Value, item: Value) -> Replacement:
    """Lite's DYNAMIC_UPDATE_SLICE would move an index into range, and take too small an item."""
    tensor = g.tensor_list_stack(items, -1, element_dtype=item.dtype)
    if windows.MARK in g.operation.attrs:
        index %= windows.SIZE
    if g[GROWS]:
        more = g.pack([g.maximum(index + 1 - tensor.size(0), 0)])
        zeros = g.fill(g.concat_v2([more, g.shape(item)], 0), np.zeros((), item.dtype))
        tensor = g.concat_v2([tensor, zeros], 0)
    length = tensor.size(0)
    alike = g.equal(g.shape(tensor), g.concat_v2([g.pack([length]), g.shape(item)], 0))
    fits = (index >= 0) & (index < length) & g.all(alike, 0)
    index = g.require(fits, index, "an item's index or shape does not fit its TensorArray")
    return windows.updated(g, tensor, g.expand_dims(item, 0), index)


@_RULES.add(STACK)
def _stack(g: Site, items: Value, item_shape: Value) -> Replacement:
    """Google's Python interpreter cannot read an empty output that comes straight from a loop."""
    if g.readers - {"Identity"}:
        return None
    return g.strided_slice(g.again(items, item_shape), [0], [2**31 - 1], [1])


def _retype(flow: Flow) -> None:
    """Give each list's edges the type and the shape of its tensor."""

    def tensors(ports: Iterable[Port]) -> Iterator[tuple[int, int, Any]]:
        for position, port in enumerate(ports):
            if items := flow.lists.get(port):
                shape = None if items.item_shape is None else (None, *items.item_shape)
                yield position, min(items.dtypes), attr_values.encode("shape", shape, "").shape

    for body, node in flow.nodes():
        arguments = body.inputs(node)[node.op.endswith(("If", "Case")) :]
        for position, dtype, _ in tensors(arguments) if "Tin" in node.attr else ():
            node.attr["Tin"].list.type[position] = dtype
        count = len(node_defs.outputs(node, flow.library.functions))
        for position, dtype, shape in tensors((body, node.name, i) for i in range(count)):
            node.ClearField("experimental_type")
            if node.op == "Identity":
                node.attr["T"].type = dtype
            elif name := next((name for name in ("T", "Tout") if name in node.attr), None):
                node.attr[name].list.type[position] = dtype
            for name in {_SHAPES, "output_shapes"} & {*node.attr}:
                for old in node.attr[name].list.shape[position : position + 1]:
                    old.CopyFrom(shape)
    for body in filter(lambda body: body.function, flow.bodies.values()):
        function = body.function
        for arguments, ports in (
            (function.signature.input_arg, map(body.port, body.arguments)),
            (function.signature.output_arg, body.results),
        ):
            for position, dtype, _ in tensors(ports):
                argument = arguments[position]
                argument.CopyFrom(type(argument)(name=argument.name, type=dtype))
        for position, _, shape in tensors(map(body.port, body.arguments)):
            function.attr.pop("_input_shapes", None)
            function.arg_attr[position].attr[_SHAPES].ClearField("list")
            function.arg_attr[position].attr[_SHAPES].list.shape.append(shape)


def _drop_conversions(body: Body) -> None:
    conversions = [node for node in body.nodes if node.op in (STACK, FROM_TENSOR)]
    if body.function:  # Its edges name each output as the op does.
        old = function_defs.edges(conversions, {})
        function_defs.rewire(body.function, {e: f"{node_defs.node_of(e)}:output:0" for _, e in old})
    for node in conversions:
        node_defs.rewrite(node, "Identity", node.input[:1], T=node.attr["element_dtype"].type)
