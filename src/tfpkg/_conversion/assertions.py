"""Replaces each `FlexAssert` of a Lite model by built-in ops that fail on any runtime.

The negated condition becomes an index into a table of one item, and the result is named by the
assertion's text. That cannot be done ahead of the converter, which drops unused ops but `Assert`.
"""

from __future__ import annotations

from tfpkg.lite._format import schema as s
from tfpkg.lite._format.editing import TENSOR, Draft, Table
from tfpkg.lite._format.subgraphs import BOOL, INT32, Op, Subgraph
from tfpkg.lite._running.failures import ASSERTION_FAILED


def as_built_ins(schema: s.Schema) -> s.Schema:
    """The model without `FlexAssert`."""
    names = [code.name for code in schema.op_codes]
    if s.ASSERT not in names:
        return schema
    draft, number = Draft(schema), names.index(s.ASSERT)
    draft.codes[number] = draft.codes[draft.add_code("GATHER")]  # No op has this number any more.
    zero = draft.add_buffer(bytes(4))
    for graph in draft.graphs:
        graph.ops = [new for op in graph.ops for new in _replacement(graph, op, zero)]
    data = draft.write()
    # The old tables stay in the file, where a search for Flex ops would find this name.
    old = s.Schema(data[-len(schema.data) :]).root.item(s.MODEL_OP_CODES, number)
    old.array(s.CODE_NAME, "u1")[:] = 0
    return s.Schema(data)


def _replacement(graph: Subgraph, op: Op, zero: int) -> list[Op]:
    if op.name != s.ASSERT:
        return [op]

    def tensor(kind: int, name: str, shape: list[int], buffer: int = 0) -> int:
        fields = {s.TENSOR_TYPE: kind, s.TENSOR_NAME: name, s.TENSOR_SHAPE: shape}
        return graph.add(Table(TENSOR, {**fields, s.TENSOR_BUFFER: buffer, s.TENSOR_HAS_RANK: 1}))

    # The rewrites leave one constant string, whose bytes follow a count and two offsets.
    condition, message = op.inputs[:2]
    name, text = (
        f"assertion_{len(graph.tensors)}",
        s.decode_name(graph.data(message)[12:].tobytes()),
    )
    failed, index = tensor(BOOL, f"{name}/failed", []), tensor(INT32, f"{name}/index", [])
    table = tensor(INT32, f"{name}/table", [1], zero)
    return [
        Op("LOGICAL_NOT", [condition], [failed]),
        Op("CAST", [failed], [index]),
        Op("GATHER", [table, index], [tensor(INT32, f"{ASSERTION_FAILED} {text}", [])]),
    ]
