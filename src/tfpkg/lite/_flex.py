"""Flex (Select TF) ops: TensorFlow ops inside a Lite model, each run by a session of its own."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from flatbuffers import flexbuffers

from tfpkg._native import protos
from tfpkg._native.arrays import Array, DType
from tfpkg.errors import ModelError, StatusError, UnsupportedOpError
from tfpkg.tf import Graph, Session, _registry, _types

_NAME = "op"


class FlexOp:
    """One node. Calling it with its input arrays gives a tuple of its outputs."""

    def __init__(self, op_type: str, options: bytes, dtypes: Sequence[DType], outputs: int) -> None:
        if _registry.op_def(op_type) is None:
            raise UnsupportedOpError(
                f"libtensorflow does not register the op {op_type!r}; load its library with "
                "tfpkg.load_op_library(path), or pass a function for it in custom_ops="
            )
        try:
            self._graph = graph = Graph.load(_graph_def(op_type, options, dtypes))
            self._call = Session(graph, inter_op_threads=-1).make_callable(
                [graph.output(f"{_NAME}:{position}") for position in range(outputs)]
                or [graph.operation(_NAME)],  # An op with no outputs, such as Assert.
                [graph.output(f"input_{position}:0") for position in range(len(dtypes))],
            )
        except (ModelError, StatusError) as error:
            raise UnsupportedOpError(f"libtensorflow cannot run it by itself: {error}") from error
        self._outputs = outputs

    def __call__(self, *inputs: Array | None) -> tuple[Array, ...]:
        """Run the op."""
        results = self._call(*(array for array in inputs if array is not None))
        return tuple(results[: self._outputs])

    def close(self) -> None:
        """Close the session."""
        self._graph.close()


def _graph_def(op_type: str, options: bytes, dtypes: Sequence[DType]) -> bytes:
    graph = protos.message("tensorflow.GraphDef")()
    for position, dtype in enumerate(dtypes):
        placeholder = graph.node.add(name=f"input_{position}", op="Placeholder")
        placeholder.attr["dtype"].type = _types.code_of(dtype)
        placeholder.attr["shape"].shape.unknown_rank = True
    node = graph.node.add(name=_NAME, op=op_type, input=[node.name for node in graph.node])
    for name, value in _attributes(options).items():
        if not name.startswith("_"):  # Hints for the original graph, such as colocation.
            node.attr[name].CopyFrom(value)
    return bytes(graph.SerializeToString())


def _attributes(options: bytes) -> Any:
    """A node's options are a flexbuffer vector of the op's name and its NodeDef."""
    if not options:
        return {}
    try:
        node_def = flexbuffers.GetRoot(options).AsVector[1].AsStringBytes
        return protos.message("tensorflow.NodeDef").FromString(bytes(node_def)).attr
    except Exception as error:  # flexbuffers has no error of its own for bad bytes.
        raise ModelError(f"its options are damaged ({error})") from error
