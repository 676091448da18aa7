"""A model as a MetaGraphDef, with its weights as constants and one signature.

The message starts with `formats.TRACED`, which has the format's version. The collection `ports`
lists the signature's tensors in the model's order.
"""

from __future__ import annotations

import itertools
import math
from typing import Any

import keras
from keras.src import tree
from keras.src.backend import common

from tfpkg._keras.backend import core, shaping
from tfpkg._native import protos
from tfpkg._opening import formats
from tfpkg._tensors import graphs
from tfpkg._tensors.dtypes import as_dtype
from tfpkg._tensors.execution import add
from tfpkg.errors import ModelError
from tfpkg.tf._analysis.dependencies import FunctionLibrary, keep_only, needed
from tfpkg.tf._messages import attr_values

_MOST_BYTES = 2_000_000_000  # A protocol buffer holds 2 GiB.


class _Assignments(common.StatelessScope):
    """Notes the variables that a call assigns to, such as a stateful layer's, and changes none."""

    def __init__(self, values: list[tuple[Any, Any]]) -> None:
        super().__init__(values)
        self.variables: dict[int, Any] = {}

    def add_update(self, update: tuple[Any, Any]) -> None:
        super().add_update(update)
        self.variables[id(update[0])] = update[0]


def serialized(model: Any, state: tuple[Any, ...] = ()) -> bytes:
    """The message for a model. `state` has the variables that a call is known to assign to."""
    functional = getattr(model, "_functional", model)  # That of a Sequential.
    if not hasattr(functional, "_inputs_struct"):
        raise ModelError(
            f"the model {model.name!r} does not declare its inputs; give it some with "
            "x = keras.Input(shape, dtype=...) and keras.Model(x, model(x))"
        )
    require_room(model)
    keras.layers.TimeDistributed.call = time_distributed
    with graphs.tracing() as graph:
        specs = functional._inputs_struct
        inputs = {
            name: core.placeholder_for(_declared(model, spec), graph, core.node_name(name))
            for name, spec in _named(specs).items()
        }
        handles = [add(graph, "var_handle_op", v.dtype, v.shape) for v in state]
        pairs = list(zip(state, handles, strict=True))
        values = [(v, add(graph, "read_variable_op", handle, v.dtype)) for v, handle in pairs]
        with _Assignments(values) as scope:
            results = model(tree.pack_sequence_as(specs, list(inputs.values())), training=False)
    if len(scope.variables) > len(state):
        return serialized(model, tuple(scope.variables.values()))

    def assign(value_of: Any) -> list[str]:
        return [add(graph, "assign_variable_op", h, value_of(v)).name for v, h in pairs]

    starts = assign(lambda variable: variable.value)
    with graph._ops.control_dependencies([value._native for _, value in values]):
        updates = assign(scope.get_current_value)
    outputs = {}
    named = _named(functional._outputs_struct).items()
    for (name, spec), result in zip(named, tree.flatten(results), strict=True):
        output = graph._output(core.convert_to_tensor(result))
        with graph._ops.control_dependencies(updates):
            outputs[name] = add(graph, "identity", output, name=core.node_name(name))
        if result.shape.is_compatible_with(shape := _declared(model, spec).shape):
            outputs[name].set_shape(shape)
    return _message(graph, inputs, outputs, starts)


def time_distributed(self: Any, inputs: Any, training: Any = None, mask: Any = None) -> Any:
    """`TimeDistributed.call`, with the steps as more rows.

    Keras's own repeats the layer for each step, and takes the rows' number for that of open steps.
    """

    def folded(x: Any) -> Any:
        return shaping.reshape(x, (-1, *core.shape(x)[2:]))

    def unfolded(y: Any) -> Any:
        return shaping.reshape(y, (*core.shape(inputs)[:2], *core.shape(y)[1:]))

    rows = folded(inputs)
    common.set_keras_mask(rows, folded(mask) if mask is not None and mask.ndim > 2 else None)
    outputs = unfolded(inner := self.layer(rows, training=training))
    if self.supports_masking and (inner_mask := common.get_keras_mask(inner)) is not None:
        common.set_keras_mask(outputs, unfolded(inner_mask))
    return outputs


def require_room(model: Any) -> None:
    """Raise if the weights are too many for a graph. They need not have values yet."""
    size: int = sum(math.prod(w.shape) * as_dtype(w.dtype).size for w in model.weights)
    if size > _MOST_BYTES:
        raise ModelError(
            f"the weights take {size:,} bytes, and a graph holds {_MOST_BYTES:,}; export a "
            "SavedModel with model.export(folder)"
        )


def _declared(model: Any, spec: Any) -> Any:
    """A Sequential with no `Input` records the size of its first batch, and yet takes any."""
    if not isinstance(model, keras.Sequential) or model.input_shape[0] in (None, 1):
        return spec
    is_stateful = any(getattr(layer, "stateful", False) for layer in model._flatten_layers())
    return spec if is_stateful else common.KerasTensor((None, *spec.shape[1:]), spec.dtype)


def _named(structure: Any) -> dict[str, Any]:
    """A model's inputs or outputs by their keys, or else by their layers' names."""
    names, found = [], dict[str, Any]()
    for path, spec in tree.flatten_with_path(structure):
        layer = spec._keras_history.operation
        keys = ".".join(key for key in path if isinstance(key, str))
        names.append(keys or getattr(layer, "saved_name", layer.name))
    for name, spec in zip(names, tree.flatten(structure), strict=True):
        numbered = (f"{name}_{count}" for count in itertools.count(1))
        free = (each for each in numbered if each not in names and each not in found)
        found[next(free) if name in found else name] = spec
    return found


def _message(graph: graphs.Graph, inputs: Any, outputs: Any, starts: list[str]) -> bytes:
    message = protos.message("tensorflow.MetaGraphDef")()
    message.meta_info_def.meta_graph_version = formats.TRACED
    signature, ports = message.signature_def["serving_default"], []
    for infos, tensors in (signature.inputs, inputs), (signature.outputs, outputs):
        for name, tensor in tensors.items():
            infos[name].name, infos[name].dtype = tensor.name, tensor.dtype.as_datatype_enum
            shape = attr_values.encode("shape", tensor.shape._sizes, name).shape
            infos[name].tensor_shape.CopyFrom(shape)
            ports.append(tensor.name)
    message.collection_def["ports"].node_list.value.extend(ports)
    message.collection_def["saved_model_main_op"].node_list.value.extend(starts)
    message.graph_def.ParseFromString(graph._native.to_graph_def())
    graph_def = message.graph_def
    keep_only(graph_def, needed(graph_def, ports + starts), FunctionLibrary(graph_def))
    return bytes(message.SerializeToString(deterministic=True))
