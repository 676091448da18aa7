"""Exact forms of the ops that move values, and the checks that Lite's kernels leave out."""

from __future__ import annotations

import numpy as np

from tfpkg._conversion.rewrites.rules import FIRST, Flex, Replacement, Site, Value, rule, spread

_OUT_OF_RANGE = "an index is out of range"


@rule("StridedSlice")
def _strided_slice(g: Site, x: Value, begin: Value, end: Value, strides: Value) -> Replacement:
    """XNNPACK reads an end of 0 as no end, and a slice with no mask fails past an axis's end."""
    count = next((v.shape[0] for v in (begin, end, strides) if v.shape and v.is_fixed), None)
    if count is None:
        return Flex("the number of its indices is not known") if g["shrink_axis_mask"] else None
    unbounded = g["end_mask"] | g["shrink_axis_mask"] | g["ellipsis_mask"] | g["new_axis_mask"]
    if end.constant is not None and np.all(strides.constant == 1):
        is_zero = [not (end.constant[i] or unbounded >> i & 1) for i in range(count)]
        end = g.constant(np.where(is_zero, 1 - 2**31, end.constant), end.dtype)
    elif g["shrink_axis_mask"] and end.producer.op in ("Add", "AddV2"):
        end = spread(end, begin)  # The converter would make an offset of it, and take no item.
    end_mask = g["end_mask"] if unbounded else 1 << count  # Any further axis is taken whole anyway.
    begin_mask = g["begin_mask"] & ~g["shrink_axis_mask"]  # Lite would take item 0 for any index.
    x = _with_indices_checked(g, x, begin, count)
    return g.again(x, begin, end, strides, begin_mask=begin_mask, end_mask=end_mask)


def _with_indices_checked(g: Site, x: Value, begin: Value, count: int) -> Value:
    """For an index out of range, as in x[:, k], Lite writes nothing and reports nothing."""
    ellipsis, indices, checked = g["ellipsis_mask"], begin.constant, x
    places = [i for i in range(count) if not (g["new_axis_mask"] & ~ellipsis) >> i & 1]
    for axis, place in enumerate(places):
        if (g["shrink_axis_mask"] & ~ellipsis) >> place & 1:
            size = x.size(axis - len(places) if 0 < ellipsis < 1 << place else axis)
            index = g.gather_v2(begin, place, 0) if indices is None else int(indices[place])
            if indices is None:
                fits = (index < size) & (index + size >= 0)
            elif (fits := size > max(index, -1 - index)) is True:
                continue
            checked = g.require(fits, checked, f"{_OUT_OF_RANGE} in {g.operation.name}")
    return checked


@rule("Slice")
def _slice(g: Site, x: Value, begin: Value, size: Value) -> Replacement:
    """XNNPACK, which takes a slice whose bounds are constants, does not check an open axis."""
    if begin.constant is None or size.constant is None:
        return None
    ends = begin.constant + np.maximum(size.constant, 0)
    if x.shape is not None and not any(
        n is None and end for n, end in zip(x.shape, ends, strict=True)
    ):
        return None
    fits = g.shape(x, out_type=begin.dtype) >= ends
    return g.again(g.require(fits, x, f"{_OUT_OF_RANGE} in {g.operation.name}"), begin, size)


@rule("ReverseSequence")
def _reverse_sequence(g: Site, x: Value, lengths: Value) -> Replacement:
    size = g.cast(x.size(g["seq_dim"]), DstT=lengths.dtype)
    return g.again(x, g.require((lengths >= 0) & (lengths <= size), lengths, _OUT_OF_RANGE))


@rule("SparseSoftmaxCrossEntropyWithLogits")
def _sparse_loss(g: Site, logits: Value, labels: Value) -> Replacement:
    size = g.cast(logits.size(1), DstT=labels.dtype)
    return g.again(logits, g.require((labels >= 0) & (labels < size), labels, _OUT_OF_RANGE))


@rule("TopKV2")
def _top_k(g: Site, x: Value, k: Value) -> Replacement:
    return g.again(x, g.require(k >= 0, k, "k is negative")) if k.constant is None else None


@rule("MaxPool", "AvgPool")
def _pool(g: Site, x: Value) -> Replacement:
    """XNNPACK makes up a row where a picture is smaller than the window."""
    if g["padding"] != b"VALID" or (x.shape and None not in x.shape[1:]):
        return None
    message = f"the input of {g.operation.name} is smaller than its window"
    return g.again(g.require(g.shape(x) >= [0, *g["ksize"][1:]], x, message))


@rule("MatMul")
def _matrix_product(g: Site, x: Value, y: Value) -> Replacement:
    """Lite cuts x into rows of the width that fits y. A reshape of the result would notice."""
    width, height = x.size(1 - g["transpose_a"]), y.size(int(g["transpose_b"]))
    if (isinstance(width, int) and isinstance(height, int)) or g.readers == {"Reshape"}:
        return None
    message = f"the inputs of {g.operation.name} do not fit each other"
    return g.again(g.require(g.equal(width, height), x, message), y)


@rule("GatherNd", "ScatterNd", *(f"TensorScatter{kind}" for kind in ("Update", "Add", "Sub")))
def _ignored_indices(g: Site, *inputs: Value) -> Replacement:
    ignores = g["bad_indices_policy"] == b"IGNORE"
    return Flex("Lite cannot ignore a bad index") if ignores else None


@rule("TensorScatterUpdate")
def _scatter_update(g: Site, x: Value, indices: Value, updates: Value) -> Replacement:
    """The converter adds up the updates at a repeated index, where the last should stay."""
    if x.type_name == "string":
        return None
    depth = g.reshape(indices.size(-1), [1])
    outer, inner = g.slice(g.shape(x), [0], depth), g.slice(g.shape(x), depth, [-1])
    count, width = g.prod(outer, 0), g.prod(inner, 0)
    cells = g.range(0, count, 1)
    targets = g.reshape(g.gather_nd(g.reshape(cells, outer), indices), [-1])
    turns = g.range(count, count + g.size(targets), 1)
    sources = g.maximum(g.unsorted_segment_max(turns, targets, count), cells)
    old = g.reshape(x, g.pack([count, width]))
    new = g.reshape(updates, g.pack([g.size(targets), width]))
    return g.reshape(g.gather_v2(g.concat_v2([old, new], 0), sources, 0), g.shape(x))


@rule("TensorScatterAdd", "TensorScatterSub")
def _scatter_add(g: Site, x: Value, indices: Value, updates: Value) -> Replacement:
    """The converter's form counts only one of the updates at a repeated index."""
    sums = g.scatter_nd(indices, updates, g.shape(x, out_type=indices.dtype))
    return x + sums if g.op == "TensorScatterAdd" else x - sums


@FIRST.add("ResourceScatterUpdate", "ResourceScatterAdd")
def _scatter_in_place(g: Site, variable: Value, indices: Value, updates: Value) -> Replacement:
    """The converter does the same, and then gets a repeated index wrong."""
    scatter = g.tensor_scatter_add if g.op.endswith("Add") else g.tensor_scatter_update
    old = g.read_variable_op(variable, dtype=updates.dtype)
    shape = g.concat_v2([g.shape(indices), g.slice(g.shape(old), [1], [-1])], 0)
    new = scatter(old, g.expand_dims(indices, -1), g.broadcast_to(updates, shape))
    with g.ops.control_dependencies([g.assign_variable_op(variable, new)]):
        return [g.identity(indices)]


@rule("SegmentSum")
def _segment_sum(g: Site, x: Value, ids: Value) -> Replacement:
    """Lite's kernel refuses a segment with no rows."""
    ids = g.cast(ids, DstT="int32")
    before = g.slice(g.pad(ids, [[1, 0]]), [0], g.shape(ids))
    ids = g.require(ids >= before, ids, "the segments' ids are negative, or not in order")
    return g.unsorted_segment_sum(x, ids, g.maximum(g.max(ids, 0), -1) + 1)


@rule("Unpack")
def _unpack(g: Site, x: Value) -> Replacement:
    """Lite's kernel refuses an empty tensor, such as the corners of no boxes."""
    if x.is_fixed or not g["num"] or x.type_name == "string":
        return None
    if not isinstance(size := x.size(g["axis"]), int):
        x = g.require(g.equal(size, g["num"]), x, f"{g.operation.name} takes {g['num']} items")
    return [g.gather_v2(x, index, g["axis"]) for index in range(g["num"])]


@rule("ReverseV2")
def _reverse(g: Site, x: Value, axes: Value) -> Replacement:
    """Lite's kernel takes only axes that are side by side, and crashes on none."""
    if axes.constant is None:
        return None if axes.shape == (1,) else Flex("its axes are not constants")
    for axis in axes.constant.tolist():
        x = g.again(x, [axis])
    return x


@rule("Transpose", "InvertPermutation")
def _permutation(g: Site, *inputs: Value) -> Replacement:
    *others, order = inputs
    if order.constant is not None:
        return None
    places = g.cast(order, DstT="int32") % g.maximum(g.size(order), 1)
    counts = g.unsorted_segment_sum(g.fill(g.shape(order), 1), places, g.size(order))
    return g.again(*others, g.require(counts > 0, order, "a permutation repeats an index"))


@rule("SparseToDense")
def _sparse_to_dense(g: Site, indices: Value, shape: Value, *values: Value) -> Replacement:
    if not g["validate_indices"]:
        return None
    rows, sizes = g.reshape(indices, g.pack([-1, g.size(shape)])), g.cast(shape, DstT="int32")
    cells = g.gather_nd(g.reshape(g.range(0, g.prod(sizes, 0), 1), sizes), rows)
    before = g.slice(g.concat_v2([[-1], cells], 0), [0], g.shape(cells))
    message = "the sparse indices are repeated, or not in order"
    return g.again(g.require(cells > before, indices, message), shape, *values)


@rule("SpaceToBatchND", "BatchToSpaceND")
def _block_margins(g: Site, x: Value, blocks: Value, margins: Value) -> Replacement:
    """A dilated convolution computes its own margins, and a check would keep it from fusing."""
    beside = g.readers if g.op == "SpaceToBatchND" else {x.producer.op}
    is_dilation = any("Conv" in op or op in ("ExpandDims", "Squeeze") for op in beside)
    if not is_dilation and x.rank is None and blocks.size(0) > 2:
        return Flex("Lite's kernel takes at most four axes")
    if is_dilation or (margins.constant is not None and np.all(margins.constant >= 0)):
        return None
    return g.again(x, blocks, g.require(margins >= 0, margins, "a padding or a crop is negative"))


@rule("MatrixSetDiag", "MatrixSetDiagV2", "MatrixSetDiagV3")
def _set_diagonal(g: Site, x: Value, diagonal: Value, *band: Value) -> Replacement:
    """Only the main diagonal becomes a built-in op, which reads past the end of a short one."""
    if (x.is_fixed and diagonal.is_fixed) or any(np.any(k.constant != 0) for k in band):
        return None
    length = g.minimum(x.size(-2), x.size(-1))
    wanted = g.concat_v2([g.strided_slice(g.shape(x), [0], [-2], [1]), g.pack([length])], 0)
    fits = g.equal(g.shape(diagonal), wanted)
    return g.again(x, g.require(fits, diagonal, "a diagonal does not fit its matrix"), *band)


@rule("ResizeBilinear", "ResizeNearestNeighbor")
def _resize(g: Site, x: Value, size: Value) -> Replacement:
    if size.constant is not None and np.all(size.constant > 0):
        return None
    return g.again(x, g.require(size > 0, size, "a picture's new size is not positive"))
