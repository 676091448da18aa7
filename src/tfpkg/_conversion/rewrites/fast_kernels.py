"""Other forms of the same sums, for which XNNPACK has a kernel, or a much faster one."""

from __future__ import annotations

from itertools import chain, product
from typing import Any

import numpy as np

from tfpkg._conversion.rewrites.axes import is_by_channel, is_plain, known, padded, trimmed
from tfpkg._conversion.rewrites.fast_frames import by_frames, conv3d
from tfpkg._conversion.rewrites.rules import FIRST, Replacement, Site, Value, rule

_CONVOLUTIONS = ("Conv2D", "DepthwiseConv2dNative")
_MOST_TAPS = 25  # Of XNNPACK's depthwise kernels. Beyond that it is ten times slower.


@rule(*_CONVOLUTIONS)
def _depthwise(g: Site, x: Value, kernel: Value, dilations: Any = None) -> Any:
    """Keras writes a convolution with a group for each channel as an ordinary one.

    A large kernel becomes a sum over its tiles, each on its own part of the input.
    """
    if not is_plain(g, kernel) or x.rank != 4:
        return None
    (rows, columns, depth, _), channels = known(kernel), known(x)[3]
    if g.op == "Conv2D":
        if depth > 1 or channels < 2:
            return None
        kernel = g.reshape(kernel, [rows, columns, channels, -1])
    attrs = {"strides": g["strides"], "dilations": dilations or g["dilations"]}
    (_, *strides, _), (_, down, across, _) = attrs.values()
    reaches = (rows - 1) * down, (columns - 1) * across
    if rows * columns <= _MOST_TAPS:
        return g.depthwise_conv2d_native(x, kernel, padding=g["padding"], **attrs)
    x = padded(g, x, g["padding"], reaches, strides)
    width = min(columns, _MOST_TAPS)
    height, parts = _MOST_TAPS // width, []
    for top, left in product(range(0, rows, height), range(0, columns, width)):
        below, right = max(rows - top - height, 0), max(columns - left - width, 0)
        part = trimmed(g, x, (0, 0), (top * down, below * down), (left * across, right * across))
        tile = trimmed(g, kernel, (top, below), (left, right))
        parts.append(g.depthwise_conv2d_native(part, tile, padding="VALID", **attrs))
    return sum(parts[1:], parts[0])


@rule("Conv2DBackpropInput", "Conv3DBackpropInputV2")
def _transposed(g: Site, _shape: Value, kernel: Value, x: Value) -> Replacement:
    """XNNPACK runs a transposed convolution slowly, and only in 2D with a fixed batch.

    Each place within a stride gets an ordinary convolution, and their results are interleaved.
    """
    shapes, strides = (x.shape, g.outputs[0].shape), g["strides"][1:-1]
    if not is_plain(g, kernel) or not all(shape and all(shape[1:]) for shape in shapes):
        return None
    (*spans, filters, channels), before, after = map(known, (kernel, x, g.outputs[0]))
    if after[-1] != filters or strides[-2] not in (1, strides[-1]) or max(g["dilations"]) > 1:
        return None
    taps, pads, offsets = list[int](), [], []
    for span, stride, size, wanted in zip(spans, strides, before[1:], after[1:], strict=False):
        cut = max((size - 1) * stride + span - wanted, 0) // 2 if g["padding"] == b"SAME" else 0
        # The converter folds no op that doubles a constant, so each axis is padded on its own.
        kernel = g.pad(kernel, [0, -span % stride] * np.eye(len(after), 1, -len(taps), int))
        taps.append(count := -(-span // stride))
        pads.append((count - 1 - cut // stride, (cut + wanted - 1) // stride + 1 - size))
        offsets.append(cut % stride)
    kernel = g.reshape(kernel, [*chain(*zip(taps, strides, strict=True)), filters, channels])
    for axis in (tap_axes := range(0, last := 2 * len(taps), 2)):
        kernel = g.reverse_v2(kernel, [axis])
    kernel = g.transpose(kernel, [*tap_axes, last + 1, *range(1, last, 2), last])
    kernel = g.reshape(kernel, [*taps, channels, -1])
    x, ones = g.pad(x, [(0, 0), *pads, (0, 0)]), [1] * len(after)
    if len(spans) == 2:
        y = g.conv2d(x, kernel, strides=ones, padding="VALID")
    else:
        y = by_frames(g, x, kernel, ones, ones, b"VALID")
    _, *counts, depth = known(y)
    if len(spans) == 3:
        y = g.reshape(y, [-1, counts[1] * counts[2], strides[0], depth // strides[0]])
        y = g.reshape(g.transpose(y, [0, 2, 1, 3]), [-1, *counts[1:], depth // strides[0]])
    if strides[-2] > 1:
        y = g.depth_to_space(y, block_size=strides[-2])
    y = g.reshape(y, [-1, *np.multiply(counts, strides).tolist(), filters])
    return y if known(y)[1:] == after[1:] else g.slice(y, [0, *offsets, 0], [-1, *after[1:]])


@rule("BatchToSpaceND")
def _dilated(g: Site, y: Value, rates: Value, crops: Value) -> Replacement:
    """TensorFlow dilates by way of the batch, which the converter undoes only if that is fixed."""
    is_1d = y.producer.op == "Squeeze" and y.producer["squeeze_dims"] in ([-3], [1])
    conv = y.producer.inputs[0].producer if is_1d else y.producer
    if conv.op not in (*_CONVOLUTIONS, "Conv3D"):
        return None
    source, kernel = conv.inputs[0].producer, conv.inputs[1]
    if is_1d:
        if source.op != "ExpandDims" or source.inputs[1].constant not in (-3, 1):
            return None
        source = source.inputs[0].producer
    is_dense = conv["padding"] == b"VALID" and {*conv["strides"], *conv["dilations"]} == {1}
    if source.op != "SpaceToBatchND" or not is_dense or not is_plain(conv, kernel):
        return None
    x, same_rates, paddings = source.inputs
    block, same, added, cut = (each.constant for each in (rates, same_rates, paddings, crops))
    if block is None or same is None or added is None or cut is None:
        return None
    if block.tolist() != same.tolist() or (cut > added).any():
        return None
    if len(dilations := [1, *[1] * is_1d, *block.tolist(), 1]) != kernel.rank:
        return None
    x = g.pad(x, [(0, 0), *(added - cut).tolist(), (0, 0)])
    x = g.expand_dims(x, 1) if is_1d else x
    if conv.op == "Conv3D":
        return conv3d(conv, x, kernel, dilations)
    y = _depthwise(conv, x, kernel, dilations) or conv.again(x, kernel, dilations=dilations)
    return g.squeeze(y, squeeze_dims=[1]) if is_1d else y


@FIRST.add("Conv2D")
def _skipping(g: Site, x: Value, kernel: Value) -> Replacement:
    """Pointwise convolutions with strides, as in ResNet50, skip pixels that need no computing."""
    strides, readers = g["strides"], [Site(each, g.ops) for each in x.consumers]
    if max(strides) == 1 or x.operation.type != "Relu" or not all(known(x)[1:] or [0]):
        return None
    if any(_spans(each) != [1, 1] or each["strides"] != strides for each in readers):
        return None

    def sampled(y: Value, reader_count: int = 1) -> Any:
        source = Site(y.operation, g.ops)
        if len(y.consumers) == reader_count and not y.operation.control_inputs:
            if source.op in ("Relu", "Identity") or is_by_channel(source):
                return source.again(sampled(source.inputs[0]), *source.inputs[1:])
            if source.op in ("Add", "AddV2") and len({z.shape for z in source.inputs}) == 1:
                return source.again(*map(sampled, source.inputs))
            if (spans := _spans(source)) and max(source["strides"] + source["dilations"]) == 1:
                z, weights = source.inputs
                if z.operation.type == "Relu" and spans == [1, 1]:
                    return source.again(sampled(z), weights)
                if z.operation.type == "Relu":
                    z = padded(g, z, source["padding"], [span - 1 for span in spans], [1, 1])
                    return source.again(z, weights, strides=strides, padding="VALID")
        for axis in 1, 2:
            y = g.gather_v2(y, g.range(0, y.size(axis), strides[axis]), axis)
        return y

    return g.again(sampled(x, len(readers)), kernel, strides=[1] * 4)


@rule("Mean")
def _mean(g: Site, x: Value, axes: Value) -> Replacement:
    """Group norm averages a short last axis together with far ones, which is slow in one step."""
    if x.type_name != "float32" or not x.rank or axes.constant is None:
        return None
    *outer, last = sorted({int(axis) % x.rank for axis in axes.constant.flat}) or [0]
    if not outer or last != x.rank - 1 or last - 1 in outer:
        return None
    return g.again(g.mean(x, outer, keep_dims=True), axes)


def _spans(g: Site) -> list[int]:
    """The height and width of a plain 2D convolution's kernel, or nothing for any other node."""
    return known(g.inputs[1])[:2] if g.op == "Conv2D" and is_plain(g, g.inputs[1]) else []
