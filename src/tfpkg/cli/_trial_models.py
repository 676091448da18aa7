"""One matrix product, as a Lite model and as a GraphDef, for `tfpkg doctor`.

A matrix product makes each library pick the kernels for this processor. Its numbers are small
integers, so that every kernel must give exactly the same result.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import flatbuffers
import numpy as np

from tfpkg._native import protos

INPUT = np.array([[1, 2, 3]], "<f4")
WEIGHTS = np.array([[1, 0, 2], [-3, 4, 5]], "<f4")
OUTPUT = np.array([[7, 20]], "<f4")

_SCHEMA_VERSION = 3
_FULLY_CONNECTED = 9
_FULLY_CONNECTED_OPTIONS = 8
_NO_BIAS = -1
_DT_FLOAT = 1


def graph_def() -> bytes:
    """A graph that computes `y` from `x`."""
    graph = protos.message("tensorflow.GraphDef")()
    for name, op in (("x", "Placeholder"), ("weights", "Const")):
        graph.node.add(name=name, op=op).attr["dtype"].type = _DT_FLOAT
    weights = graph.node[-1].attr["value"].tensor
    weights.dtype, weights.tensor_content = _DT_FLOAT, WEIGHTS.T.tobytes()
    for size in WEIGHTS.T.shape:
        weights.tensor_shape.dim.add(size=size)
    graph.node.add(name="y", op="MatMul", input=["x", "weights"]).attr["T"].type = _DT_FLOAT
    return bytes(graph.SerializeToString())


def lite_model() -> bytes:
    """A Lite model that computes `y` from `x`. The slots are those of Lite's schema.fbs."""
    write = _Writer()
    tensors = [
        write.table({0: write.ints(*array.shape), 3: write.text(name)}, Uint32=(2, buffer))
        for name, array, buffer in (("x", INPUT, 0), ("weights", WEIGHTS, 1), ("y", OUTPUT, 0))
    ]
    operator = write.table(
        {1: write.ints(0, 1, _NO_BIAS), 2: write.ints(2), 4: write.table({})},
        Uint8=(3, _FULLY_CONNECTED_OPTIONS),
    )
    subgraph = write.table(
        {0: write.tables(tensors), 1: write.ints(0), 2: write.ints(2), 3: write.tables([operator])}
    )
    code = write.table({}, Int8=(0, _FULLY_CONNECTED), Int32=(3, _FULLY_CONNECTED))
    buffers = [write.table({}), write.table({0: write.bytes_of(WEIGHTS)})]
    model = write.table(
        {1: write.tables([code]), 2: write.tables([subgraph]), 4: write.tables(buffers)},
        Uint32=(0, _SCHEMA_VERSION),
    )
    return write.finish(model)


class _Writer:
    """flatbuffers' builder, with one call for each object. Each returns the object's offset."""

    def __init__(self) -> None:
        self._builder: Any = flatbuffers.Builder()

    def table(self, objects: dict[int, int], **scalars: tuple[int, int]) -> int:
        """Take objects' offsets by slot, and each scalar as `Type=(slot, value)`."""
        self._builder.StartObject(5)
        for slot, offset in objects.items():
            self._builder.PrependUOffsetTRelativeSlot(slot, offset, 0)
        for kind, (slot, value) in scalars.items():
            getattr(self._builder, f"Prepend{kind}Slot")(slot, value, 0)
        return int(self._builder.EndObject())

    def tables(self, offsets: Sequence[int]) -> int:
        self._builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            self._builder.PrependUOffsetTRelative(offset)
        return int(self._builder.EndVector())

    def ints(self, *values: int) -> int:
        return int(self._builder.CreateNumpyVector(np.array(values, np.int32)))

    def bytes_of(self, array: np.ndarray[Any, Any]) -> int:
        return int(self._builder.CreateByteVector(array.tobytes()))

    def text(self, value: str) -> int:
        return int(self._builder.CreateString(value))

    def finish(self, root: int) -> bytes:
        self._builder.Finish(root, b"TFL3")
        return bytes(self._builder.Output())
