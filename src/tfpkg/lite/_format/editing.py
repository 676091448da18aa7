"""Write a copy of a model in which some tables are replaced.

A flatbuffer's references only point forward. So the new tables go in front of the old bytes, and
refer into them for all that stays the same, the weights included.
"""

from __future__ import annotations

import struct
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from flatbuffers import Builder

from tfpkg._native import arrays
from tfpkg._util.lazy import lazy
from tfpkg.errors import UnimplementedError
from tfpkg.lite._format import schema as fbs
from tfpkg.lite._format.flatbuffer import Fields
from tfpkg.lite._format.op_names import BUILTINS
from tfpkg.lite._format.schema import CUSTOM, Entry, Schema, encode_name
from tfpkg.lite._format.subgraphs import Op, Subgraph, subgraphs

# The type of each field of a table: a reference (*), or an unsigned scalar as `struct` names it.
MODEL, GRAPH, TENSOR, OP = "I*********", "*****I", "*BI**B**B*I", "I**B**B**QQB*I"
CODE, SIGNATURE, PORT, BUFFER = "B*II", "****I", "*I", "*QQ"

_MOST_SMALL = 127  # An op's code stands in two fields, of which the older has one byte.
_SCALARS = {"B": Builder.PrependUint8, "I": Builder.PrependUint32, "Q": Builder.PrependUint64}


class Table(NamedTuple):
    """A table to write: the fields in `changes`, and the others as `original` has them.

    A value is an integer, a string, an array, None, or a list of integers or of tables. An `Op`, a
    `Subgraph` and an `Entry` stand for their tables.
    """

    layout: str
    changes: Mapping[int, Any]
    original: Fields | None = None


class _Old(NamedTuple):
    position: int


class Draft:
    """A model whose lists may be changed, and then written. A new op needs only its name."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self.codes: list[Any] = list(schema.root.items(fbs.MODEL_OP_CODES))
        self.buffers: list[Any] = list(schema.root.items(fbs.MODEL_BUFFERS))
        self.signatures: list[Any] = list(schema.root.items(fbs.MODEL_SIGNATURES))
        self.metadata: list[Any] = list(schema.root.items(fbs.MODEL_METADATA))
        self._new_codes: dict[str, int] = {}

    @lazy
    def graphs(self) -> list[Subgraph]:
        """The subgraphs, which are read only if they are asked for."""
        return subgraphs(self._schema)

    def add_code(self, name: str, version: int = 1) -> int:
        """The index of the code for the new ops of this name."""
        if name not in self._new_codes:
            builtin, custom = (BUILTINS.index(name), None) if name in BUILTINS else (CUSTOM, name)
            self._new_codes[name] = len(self.codes)
            self.codes.append(_table(CODE, min(builtin, _MOST_SMALL), custom, version, builtin))
        return self._new_codes[name]

    def add_buffer(self, content: bytes) -> int:
        """The index of a new buffer."""
        self.buffers.append(_table(BUFFER, np.frombuffer(content, np.uint8)))
        return len(self.buffers) - 1

    def write(self) -> memoryview:
        """The bytes of the changed model."""
        graphs = vars(self).get("graphs", [])
        for op in (op for graph in graphs for op in graph.ops if not op.fields):
            self.add_code(op.name)
        changes = {
            fbs.MODEL_OP_CODES: self.codes,
            fbs.MODEL_BUFFERS: self.buffers,
            fbs.MODEL_SIGNATURES: self.signatures or None,
            fbs.MODEL_METADATA: self.metadata or None,
            fbs.MODEL_SUBGRAPHS: graphs or list(self._schema.root.items(fbs.MODEL_SUBGRAPHS)),
        }
        builder, old = Builder(), self._schema.data
        builder.Prep(arrays.ALIGNMENT, 0)  # The front is padded to this, so weights stay aligned.
        builder.Finish(self._write(builder, Table(MODEL, changes, self._schema.root)), b"TFL3")
        front = builder.Output()
        data = arrays.empty(len(front) + len(old), np.uint8).data
        data[: len(front)], data[len(front) :] = front, old
        _move_file_offsets(data, len(front))
        return data

    def _write(self, builder: Builder, value: Any) -> int:
        """Returns the builder's offset, which counts back from the end of the front."""
        match value := self._as_table(value):
            case _Old() | Fields():
                return -value.position
            case str():
                return int(builder.CreateString(encode_name(value)))
            case Table():
                return self._write_table(builder, value)
            case np.ndarray():
                return int(builder.CreateNumpyVector(value))
            case [int(), *_]:
                return self._write(builder, np.array(value, "<i4"))
        offsets = [self._write(builder, item) for item in value]
        builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            builder.PrependUOffsetTRelative(offset)
        return int(builder.EndVector())

    def _as_table(self, value: Any) -> Any:
        match value:
            case Subgraph():
                lists = value.tensors, value.inputs, value.outputs, value.ops
                return _table(GRAPH, *lists)._replace(original=value.fields)
            case Op(name, inputs, outputs, None):
                return _table(OP, self.add_code(name), inputs, outputs)
            case Op(_, inputs, outputs, old):
                ports = {fbs.OP_INPUTS: inputs, fbs.OP_OUTPUTS: outputs}
                changes = {field: new for field, new in ports.items() if new != old.numbers(field)}
                return Table(OP, changes, old) if changes else old
            case Entry(key, subgraph, inputs, outputs):
                sides = ([_table(PORT, *port) for port in s.items()] for s in (inputs, outputs))
                return _table(SIGNATURE, *sides, key, None, subgraph)
        return value

    def _write_table(self, builder: Builder, table: Table) -> int:
        layout = table.layout
        kept = _read(table.original, layout) if table.original else {}
        values = {
            field: self._write(builder, value) if layout[field] == "*" else value
            for field, value in {**kept, **table.changes}.items()
            if value is not None
        }
        builder.StartObject(len(layout))
        for field, value in values.items():
            _SCALARS.get(layout[field], Builder.PrependUOffsetTRelative)(builder, value)
            builder.Slot(field)
        return int(builder.EndObject())


def _table(layout: str, *first_fields: Any) -> Table:
    return Table(layout, dict(enumerate(first_fields)))


def _read(table: Fields, layout: str) -> dict[int, Any]:
    values = {}
    for field in filter(table.locate, range(table.field_count)):
        if field >= len(layout):
            raise UnimplementedError(
                "the model has fields of a newer format than tfpkg can edit; upgrade tfpkg"
            )
        value = table.number(field, kind="<" + layout[field].replace("*", "I"))
        values[field] = _Old(table.locate(field) + value) if layout[field] == "*" else value
    return values


def _move_file_offsets(data: memoryview, distance: int) -> None:
    """Large models keep weights and options after the flatbuffer, at offsets from its start."""
    root = Fields.root(data)
    fields = [(buffer, fbs.BUFFER_OFFSET) for buffer in root.items(fbs.MODEL_BUFFERS)]
    for graph in root.items(fbs.MODEL_SUBGRAPHS):
        fields += [(op, fbs.OP_LARGE_OPTIONS) for op in graph.items(fbs.GRAPH_OPS)]
    offsets = {table.locate(field): table.long(field) for table, field in fields}
    for position, offset in offsets.items():
        if 1 < offset <= len(data):  # 0 and 1 stand for none, and Lite refuses what is too large.
            struct.pack_into("<Q", data, position, offset + distance)
