"""The files that a graph reads by itself, such as a vocabulary."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import numpy as np

from tfpkg.errors import StatusError
from tfpkg.tf._analysis import dataflow
from tfpkg.tf._capi import registry
from tfpkg.tf._messages import node_defs

# For each op that reads files, the inputs that hold their paths.
_PATH_INPUTS = {
    **dict.fromkeys(("InitializeTableFromTextFile", "InitializeTableFromTextFileV2"), (1,)),
    **dict.fromkeys(("ReadFile", "Restore", "RestoreSlice", "RestoreV2"), (0,)),
    **dict.fromkeys(("TextLineDataset", "TFRecordDataset", "TFRecordDatasetV2"), (0,)),
    **dict.fromkeys(("CSVDataset", "CSVDatasetV2", "ExperimentalCSVDataset"), (0,)),
    **dict.fromkeys(("FixedLengthRecordDataset", "FixedLengthRecordDatasetV2"), (0,)),
    "GenerateVocabRemapping": (0, 1),
    "LoadAndRemapMatrix": (0,),
    # These find their files by a pattern, an attribute, a folder or a queue.
    **dict.fromkeys(("MatchingFiles", "MatchingFilesDataset", "ImmutableConst", "RecordInput"), ()),
    **dict.fromkeys(("LoadDataset", "SqlDataset", "ReaderReadV2", "ReaderReadUpToV2"), ()),
}
_TAKE_CHECKPOINTS = ("RestoreV2", "LoadAndRemapMatrix")


class ReadFiles(NamedTuple):
    """Paths as the graph gives them, and the ops whose paths cannot be known beforehand."""

    paths: list[str]
    untraced: list[str]


def may_read_any(ops: Collection[str]) -> bool:
    """Whether a graph with these ops is worth a look."""
    return not _PATH_INPUTS.keys().isdisjoint(ops)


def find(graph_def: Any, fetch: Callable[[str], Any]) -> ReadFiles:
    """What a graph reads, but for paths that are fed. `fetch` gives a tensor of its session."""
    route = dataflow.Route(graph_def, [node.name for node in graph_def.node], {})
    found = ReadFiles([], [])
    for spot in route.spots:
        if spot.body or not may_read_any(route.library.ops([spot.node])):
            continue
        wires = [spot.inputs[index] for index in _PATH_INPUTS.get(spot.node.op, ())]
        if not wires and _ops_behind(spot.inputs).isdisjoint(node_defs.PLACEHOLDERS):
            found.untraced.append(spot.short_path)
        for wire in wires:
            if (values := _values(wire, fetch)) is None:
                found.untraced.append(spot.short_path)
            ends = ("", ".index") if spot.node.op in _TAKE_CHECKPOINTS else ("",)
            found.paths.extend(os.fsdecode(path) + end for path in values or () for end in ends)
    return found


def _ops_behind(wires: list[dataflow.Wire]) -> set[str]:
    return {spot.node.op for spot in dataflow.upstream(wires, control=False)}


def _values(wire: dataflow.Wire, fetch: Callable[[str], Any]) -> list[bytes] | None:
    ops = _ops_behind([wire]) - {"ReadVariableOp", *node_defs.VARIABLES}
    if not ops.isdisjoint(node_defs.PLACEHOLDERS):
        return []
    if wire.spot.node.op == "Const" and (texts := wire.spot.node.attr["value"].tensor.string_val):
        return list(texts)
    # To fetch what a queue or an iterator gives would take it from the model.
    if wire.outer_name is None or any(getattr(registry.op_def(op), "is_stateful", 1) for op in ops):
        return None
    try:
        return list(np.ravel(fetch(wire.outer_name)))
    except StatusError:
        return None
