"""Copies of a session's variables and tables, to undo what runs have written."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from tfpkg._native.arrays import Array
from tfpkg.tf._analysis.side_effects import TABLES
from tfpkg.tf._graph import Graph
from tfpkg.tf._operation import Operation, Output
from tfpkg.tf._ops.ops import Ops
from tfpkg.tf._session import Session


class _Access(NamedTuple):
    """The tensors that read a variable or a table, and an op that writes placeholders back."""

    reads: list[Output]
    feeds: list[Output]
    write: Operation | Output


class Variables:
    """Reads and writes variables, in any session of a graph, through ops that it adds once."""

    def __init__(self, graph: Graph) -> None:
        self._ops, self._accesses = Ops(graph), dict[str, _Access]()

    def read(self, session: Session, names: Iterable[str]) -> dict[str, list[Array]]:
        """The present values: an array for a variable, and the keys and values of a table."""
        reads = {name: self._access(name).reads for name in sorted(names)}
        fetched = iter(session.run([read for each in reads.values() for read in each]))
        return {name: [next(fetched) for _ in each] for name, each in reads.items()}

    def write(self, session: Session, values: Mapping[str, list[Array]]) -> None:
        """Give variables the values that `read` gave."""
        ops = [self._access(name) for name in values]
        feeds, targets = [feed for op in ops for feed in op.feeds], [op.write for op in ops]
        arrays = [array for value in values.values() for array in value]
        session.make_callable([], feeds, targets=targets)(*arrays)

    def _access(self, name: str) -> _Access:
        if name not in self._accesses:
            with self._ops.name_scope("tfpkg_state"):
                access = _add_access(self._ops, self._ops.graph.operation(name))
            self._accesses.setdefault(name, access)
        return self._accesses[name]


def _add_access(ops: Ops, holder: Operation) -> _Access:
    handle, is_table = holder.output(), holder.type in TABLES
    types = [*map(holder.get_attr, ("key_dtype", "value_dtype") if is_table else ("dtype",))]
    feeds = [ops.placeholder(dtype=dtype) for dtype in types]
    if is_table:
        reads = ops.lookup_table_export_v2(handle, Tkeys=types[0], Tvalues=types[1])
        return _Access([*reads], feeds, ops.lookup_table_import_v2(handle, *feeds))
    if holder.type == "VarHandleOp":
        read = ops.read_variable_op(handle, dtype=types[0])
        return _Access([read], feeds, ops.assign_variable_op(handle, *feeds))
    return _Access([handle], feeds, ops.assign(handle, *feeds, validate_shape=False))
