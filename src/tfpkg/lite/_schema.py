"""What a Lite model's flatbuffer says that the C API does not. Only for verified bytes."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from flatbuffers import encode, number_types, packer
from flatbuffers.table import Table

CUSTOM = 32  # The builtin code of every custom op.

# Field numbers in upstream's schema.fbs.
_MODEL_OP_CODES, _MODEL_SUBGRAPHS, _MODEL_METADATA, _MODEL_SIGNATURES = 1, 2, 6, 7
_METADATA_NAME = 0
_GRAPH_TENSORS, _GRAPH_INPUTS, _GRAPH_OUTPUTS, _GRAPH_OPS, _GRAPH_NAME = 0, 1, 2, 3, 4
_CODE_SMALL, _CODE_NAME, _CODE_VERSION, _CODE_BUILTIN = 0, 1, 2, 3
_OP_CODE, _OP_INPUTS, _OP_OUTPUTS = 0, 1, 2
_TENSOR_SHAPE, _TENSOR_NAME, _TENSOR_IS_VARIABLE, _TENSOR_HAS_RANK = 0, 3, 5, 8
_TENSOR_QUANTIZATION, _QUANTIZATION_DETAILS_TYPE, _QUANTIZATION_DETAILS = 4, 4, 5
_BLOCKWISE, _BLOCKWISE_SIZE = 2, 2
_SIGNATURE_INPUTS, _SIGNATURE_OUTPUTS, _SIGNATURE_KEY, _SIGNATURE_SUBGRAPH = 0, 1, 2, 4
_PORT_NAME, _PORT_TENSOR = 0, 1

# For ops with weights (input 1), the axis that runs over output channels: CONV_2D,
# DEPTHWISE_CONV_2D, FULLY_CONNECTED, TRANSPOSE_CONV, BATCH_MATMUL and CONV_3D.
_CHANNEL_AXIS = {3: 0, 4: -1, 9: 0, 67: 0, 126: -1, 132: -1}


class OpCode(NamedTuple):
    """A kind of op that the model uses."""

    builtin: int
    custom_name: str
    version: int


class Entry(NamedTuple):
    """A way into the model: a signature, or with no key the main graph, by tensor index."""

    key: str | None
    subgraph: int
    inputs: dict[str, int]
    outputs: dict[str, int]


class _Fields:
    """A flatbuffer table, read by field number."""

    def __init__(self, data: memoryview, position: int) -> None:
        self._table = Table(data, position)

    def _offset(self, field: int) -> int:
        return int(self._table.Offset(4 + 2 * field))

    def number(self, field: int, default: int = 0, kind: Any = number_types.Int32Flags) -> int:
        return int(self._table.GetSlot(4 + 2 * field, default, kind))

    def byte(self, field: int) -> int:
        return self.number(field, kind=number_types.Uint8Flags)

    def text(self, field: int) -> str:
        offset = self._offset(field)
        return decode_name(self._table.String(offset + self._table.Pos)) if offset else ""

    def numbers(self, field: int) -> list[int]:
        offset = self._offset(field)
        kind = number_types.Int32Flags
        return self._table.GetVectorAsNumpy(kind, offset).tolist() if offset else []

    def length(self, field: int) -> int:
        offset = self._offset(field)
        return int(self._table.VectorLen(offset)) if offset else 0

    def child(self, field: int) -> _Fields | None:
        offset = self._offset(field)
        return self._follow(offset + self._table.Pos) if offset else None

    def item(self, field: int, index: int) -> _Fields:
        if not 0 <= index < self.length(field):
            raise IndexError(f"it refers to item {index} of {self.length(field)}")
        return self._follow(self._table.Vector(self._offset(field)) + 4 * index)

    def items(self, field: int) -> Iterator[_Fields]:
        if count := self.length(field):
            start = self._table.Vector(self._offset(field))
            yield from map(self._follow, range(start, start + 4 * count, 4))

    def _follow(self, position: int) -> _Fields:
        return _Fields(self._table.Bytes, self._table.Indirect(position))


class Schema:
    """The structure of one model. An index that points outside it raises IndexError."""

    def __init__(self, data: memoryview) -> None:
        self._root = root = _Fields(data, encode.Get(packer.uoffset, data, 0))
        # For each subgraph, whether Lite hides it from delegates.
        self.hidden = [
            graph.text(_GRAPH_NAME).startswith("VALIDATION:")
            for graph in root.items(_MODEL_SUBGRAPHS)
        ]
        self.op_codes = [
            OpCode(
                max(code.byte(_CODE_SMALL), code.number(_CODE_BUILTIN)),
                code.text(_CODE_NAME),
                code.number(_CODE_VERSION, 1),
            )
            for code in root.items(_MODEL_OP_CODES)
        ]
        self.main = Entry(
            None, 0, self._ports(_GRAPH_INPUTS, "input"), self._ports(_GRAPH_OUTPUTS, "output")
        )
        signatures = map(self._signature, root.items(_MODEL_SIGNATURES))
        self.signatures = {str(entry.key): entry for entry in signatures}

    def ops(self) -> Iterator[OpCode]:
        """Every node of every subgraph."""
        for graph in self._root.items(_MODEL_SUBGRAPHS):
            yield from (self.op_codes[op.number(_OP_CODE)] for op in graph.items(_GRAPH_OPS))

    def has_variable_tensors(self) -> bool:
        """Whether an op, such as an LSTM, keeps its state in a tensor."""
        graphs = self._root.items(_MODEL_SUBGRAPHS)
        return any(t.byte(_TENSOR_IS_VARIABLE) for g in graphs for t in g.items(_GRAPH_TENSORS))

    def rank_is_unknown(self, subgraph: int, index: int) -> bool:
        """Whether a tensor has no axes, yet is no scalar. Old converters marked no rank at all."""
        tensor = self._tensor(subgraph, index)
        if tensor.length(_TENSOR_SHAPE) or tensor.byte(_TENSOR_HAS_RANK):
            return False
        # Converters began to write this record at about the time they began to mark ranks.
        records = (record.text(_METADATA_NAME) for record in self._root.items(_MODEL_METADATA))
        tensors = self._graph(subgraph).items(_GRAPH_TENSORS)
        return "CONVERSION_METADATA" in records or any(t.byte(_TENSOR_HAS_RANK) for t in tensors)

    def block_size(self, subgraph: int, index: int) -> int:
        """How many values share a scale, in a tensor that is quantised by blocks."""
        quantization = self._tensor(subgraph, index).child(_TENSOR_QUANTIZATION)
        if not quantization or quantization.byte(_QUANTIZATION_DETAILS_TYPE) != _BLOCKWISE:
            return 0
        details = quantization.child(_QUANTIZATION_DETAILS)
        return details.number(_BLOCKWISE_SIZE) if details else 0

    def work(self, enough: int) -> int:
        """Roughly the multiply-adds of one run at the stored shapes, counted until `enough`."""
        total = 0
        for subgraph in range(len(self.hidden)):
            for op in self._graph(subgraph).items(_GRAPH_OPS):
                total += self._work(subgraph, op)
                if total >= enough:
                    return total
        return total

    def _work(self, subgraph: int, op: _Fields) -> int:
        axis = _CHANNEL_AXIS.get(self.op_codes[op.number(_OP_CODE)].builtin)
        if axis is None:
            return 0
        weights = self._tensor(subgraph, op.numbers(_OP_INPUTS)[1]).numbers(_TENSOR_SHAPE) or [1]
        output = self._tensor(subgraph, op.numbers(_OP_OUTPUTS)[0]).numbers(_TENSOR_SHAPE)
        return math.prod(output) * math.prod(weights) // max(weights[axis], 1)

    def _graph(self, subgraph: int) -> _Fields:
        return self._root.item(_MODEL_SUBGRAPHS, subgraph)

    def _tensor(self, subgraph: int, index: int) -> _Fields:
        return self._graph(subgraph).item(_GRAPH_TENSORS, index)

    def _ports(self, field: int, stem: str) -> dict[str, int]:
        indices = self._graph(0).numbers(field)
        names = [self._tensor(0, index).text(_TENSOR_NAME) for index in indices]
        if not all(names) or len(set(names)) < len(names):
            names = [f"{stem}_{position}" for position in range(len(names))]
        return dict(zip(names, indices, strict=True))

    def _signature(self, table: _Fields) -> Entry:
        subgraph = table.number(_SIGNATURE_SUBGRAPH)
        inputs, outputs = (
            dict(sorted((p.text(_PORT_NAME), p.number(_PORT_TENSOR)) for p in table.items(field)))
            for field in (_SIGNATURE_INPUTS, _SIGNATURE_OUTPUTS)
        )
        graph = self._graph(subgraph)
        if not {*inputs.values()} <= {*graph.numbers(_GRAPH_INPUTS)}:
            raise IndexError("a signature's input is not an input of its graph")
        for index in (*inputs.values(), *outputs.values()):
            graph.item(_GRAPH_TENSORS, index)
        return Entry(table.text(_SIGNATURE_KEY), subgraph, inputs, outputs)


def decode_name(name: bytes) -> str:
    """A name from a model, which `encode_name` turns back into the same bytes."""
    return name.decode(errors="surrogateescape")


def encode_name(name: str) -> bytes:
    """The bytes of a name that came from `decode_name`."""
    return name.encode(errors="surrogateescape")
