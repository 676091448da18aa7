"""Adds to the converter's file what the converter leaves out, or leaves to a Flex op."""

from __future__ import annotations

from collections.abc import Mapping

from flatbuffers import Builder

from tfpkg.lite._format import schema as s
from tfpkg.lite._format.editing import SIGNATURE, TENSOR, Draft, Table
from tfpkg.lite._format.subgraphs import BOOL, INT32, Op, Subgraph
from tfpkg.lite._running.failures import ASSERTION_FAILED

_METADATA = "*I"  # A record's name and its buffer's index.


def finish(data: bytes, twins: Mapping[str, str]) -> bytes:
    """The model with a signature for each twin, built-in assertions and a conversion's record.

    Google's Python converter adds that record. Without the record, a tensor of unknown rank cannot
    be told from a scalar of an old converter's.
    """
    schema = s.Schema(memoryview(data))
    draft = Draft(schema)
    by_key = dict(zip(schema.signatures, draft.signatures, strict=True))
    for twin, first in twins.items():
        draft.signatures.append(Table(SIGNATURE, {s.SIGNATURE_KEY: twin}, by_key[first]))
    empty = Builder()
    empty.StartObject(0)
    empty.Finish(empty.EndObject())
    record = {0: "CONVERSION_METADATA", 1: draft.add_buffer(empty.Output())}
    draft.metadata.append(Table(_METADATA, record))
    names = [code.name for code in schema.op_codes]
    if s.ASSERT not in names:
        return bytes(draft.write())

    number, zero = names.index(s.ASSERT), draft.add_buffer(bytes(4))
    draft.codes[number] = draft.codes[draft.add_code("GATHER")]  # No op has this number any more.
    for graph in draft.graphs:
        graph.ops = [new for op in graph.ops for new in _without_assert(graph, op, zero)]
    written = draft.write()
    # The old tables stay in the file, where a search for Flex ops would find this name.
    old = s.Schema(written[-len(data) :]).root.item(s.MODEL_OP_CODES, number)
    old.array(s.CODE_NAME, "u1")[:] = 0
    return bytes(written)


def _without_assert(graph: Subgraph, op: Op, zero: int) -> list[Op]:
    """A `FlexAssert` as built-in ops that fail on any runtime, and any other op as it is.

    The negated condition becomes an index into a table of one item, and the result is named by the
    assertion's text. No rule can do that, since the converter drops unused ops but `Assert`.
    """
    if op.name != s.ASSERT:
        return [op]

    def tensor(kind: int, name: str, shape: list[int], buffer: int = 0) -> int:
        fields = {s.TENSOR_TYPE: kind, s.TENSOR_NAME: name, s.TENSOR_SHAPE: shape}
        return graph.add(Table(TENSOR, {**fields, s.TENSOR_BUFFER: buffer, s.TENSOR_HAS_RANK: 1}))

    # The rewrites leave one constant string, whose bytes follow a count and two offsets.
    condition, message = op.inputs[:2]
    text = s.decode_name(graph.data(message)[12:].tobytes())
    name = f"assertion_{len(graph.tensors)}"
    failed, index = tensor(BOOL, f"{name}/failed", []), tensor(INT32, f"{name}/index", [])
    table = tensor(INT32, f"{name}/table", [1], zero)
    return [
        Op("LOGICAL_NOT", [condition], [failed]),
        Op("CAST", [failed], [index]),
        Op("GATHER", [table, index], [tensor(INT32, f"{ASSERTION_FAILED} {text}", [])]),
    ]
