"""Remove what training left in a graph, and the library would refuse."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from tfpkg._util.walks import reachable
from tfpkg.errors import ModelError
from tfpkg.tf._capi import registry
from tfpkg.tf._loading.programs import Program
from tfpkg.tf._messages import node_defs

_MACHINE = re.compile(r"/(job|replica|task):[^/]*")
# These ops pass their first input on, and each has a twin whose name starts with `Ref`.
_CARRIERS = ("Switch", "Enter", "Exit", "Identity", "Merge", "NextIteration")
_REFERENCE_CARRIERS = tuple(f"Ref{op}" for op in _CARRIERS)
_ARITHMETIC = {"AssignAdd": "Add", "AssignSub": "Sub"}
_STORES = ("Assign", "AssignVariableOp", "AssignAddVariableOp", "AssignSubVariableOp")
_UPDATES = (*_ARITHMETIC, *_STORES)
_READS = ("ReadVariableOp", "ResourceGather", "ResourceGatherNd", "VariableShape")
_TELLTALES = (*_REFERENCE_CARRIERS, *_UPDATES, *_READS)


class _Use(NamedTuple):
    """A node that needs a variable, and the constant that it gets instead."""

    node: Any
    constant: Any
    in_branch: bool

    @property
    def is_update(self) -> bool:
        """Whether the node would change the variable."""
        return self.node.op in _UPDATES


def repair(program: Program) -> None:
    """Make a graph one that the library imports and runs on this machine."""
    if _use_frozen_values(program) | _forget_places(program) | _date_back(program):
        program.serialized = None


def frozen_updates(program: Program) -> list[str]:
    """The nodes that would change a variable which freezing made a constant."""
    return [use.node.name for use in _frozen_uses(program) if use.is_update]


def _forget_places(program: Program) -> bool:
    """Forget a cluster's machines, and the wish to sit beside a node that has been removed.

    Soft placement finds another device for an op, but not another machine.
    """
    changed, names = False, None
    for node in program.graph_def.node:
        if node.device and not program.on_cluster and _MACHINE.search(node.device):
            node.device, changed = _MACHINE.sub("", node.device), True
        if "_class" in node.attr:
            names = names or {f"loc:@{name}".encode() for name in program.nodes()}
            wishes = node.attr["_class"].list.s
            if not names.issuperset(wishes):
                wishes[:], changed = [wish for wish in wishes if wish in names], True
    return changed


def _date_back(program: Program) -> bool:
    """Lower the graph's version to just before the first retirement of an op that it runs.

    Retraining stamps an old graph with a new version. The library still has the kernels of retired
    ops, and refuses them only for that stamp.
    """
    versions = program.graph_def.versions
    known = map(registry.op_def, program.ops.difference(registry.lacking(program.ops)))
    retired = {op.name: op.deprecation.version for op in known if op.HasField("deprecation")}
    late = program.running(op for op in retired if retired[op] <= versions.producer)
    if late:
        versions.producer = min(retired[node.op] for node in late) - 1
    return bool(late)


def _use_frozen_values(program: Program) -> bool:
    """Make the ops that still treat a constant as a variable compute on values, and store nothing.

    TensorFlow's freezing tools replace each variable by a constant, and leave behind the ops that
    updated it, as batch normalisation does, or carried it into a branch.
    """
    found = _frozen_uses(program)
    _refuse_lost_state(program, found)
    for use in found:
        _rewrite(use.node, use.constant.attr["dtype"].type)
    return bool(found)


def _frozen_uses(program: Program) -> list[_Use]:
    suspects = [*program.running(_TELLTALES), *filter(_carries_handle, program.running(_CARRIERS))]
    constants = program.running(["Const"]) if suspects else []
    if not constants:
        return []
    unseen = {node.name: node for node in suspects}
    readers = node_defs.readers(
        suspects, lambda node: node_defs.data_edges(node)[: None if "Merge" in node.op else 1]
    )
    found = []
    waiting = [(node.name, node, False) for node in constants if node.name in readers]
    while waiting:
        name, constant, in_branch = waiting.pop()
        for reader in readers[name]:
            if node := unseen.pop(reader, None):
                found.append(_Use(node, constant, in_branch))
                waiting.append((reader, constant, in_branch or node.op.endswith("Switch")))
    return found


def _refuse_lost_state(program: Program, found: list[_Use]) -> None:
    """An update may be dropped if it is conditional, or if its variable reaches only updates."""
    updated = {each.constant.name for each in found if each.is_update and not each.in_branch}
    if not updated:
        return
    readers = node_defs.readers(program.graph_def.node, node_defs.data_edges)
    ends = {name for name in reachable(updated, readers.__getitem__) if not readers[name]}
    awaited = {edge[1:] for node in program.graph_def.node for edge in node.input if edge[0] == "^"}
    if results := ends - awaited - {each.node.name for each in found}:
        lost = next(n for n in sorted(updated) if results & reachable([n], readers.__getitem__))
        raise ModelError(
            f"{program.name} updates {lost!r} in every run and computes a result from it, but "
            "freezing made it a constant; load the SavedModel or the checkpoint instead, or freeze "
            "the graph with that state as an input and an output"
        )


def _carries_handle(node: Any) -> bool:
    return "T" in node.attr and node.attr["T"].type == node_defs.RESOURCE


def _rewrite(node: Any, code: int) -> None:
    inputs = node_defs.data_edges(node)
    if node.op in _ARITHMETIC:
        node_defs.rewrite(node, _ARITHMETIC[node.op], inputs, T=code)
    elif node.op in (*_STORES, "ReadVariableOp"):
        node_defs.rewrite(node, "Identity", inputs[-1:], T=code)
    elif node.op == "VariableShape":
        node_defs.rewrite(node, "Shape", inputs, T=code, out_type=node_defs.outputs(node, {})[0][1])
    elif node.op in _READS:
        if "batch_dims" not in node.attr or not node.attr["batch_dims"].i:
            op, indices = node.op.removeprefix("Resource"), node.attr["Tindices"].type
            node_defs.rewrite(node, op, inputs, Tparams=code, Tindices=indices)
    else:
        node.op, node.attr["T"].type = node.op.removeprefix("Ref"), code
        for stale in {"_output_shapes", "_handle_dtypes", "_handle_shapes"}.intersection(node.attr):
            del node.attr[stale]  # A handle's shape is not the shape of its variable.
