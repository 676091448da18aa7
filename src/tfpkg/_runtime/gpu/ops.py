"""Which ops the GPU is given, and which have shapes that depend on values."""

from __future__ import annotations

import re
from collections.abc import Callable, Set
from typing import Any

import numpy as np

from tfpkg.lite._format.schema import TENSOR_TYPE
from tfpkg.lite._format.subgraphs import BOOL, FLOAT32, Op, Subgraph

# tests/runtime/gpu/conformance.py holds these to the CPU's answers. LiteRT would take more, and get
# them wrong: POW of a negative number, SIN and FLOOR_MOD of a large one, EQUAL of NaN, CUMSUM and
# REVERSE_V2 along some axes, and quantised ops, which it only imitates.
_BROADCASTS = """ADD DIV GREATER GREATER_EQUAL LESS LESS_EQUAL LOGICAL_AND LOGICAL_OR MAXIMUM
    MINIMUM MUL PRELU SQUARED_DIFFERENCE SUB"""
_OTHERS = """ABS AVERAGE_POOL_2D BATCH_MATMUL CAST CEIL CONCATENATION CONV_2D DEPTHWISE_CONV_2D
    DEPTH_TO_SPACE ELU EXP EXPAND_DIMS FLOOR FULLY_CONNECTED GATHER GELU HARD_SWISH LEAKY_RELU LOG
    LOGICAL_NOT LOGISTIC MAX_POOL_2D MEAN MIRROR_PAD NEG PACK PAD PADV2 REDUCE_MAX REDUCE_MIN
    REDUCE_PROD RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 RESHAPE RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR
    ROUND RSQRT SELECT SELECT_V2 SIGN SLICE SOFTMAX SPACE_TO_DEPTH SPLIT SPLIT_V SQRT SQUARE SQUEEZE
    STRIDED_SLICE SUM TANH TILE TRANSPOSE TRANSPOSE_CONV UNPACK"""
_ON_GPU = frozenset(f"{_BROADCASTS} {_OTHERS}".split())
_ROUNDS = ("CAST", "CEIL", "FLOOR", "ROUND")
_MODERATE = 2e19  # No square root is larger, and no sum of such numbers comes near 1e38.

# Which option holds an op's fused activation.
_ACTIVATIONS = {"ADD": 0, "CONV_2D": 3, "DEPTHWISE_CONV_2D": 4, "FULLY_CONNECTED": 0, "MUL": 0}
_RELU, _RELU6 = 1, 3

# The operands whose values set the shape of an op's result.
_SIZED_BY = {
    r"FILL|SPLIT|SKIP_GRAM|UNIQUE|WHERE|TRANSPOSE_CONV|CONV_3D_TRANSPOSE": slice(0, 1),
    r"RANGE": slice(0, 3),
    r"ARG_M..|BROADCAST_TO|DILATE|EXPAND_DIMS|MEAN|(MIRROR_)?PAD(V2)?|ONE_HOT|REDUCE_\w+|RESHAPE"
    r"|RESIZE_\w+|RFFT2D|SEGMENT_SUM|SPARSE_TO_DENSE|SUM|TILE|TOPK_V2|TRANSPOSE": slice(1, 2),
    r"BATCH_TO_SPACE_ND|SPACE_TO_BATCH_ND|SPLIT_V|(STRIDED_)?SLICE": slice(1, 4),
    r"EMBEDDING_LOOKUP_SPARSE|NON_MAX_\w+|SCATTER_ND|UNSORTED_\w+": slice(2, 3),
}
# Built-in ops that run other code, or hold something that is no array.
_OPAQUE = r"WHILE|IF|CALL\w*|HASHTABLE\w*|\w*VAR\w+|(STABLEHLO|BUILTIN)_\w+|\w+_WINDOW"


def is_opaque(op: Op) -> bool:
    """Whether nothing is known of what an op gives."""
    return op.is_custom or bool(re.fullmatch(_OPAQUE, op.name))


def sizing_operands(op: Op) -> list[int]:
    """The tensors whose values set the shapes of an op's results."""
    found = (operands for names, operands in _SIZED_BY.items() if re.fullmatch(names, op.name))
    return op.inputs[next(found, slice(0))]


class Forms:
    """The ops of one subgraph that LiteRT computes rightly, and does not crash on."""

    def __init__(self, graph: Subgraph, shape: Callable[[int], Any]) -> None:
        self._graph, self._shape = graph, shape
        self._rounded = {op.inputs[0] for op in graph.ops if op.name in _ROUNDS}
        self._positive: set[int] = set()  # The tensors that are known to hold no number under 0.
        self._moderate: set[int] = set()  # Those that are known to hold no huge one.
        for op in graph.ops:
            self._positive.update(op.outputs if self._gives_positive(op) else ())
            self._moderate.update(op.outputs if self._gives_moderate(op) else ())

    def suits_gpu(self, op: Op, fixed: Set[int]) -> bool:
        """Whether the GPU is to run an op, for which the `fixed` tensors are constants."""
        tensors = (self._graph.tensors[index] for index in {*op.inputs, *op.outputs} - fixed)
        if op.name not in _ON_GPU or {each.byte(TENSOR_TYPE) for each in tensors} - {FLOAT32, BOOL}:
            return False
        varying = [self._shape(index) or () for index in op.inputs if index not in fixed]
        result = self._shape(op.outputs[0]) or ()
        if max(map(len, (result, *varying))) > 4:
            return False
        # A GPU multiplies by a reciprocal: 1.3 // 0.1 would be off by one, and 3e38 / 3e38 be 0.
        if op.name == "DIV" and (
            op.outputs[0] in self._rounded or not self._is_moderate(op.inputs[1])
        ):
            return False
        if op.name in _BROADCASTS.split():  # A constant may not vary along axis 0, nor add an axis.
            constants = (self._shape(index) or () for index in op.inputs if index in fixed)
            return all(
                len(varying[0]) == len(result) and (len(one) < len(result) or one[:1] in ((), (1,)))
                for one in constants
            )
        match op.name:
            case "CONV_2D" | "DEPTHWISE_CONV_2D" | "FULLY_CONNECTED":
                return fixed >= set(op.inputs[1:])
            case "LEAKY_RELU":
                return 0 <= op.option(0, "<f") <= 1  # Its slope.
            case "MAX_POOL_2D":  # It gives nothing under -10,000, and skips the zeros of a PAD.
                return op.inputs[0] in self._positive
            case "MIRROR_PAD" | "PAD" | "PADV2":
                return len(result) == 4
            case "SELECT" | "SELECT_V2" | "STRIDED_SLICE":
                return all(len(each) == len(result) for each in varying)
            case "SOFTMAX":
                return len(result) > 1
            case "TRANSPOSE_CONV":
                return not op.option(3, "B")  # It drops a fused activation.
        return True

    def _gives_positive(self, op: Op) -> bool:
        if op.name in ("EXPAND_DIMS", "MAX_POOL_2D", "PAD", "RESHAPE", "SQUEEZE", "CONCATENATION"):
            return self._positive.issuperset(op.inputs[: None if op.name == "CONCATENATION" else 1])
        if op.name in _ACTIVATIONS:
            return op.option(_ACTIVATIONS[op.name], "B") in (_RELU, _RELU6)
        return op.name in ("ABS", "LOGISTIC", "RELU", "RELU6")

    def _gives_moderate(self, op: Op) -> bool:
        if op.name in ("EXPAND_DIMS", "RESHAPE", "SUM", "ADD", "MAXIMUM"):
            return all(
                map(self._is_moderate, op.inputs[: 2 if op.name in ("ADD", "MAXIMUM") else 1])
            )
        return op.name in ("CAST", "DEQUANTIZE", "LOGISTIC", "SQRT")

    def _is_moderate(self, index: int) -> bool:
        is_float = self._graph.tensors[index].byte(TENSOR_TYPE) == FLOAT32
        if is_float and (stored := self._graph.data(index)).size:
            return bool(np.abs(stored.view("<f4")).max() < _MODERATE)
        return index in self._moderate
