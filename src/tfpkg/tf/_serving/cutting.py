"""Move the ends of an offer to the tensors that the caller names, or else to the graph's own."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from tfpkg._tensor_spec import TensorSpec, tensor_name
from tfpkg.errors import NotFoundError, OutOfRangeError, UnsupportedOpError
from tfpkg.tf._analysis import dataflow
from tfpkg.tf._analysis.dataflow import Route, Spot, Wire
from tfpkg.tf._capi import datatypes, naming
from tfpkg.tf._loading.programs import Program
from tfpkg.tf._messages import node_defs
from tfpkg.tf._repairs import leftovers
from tfpkg.tf._serving.offering import Offer

_INPUT_OPS = (*node_defs.PLACEHOLDERS, node_defs.WITH_DEFAULT)
_NOT_RESULTS = (*_INPUT_OPS, "Const", "NoOp")
_SAVING_OPS = ("Save", "SaveV2", "SaveSlices", "Restore", "RestoreV2", "RestoreSlice")
_TRAINING_OP = re.compile(r"(Resource)?(Sparse)?Apply|Assign|.*Summary|.*Initialized")
_GRADIENT_SCOPE = re.compile(r"(^|/)(gradients|gradient_tape)(_\d+)?/")


def cut(
    program: Program, offer: Offer, inputs: Sequence[str] | None, outputs: Sequence[str] | None
) -> None:
    """Change an offer, which may be empty, for the `inputs` and `outputs` of `tfpkg.load`."""
    offer.function, offer.traces = None, {}
    if outputs is not None:
        offer.outputs, offer.targets = _named_outputs(program, outputs, offer), []
    elif not offer.outputs:
        offer.outputs = _last_outputs(program)
    nodes = program.nodes()
    if inputs is None:
        _keep_needed_inputs(nodes, offer)
    else:
        offer.inputs = {name: _top_level(nodes, name) for name in inputs}
        offer.groups, offer.defaults = {}, {}


def named_spots(program: Program, route: Route) -> dict[str, Spot]:
    """The spots of a route, in order, each under its shortest unambiguous name."""
    spots = [spot for spot in route.spots if not spot.body]
    uses = Counter(spot.short_path for spot in spots)
    if not program.objects.nodes:  # In TensorFlow 1, any node of the graph may be asked for.
        uses.update(route.top.spots.keys() - {spot.path for spot in spots})
    return {spot.short_path if uses[spot.short_path] == 1 else spot.path: spot for spot in spots}


def _named_outputs(program: Program, names: Sequence[str], base: Offer) -> dict[str, TensorSpec]:
    """A name is that of a signature's output, or of a tensor in the graph or a function."""
    nodes, known = program.nodes(), base.outputs
    others = [name for name in names if name not in known]
    # The nodes outside the functions of a TensorFlow 2 model are only the exporter's own.
    is_inner = bool(program.objects.nodes and known and others)
    if not is_inner and all(node_defs.node_of(name) in nodes for name in others):
        return {name: known.get(name) or _top_level(nodes, name) for name in names}
    route = Route(program.graph_def, base.fetches or nodes, {})
    short = named_spots(program, route)
    spots = route.top.spots | {spot.path: spot for spot in short.values()} | short
    wires = {
        name: route.top.source(known[name].name) if name in known else _wire(spots, name, short)
        for name in names
    }
    # A session can fetch a function's tensors only once their nodes are in the graph itself.
    for spot in sorted(dataflow.upstream(wires.values(), control=True), key=_outer_name):
        if spot.scope.call:
            node = program.graph_def.node.add()
            node.CopyFrom(spot.node)
            waits = (f"^{_outer_name(each)}" for each in spot.waits_for)
            node.name, node.input[:] = _outer_name(spot), [*map(_edge, spot.inputs), *waits]
            program.serialized = None
    return {name: TensorSpec(_edge(wire), None, None) for name, wire in wires.items()}


def _outer_name(spot: Spot) -> str:
    # The library gives the plain path to its own copies, when it inlines the call.
    return f"{dataflow.INLINED}{spot.path}" if spot.scope.call else spot.path


def _edge(wire: Wire) -> str:
    return f"{_outer_name(wire.spot)}:{wire.position}"


def _top_level(nodes: Mapping[str, Any], name: str) -> TensorSpec:
    """The imported graph will give the tensor's type and shape."""
    if (node := name.partition(":")[0]) not in nodes:
        raise _unknown(node, nodes)
    return TensorSpec(tensor_name(name), None, None)


def _wire(spots: Mapping[str, Spot], name: str, listed: Iterable[str]) -> Wire:
    node, _, index = tensor_name(name).partition(":")
    if node not in spots:
        raise _unknown(node, listed)
    spot = spots[node]
    if not index.isdecimal() or int(index) >= len(spot.outputs):
        raise OutOfRangeError(f"there is no {name!r}: {node!r} has {len(spot.outputs)} output(s)")
    return spot.body.result(int(index)) if spot.body else Wire(spot, int(index))


def _unknown(node: str, known: Iterable[str]) -> NotFoundError:
    hint = naming.suggest(node, known) or "; `tfpkg inspect --tensors` lists the tensors"
    return NotFoundError(f"the graph has no operation {node!r}{hint}")


def _last_outputs(program: Program) -> dict[str, TensorSpec]:
    """The outputs of the nodes that nothing reads.

    Unless the graph is frozen only the forward pass counts, so that no call changes the weights.
    """
    nodes, trained = program.nodes(), program.format != "graph"
    stray = [node.name for node in program.running(_SAVING_OPS)]
    if trained:
        stray += (n for n in nodes if _TRAINING_OP.match(nodes[n].op) or _GRADIENT_SCOPE.search(n))
    left_out = node_defs.downstream(nodes, stray) if stray else set()
    if trained:
        starts = [node.name for node in program.running(_INPUT_OPS)]
        left_out |= nodes.keys() - node_defs.downstream(nodes, starts)
    kept = [node for name, node in nodes.items() if name not in left_out]
    left_out = {node_defs.node_of(edge) for node in kept for edge in node.input}
    left_out.update(leftovers.frozen_updates(program))
    if trained:  # The gradients were the only readers of many shapes.
        left_out.update(node.name for node in program.running(["Shape", "Size", "Rank"]))
    ends = [node for node in kept if node.name not in left_out and node.op not in _NOT_RESULTS]
    functions = node_defs.functions_of(program.graph_def)
    return {info.name: info for node in ends for info in _fetchable(node, functions)}


def _keep_needed_inputs(nodes: Mapping[str, Any], offer: Offer) -> None:
    """Set aside the inputs that the outputs do not need, and add the placeholders that they do."""
    fed, had_inputs = set(offer.feeds), bool(offer.inputs)
    needed = node_defs.upstream(nodes, offer.fetches, fed)
    read = {*offer.fetches, *(tensor_name(e.lstrip("^")) for n in needed for e in nodes[n].input)}
    placeholders = [node for node in nodes.values() if node.op in _INPUT_OPS]
    placeholders.sort(key=lambda node: node.op == node_defs.WITH_DEFAULT)  # The required first.
    for info in map(_placeholder, placeholders):
        if info.name not in fed and (info.name in read or not had_inputs):
            offer.inputs[info.name] = info
    offer.unused = {key: info for key, info in offer.inputs.items() if info.name not in read}
    offer.inputs = {key: info for key, info in offer.inputs.items() if info.name in read}
    offer.defaults = {key: value for key, value in offer.defaults.items() if key in offer.inputs}


def _placeholder(node: Any) -> TensorSpec:
    """What a placeholder's attributes say of its tensor."""
    dtype = datatypes.dtype_of(node.attr["dtype"].type)
    return TensorSpec(tensor_name(node.name), dtype, node_defs.declared_shape(node, 0))


def _fetchable(node: Any, functions: Mapping[str, Any]) -> Iterator[TensorSpec]:
    try:
        found = node_defs.outputs(node, functions)
    except UnsupportedOpError:  # `load` will refuse the op by name, and `inspect` will list it.
        yield TensorSpec(tensor_name(node.name), None, None)
        return
    for index, (_, code) in enumerate(found):
        if datatypes.has_array(code):
            yield TensorSpec(f"{node.name}:{index}", datatypes.dtype_of(code), None)
