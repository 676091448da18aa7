"""The ops of networks: products, convolutions, pools, norms, resizing and spectra."""

import itertools
from functools import partial

import numpy as np

from conversion.conformance import table
from conversion.conformance.table import FLOATS, edges, f32, i32, i64, normal, some, typed
from tfpkg.tf._ops.op_signature import snake_case

case = partial(table.case, floor="largest")


def pictures(channels, *others, sizes=((2, 7, 8), (1, 4, 5), (0, 7, 8), (1, 1, 1))):
    return [(normal(*size, channels), *others) for size in sizes]


for a, b in itertools.product((False, True), repeat=2):
    shapes = [(3, 4, 5), (1, 4, 5), (0, 4, 5), (3, 0, 5), (3, 4, 0), (2, 5000, 3)]
    calls = [(normal(*(m, k)[:: 1 - 2 * a]), normal(*(k, n)[:: 1 - 2 * b])) for m, k, n in shapes]
    case(f"MatMul {a} {b}", {"transpose_a": a, "transpose_b": b}, *calls)
    calls = [(normal(n, 1, 3, 3), normal(m, 3, 3)) for n, m in ((2, 4), (1, 1), (0, 4), (2, 0))]
    case(f"BatchMatMulV2 {a} {b}", {"adj_x": a, "adj_y": b}, *calls)
case("MatMul of unequal sizes", {}, *[(normal(2, k), normal(4, 3)) for k in (4, 8, 2)])
for dtype in (*FLOATS[1:], i32, i64):
    case(typed("MatMul", dtype), {}, (some(dtype, 2, 3), some(dtype, 3, 4)))
    case(typed("BatchMatMulV2", dtype), {}, (some(dtype, 2, 2, 3), some(dtype, 2, 3, 4)))
case("BatchMatMul", {}, *[(normal(2, 3, k), normal(2, k, 2)) for k in (4, 0)])
case("BatchMatMulV3", {"Tout": f32}, (normal(2, 3, 4), normal(4, 2)))
case("BatchMatMulV3:int8", {"Tout": i32}, (some(np.int8, 2, 3, 4), some(np.int8, 2, 4, 2)))
case("BatchMatMulV2 in 6 axes", {}, (normal(2, 1, 2, 1, 3, 4), normal(1, 2, 1, 2, 4, 2)))
case("SparseMatMul", {}, (normal(2, 3), normal(3, 4)))
SIZES = dict(zip("abcdeh", (2, 3, 4, 5, 2, 3), strict=True))
for equation in (
    "ab,bc->ac",
    "abc,cde->abde",
    "aecd,abcd->acbe",
    "acbe,aecd->abcd",
    "abcd,cde->abe",
    "ab,ab->a",
    "a,b->ab",
    "ab,cd->ad",
    "abb,bc->ac",
    "ab->ba",
    "ab->a",
    "...b,bc->...c",
):
    terms = equation.replace("...", "ah").partition("->")[0].split(",")
    calls = [
        tuple(normal(*({**SIZES, "a": n}[c] for c in term)) for term in terms) for n in (2, 1, 0)
    ]
    case(f"Einsum {equation}", lambda o, *xs, e=equation: o.einsum(xs, equation=e), *calls)

for padding, (stride, rate) in itertools.product(
    ("SAME", "VALID"), ((1, 1), (2, 1), (3, 1), (1, 2))
):
    name, strides = f"{padding} by {stride} at {rate}", [1, stride, stride, 1]
    attrs = {"padding": padding, "strides": strides, "dilations": [1, rate, rate, 1]}
    sizes = ((2, 7, 8), (1, 5, 6), (0, 7, 8), *[(1, 1, 1)] * (padding == "SAME"))
    case(f"Conv2D {name}", attrs, *pictures(3, normal(3, 2, 3, 4), sizes=sizes))
    if rate > 1:  # libtensorflow has no dilated kernels for the rest.
        continue
    case(f"DepthwiseConv2dNative {name}", attrs, *pictures(3, normal(3, 2, 3, 2), sizes=sizes))

    def transposed(o, x, weights, attrs=attrs):
        return o.conv2d_backprop_input([2, 7, 8, 3], weights, x, **attrs)

    reach = (2, 1) if padding == "VALID" else (0, 0)
    size = [-((r - n) // stride) for n, r in zip((7, 8), reach, strict=True)]
    case(f"Conv2DBackpropInput {name}", transposed, (normal(2, *size, 4), normal(3, 2, 3, 4)))
    attrs = {"padding": padding, "strides": strides, "ksize": [1, 3, 2, 1]}
    for op in ("MaxPool", "AvgPool"):
        case(
            f"{op} {name}",
            attrs,
            *pictures(3, sizes=(*sizes, (1, 2, 1))),
            may_refuse=padding == "VALID",
        )
    attrs = {"padding": padding, "strides": [1, stride, 1, stride, 1]}
    volumes = [normal(n, 5, 4, 6, 2) for n in (2, 1, 0)]
    weights = normal(3, 2, 2, 2, 3)
    patches = {"padding": padding, "strides": strides, "rates": [1, rate, rate, 1]}
    case(
        f"ExtractImagePatches {name}",
        {**patches, "ksizes": [1, 3, 2, 1]},
        *pictures(3, sizes=sizes),
    )
    case(f"Conv3D {name}", attrs, *[(x, weights) for x in volumes])
    for op in ("MaxPool3D", "AvgPool3D"):
        case(f"{op} {name}", {**attrs, "ksize": [1, 3, 2, 2, 1]}, *volumes)
PLAIN = {"padding": "SAME", "strides": [1, 1, 1, 1]}
EXPLICIT = {**PLAIN, "padding": "EXPLICIT", "explicit_paddings": [0, 0, 1, 0, 0, 1, 0, 0]}
case("Conv2D explicit", EXPLICIT, *pictures(3, normal(2, 2, 3, 4)))
case("DepthwiseConv2dNative explicit", EXPLICIT, *pictures(3, normal(2, 2, 3, 1)))
case("MaxPool explicit", {**EXPLICIT, "ksize": [1, 2, 2, 1]}, *pictures(3))
case("Conv2D in groups", PLAIN, *pictures(4, normal(3, 3, 2, 6)))
case("Conv2D by channel", PLAIN, *pictures(4, normal(3, 3, 1, 8)))
case(
    "Conv2D of too small a picture",
    {**PLAIN, "padding": "VALID"},
    *pictures(2, normal(3, 3, 2, 2), sizes=((1, 4, 4), (1, 2, 4), (1, 1, 4))),
    may_refuse=True,
)
for dtype in (*FLOATS[1:], i32):
    case(typed("Conv2D", dtype), PLAIN, (some(dtype, 1, 4, 4, 2), some(dtype, 2, 2, 2, 2)))
    case(typed("MaxPool", dtype), {**PLAIN, "ksize": [1, 2, 2, 1]}, some(dtype, 1, 4, 4, 2))
case(
    "MaxPool over channels",
    {"padding": "VALID", "ksize": [1, 1, 1, 2], "strides": [1, 1, 1, 2]},
    normal(1, 3, 3, 4),
)
case(
    "MaxPoolV2",
    lambda o, x: o.max_pool_v2(x, [1, 2, 2, 1], [1, 2, 2, 1], padding="SAME"),
    *pictures(2),
)
for op in ("MaxPool", "AvgPool"):
    case(
        f"{op} of one", {"padding": "SAME", "ksize": [1] * 4, "strides": [1, 2, 2, 1]}, *pictures(2)
    )
table.case("MaxPool of edges", {**PLAIN, "ksize": [1, 2, 1, 1]}, edges().reshape(1, -1, 2, 1))
VOLUME = {"padding": "SAME", "strides": [1, 2, 2, 2, 1]}
case(
    "Conv3DBackpropInputV2",
    lambda o, x, w: o.conv3d_backprop_input_v2([1, 4, 5, 6, 2], w, x, **VOLUME),
    (normal(1, 2, 3, 3, 3), normal(3, 2, 3, 2, 3)),
)

for name in ("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"):
    for training in (False, True):

        def norm(o, *inputs, name=name, training=training):
            return getattr(o, snake_case(name))(*inputs, is_training=training, epsilon=1e-3)[0]

        moments = normal(3), normal(3), normal(3), f32([0, 1, 9])
        case(f"{name} {training}", norm, *pictures(3, *moments, sizes=((2, 7, 8), (1, 2, 2))))
case("LRN", {"depth_radius": 2, "bias": 2.0, "alpha": 0.3, "beta": 0.75}, *pictures(7))
for name in ("Softmax", "LogSoftmax"):
    rows = [
        normal(3, 5),
        normal(3, 5) * 300,
        normal(3, 5) + 1e4,
        f32([[0, -1e9, -3e38], [-1e9] * 3]),
        normal(2, 50000),
        normal(0, 5),
        normal(2, 1),
        normal(2, 0),
    ]
    table.case(name, {}, *rows, floor=1e-30 if name == "Softmax" else 1)
    case(f"{name} in 5 axes", {}, normal(2, 1, 2, 3, 4))
    for dtype in FLOATS[1:]:
        case(typed(name, dtype), {}, some(dtype, 2, 3))
case("SoftmaxCrossEntropyWithLogits", {}, (normal(3, 4) * 50, np.eye(3, 4, dtype=f32)))
case("SparseSoftmaxCrossEntropyWithLogits", {}, *[(normal(2, 4) * 50, [0, n]) for n in (3, 4, -1)])

for name in ("ResizeBilinear", "ResizeNearestNeighbor"):
    for attrs in ({}, {"align_corners": True}, {"half_pixel_centers": True}):
        for size in ([14, 16], [3, 5], [1, 1], [21, 58]):
            calls = pictures(
                2, size, sizes=((2, 7, 8), (1, 4, 5), (1, 1, 1), (1, 6, 14), (1, 300, 2), (0, 7, 8))
            )
            case(f"{name} {sorted(attrs)} to {size}", attrs, *calls)
    for dtype in (np.uint8, i32, np.int8, np.float16):
        case(typed(name, dtype), {"half_pixel_centers": True}, (some(dtype, 1, 3, 4, 2), [5, 7]))
    case(
        f"{name} to a bad size",
        {},
        *[(normal(1, 2, 2, 1), size) for size in ([2, 2], [-1, 2])],
    )

for length in (8, 16, 4, 6, 1):
    case(f"RFFT of {length}", {}, *[(normal(n, 16), [length]) for n in (2, 1, 0)])
for lengths in ([4, 8], [2, 4], [1, 8], [4, 1], [3, 6]):
    case(f"RFFT2D of {lengths}", {}, *[(normal(n, 4, 8), lengths) for n in (2, 1)])
