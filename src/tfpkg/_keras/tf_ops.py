"""The layers that Keras 2 made of TensorFlow's functions and operators, as in `x / 127.5`."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable
from typing import Any

import keras
from google.protobuf import json_format

from tfpkg._keras.backend import core, shaping
from tfpkg._native import protos
from tfpkg._tensors import algebra, arrays, direct, graphs, images, maths, networks, signal, slicing
from tfpkg._tensors.dtypes import as_dtype
from tfpkg._tensors.execution import run
from tfpkg._tensors.tensors import convert
from tfpkg.errors import ModelError
from tfpkg.tf._capi import registry
from tfpkg.tf._messages import attr_values
from tfpkg.tf._ops.op_signature import snake_case

_Function = Callable[..., Any]

# Those of `compat.v1` that are named here take the same keywords as TensorFlow 2's.
_HOMES = {
    r"(math\.|nn\.|linalg\.|dtypes\.|__operators__\.)?": (
        algebra,
        arrays,
        maths,
        slicing,
        networks,
    ),
    r"compat\.v1\.(?=(shape|size|transpose|squeeze|gather|gather_nd|pad|boolean_mask)$)": (
        arrays,
        slicing,
    ),
    r"image\.": (images,),
    r"signal\.": (signal,),
}
_SAME_AS_THEIR_OPS = r"""nn\.(relu6|elu|selu|softsign|leaky_relu|bias_add)
    |nn\.(depth_to_space|space_to_depth)
    |math\.(erf|expm1|reciprocal|tan|sinh|cosh|acos|asin|atan|squared_difference|add_n)|stop_gradient"""


def _sliced(item: Any) -> Any:
    if isinstance(item, dict):
        return slice(item["start"], item["stop"], item["step"])
    return tuple(map(_sliced, item)) if isinstance(item, list | tuple) else item


_OTHERS: dict[str, _Function] = {
    "__operators__.getitem": lambda x, slice_spec: x[_sliced(slice_spec)],
    "__operators__.eq": lambda x, other: operator.eq(x, other),
    "__operators__.ne": lambda x, other: operator.ne(x, other),
    "math.truediv": maths.divide,
    "compat.v1.floor_div": maths.floordiv,
    "math.divide_no_nan": direct.div_no_nan,
    "roll": shaping.roll,
}


class OpLayer(keras.Layer):
    """Applies a function to a list of tensors."""

    def __init__(self, function: _Function, scratch: graphs.Graph, name: str | None) -> None:
        super().__init__(name=name, autocast=False)
        self._function, self._scratch, self.built = function, scratch, True

    def call(self, inputs: Any) -> Any:
        """The function's result, which is never one of the inputs themselves."""
        result = self._function(inputs)
        return run("identity", result) if any(result is x for x in inputs) else result

    def compute_output_spec(self, inputs: Any) -> Any:
        """These layers share a graph, so that a size from `tf.shape` is known to `tf.reshape`."""

        def spec_of(tensor: Any) -> Any:
            (spec := core.spec_of(tensor)).in_scratch = tensor
            return spec

        given = [getattr(x, "in_scratch", x) for x in inputs]
        results = self._function([core.placeholder_for(x, self._scratch) for x in given])
        return keras.tree.map_structure(spec_of, results)


def function_of(config: dict[str, Any]) -> _Function:
    """What a TFOpLambda, a SlicingOpLambda or a TensorFlowOpLayer calls. None touches a file."""
    if "node_def" in config:
        return _raw_op(config)
    path = config["function"]
    function = _OTHERS.get(path)
    name = path.rpartition(".")[2]
    if re.fullmatch(_SAME_AS_THEIR_OPS, path, re.VERBOSE):
        function = direct.function(name)
    for pattern, homes in _HOMES.items():
        for home in homes if re.fullmatch(pattern + re.escape(name), path) else ():
            # The modules' helpers, which could run any op, are not wrapped to take a name.
            if hasattr(found := getattr(home, name, None), "__wrapped__"):
                function = function or found
    if function is None:
        raise _lacking(f"tf.{path}", config)
    return lambda x, /, **named: function(x, **{k: v for k, v in named.items() if _matters(k, v)})


def _matters(keyword: str, value: Any) -> bool:
    """Keras 2 records some defaults, for parameters that are not here."""
    return value is not None and keyword != "name" and (keyword != "conjugate" or value)


def _raw_op(config: dict[str, Any]) -> _Function:
    """TensorFlow 2.0 to 2.3 recorded the node itself, and its constant inputs by position."""
    node = json_format.ParseDict(config["node_def"], protos.message("tensorflow.NodeDef")())
    op_def = registry.op_def(node.op)
    if op_def is None or op_def.is_stateful or registry.function_attrs(node.op):
        raise _lacking(f"the op {node.op}", config)
    attrs = {name: attr_values.decode(attr) for name, attr in node.attr.items() if name[0] != "_"}

    def call(inputs: Any) -> Any:
        values = list(keras.tree.flatten(inputs))
        for index, value in sorted((int(key), v) for key, v in config["constants"].items()):
            values.insert(index, value)
        rest, grouped = iter(values), []
        for arg in op_def.input_arg:
            dtype = arg.type or attrs[arg.type_attr]
            if as_dtype(dtype) == "string":  # It could be a path.
                raise _lacking(f"the op {node.op} on text", config)
            items = [convert(next(rest), dtype) for _ in range(attrs.get(arg.number_attr, 1))]
            grouped.append(items if arg.number_attr else items[0])
        return run(snake_case(node.op), *grouped, **attrs)

    return call


def _lacking(what: str, config: dict[str, Any]) -> ModelError:
    return ModelError(
        f"the layer {config['name']!r} calls {what}, which tfpkg lacks for Keras files; save the "
        "model as a SavedModel where tensorflow is installed"
    )
