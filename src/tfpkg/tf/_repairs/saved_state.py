"""Make a model's graph read its checkpoint and its assets, and keep what it has read."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Any, NamedTuple

from tfpkg.tf._analysis import dataflow
from tfpkg.tf._capi import datatypes
from tfpkg.tf._loading.programs import Program
from tfpkg.tf._loading.saved_objects import ATTRIBUTE
from tfpkg.tf._messages import node_defs

_SCOPE = "tfpkg_saver"
_PREFIX = f"{_SCOPE}/prefix"
_TYPE_ATTRS = {"Assign": "T", "AssignVariableOp": "dtype", "LookupTableImportV2": "Tin Tout"}
_TABLES = ("HashTable", "MutableHashTable", "MutableHashTableOfTensors", "MutableDenseHashTable")
_NAMED_TABLES = {f"Anonymous{kind}": f"{kind}V2" for kind in _TABLES}


class _Restore(NamedTuple):
    """What to restore into a variable or a table: a type code by key, and which slice to read."""

    op: str
    target: str
    codes: dict[str, int]
    part: str = ""


def repair(program: Program) -> None:
    """Connect a model to the files in its folder, if it has one."""
    if program.checkpoint is not None and not program.meta_graph.saver_def.restore_op_name:
        _add_saver(program)
    if program.objects.nodes:
        _join_keras_variables(program)
        _name_anonymous_tables(program)
    _point_at_assets(program)


def _add_saver(program: Program) -> None:
    """Restore each variable by its name, or by its object's path in a TensorFlow 2 model.

    TensorFlow 1 Hub modules have no saver, nor do models saved with `experimental_skip_saver`.
    """
    graph_def, saver = program.graph_def, program.meta_graph.saver_def
    items = list(_by_path(program) if program.objects.nodes else _by_name(program))
    node_defs.add(graph_def, "Placeholder", _PREFIX, dtype=node_defs.STRING)
    writes = [f"^{_restore(graph_def, item, f'{_SCOPE}/{n}')}" for n, item in enumerate(items)]
    saver.restore_op_name = node_defs.add(graph_def, "NoOp", f"{_SCOPE}/restore", writes).name
    saver.filename_tensor_name = f"{_PREFIX}:0"


def _by_name(program: Program) -> Iterator[_Restore]:
    nodes = program.nodes()
    collected = program.collected_messages("variables", "VariableDef")
    for variable in collected:
        node, part = nodes[node_defs.node_of(variable.variable_name)], variable.save_slice_info_def
        if part.full_name:  # One part of a partitioned variable.
            extents = map("{},{}".format, part.var_offset, part.var_shape)
            whole = " ".join(map(str, part.full_shape))
            yield _variable(node, part.full_name, f"{whole} {':'.join(extents)}")
        else:
            yield _variable(node, node.name)
    if not collected:
        local = program.collected_messages("local_variables", "VariableDef")
        unsaved = {node_defs.node_of(variable.variable_name) for variable in local}
        variables = program.running(node_defs.VARIABLES)
        yield from (_variable(node, node.name) for node in variables if node.name not in unsaved)


def _variable(node: Any, key: str, part: str = "") -> _Restore:
    op = "AssignVariableOp" if node.op == "VarHandleOp" else "Assign"
    return _Restore(op, node.name, {key: datatypes.base(node.attr["dtype"].type)}, part)


def _by_path(program: Program) -> Iterator[_Restore]:
    objects = program.objects
    for number, path in objects.checkpoint_paths().items():
        saved = objects.nodes[number]
        if saved.HasField("variable"):
            op, codes = "AssignVariableOp", {"VARIABLE_VALUE": saved.variable.dtype}
        elif "table" in saved.saveable_objects:
            restorer: Any = objects.function(saved.saveable_objects["table"].restore_function)
            keys, values = (slot.code for slot in restorer.traces[0].slots)
            op, codes = "LookupTableImportV2", {"table-keys": keys, "table-values": values}
        else:
            continue
        handle = objects.tensor(number) or objects.add_handle(program.graph_def, number)
        yield _Restore(op, handle, {path + ATTRIBUTE + key: code for key, code in codes.items()})


def _restore(graph_def: Any, item: _Restore, scope: str) -> str:
    """Add the nodes that restore one item, and return the name of the last."""
    keys, codes = list(item.codes), list(item.codes.values())
    names, slices, read = f"{scope}/keys", f"{scope}/slices", f"{scope}/read"
    node_defs.add(graph_def, "Const", names, dtype=node_defs.STRING, value=keys)
    node_defs.add(graph_def, "Const", slices, dtype=node_defs.STRING, value=[item.part] * len(keys))
    node_defs.add(graph_def, "RestoreV2", read, [_PREFIX, names, slices], dtypes=codes)
    inputs = [item.target, *(f"{read}:{index}" for index in range(len(keys)))]
    types = dict(zip(_TYPE_ATTRS[item.op].split(), codes, strict=True))
    return str(node_defs.add(graph_def, item.op, f"{scope}/write", inputs, **types).name)


def _join_keras_variables(program: Program) -> None:
    """Make one variable of the two copies that `tf.saved_model.save` writes for a Keras 3 model.

    The signatures read one copy, and the saver restores the other. The restored copy is known by
    its initialiser, which reads the first copy.
    """
    if not (assignments := program.running(["AssignVariableOp"])):
        return
    nodes = program.nodes()
    restored = node_defs.upstream(nodes, [program.meta_graph.saver_def.restore_op_name])
    for assignment in assignments:
        copy, value = (nodes.get(edge) for edge in assignment.input[:2])
        if copy and value and value.name == f"{copy.name}/Initializer/ReadVariableOp":
            original = nodes[value.input[0]]
            if copy.name in restored and original.name not in restored:
                copy.attr["shared_name"].CopyFrom(original.attr["shared_name"])


def _name_anonymous_tables(program: Program) -> None:
    """Make anonymous tables ordinary ones, so that their content outlives the run that fills them.

    An anonymous table lives as long as its handle. TensorFlow's Python keeps the handle, but a
    session makes a new handle, and so an empty table, in every run.
    """
    tables = {node.name: node for node in program.running(_NAMED_TABLES)}
    # In a model that was loaded and saved again, a function makes each table.
    calls = program.running(dataflow.CALL_OPS)
    if makers := [call.name for call in calls if node_defs.RESOURCE in call.attr["Tout"].list.type]:
        top = dataflow.view(program.graph_def)
        spots = (spot for name in makers for spot in top.spots[name].walk())
        tables |= {spot.path: spot.node for spot in spots if spot.node.op in _NAMED_TABLES}
    for path, node in tables.items():
        node.op, node.attr["shared_name"].s = _NAMED_TABLES[node.op], f"tfpkg_table/{path}".encode()


def _point_at_assets(program: Program) -> None:
    """Make each asset's tensor a constant, so that signatures see the path as initialisers do."""
    listed = program.meta_graph.asset_file_def
    assets = listed or program.collected_messages("saved_model_assets", "AssetFileDef")
    if assets and program.assets:
        nodes = program.nodes()
        for asset in assets:
            if node := nodes.get(node_defs.node_of(asset.tensor_info.name)):
                path = os.fsencode(program.assets / asset.filename.lstrip("/"))
                node_defs.rewrite(node, "Const", [], dtype=node_defs.STRING, value=path)
