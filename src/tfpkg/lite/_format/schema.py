"""What a Lite model's flatbuffer says that the C API does not. Only for verified bytes."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from tfpkg.lite._format.flatbuffer import Fields
from tfpkg.lite._format.op_names import BUILTINS, builtin_name

CUSTOM = BUILTINS.index("CUSTOM")  # The builtin code of every custom op.
FLEX = "Flex"  # What a custom op's name starts with if the op is one of TensorFlow's.
ASSERT = "FlexAssert"

# Field numbers in upstream's schema.fbs.
MODEL_OP_CODES, MODEL_SUBGRAPHS, MODEL_BUFFERS, MODEL_METADATA, MODEL_SIGNATURES = 1, 2, 4, 6, 7
MODEL_EXTERNAL_GROUPS, MODEL_EXTERNAL_BUFFERS, GROUP_NAME = 8, 9, 0
METADATA_NAME, BUFFER_DATA, BUFFER_OFFSET = 0, 0, 1
GRAPH_TENSORS, GRAPH_INPUTS, GRAPH_OUTPUTS, GRAPH_OPS, GRAPH_NAME = 0, 1, 2, 3, 4
CODE_SMALL, CODE_NAME, CODE_VERSION, CODE_BUILTIN = 0, 1, 2, 3
OP_CODE, OP_INPUTS, OP_OUTPUTS, OP_OPTIONS, OP_CUSTOM_OPTIONS, OP_LARGE_OPTIONS = 0, 1, 2, 4, 5, 9
TENSOR_SHAPE, TENSOR_TYPE, TENSOR_BUFFER, TENSOR_NAME, TENSOR_IS_VARIABLE = 0, 1, 2, 3, 5
TENSOR_SIGNATURE, TENSOR_HAS_RANK, TENSOR_ELEMENTS = 7, 8, 9
TENSOR_QUANTIZATION, _QUANTIZATION_DETAILS_TYPE, _QUANTIZATION_DETAILS = 4, 4, 5
_BLOCKWISE, _BLOCKWISE_SIZE = 2, 2
SIGNATURE_INPUTS, SIGNATURE_OUTPUTS, SIGNATURE_KEY, SIGNATURE_SUBGRAPH = 0, 1, 2, 4
PORT_NAME, PORT_TENSOR = 0, 1

# For ops with weights (input 1), the axis that runs over output channels.
_CHANNEL_AXIS = {
    **dict.fromkeys(("CONV_2D", "FULLY_CONNECTED", "TRANSPOSE_CONV"), 0),
    **dict.fromkeys(("DEPTHWISE_CONV_2D", "BATCH_MATMUL", "CONV_3D"), -1),
}


class OpCode(NamedTuple):
    """A kind of op that the model uses."""

    builtin: int
    custom_name: str
    version: int

    @property
    def name(self) -> str:
        """What people call the op."""
        return self.custom_name if self.builtin == CUSTOM else builtin_name(self.builtin)


class Entry(NamedTuple):
    """A way into the model: a signature, or with no key the main graph, by tensor index."""

    key: str | None
    subgraph: int
    inputs: dict[str, int]
    outputs: dict[str, int]


class Schema:
    """The structure of one model. An index that points outside it raises IndexError."""

    def __init__(self, data: memoryview) -> None:
        self.data = data
        self.root = root = Fields.root(data)
        # For each subgraph, whether Lite hides it from delegates.
        self.hidden = [
            graph.text(GRAPH_NAME).startswith("VALIDATION:")
            for graph in root.items(MODEL_SUBGRAPHS)
        ]
        self.op_codes = [
            OpCode(
                max(code.byte(CODE_SMALL), code.number(CODE_BUILTIN)),
                code.text(CODE_NAME),
                code.number(CODE_VERSION, 1),
            )
            for code in root.items(MODEL_OP_CODES)
        ]
        self.main = Entry(
            None, 0, self._ports(GRAPH_INPUTS, "input"), self._ports(GRAPH_OUTPUTS, "output")
        )
        signatures = map(self._signature, root.items(MODEL_SIGNATURES))
        self.signatures = {str(entry.key): entry for entry in signatures}

    @property
    def all_entries(self) -> list[Entry]:
        """The main graph, and then the signatures."""
        return [self.main, *self.signatures.values()]

    def graph(self, subgraph: int) -> Fields:
        """A subgraph's table."""
        return self.root.item(MODEL_SUBGRAPHS, subgraph)

    def tensor_name(self, subgraph: int, index: int) -> str:
        """A tensor's name, which may be empty."""
        return self._tensor(subgraph, index).text(TENSOR_NAME)

    def external_files(self) -> list[str]:
        """The names of the files that hold weights which the model itself lacks."""
        if not self.root.length(MODEL_EXTERNAL_BUFFERS):
            return []
        return [group.text(GROUP_NAME) for group in self.root.items(MODEL_EXTERNAL_GROUPS)] or [""]

    def ops(self) -> Iterator[OpCode]:
        """Every node of every subgraph."""
        for graph in self.root.items(MODEL_SUBGRAPHS):
            yield from (self.op_codes[op.number(OP_CODE)] for op in graph.items(GRAPH_OPS))

    def require_outputs_written(self) -> None:
        """Lite's verifier passes a subgraph whose output gets no value, and then reads it."""
        for subgraph, graph in enumerate(self.root.items(MODEL_SUBGRAPHS)):
            unwritten = set(graph.numbers(GRAPH_OUTPUTS)).difference(graph.numbers(GRAPH_INPUTS))
            for index in reversed(range(graph.length(GRAPH_OPS))):
                if not unwritten:
                    break
                unwritten.difference_update(graph.item(GRAPH_OPS, index).numbers(OP_OUTPUTS))
            for index in unwritten:
                tensor = self._tensor(subgraph, index)
                buffer = self.root.item(MODEL_BUFFERS, tensor.number(TENSOR_BUFFER))
                is_stored = buffer.length(BUFFER_DATA) or buffer.long(BUFFER_OFFSET) > 1
                is_empty = 0 in tensor.numbers(TENSOR_SHAPE)
                if not (is_stored or is_empty or tensor.byte(TENSOR_IS_VARIABLE)):
                    raise IndexError(f"no op writes tensor {index}, an output of graph {subgraph}")

    def any_tensor(self, flag: int) -> bool:
        """Whether any tensor has a flag set."""
        graphs = self.root.items(MODEL_SUBGRAPHS)
        return any(tensor.byte(flag) for graph in graphs for tensor in graph.items(GRAPH_TENSORS))

    def rank_is_unknown(self, subgraph: int, index: int) -> bool:
        """Whether a tensor has no axes, yet is no scalar. Old converters marked no rank at all."""
        tensor = self._tensor(subgraph, index)
        if tensor.length(TENSOR_SHAPE) or tensor.byte(TENSOR_HAS_RANK):
            return False
        # Converters began to write this record at about the time they began to mark ranks.
        records = (record.text(METADATA_NAME) for record in self.root.items(MODEL_METADATA))
        return "CONVERSION_METADATA" in records or self.any_tensor(TENSOR_HAS_RANK)

    def declared_shape(self, subgraph: int, index: int) -> tuple[int | None, ...] | None:
        """A tensor's shape in the file, with None for an open axis or for an unknown rank."""
        tensor = self._tensor(subgraph, index)
        sizes = tensor.numbers(TENSOR_SIGNATURE) or tensor.numbers(TENSOR_SHAPE)
        if self.rank_is_unknown(subgraph, index):
            return None
        return tuple(None if size < 0 else size for size in sizes)

    def block_size(self, subgraph: int, index: int) -> int:
        """How many values share a scale, in a tensor that is quantised by blocks."""
        quantization = self._tensor(subgraph, index).child(TENSOR_QUANTIZATION)
        if not quantization or quantization.byte(_QUANTIZATION_DETAILS_TYPE) != _BLOCKWISE:
            return 0
        details = quantization.child(_QUANTIZATION_DETAILS)
        return details.number(_BLOCKWISE_SIZE) if details else 0

    def work(self, enough: int) -> int:
        """Roughly the multiply-adds of one run at the stored shapes, counted until `enough`."""
        total = 0
        for subgraph in range(len(self.hidden)):
            for op in self.graph(subgraph).items(GRAPH_OPS):
                total += self._work(subgraph, op)
                if total >= enough:
                    return total
        return total

    def _work(self, subgraph: int, op: Fields) -> int:
        axis = _CHANNEL_AXIS.get(self.op_codes[op.number(OP_CODE)].name)
        if axis is None:
            return 0
        weights = self._tensor(subgraph, op.numbers(OP_INPUTS)[1]).numbers(TENSOR_SHAPE) or [1]
        output = self._tensor(subgraph, op.numbers(OP_OUTPUTS)[0]).numbers(TENSOR_SHAPE)
        return math.prod(output) * math.prod(weights) // max(weights[axis], 1)

    def _tensor(self, subgraph: int, index: int) -> Fields:
        return self.graph(subgraph).item(GRAPH_TENSORS, index)

    def _ports(self, field: int, stem: str) -> dict[str, int]:
        indices = self.graph(0).numbers(field)
        names = [self.tensor_name(0, index) for index in indices]
        if not all(names) or len(set(names)) < len(names):
            names = [f"{stem}_{position}" for position in range(len(names))]
        return dict(zip(names, indices, strict=True))

    def _signature(self, table: Fields) -> Entry:
        subgraph = table.number(SIGNATURE_SUBGRAPH)
        inputs, outputs = (
            dict(sorted((p.text(PORT_NAME), p.number(PORT_TENSOR)) for p in table.items(field)))
            for field in (SIGNATURE_INPUTS, SIGNATURE_OUTPUTS)
        )
        graph = self.graph(subgraph)
        if not {*inputs.values()} <= {*graph.numbers(GRAPH_INPUTS)}:
            raise IndexError("a signature's input is not an input of its graph")
        for index in (*inputs.values(), *outputs.values()):
            graph.item(GRAPH_TENSORS, index)
        return Entry(table.text(SIGNATURE_KEY), subgraph, inputs, outputs)


def decode_name(name: bytes) -> str:
    """A name from a model, which `encode_name` turns back into the same bytes."""
    return name.decode(errors="surrogateescape")


def encode_name(name: str) -> bytes:
    """The bytes of a name that came from `decode_name`."""
    return name.encode(errors="surrogateescape")
