"""The Python objects that a TensorFlow 2 SavedModel describes, and their tensors in its graph."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from tfpkg._tensor_spec import tensor_name
from tfpkg._util.lazy import lazy
from tfpkg.errors import ModelError
from tfpkg.tf._analysis import dataflow
from tfpkg.tf._analysis.dependencies import FunctionLibrary
from tfpkg.tf._capi import datatypes
from tfpkg.tf._loading.saved_functions import Function, Trace
from tfpkg.tf._messages import graph_defs, node_defs

ROOT = 0
CALL = "__call__"
ATTRIBUTE = "/.ATTRIBUTES/"  # In a checkpoint's keys, between an object's path and its tensor.
_FUNCTION_KINDS = ("function", "bare_concrete_function")
_KERAS_CALL = "call_and_return_all_conditional_losses"


class CallNode(NamedTuple):
    """The node that calls a trace, and the tensors to feed and fetch."""

    node: str
    feeds: list[str]
    fetches: list[str]


class ObjectGraph:
    """Objects go by their numbers. A TensorFlow 1 model has none."""

    def __init__(self, meta_graph: Any) -> None:
        self.meta_graph = meta_graph
        self._traces = meta_graph.object_graph_def.concrete_functions
        self.nodes = meta_graph.object_graph_def.nodes
        self._functions: dict[int, Function] = {}

    def children(self, number: int) -> dict[str, int]:
        """An object's attributes, or the items of a list or a dict."""
        return {child.local_name: child.node_id for child in self.nodes[number].children}

    def function(self, number: int) -> Function | None:
        """The object as a function, if it is one."""
        saved = self.nodes[number]
        if number not in self._functions and saved.WhichOneof("kind") in _FUNCTION_KINDS:
            with graph_defs.expecting_damage("the SavedModel"):
                self._functions[number] = Function(saved, self._traces)
        return self._functions.get(number)

    def trace(self, name: str) -> Trace | None:
        """The trace whose graph is the function of this name, if an object holds that trace."""
        return Trace(name, self._traces[name]) if name in self._traces else None

    def function_at(self, path: str) -> Function | None:
        """The function or callable object at a path of attributes, such as `encoder.embed`."""
        number = ROOT if self.nodes else None
        for name in path.split("."):
            number = None if number is None else self.children(number).get(name)
        if number is None:
            return None
        function = self.function(self.children(number).get(CALL, number))
        return function if function and function.traces else None

    def public_functions(self) -> dict[str, Function]:
        """The functions of the root and of the plain objects that it holds, by path."""
        holders = self._paths(self._public).items()
        paths = [".".join((*path, name)) for held, path in holders for name in self._public(held)]
        return {path: function for path in paths if (function := self.function_at(path))}

    def add_call(self, graph_def: Any, trace: Trace, scope: str) -> CallNode:
        """Add nodes under `scope` that call a trace."""
        signature = self.library.functions[trace.name].signature
        if len(trace.slots) + len(trace.captures) != len(signature.input_arg):
            raise ModelError(
                f"{trace.name} takes a kind of value that only TensorFlow's Python has"
            )
        feeds = []
        for index, slot in enumerate(trace.slots):
            name = f"{scope}/input_{index}"
            node_defs.add(graph_def, "Placeholder", name, dtype=slot.code, shape=slot.shape)
            feeds.append(tensor_name(name))
        captured = [self._capture(graph_def, number) for number in trace.captures]
        call = node_defs.add(
            graph_def,
            "StatefulPartitionedCall",
            f"{scope}/StatefulPartitionedCall",
            [*feeds, *captured],
            f=trace.name,
            Tin=[argument.type for argument in signature.input_arg],
            Tout=[result.type for result in signature.output_arg],
        )
        fetches = [f"{call.name}:{index}" for index in range(len(trace.result_slots))]
        return CallNode(call.name, feeds, fetches)

    def tensor(self, number: int) -> str | None:
        """The tensor of a constant or an asset, or the handle of a variable or a table."""
        saved = self.nodes[number]
        if saved.HasField("constant"):
            return tensor_name(saved.constant.operation)
        if saved.HasField("asset"):
            asset = self.meta_graph.asset_file_def[saved.asset.asset_file_def_index]
            return str(asset.tensor_info.name)
        return self.handles.get(number)

    @lazy
    def handles(self) -> dict[int, str]:
        """The graph's tensor for each variable and table that a call captures or the saver fills.

        The file does not record these. The signatures' calls have the last word, so that functions
        share their state with the signatures.
        """
        top = dataflow.view(self.meta_graph.graph_def)
        restore = top.spots.get(node_defs.node_of(self.meta_graph.saver_def.restore_op_name))
        restoring = list(restore.walk()) if restore else []
        pairs = list(self._restored(restoring))
        for spot in [*restoring, *top.spots.values()]:
            name = spot.body and spot.body.function.signature.name
            if name and name in self._traces:
                captures = self._traces[name].bound_inputs
                pairs += zip(reversed(captures), reversed(spot.inputs), strict=False)
        return {number: name for number, wire in pairs if (name := wire.outer_name)}

    def add_handle(self, graph_def: Any, number: int) -> str:
        """Add a node for a variable or a table that no known node stands for."""
        saved, name = self.nodes[number], f"tfpkg_object_{number}"
        if saved.HasField("variable"):
            shape, code = datatypes.shape_of(saved.variable.shape), saved.variable.dtype
            node_defs.add(graph_def, "VarHandleOp", name, dtype=code, shape=shape, shared_name=name)
            self.handles[number] = tensor_name(name)
        elif creator := self.function(self.children(number).get("_create_resource", ROOT)):
            self.handles[number] = self.add_call(graph_def, creator.traces[0], name).fetches[0]
        else:
            raise ModelError("the function captures a tensor that was not saved with the model")
        return self.handles[number]

    def checkpoint_paths(self) -> dict[int, str]:
        """What the checkpoint calls each object."""
        paths = {n: "/".join(map(_escape, path)) for n, path in self._paths(self.children).items()}
        for optimizer, path in list(paths.items()):
            for slot in self.nodes[optimizer].slot_variables:
                variable = paths[slot.original_variable_node_id]
                paths[slot.slot_variable_node_id] = (
                    f"{variable}/.OPTIMIZER_SLOT/{path}/{_escape(slot.slot_name)}"
                )
        return paths

    @lazy
    def library(self) -> FunctionLibrary:
        """The graphs of the traces."""
        return FunctionLibrary(self.meta_graph.graph_def)

    def _paths(self, attributes: Callable[[int], dict[str, int]]) -> dict[int, tuple[str, ...]]:
        """The first of the shortest paths of attributes to each object."""
        paths: dict[int, tuple[str, ...]] = {ROOT: ()} if self.nodes else {}
        for parent in (waiting := list(paths)):
            for name, child in attributes(parent).items():
                if child not in paths:
                    paths[child] = (*paths[parent], name)
                    waiting.append(child)
        return paths

    def _public(self, number: int) -> dict[str, int]:
        """The attributes of the root or a plain object that callers are meant to use."""
        saved = self.nodes[number]
        if number != ROOT and not saved.HasField("user_object"):
            return {}
        # Every layer of a Keras 2 model has functions, which nobody means to call.
        is_keras = saved.user_object.identifier.startswith("_tf_keras")
        return {
            name: child
            for name, child in self.children(number).items()
            if (name, number) == (CALL, ROOT) or not (name.startswith("_") or name == _KERAS_CALL)
            if not (is_keras and self.nodes[child].HasField("user_object"))
        }

    def _capture(self, graph_def: Any, number: int) -> str:
        if tensor := self.tensor(number):
            return tensor
        if self.nodes[number].HasField("variable") or self.nodes[number].saveable_objects:
            path = self.checkpoint_paths().get(number)
            raise ModelError(
                f"the function uses {path!r}, which the model's saver does not restore"
            )
        return self.add_handle(graph_def, number)

    def _restored(self, spots: list[dataflow.Spot]) -> Iterator[tuple[int, dataflow.Wire]]:
        """The objects that the saver's nodes write to, each with the handle that is written."""
        numbers = {path: number for number, path in self.checkpoint_paths().items()}
        for spot in spots:
            if spot.node.op in ("AssignVariableOp", "LookupTableImportV2"):
                handle, value = spot.inputs[:2]
                while value.spot.node.op == "Identity":
                    value = value.spot.inputs[0]
                if value.spot.node.op == "RestoreV2":
                    keys = value.spot.inputs[1].spot.node.attr["value"].tensor.string_val
                    path = keys[value.position].decode().partition(ATTRIBUTE)[0]
                    if path in numbers:
                        yield numbers[path], handle


def _escape(name: str) -> str:
    return name.replace(".", "..").replace("/", ".S")
