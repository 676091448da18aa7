"""A model's ops and the tensors between them, read in full for repairs and for explanations."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

from tfpkg._native.arrays import Array
from tfpkg._util.walks import reachable
from tfpkg.lite._format import schema as fbs
from tfpkg.lite._format.flatbuffer import Fields
from tfpkg.lite._format.schema import Entry, Schema

# The file's numbers for types, which are not the C API's.
FLOAT32, INT32, INT64, BOOL, INT8, RESOURCE, VARIANT = 0, 2, 4, 6, 9, 13, 14

# How many of an op's first options are subgraphs. A WHILE has its condition, then its body.
_CALLEES = {"WHILE": 2, "IF": 2, "CALL_ONCE": 1}


class Op(NamedTuple):
    """One node. An absent optional tensor is -1."""

    name: str
    inputs: list[int]
    outputs: list[int]
    fields: Any = None  # Its table in the file, which a new op lacks.
    is_custom: bool = False

    def option(self, field: int, kind: str = "<i", default: int = 0) -> int:
        """One of a built-in op's options. `kind` is its type, as `struct` names it."""
        options: Fields | None = self.fields.child(fbs.OP_OPTIONS)
        return options.number(field, default, kind) if options else default

    @property
    def callees(self) -> list[int]:
        """The subgraphs that the op runs."""
        return [self.option(field) for field in range(_CALLEES.get(self.name, 0))]


class Subgraph:
    """One subgraph, which a `Draft` may change. An index out of the model raises IndexError."""

    def __init__(self, schema: Schema, index: int) -> None:
        self._root = schema.root
        fields = schema.graph(index)
        self.fields: Fields | None = fields
        self.tensors: list[Any] = list(fields.items(fbs.GRAPH_TENSORS))
        self.inputs = fields.numbers(fbs.GRAPH_INPUTS)
        self.outputs = fields.numbers(fbs.GRAPH_OUTPUTS)
        self.ops: list[Op] = []
        for op in fields.items(fbs.GRAPH_OPS):
            code = schema.op_codes[op.number(fbs.OP_CODE)]
            ports = op.numbers(fbs.OP_INPUTS), op.numbers(fbs.OP_OUTPUTS)
            self.ops.append(Op(code.name, *ports, op, code.builtin == fbs.CUSTOM))

    def add(self, tensor: Any) -> int:
        """Append a tensor's table, and return its index."""
        self.tensors.append(tensor)
        return len(self.tensors) - 1

    def of_type(self, kind: int) -> set[int]:
        """The tensors of one type."""
        tensors = enumerate(self.tensors)
        return {index for index, tensor in tensors if tensor.byte(fbs.TENSOR_TYPE) == kind}

    def data(self, index: int) -> Array:
        """A view of a tensor's bytes, which is empty unless it is a constant."""
        buffer = self._root.item(fbs.MODEL_BUFFERS, self.tensors[index].number(fbs.TENSOR_BUFFER))
        return buffer.array(fbs.BUFFER_DATA, "u1")

    def integers(self, index: int) -> list[int] | None:
        """The values of a constant of integers, flat. None for any other tensor."""
        dtype = {INT32: "<i4", INT64: "<i8"}.get(self.tensors[index].byte(fbs.TENSOR_TYPE))
        return self.data(index).view(dtype).tolist() if dtype and self.data(index).size else None

    def upstream(self, tensors: Iterable[int]) -> set[int]:
        """Some tensors, and all that they are computed from."""
        found = set(tensors) - {-1}
        for op in reversed(self.ops):
            if not found.isdisjoint(op.outputs):
                found |= set(op.inputs) - {-1}
        return found


def subgraphs(schema: Schema) -> list[Subgraph]:
    """Every subgraph of a model."""
    return [Subgraph(schema, index) for index in range(len(schema.hidden))]


def run_by_calls(schema: Schema, graphs: list[Subgraph]) -> set[int]:
    """The subgraphs that every call may run, which leaves out those that only initialise."""
    return reachable(
        (entry.subgraph for entry in schema.all_entries),
        lambda n: (
            callee for op in graphs[n].ops if op.name != "CALL_ONCE" for callee in op.callees
        ),
    )


class InnerTensor(NamedTuple):
    """A tensor's index in its subgraph, and the op that computes it."""

    tensor: int
    op: str


def inner_tensors(schema: Schema, entry: Entry) -> dict[str, InnerTensor]:
    """What an entry's ops compute, in order. A tensor with no name of its own is `tensor_INDEX`."""
    graph = Subgraph(schema, entry.subgraph)
    opaque = {-1} | graph.of_type(RESOURCE) | graph.of_type(VARIANT)
    computed = [
        (schema.tensor_name(entry.subgraph, index), InnerTensor(index, op.name))
        for op in graph.ops
        for index in op.outputs
        if index not in opaque
    ]
    uses = Counter(name for name, _ in computed)
    taken = {**entry.inputs, **entry.outputs}
    return {
        name
        if name and uses[name] == 1 and taken.get(name, inner.tensor) == inner.tensor
        else f"tensor_{inner.tensor}": inner
        for name, inner in computed
    }
