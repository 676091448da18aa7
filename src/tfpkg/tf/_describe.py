"""What a graph or a SavedModel holds and needs, found without opening a session."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from tfpkg.errors import UnsupportedOpError
from tfpkg.sources import Source
from tfpkg.tf import _graph_def, _registry, _saved_model, _signatures, _types
from tfpkg.tf._graph import Graph
from tfpkg.tf._signatures import SignatureDef, TensorInfo

_PLACEHOLDERS = ("Placeholder", "PlaceholderV2")
_NOT_RESULTS = (*_PLACEHOLDERS, "Const", "NoOp")


class Description(NamedTuple):
    """`ops` counts each op, those in functions included; `unregistered` are the ones we lack."""

    signatures: Mapping[str, SignatureDef]
    ops: Mapping[str, int]
    unregistered: list[str]
    tags: frozenset[str] = frozenset()


def describe_graph(source: Source, max_bytes: int | None = _graph_def.MAX_BYTES) -> Description:
    """A GraphDef has one signature, `serving_default`: its placeholders, and what nothing reads."""
    data, name = _graph_def.read(source, max_bytes)
    graph_def = _graph_def.parse("GraphDef", data, name)
    read = {edge.lstrip("^").partition(":")[0] for node in graph_def.node for edge in node.input}
    inputs = [node for node in graph_def.node if node.op in _PLACEHOLDERS]
    ends = [
        node for node in graph_def.node if node.name not in read and node.op not in _NOT_RESULTS
    ]
    try:
        with Graph() as graph:
            graph._import(data, name)
            signature = SignatureDef(_inferred(graph, inputs), _inferred(graph, ends))
    except UnsupportedOpError:
        signature = SignatureDef(_declared(inputs), _declared(ends))
    return _description({"serving_default": signature}, graph_def)


def describe_saved_model(
    directory: Source,
    tags: str | Iterable[str] | None = None,
    max_bytes: int | None = _graph_def.MAX_BYTES,
) -> Description:
    """The graph with these tags, chosen as `SavedModel` does."""
    folder = _saved_model.locate(directory)
    meta_graph = _saved_model.read_meta_graph(folder, tags, max_bytes)
    try:
        with Graph() as graph:
            graph._import(memoryview(meta_graph.graph_def.SerializeToString()), str(folder))
            signatures = _signatures.read(meta_graph, graph)
    except UnsupportedOpError:
        signatures = _signatures.read(meta_graph, None)
    description = _description(signatures, meta_graph.graph_def)
    return description._replace(tags=frozenset(meta_graph.meta_info_def.tags))


def _description(signatures: Mapping[str, SignatureDef], graph_def: Any) -> Description:
    ops = dict(_registry.count_ops(graph_def).most_common())
    return Description(signatures, ops, _registry.unregistered(graph_def))


def _inferred(graph: Graph, nodes: list[Any]) -> dict[str, TensorInfo]:
    outputs = (output for node in nodes for output in graph.operation(node.name).outputs)
    return {output.name: _signatures.info_of(output) for output in outputs}


def _declared(nodes: list[Any]) -> dict[str, TensorInfo]:
    """Without inference, only a placeholder's own attributes tell anything."""
    infos = {}
    for node in nodes:
        name = f"{node.name}:0"
        infos[name] = TensorInfo(name, None, None)
        if node.op in _PLACEHOLDERS:
            shape = _types.shape_of(node.attr["shape"].shape) if "shape" in node.attr else None
            infos[name] = TensorInfo(name, _types.dtype_of(node.attr["dtype"].type), shape)
    return infos
