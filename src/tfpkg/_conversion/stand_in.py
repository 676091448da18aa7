"""Writes a plain SavedModel from a live session, which is all that the converter has to read.

The session has what `load` made of the source: a repaired graph, restored variables and filled
tables. So the converter never meets a frozen graph, a device, an asset or an initialiser.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tfpkg._conversion import converter, finishing, lists, rewrites, twins
from tfpkg._conversion.rewrites import kept_ops
from tfpkg._native import protos
from tfpkg._native.arrays import Array
from tfpkg.errors import ConversionError
from tfpkg.model import Signature, TensorSpec
from tfpkg.tf import Operation, Ops, Session
from tfpkg.tf._analysis.dependencies import FunctionLibrary, needed
from tfpkg.tf._capi import datatypes, registry
from tfpkg.tf._messages import attr_values, node_defs

_TAG = "serve"
_INIT_SIGNATURE = "__saved_model_init_op"
_TABLES = ("HashTableV2", "MutableHashTableV2")
_OLD_VARIABLES = ("Variable", "VariableV2")


class StandIn:
    """The part of a session that some signatures use, in the state that the session has now.

    It is written to a new `folder`. A `portable` one is for any Lite runtime, and not just tfpkg's.
    """

    def __init__(
        self, session: Session, signatures: Mapping[str, Signature], folder: Path, *, portable: bool
    ) -> None:
        self._session, self._ops = session, Ops(session.graph)
        self._folder = folder
        graph_def = self._graph_def()
        self.twins = twins.find(graph_def, signatures)
        """For each signature that is left out, the signature that it repeats."""
        self._signatures = {key: each for key, each in signatures.items() if key not in self.twins}
        sides = (side for each in self._signatures.values() for side in (each.inputs, each.outputs))
        used = needed(graph_def, [spec.name for side in sides for spec in side.values()])
        _refuse_old_state(used)
        self._tables = {node.name: self._content(node) for node in used if node.op in _TABLES}
        handles = [node for node in used if node.op == "VarHandleOp"]
        model = protos.message("tensorflow.SavedModel")(saved_model_schema_version=1)
        meta_graph = model.meta_graphs.add(meta_info_def={"tags": [_TAG]})
        (folder / "variables").mkdir(parents=True)
        variables = self._add_checkpoint(meta_graph.saver_def, handles) if handles else {}
        self._add_signatures(meta_graph.signature_def)
        graph_def = self._add_graph(meta_graph)
        # tfpkg's own kernels change a list in place, whereas each write copies a tensor.
        self._why_lists = lists.as_tensors(graph_def) if portable else None
        self._why_kept = rewrites.apply(graph_def, variables)
        (folder / "saved_model.pb").write_bytes(model.SerializeToString())

    @property
    def table_keys(self) -> list[Array]:
        """The keys of each lookup table."""
        return [keys for keys, _ in self._tables.values()]

    def convert(self, quantize: str | None) -> bytes:
        """The Lite model, yet to be finished. This does not use the session."""
        data = converter.convert(self._folder, _TAG, self._signatures, quantize)
        return kept_ops.restore(data, self._why_kept)

    def finish(self, data: bytes) -> bytes:
        """The file for a model from `convert`, which may have been quantised since."""
        return finishing.finish(data, self.twins)

    def why_flex(self, op: str) -> str:
        """Why an op of the Lite model is a Flex op."""
        if "TensorList" in op and self._why_lists:
            return self._why_lists
        return self._why_kept.get(op, "Lite has no built-in op for these types and shapes")

    def _graph_def(self) -> Any:
        return protos.message("tensorflow.GraphDef").FromString(self._session.graph.to_graph_def())

    def _content(self, table: Any) -> list[Array]:
        """A table's keys and its values."""
        types = (datatypes.name_of(table.attr[key].type) for key in ("key_dtype", "value_dtype"))
        content = self._ops.lookup_table_export_v2(self._session.graph.output(table.name), *types)
        return list(self._session.run(list(content)))

    def _add_checkpoint(self, saver_def: Any, nodes: list[Any]) -> dict[str, Array]:
        """Save some variables, add the op that restores them, and return their values."""
        ops, names, slices = self._ops, [node.name for node in nodes], [""] * len(nodes)
        handles = [*map(self._session.graph.output, names)]
        dtypes = [datatypes.name_of(node.attr["dtype"].type) for node in nodes]
        reads = [*map(ops.read_variable_op, handles, dtypes)]
        values = [*map(np.asarray, self._session.run(reads))]
        _refuse_asset_paths(values)
        path = ops.constant(os.fsencode(self._folder / "variables" / "variables"))
        self._session.run(ops.save_v2(path, names, slices, reads))
        restored = ops.restore_v2(path, names, slices, dtypes=dtypes)
        saver_def.restore_op_name = self._group(map(ops.assign_variable_op, handles, restored))
        saver_def.filename_tensor_name, saver_def.version = path.name, saver_def.V2
        return dict(zip(names, values, strict=True))

    def _add_signatures(self, signature_defs: Any) -> None:
        """One more signature fills each table from constants."""
        ops, graph = self._ops, self._session.graph
        for key, signature in self._signatures.items():
            _describe(signature_defs[key].inputs, signature.inputs)
            _describe(signature_defs[key].outputs, signature.outputs)
            for info in signature_defs[key].outputs.values():
                # The converter replaces the nodes of a TensorFlow 1 loop or branch, names and all.
                if (output := graph.output(info.name)).operation.type in ("Exit", "Merge"):
                    info.name = ops.identity(output).name
        if self._tables:
            signature_defs[_INIT_SIGNATURE].outputs[_INIT_SIGNATURE].name = self._group(
                ops.lookup_table_import_v2(graph.output(name), *content)
                for name, content in self._tables.items()
            )

    def _group(self, operations: Iterable[Operation]) -> str:
        with self._ops.control_dependencies(list(operations)):
            return str(self._ops.no_op().name)

    def _add_graph(self, meta_graph: Any) -> Any:
        """Copy the nodes and functions that the saver and the signatures need, and return them."""
        sides = (side for s in meta_graph.signature_def.values() for side in (s.inputs, s.outputs))
        ends = [info.name for side in sides for info in side.values()]
        whole, graph_def = self._graph_def(), meta_graph.graph_def
        graph_def.versions.CopyFrom(whole.versions)
        graph_def.node.extend(needed(whole, [*ends, meta_graph.saver_def.restore_op_name]))
        library = FunctionLibrary(whole)
        called = sorted(library.reached(graph_def.node))
        graph_def.library.function.extend(library.functions[name] for name in called)
        self._simplify(graph_def)
        return graph_def

    def _simplify(self, graph_def: Any) -> None:
        for node in registry.nodes(graph_def):
            node.ClearField("device")
            node.attr.pop("_class", None)  # Places a node on the device of another.
        for function in graph_def.library.function:
            # Keras 2 marks its LSTMs for a fused op, which carries its state from call to call.
            function.attr.pop("api_implements", None)
        owners: dict[tuple[bytes, bytes], str] = {}
        for node in [*graph_def.node]:
            if node.op in _TABLES:
                node.op = "HashTableV2"  # A table that a call writes to then fails the check.
            elif node.op in _OLD_VARIABLES:
                value = np.asarray(self._session.run(f"{node.name}:0"))
                _refuse_asset_paths([value])
                node_defs.rewrite(node, "Const", [], dtype=node.attr["dtype"].type, value=value)
            elif node.op == "VarHandleOp":
                # The converter fetches a variable from the node that has the variable's name.
                key = node.attr["container"].s, node.attr["shared_name"].s or node.name.encode()
                owner = node
                if node.name in self._signatures:  # No variable may have a signature's name.
                    name = f"{node.name}/tfpkg_variable"
                    owner = graph_def.node.add(name=name, op=node.op, attr=node.attr)
                first = owners.setdefault(key, owner.name).encode()
                node.attr["shared_name"].s = owner.attr["shared_name"].s = first


def _describe(infos: Any, specs: Mapping[str, TensorSpec]) -> None:
    for key, spec in specs.items():
        if spec.dtype is None:
            raise ConversionError(f"{key!r} is a resource or a variant, which no array can hold")
        infos[key].name, infos[key].dtype = spec.name, datatypes.code_of(spec.dtype)
        infos[key].tensor_shape.CopyFrom(attr_values.encode("shape", spec.shape, key).shape)


def _refuse_old_state(nodes: Iterable[Any]) -> None:
    for node in nodes:
        op_def = registry.op_def(node.op)
        if op_def and any(argument.is_ref for argument in op_def.input_arg):
            raise ConversionError(
                f"the op {node.name!r} ({node.op}) works on TensorFlow 1 state in place, which "
                "Lite cannot do; export the model with resource variables"
            )


def _refuse_asset_paths(values: Iterable[Any]) -> None:
    """TensorFlow puts each asset's path in a variable, and that path would stay in the result."""
    for value in map(np.asarray, values):
        text = value.item() if value.size == 1 else None
        if isinstance(text, bytes) and Path(os.fsdecode(text)).parent.name == "assets":
            raise ConversionError(
                f"a call reads the file {os.fsdecode(text)}, and a Lite model has no assets"
            )
