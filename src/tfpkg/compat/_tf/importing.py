"""`tf.import_graph_def`."""

from __future__ import annotations

import copy
import re
from collections.abc import Callable, Mapping
from typing import Any

from tfpkg._tensor_spec import tensor_name
from tfpkg._tensors import graphs
from tfpkg._tensors.tensors import convert
from tfpkg.compat._tf import messages
from tfpkg.errors import InvalidTypeError

_NODE = re.compile(r"(\^|loc:@|)([^:]+)")  # In `node`, `node:1`, `^node` or `loc:@node`.


def import_graph_def(
    graph_def: Any,
    input_map: Mapping[str, Any] | None = None,
    return_elements: list[str] | None = None,
    name: str | None = None,
) -> list[Any] | None:
    """Add a GraphDef's operations to the default graph, under `name/`, by default `import/`."""
    if not isinstance(graph_def, messages.GraphDef):
        raise InvalidTypeError(f"graph_def is a GraphDef message, not {type(graph_def).__name__}")
    graph = graphs.get_default_graph()
    graph._require_growable()
    prefix = "" if name == "" else graph._claim(name or "import")
    names, renamed = [node.name for node in graph_def.node], {}
    if not prefix and any(each in graph._native for each in names):  # A model is loaded twice.
        free_first = sorted(names, key=graph._native.__contains__)
        renamed = {old: graph._native._unique_name(old) for old in free_first}

    def rename(reference: str) -> str:
        return _NODE.sub(lambda m: m[1] + renamed.get(m[2], m[2]), reference, count=1)

    given = (input_map or {}).items()
    inputs = {tensor_name(rename(key)): graph._output(convert(value)) for key, value in given}
    if graph_def.node or inputs:
        data = (_with_names(graph_def, rename) if renamed else graph_def).SerializeToString()
        graph._native.import_graph_def(data, prefix=prefix, max_bytes=None, input_map=inputs)
    if return_elements is None:
        return None
    scope = prefix and f"{prefix}/"
    return [
        graph._tensor(inputs[each]) if each in inputs else graph.as_graph_element(scope + each)
        for each in map(rename, return_elements)
    ]


def _with_names(graph_def: Any, rename: Callable[[str], str]) -> Any:
    graph_def = copy.deepcopy(graph_def)
    for node in graph_def.node:
        node.name = rename(node.name)
        node.input[:] = [rename(edge) for edge in node.input]
        if "_class" in node.attr:  # The nodes that must share its device.
            places = node.attr["_class"].list.s
            places[:] = [rename(place.decode()).encode() for place in places]
    return graph_def
