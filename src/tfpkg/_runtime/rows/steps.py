"""The ops of both engines, sorted into the kinds that the row proof has rules for."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

from tfpkg._util.walks import reachable

# TensorFlow's ops, which a Lite model may hold too, and then Lite's own.
_OPS = {
    "broadcast": """Const Placeholder PlaceholderV2 PlaceholderWithDefault ReadVariableOp
        VarHandleOp Variable VariableV2 CheckNumerics Identity IdentityN Snapshot
        StopGradient Abs Acos Add AddV2 AsString Asin Atan Atan2 BiasAdd Bucketize Cast Ceil
        ClipByValue Complex ComplexAbs Cos Cosh Div DivNoNan Elu Equal Erf Erfc Exp Expm1
        FakeQuantWithMinMaxArgs FakeQuantWithMinMaxVars Floor FloorDiv FloorMod Greater GreaterEqual
        Imag IsFinite IsInf IsNan LeakyRelu Less LessEqual Log Log1p LogicalAnd LogicalNot LogicalOr
        Maximum Minimum Mul MulNoNan Neg NotEqual OnesLike Pow Real RealDiv Reciprocal Relu Relu6
        Rint Round Rsqrt SelectV2 Selu Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Square
        SquaredDifference StaticRegexReplace StringJoin StringLength StringLower StringStrip
        StringToHashBucketFast StringToHashBucketStrong StringToNumber Sub Tan Tanh ZerosLike
        Acosh Asinh Atanh Digamma Lgamma Mod QuantizeAndDequantizeV2 QuantizeAndDequantizeV4
        ABS ADD ATAN2 BITWISE_XOR BUCKETIZE CAST CEIL COMPLEX_ABS COS DENSIFY DEQUANTIZE DIV ELU
        EQUAL EXP FAKE_QUANT FLOOR FLOOR_DIV FLOOR_MOD GELU GREATER GREATER_EQUAL HARD_SWISH IMAG
        LEAKY_RELU LESS LESS_EQUAL LOG LOGICAL_AND LOGICAL_NOT LOGICAL_OR LOGISTIC MAXIMUM MINIMUM
        MUL NEG NOT_EQUAL POW PRELU QUANTIZE REAL RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 RIGHT_SHIFT
        ROUND RSQRT SELECT_V2 SIGN SIN SQRT SQUARE SQUARED_DIFFERENCE SUB TANH ZEROS_LIKE""",
    "aligned": "AddN LookupTableFindV2 Select ADD_N HASHTABLE_FIND SELECT",
    "first_axis": """AvgPool AvgPool3D Conv2D Conv3D DepthToSpace DepthwiseConv2dNative MaxPool
        MaxPool3D ResizeBicubic ResizeBilinear ResizeNearestNeighbor SpaceToDepth
        AVERAGE_POOL_2D CONV_2D CONV_3D DEPTHWISE_CONV_2D DEPTH_TO_SPACE EMBEDDING_LOOKUP L2_POOL_2D
        LSTM MAX_POOL_2D RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR RNN SPACE_TO_DEPTH SVDF""",
    "last_axis": """DenseBincount IRFFT LRN LogSoftmax RFFT Softmax TopKV2
        L2_NORMALIZATION LOCAL_RESPONSE_NORMALIZATION LOG_SOFTMAX SOFTMAX TOPK_V2""",
    "last_two_axes": "MatrixBandPart RFFT2D",
    "reduce": """All Any ArgMax ArgMin EuclideanNorm Max Mean Min Prod Sum
        ARG_MAX ARG_MIN MEAN REDUCE_ALL REDUCE_ANY REDUCE_MAX REDUCE_MIN REDUCE_PROD SUM""",
    "along": "Cumprod Cumsum ReverseV2 Roll SplitV CUMSUM REVERSE_V2 SPLIT_V",
    "batch_norm": "FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3",
    "blocks": "BatchToSpaceND SpaceToBatchND BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND",
    "broadcast_to": "BroadcastTo BROADCAST_TO",
    "concat": "ConcatV2 CONCATENATION",
    "deconvolution": "Conv2DBackpropInput Conv3DBackpropInputV2 CONV_3D_TRANSPOSE TRANSPOSE_CONV",
    "dense": "FULLY_CONNECTED",
    "einsum": "Einsum",
    "fill": "Fill RandomStandardNormal RandomUniform FILL",
    "gather": "Gather GatherV2 ResourceGather GATHER",
    "matmul": "BatchMatMul BatchMatMulV2 BatchMatMulV3 MatMul BATCH_MATMUL",
    "one_hot": "OneHot ONE_HOT",
    "pack": "Pack PACK",
    "pad": "MirrorPad Pad PadV2 MIRROR_PAD PAD PADV2",
    "range": "Range RANGE",
    "recurrent": "BIDIRECTIONAL_SEQUENCE_LSTM UNIDIRECTIONAL_SEQUENCE_LSTM",
    "reshape": "EnsureShape ExpandDims Reshape Squeeze EXPAND_DIMS RESHAPE SQUEEZE",
    "shape": "Rank Shape Size RANK SHAPE",
    "slice": "Slice SLICE",
    "split": "Split SPLIT",
    "strided_slice": "StridedSlice STRIDED_SLICE",
    "tile": "Tile TILE",
    "transpose": "Transpose TRANSPOSE",
    "unpack": "Unpack UNPACK",
    "update": "XlaDynamicUpdateSlice DYNAMIC_UPDATE_SLICE",
}
# The ops of loops, branches and tensor lists only hand values on. A list has the row axis of its
# items. Each operand is handed on as it is (same), is cut into items or made of them (cut, stack),
# chooses what is handed on (choice), or has no bearing on the values (hint).
ROLES = {
    **dict.fromkeys(("Enter", "Exit", "LoopCond", "NextIteration"), "same"),
    **dict.fromkeys(("If", "While"), "choice same same"),
    "Merge": "same same",
    "Switch": "same choice",
    "TensorArrayGatherV3": "choice choice stack",
    "TensorArrayReadV3": "choice choice same",
    "TensorArrayScatterV3": "choice choice cut same",
    "TensorArraySizeV3": "choice hint",
    "TensorArrayWriteV3": "choice choice same same",
    "TensorListFromTensor": "cut hint",
    "TensorListGetItem": "same choice hint",
    "TensorListLength": "hint",
    "TensorListReserve": "hint choice",
    "TensorListSetItem": "same choice same",
    "TensorListStack": "stack hint",
}
MOST_NESTED = 8  # A loop or a branch inside more of them stays closed.
_KINDS = {op: kind for kind, ops in _OPS.items() for op in ops.split()}
_KINDS |= dict.fromkeys(ROLES, "hand_on")


class Step(NamedTuple):
    """An op of either engine. `option` gives an attribute by TensorFlow's name for it."""

    name: str
    type: str
    inputs: Sequence[Any]
    outputs: Sequence[Any]
    option: Callable[[str], Any]

    @property
    def kind(self) -> str:
        """Empty for an op that proves nothing."""
        return _KINDS.get(self.type, "")


Function: TypeAlias = tuple[list[Step], Sequence[Any]]  # Its steps, and the tensors that it gives.


def opened(op: Step, call: Callable[[int, Sequence[Any]], Function]) -> list[Step]:
    """The steps of an `If` or a `While`. `call` gives one of its two functions some arguments."""

    def choices(condition: Any, one: Sequence[Any], other: Sequence[Any]) -> list[Step]:
        ends = zip(op.outputs, one, other, strict=False)
        return [op._replace(inputs=[condition, *pair], outputs=[result]) for result, *pair in ends]

    # Each result of a loop stands for that value at every turn, so its functions read the results.
    arguments = op.inputs[1:] if op.type == "If" else op.outputs
    (first, one), (second, other) = call(0, arguments), call(1, arguments)
    if op.type == "If":
        return [*first, *second, *choices(op.inputs[0], one, other)]
    turn = choices(one[0], op.inputs, other)
    return [*turn, *first, *second, *turn]


def leading_to(steps: Sequence[Step], tensors: Iterable[Any]) -> list[Step]:
    """The steps that some tensors need."""
    sources = {tensor: step.inputs for step in steps for tensor in step.outputs}
    needed = reachable(tensors, lambda tensor: sources.get(tensor, ()))
    return [step for step in steps if not needed.isdisjoint(step.outputs)]
