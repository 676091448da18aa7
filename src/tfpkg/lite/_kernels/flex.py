"""Flex (Select TF) ops: TensorFlow ops inside a Lite model, which libtensorflow runs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from tfpkg._native import protos
from tfpkg._native.arrays import STRING, Array, DType
from tfpkg.errors import ModelError, StatusError, UnsupportedOpError
from tfpkg.tf import Graph, Session
from tfpkg.tf._capi import datatypes, registry
from tfpkg.tf._messages import node_defs

_NAME = "op"
_RESOURCE = datatypes.CODES["resource"]
_TAKE_BLOCKS = ("SpaceToBatchND", "BatchToSpaceND")  # No graph has these without input 1's shape.
_FIRST_ID = 1 << 30  # Far from the numbers that Lite gives its own variables and tables.


class FlexSession:
    """Runs the Flex nodes of one interpreter, and holds the tables and variables that they share.

    A resource's handle stays in the session. To Lite it is an int32, as Lite's own resources are.
    """

    def __init__(self) -> None:
        self._graph = Graph()
        self._session = Session(self._graph, inter_op_threads=-1)
        self._nodes = 0
        self._handles: dict[int, Array] = {}  # The session's name for each resource's handle.

    def function(
        self,
        op_type: str,
        node_def: Any,
        inputs: Sequence[DType | None],
        outputs: Sequence[DType | None],
        block_axes: int | None = None,
    ) -> Callable[..., tuple[Array, ...]]:
        """One node, as a function of its input arrays. A dtype of None stands for a resource."""
        if op_type in _TAKE_BLOCKS and block_axes is None:
            sized = cache(partial(self.function, op_type, node_def, inputs, outputs))
            return lambda x, block, margins: sized(block.size)(x, block, margins)
        resources_in, resources_out = ([d is None for d in side] for side in (inputs, outputs))
        _require_runnable(op_type, makes_resource=any(resources_out))
        self._nodes += 1
        graph, scope = self._graph, f"node_{self._nodes}"
        graph_def = _graph_def(op_type, node_def, inputs, outputs, block_axes)
        try:
            graph.import_graph_def(graph_def, prefix=scope)
            fetches = [
                f"{scope}/output_{position}:0" if resource else f"{scope}/{_NAME}:{position}"
                for position, resource in enumerate(resources_out)
            ]
            feeds = [f"{scope}/input_{position}:0" for position in range(len(inputs))]
            call = self._session.make_callable(fetches, feeds, targets=[f"{scope}/{_NAME}"])
        except (ModelError, StatusError) as error:
            raise UnsupportedOpError(f"libtensorflow cannot run it by itself: {error}") from error

        def run(*arrays: Array | None) -> tuple[Array, ...]:
            given = zip((array for array in arrays if array is not None), resources_in, strict=True)
            return tuple(call(*(self._handle(a) if resource else a for a, resource in given)))

        return self._once(run) if any(resources_out) else run

    def close(self) -> None:
        """Close the session."""
        self._graph.close()

    def _once(self, run: Callable[..., tuple[Array, ...]]) -> Callable[..., tuple[Array, ...]]:
        """A named resource's handle never changes, and the session would keep every copy."""
        ids: list[Array] = []

        def open_resource(*arrays: Array | None) -> tuple[Array, ...]:
            for handle in () if ids else run(*arrays):
                number = _FIRST_ID + len(self._handles)
                self._handles[number] = handle
                ids.append(np.array(number, np.int32))
            return tuple(ids)

        return open_resource

    def _handle(self, number: Array) -> Array:
        if int(number) not in self._handles:
            raise UnsupportedOpError("a Flex op cannot use a variable or table of Lite's own")
        return self._handles[int(number)]


def _require_runnable(op_type: str, *, makes_resource: bool) -> None:
    op_def = registry.op_def(op_type)
    if op_def is None:
        raise UnsupportedOpError(
            f"libtensorflow does not register the op {op_type!r}; load its library with "
            "tfpkg.load_op_library(path), or pass a function for it in custom_ops="
        )
    if makes_resource and all(attribute.name != "shared_name" for attribute in op_def.attr):
        raise UnsupportedOpError(
            "its resource has no shared name, so it would not last until the next op; run the "
            "model's SavedModel instead"
        )


def _graph_def(
    op_type: str,
    original: Any,
    inputs: Sequence[DType | None],
    outputs: Sequence[DType | None],
    block_axes: int | None,
) -> bytes:
    graph = protos.message("tensorflow.GraphDef")()
    node = graph.node.add(name=_NAME, op=op_type)
    for name, value in original.attr.items():
        if not name.startswith("_"):  # Hints for the original graph, such as colocation.
            node.attr[name].CopyFrom(value)
    if original.attr["use_node_name_sharing"].b and not original.attr["shared_name"].s:
        node.attr["shared_name"].s = original.name.encode()
    add = partial(node_defs.add, graph)
    for position, dtype in enumerate(inputs):
        shape = [block_axes] if position == 1 and block_axes is not None else None
        code = datatypes.code_of(STRING if dtype is None else dtype)
        source = add("Placeholder", f"input_{position}", dtype=code, shape=shape)
        if dtype is None:
            source = add("GetSessionTensor", f"handle_{position}", [source.name], dtype=_RESOURCE)
        node.input.append(source.name)
    for position in (position for position, dtype in enumerate(outputs) if dtype is None):
        add("GetSessionHandle", f"output_{position}", [f"{_NAME}:{position}"], T=_RESOURCE)
    return bytes(graph.SerializeToString())
