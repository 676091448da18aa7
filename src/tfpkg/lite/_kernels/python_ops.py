"""Ops that run in Python: the user's own, and Flex ops."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, cast

import numpy as np

from tfpkg._native.arrays import Array, DType, convert
from tfpkg._native.extension import lib
from tfpkg.errors import (
    InvalidArgumentError,
    ResourceExhaustedError,
    StatusError,
    UnsupportedOpError,
)
from tfpkg.lite._capi import tensor_io
from tfpkg.lite._capi.native_interpreter import NativeInterpreter, Node
from tfpkg.lite._format.schema import ASSERT, FLEX


def kernel(
    native: NativeInterpreter, node: Node, function: Callable[..., Any] | None
) -> Callable[[], bool]:
    """What C calls to run a node, by the user's function if there is any. False is a failure."""
    name, context, inputs, outputs = node.name, node.context, node.inputs, node.outputs
    sides = [[context.tensors + i for i in side if i >= 0] for side in (inputs, outputs)]
    opaque = {each.type for side in sides for each in side if tensor_io.dtype_of(each) is None}
    if function and opaque:
        raise UnsupportedOpError("it passes resource or variant tensors, which no array holds")
    if opaque - {lib.kTfLiteResource}:
        raise UnsupportedOpError("it passes variant tensors, which only TensorList ops may")
    dtypes, log = ([*map(tensor_io.dtype_of, side)] for side in sides), native.log
    compute = _with_options(function, node.options) if function else _flex(native, node, *dtypes)

    def run() -> bool:
        try:
            result = compute(*(_read(context.tensors + i) if i >= 0 else None for i in inputs))
            _write_all(name, context, outputs, result)
        except StatusError as error:
            if function:
                raise
            log.cause = error  # It is raised once Lite has named the node.
            return False
        return True

    return run


def _flex(
    native: NativeInterpreter, node: Node, inputs: list[DType | None], outputs: list[DType | None]
) -> Callable[..., Any]:
    if node.name == ASSERT:
        return _assert
    op_type, node_def = node.name.removeprefix(FLEX), _node_def(node.options)
    if op_type.startswith("TensorArray"):
        from tfpkg.lite._kernels.tensor_arrays import TensorArrays

        arrays = cast("TensorArrays", native.kept.setdefault(TensorArrays, TensorArrays()))
        return arrays.function(op_type, node_def, next(iter(outputs), None))
    from tfpkg.lite._kernels.flex import FlexSession

    if FlexSession not in native.kept:
        native.kept[FlexSession] = session = FlexSession()
        native.cleanups.append(session.close)
    session = cast("FlexSession", native.kept[FlexSession])
    return session.function(op_type, node_def, inputs, outputs)


def _node_def(options: bytes) -> Any:
    """A node's options are a flexbuffer vector of the op's name and its NodeDef."""
    from flatbuffers import flexbuffers

    from tfpkg._native import protos

    message = protos.message("tensorflow.NodeDef")
    try:
        data = flexbuffers.GetRoot(options).AsVector[1].AsStringBytes if options else b""
        return message.FromString(bytes(data))
    except Exception as error:  # flexbuffers has no error of its own for bad bytes.
        raise UnsupportedOpError(f"its options are damaged ({error})") from error


def _with_options(function: Callable[..., Any], options: bytes) -> Callable[..., Any]:
    from inspect import signature

    try:
        wanted = "options" in signature(function).parameters
    except (TypeError, ValueError):  # A built-in, such as a ufunc.
        wanted = False
    return partial(function, options=options) if wanted else function


def _assert(condition: Array, *data: Array) -> None:
    if not condition.all():
        parts = (
            item.item().decode(errors="replace")
            if item.dtype.hasobject and not item.ndim
            else np.array2string(item, threshold=6)
            for item in data
        )
        raise InvalidArgumentError(f"assertion failed: {' '.join(parts)}")


def _write_all(name: str, context: Any, outputs: Sequence[int], result: Any) -> None:
    results = result if isinstance(result, tuple) else () if result is None else (result,)
    if len(results) != len(outputs):
        raise InvalidArgumentError(
            f"the op {name} has {len(outputs)} outputs, but its function returned {len(results)}; "
            "return an array for one output, and a tuple for several"
        )
    for position, (index, value) in enumerate(zip(outputs, results, strict=True)):
        _write(context, context.tensors + index, value, f"output {position} of the op {name}")


def _read(tensor: Any) -> Array:
    if tensor.type == lib.kTfLiteResource:
        return tensor_io.memory(tensor).view(np.int32).reshape(()).copy()
    return tensor_io.read(tensor)


def _write(context: Any, tensor: Any, value: Any, what: str) -> None:
    if tensor.type != lib.kTfLiteResource:
        array = convert(value, tensor_io.value_dtype(tensor), what)
        tensor_io.resize(context, tensor, array.shape)
        tensor_io.write(context, tensor, array)
    elif lib.tfpkg_write_bytes(context, tensor, (), 0, value.tobytes(), value.nbytes):
        raise ResourceExhaustedError(f"there is no memory for {what}")
