"""Ops that move values: by index, by shape, or by rank."""

import numpy as np

from conversion.conformance.table import MOVED, case, edges, f32, i32, i64, normal, some, typed
from tfpkg.tf._ops.op_signature import snake_case

NONE = i32([])
BAD = (5, -1, -6, 100, 2**31 - 1)  # For an axis of five.

for dtype in MOVED:

    def add(name, build, *calls, dtype=dtype):
        case(typed(name, dtype), build, *calls)

    x, empty, row = some(dtype, 5, 3), some(dtype, 0, 3), some(dtype, 5)
    block, one = some(dtype, 2, 4, 4, 4), some(dtype, 1).reshape(())
    picks = [[0, 4, 4], *([0, bad, 1] for bad in BAD), NONE]
    add("Gather", {}, *[(row, each) for each in picks])
    add("GatherV2", {}, *[(x, each, 0) for each in picks], (empty, [0, 0, 0], 0), (empty, NONE, 0))
    add(
        "GatherNd",
        {},
        *[(x, [each]) for each in ([4, 2], [0, 3], [5, 0], [1, -1])],
        (x, NONE.reshape(0, 2)),
        (empty, NONE.reshape(0, 2)),
    )
    add(
        "Slice",
        {},
        *[
            (x, *each)
            for each in (
                ([1, 0], [2, -1]),
                ([5, 0], [0, 3]),
                ([4, 0], [2, 3]),
                ([-1, 0], [1, 1]),
                ([6, 0], [-1, 1]),
                ([0, 0], [-2, 1]),
            )
        ],
        (empty, [0, 1], [-1, 1]),
    )
    add(
        "StridedSlice of a row",
        {"shrink_axis_mask": 1},
        *[(x, [k], [k + 1], [1]) for k in (2, -1, -5, 5, -6, 100)],
        (empty, [0], [1], [1]),
    )
    add("ConcatV2", lambda o, a, b: o.concat_v2([a, b], 0), (x, x), (empty, x), (empty, empty))
    add("Pack", lambda o, a, b: o.pack([a, b], axis=-1), (x, x), (empty, empty), (x, x[:1]))
    add("Unpack", {"num": 3, "axis": 1}, x, empty, some(dtype, 2, 4))
    add("Split", lambda o, a: o.split(0, a, num_split=2), x[:4], x, empty)
    add(
        "SplitV",
        {"num_split": 3},
        *[(x, sizes, 0) for sizes in ([1, -1, 2], [0, 5, 0], [1, 1, 1], [4, 4, -1], [7, -2, 0])],
    )
    add("Tile", {}, (x, [2, 3]), (x, [0, 1]), (empty, [2, 2]), (x, [1, 1]), (x, [-1, 1]))
    add("Transpose", {}, (x, [1, 0]), (empty, [1, 0]), (x, [0, 1]), (x, [0, 2]), (x, [1, 1]))
    add("Reshape", {}, (x, [3, -1]), (empty, [3, -1]), (x, [4, 4]), (x, [-1, 2]), (empty, [0, 7]))
    add("ReverseV2", {}, (x, [0]), (x, [-1]), (empty, [1]), (x, [2]))
    add("BroadcastTo", {}, (x[:1], [2, 4, 3]), (x, [1, 5, 3]), (x[:1], [2, 0, 3]), (x, [1, 4, 3]))
    add(
        "Fill",
        lambda o, value, shape: o.fill(shape, value),
        (one, [2, 3]),
        (one, [0, 3]),
        (one, [-1, 3]),
    )
    add(
        "SelectV2",
        {},
        (some(bool, 5, 1), x, x[:1]),
        (some(bool, 1, 1), empty, x[:1]),
        (some(bool, 5, 1), x[:1], x[1:2]),
    )
    add(
        "Select",
        {},
        (some(bool, 5), x, x[::-1]),
        (some(bool, 0), empty, empty),
        (some(bool, 1), x, x),
    )
    add(
        "PadV2",
        {},
        *[(each, [[1, 2], [0, 1]], one) for each in (x, empty)],
        (x, [[-1, 0], [0, 0]], one),
    )
    add("ExpandDims", {}, (x, -1), (empty, 0), (x, 3))
    add("Squeeze", {"squeeze_dims": [0]}, x[:1], x)
    for name in ("Shape", "Size", "Rank"):
        add(name, {}, x, empty)
    if dtype is object:
        continue
    add("Pad", {}, (x, [[1, 2], [0, 1]]), (empty, [[1, 2], [0, 1]]), (x, [[0, 0], [0, 0]]))
    for mode in ("REFLECT", "SYMMETRIC") if dtype is not bool else ():
        add(
            f"MirrorPad {mode}",
            {"mode": mode},
            *[(x, [[n, 1], [2, 0]]) for n in (2, 0, 4, 5, 6, 20)],
            (x[:1], [[2, 1], [2, 0]]),
        )
    if dtype is not np.float16:
        add("Where", {}, x, empty, np.zeros_like(x))
    add("SpaceToDepth", {"block_size": 2}, block, block[:0], block[:, :3])
    add("DepthToSpace", {"block_size": 2}, block, block[:0])
    add(
        "ReverseSequence",
        {"seq_dim": 1},
        *[(x, [3, 0, 1, 2, n]) for n in (3, 4, -1)],
        (empty, NONE),
    )
    add("MatrixDiag", {}, x, empty)
    add("MatrixSetDiag", {}, (x, row[:3]), (x[:2], row[:2]), (x, row[:2]), (x, row))
    add(
        "OneHot",
        lambda o, i, on, off: o.one_hot(i, 5, on, off),
        *[(each, *np.array([1, 0], dtype)) for each in picks],
    )
    spots = [[[0], [2], [4]], [[1], [1], [2]], *([[0], [bad], [1]] for bad in BAD)]
    rows = np.repeat(x[:1], 3, 0)  # Which update wins at a repeated index is not defined.
    add(
        "TensorScatterUpdate",
        {},
        *[(x, each, rows) for each in spots],
        (x, NONE.reshape(0, 1), empty),
    )
    add(
        "SparseToDense",
        {},
        *[(each, [5], row[:3], one) for each in (*spots, [[2], [0], [4]])],
        (NONE.reshape(0, 1), [5], row[:0], one),
    )
    add(
        "SparseToDense unchecked",
        {"validate_indices": False},
        *[
            ([[1, 1], each], [2, 3], one, np.zeros_like(one))
            for each in ([0, 2], [1, 1], [0, 3], [2, 0], [1, -1])
        ],
    )
    add(
        "ScatterNd",
        {},
        *[(each, x[:3], [5, 3]) for each in spots],
        (NONE.reshape(0, 1), empty, [5, 3]),
    )
    if dtype is bool:
        continue
    for name in ("Add", "Sub", "Max", "Min"):
        add(f"TensorScatter{name}", {}, *[(x, each, x[:3]) for each in spots])
    add("Unique", {}, some(dtype, 40), row[:0], edges(dtype))
    add(
        "TopKV2",
        {},
        *[(some(dtype, 3, 40), k) for k in (7, 0, 1, 40, 41, -1)],
        (some(dtype, 0, 40), 7),
        (some(dtype, 3, 5), 7),
    )
    ids = [[0, 0, 1, 1, 2], [0, 0, 2, 2, 4], [1, 1, 1, 3, 3], [2, 1, 0, 0, 0], [-1, 0, 0, 1, 1]]
    for name in ("Sum", "Mean", "Max", "Min", "Prod") if dtype in (f32, i32) else ("Sum",):
        add(f"Segment{name}", {}, *[(x, each) for each in ids], (empty, NONE))
        if name != "Mean":
            add(
                f"UnsortedSegment{name}",
                {},
                *[(x, each, 4) for each in ids],
                (empty, NONE, 4),
                (x, [0, 1], 4),
            )
    for name, blocks in (("SpaceToBatchND", block), ("BatchToSpaceND", some(dtype, 4, 2, 2, 3))):
        add(
            name,
            lambda o, x, ends, name=name: getattr(o, snake_case(name))(x, [2, 2], ends),
            *[(blocks, [[n, n], [0, 2]]) for n in (1, 0, 3, -1)],
        )

x, cube = normal(5, 3), normal(2, 5, 4)
for axis, batch_dims in ((1, 0), (-1, 0), (1, 1), (2, 1)):
    calls = [(cube, i64([[0, 3], [n, 1]]), axis) for n in (2, *BAD, 2**32)]
    case(
        f"GatherV2 over {axis} in {batch_dims} batches",
        {"batch_dims": batch_dims},
        *calls,
        (cube[:0], i64(NONE.reshape(0, 2)), axis),
    )
case("GatherV2 of one", {}, *[(x, n, 1) for n in (2, 3, -1)], (x[:0], 2, 1))
case("GatherV2 of constants", lambda o, i: o.gather_v2(x, i, 0), [0, 4], [5, 0], [-1, 0], NONE)
case("GatherNd of rows", {}, *[(cube, i64([[1, n]])) for n in (4, 5, -1, 2**32)])
case("GatherNd of constants", lambda o, a: o.gather_nd(a, [[0], [1], [2]]), x, x[:3], x[:2])
case("GatherNd that ignores", {"bad_indices_policy": "IGNORE"}, (x, [[1], [7]]))
case(
    "OneHot:int64 indices",
    lambda o, i: o.one_hot(i, 3, 1.0, 0.0, axis=0),
    i64([[0, 2**32 + 1, -1, 3]]),
)
case(
    "OneHot of any depth",
    lambda o, i, n: o.one_hot(i, n, 1.0, 0.0),
    ([0, 2], 3),
    ([0, 2], 0),
    (NONE, 3),
)
case("Slice:int64 indices", {}, *[(x, i64([n, 0]), i64([1, 2])) for n in (1, 2**32 + 1)])
for name, call in (
    ("ScatterNd", lambda o, i, u: o.scatter_nd(i, u, i64([5, 3]))),
    ("TensorScatterUpdate", lambda o, i, u: o.tensor_scatter_update(x, i, u)),
    ("TensorScatterAdd", lambda o, i, u: o.tensor_scatter_add(x, i, u)),
):
    case(
        f"{name} of single values",
        call,
        *[(i64([[4, 2], each]), [1.0, 2.0]) for each in ([0, 0], [0, 3], [1, -1], [2**32, 0])],
    )
case("TensorScatterUpdate of edges", {}, (edges(), [[62], [0], [63]], [1.0, 3e38, 1e-20]))
case("TensorScatterUpdate in turn", {}, (normal(4), [[1], [1], [2], [1]], [1.0, 2.0, 3.0, 4.0]))
case(
    "TensorScatterUpdate in batches",
    {},
    (cube, [[[0, 1], [1, 4]], [[1, 0], [0, 0]]], normal(2, 2, 4)),
)
case("UnsortedSegmentSum by a matrix", {}, (cube, some(i32, 2, 5), 5), floor=1)
case("Where of edges", {}, edges())
case("TopKV2 of edges", {}, (np.tile(edges(), 2), 128))
case("TopKV2 of a long row", {}, (some(f32, 2, 5000), 1200))
case("Unique:string", {"out_idx": i64}, some(object, 20))
case("Transpose in 7 axes", {}, (normal(2, 1, 3, 2, 1, 2, 2), [6, 0, 2, 1, 5, 4, 3]))
case("ReverseV2 of two axes", {}, (cube, [0, 2]), (cube, [1, 2]), (cube, [2, 1]))
case("ReverseV2 of no axis", {}, (cube, NONE))
case("Squeeze of any axis", {}, normal(1, 3, 1), normal(2, 3, 1), normal(1, 1, 1))
case("Select by a scalar", {}, (True, x, -x), (False, x, -x))
case("SelectV2 in 6 axes", {}, (some(bool, 2, 1, 2, 1, 2, 1), normal(1, 2, 1, 2, 1, 2), 0.0))
case("BroadcastArgs", {}, ([2, 1], [1, 3]), ([0, 1], [1, 3]), ([2, 2], [1, 3]))
case("BroadcastArgs:int64", {}, *[(i64([4, 2, 1]), i64([n, 3])) for n in (2, 3)])
case(
    "BroadcastArgs of shapes",
    lambda o, a, b: o.broadcast_args(o.shape(a), o.shape(b)),
    *[(cube, normal(*shape)) for shape in ((5, 1), (3, 4), (1, 4))],
)
case(
    "AddV2 in 5 open axes",
    {},
    (normal(2, 1, 2, 1, 2), normal(1, 2, 1, 2, 1)),
    (normal(3, 2, 3, 2, 3), normal(2, 3, 2, 3, 2)),
    (normal(1, 2, 1, 2, 1), normal(2, 1, 2, 1, 2)),
)
case("InvertPermutation", {}, [2, 0, 1], [0, 3, 1], [0, -1, 1], [0, 1, 1], NONE)
for name in ("ResizeBilinear", "ResizeNearestNeighbor"):
    case(f"{name} to zero", {}, *[(cube[None], [n, 4]) for n in (2, 0, -1)], floor=1)
case("Range of a wide span", {}, (-(2**31), 2**31 - 1, 2**30), (2**31 - 1, -9, -(2**30)))
case("ShapeN", lambda o, a, b: o.shape_n([a, b], out_type=i64), (x, cube), (x[:0], cube))
case("Concat", lambda o, a, b: o.concat(1, [a, b]), (x, x), (x, x[:2]))
case("IdentityN", lambda o, a, b: o.identity_n([a, b]), (x, cube))
case("Empty", {"dtype": f32, "init": True}, [2, 3], [0, 1])
case("DynamicStitch", lambda o, a, b: o.dynamic_stitch([[0, 2], [1, 2]], [a, b]), (x[:2], x[2:4]))
case("ConjugateTranspose", {}, (x, [1, 0]))
case("SpaceToBatch", {"block_size": 2}, (normal(1, 4, 4, 2), [[1, 1], [0, 2]]))
case(
    "SpaceToBatchND and back in 5 axes",
    lambda o, x: o.batch_to_space_nd(
        o.neg(o.space_to_batch_nd(x, [2, 1, 2], [[0, 0]] * 3)), [2, 1, 2], [[0, 1]] * 3
    ),
    normal(1, 2, 3, 4, 2),
    normal(2, 4, 3, 4, 2),
)
case("BatchToSpace", {"block_size": 2}, (normal(4, 2, 2, 2), [[1, 1], [0, 2]]))
for shift in (2, -7, 0):
    case(f"Roll by {shift}", {}, (x, [shift], [0]), (x[:1], [shift], [0]))
for k in (0, 1):
    for name in ("V2", "V3"):
        case(f"MatrixDiag{name} at {k}", {}, (x, k, -1, -1, 0.0))
        case(f"MatrixSetDiag{name} at {k}", {}, (x[:3], x[0, k:], k))
case("MatrixDiagV3 with padding", {}, (x, 0, -1, -1, 7.0))
case("MatrixDiagV3 of more rows", {}, (x, 0, 5, 3, 0.0))
case("MatrixBandPart", {}, (x, 1, 0), (x, -1, 0))

for step in (1, 2, -1, -3):
    ends = [(1, 4), (4, 1), (-2, 100), (100, -100), (-100, 3), (2, 2), (0, -1), (-1, 0)]
    for masks in ({}, {"begin_mask": 1}, {"end_mask": 1}):
        calls = [
            (each, [begin], [end], [step]) for each in (x, x[:1], x[:0]) for begin, end in ends
        ]
        case(f"StridedSlice by {step} {sorted(masks)}", masks, *calls)
case("StridedSlice by 0", {}, (x, [0], [3], [1]), (x, [0], [3], [0]))
case("StridedSlice past the end", {}, (x, [1, 1], [9, 9], [1, 1]), (x[:2], [1, 1], [9, 9], [1, 1]))
case("StridedSlice from past the end", {}, (x, [7], [9], [1]))
case(
    "StridedSlice:int64 indices",
    {},
    *[(x, i64([1]), i64([n]), i64([1])) for n in (2**63 - 1, 3, 2**32)],
)
for name, masks in {
    "[:, k]": {"begin_mask": 1, "end_mask": 1, "shrink_axis_mask": 2},
    "[..., k]": {"ellipsis_mask": 1, "shrink_axis_mask": 2},
    "[None, k]": {"new_axis_mask": 1, "shrink_axis_mask": 2},
    "[0, k]": {"shrink_axis_mask": 3},
    "[:, k] with k masked": {"begin_mask": 3, "end_mask": 3, "shrink_axis_mask": 2},
    "[..., k:k + 1]": {"ellipsis_mask": 1},
    "[..., None]": {"ellipsis_mask": 1, "new_axis_mask": 2},
}.items():
    blocks = (cube, cube[:, :1, :1], normal(6, 6, 6))
    calls = [(each, [0, k], [1, k + 1], [1, 1]) for each in blocks for k in (1, -1, 4, 5, -6)]
    case(f"StridedSlice {name}", masks, *calls)
case(
    "StridedSlice [k, ..., j]",
    {"ellipsis_mask": 2, "shrink_axis_mask": 5},
    *[
        (cube, [k, 0, j], [k + 1, 0, j + 1], [1, 1, 1])
        for k, j in ((1, 3), (2, 0), (0, 4), (-2, -4))
    ],
)
case("StridedSlice in 6 axes", {}, (normal(2, 2, 2, 2, 2, 3), [0] * 6, [2] * 6, [1, 1, 1, 1, 1, 2]))

BOXES = f32(
    [[0, 0, 1, 1], [0, 0.1, 1, 1.1], [1, 1, 0, 0], [0, 5, 1, 6], [3, 3, 3, 3], [0, 0, 1, 2]]
)
SCORES = [
    f32([0.9, 0.8, 0.7, 0.6, 0.5, 0.4]),
    f32([0.5] * 6),
    f32([0, 0, 0, 0.25, 0.9, -1]),
    f32([0] * 6),
]
CALLS = [(BOXES, scores, 5) for scores in SCORES] + [(BOXES, SCORES[0], 0), (BOXES[:0], f32([]), 5)]
corners = abs(normal(60, 2))
CALLS += [(np.hstack([corners, corners + 1]), some(f32, 60), 40)]
case("NonMaxSuppression", {}, *CALLS)
case("NonMaxSuppressionV2", {}, *[(*call, 0.5) for call in CALLS])
for overlap in (0.5, 0.0, 1.0):
    case(f"NonMaxSuppressionV3 at {overlap}", {}, *[(*call, overlap, 0.25) for call in CALLS])
for pads in (False, True):
    attrs = {"pad_to_max_output_size": pads}
    case(f"NonMaxSuppressionV4 {attrs}", attrs, *[(*call, 0.5, 0.25) for call in CALLS])
    for sigma in (0.0, 0.5):
        case(
            f"NonMaxSuppressionV5 {attrs} {sigma}",
            attrs,
            *[(*call, 0.5, 0.25, sigma) for call in CALLS],
        )

for method in (
    "resource_scatter_update",
    "resource_scatter_add",
    "resource_scatter_nd_update",
    "resource_scatter_nd_add",
    "resource_gather",
):

    def in_place(o, indices, updates, method=method):
        variable = o.var_handle_op(dtype=f32, shape=[5, 3])
        with o.control_dependencies(
            [o.assign_variable_op(variable, o.tile(o.slice(updates, [0, 0], [1, 3]), [5, 1]))]
        ):
            if method == "resource_gather":
                return o.resource_gather(variable, indices, dtype=f32)
            done = getattr(o, method)(
                variable, o.expand_dims(indices, 1) if "nd" in method else indices, updates
            )
        with o.control_dependencies([done]):
            return o.read_variable_op(variable, dtype=f32)

    case(method, in_place, *[([0, n, 2], normal(3, 3)) for n in (4, 2, *BAD)], floor=1)
