"""Descriptions of tensors and ops, with the keys and types that Google's interpreter gives."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

from tfpkg._native.arrays import STRING, Array
from tfpkg._native.extension import lib
from tfpkg.lite._capi import tensor_io
from tfpkg.lite._capi.native_interpreter import NativeInterpreter
from tfpkg.lite._format.schema import OpCode

Details: TypeAlias = dict[str, Any]

_BLOCKWISE = 2  # kTfLiteBlockwiseQuantization, which old headers lack.


def details(native: NativeInterpreter, subgraph: int, index: int) -> Details:
    """Describe one tensor."""
    tensor = native.tensor(subgraph, index)
    scales, zero_points, axis = tensor_io.quantization(tensor)
    blockwise = tensor.quantization.type == _BLOCKWISE
    return {
        "name": tensor_io.name_of(tensor),
        "index": index,
        "shape": _int32(tensor.dims),
        "shape_signature": np.array(tensor_io.signature_of(tensor), np.int32),
        "dtype": _scalar_type(tensor),
        "quantization": (tensor.params.scale, tensor.params.zero_point),
        "quantization_parameters": {
            "scales": np.array(scales, np.float32),
            "zero_points": np.array(zero_points, np.int32),
            "quantized_dimension": axis,
            "block_size": native.model.schema.block_size(subgraph, index) if blockwise else 0,
        },
        "sparsity_parameters": _sparsity(tensor.sparsity) if tensor.sparsity else {},
    }


def op_details(native: NativeInterpreter) -> list[Details]:
    """Describe each node of the main graph."""

    def types(indices: tuple[int, ...]) -> list[type]:
        return [_scalar_type(native.tensor(0, index)) for index in indices if index >= 0]

    ops: list[Details] = []
    while node := native.node(native.context(0), len(ops)):
        ops.append(
            {
                "index": len(ops),
                "op_name": OpCode(node.registration.builtin_code, node.name, 0).name,
                "inputs": np.array(node.inputs, np.int32),
                "outputs": np.array(node.outputs, np.int32),
                "operand_types": types(node.inputs),
                "result_types": types(node.outputs),
            }
        )
    return ops


def _scalar_type(tensor: Any) -> type:
    dtype = tensor_io.dtype_of(tensor)
    return np.object_ if dtype is None else np.bytes_ if dtype == STRING else dtype.type


def _int32(array: Any) -> Array:
    return np.array(tensor_io.items(array), np.int32)


def _sparsity(sparsity: Any) -> Details:
    result: Details = {"traversal_order": _int32(sparsity.traversal_order)}
    if sparsity.block_map:
        result["block_map"] = _int32(sparsity.block_map)
    result["dim_metadata"] = [
        {"format": 0, "dense_size": axis.dense_size}
        if axis.format == lib.kTfLiteDimDense
        else {
            "format": 1,
            "array_segments": _int32(axis.array_segments),
            "array_indices": _int32(axis.array_indices),
        }
        for axis in sparsity.dim_metadata[0 : sparsity.dim_metadata_size]
    ]
    return result
