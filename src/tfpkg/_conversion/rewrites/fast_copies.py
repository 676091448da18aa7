"""Ops that only move values, which Lite would move one at a time, or leave to libtensorflow.

A gather copies all that lies behind its axis in one piece, so most of them become one.
"""

from __future__ import annotations

import numpy as np

from tfpkg._conversion.rewrites.axes import known, padded, reshaped, windows
from tfpkg._conversion.rewrites.rules import FIRST, Replacement, Site, Value


@FIRST.add("Roll")
def _roll(g: Site, x: Value, shifts: Value, axes: Value) -> Replacement:
    by, along = shifts.constant, axes.constant
    if x.type_name != "float32" or not x.rank or by is None or along is None:
        return None
    if by.shape != along.shape or (abs(along + 0.5) > x.rank).any() or (abs(by / 2**30) > 1).any():
        return None
    for shift, axis in zip(by.ravel().tolist(), along.ravel().tolist(), strict=True):
        places = (g.range(0, size := x.size(axis), 1) - shift) % g.maximum(size, 1)
        x = g.gather_v2(x, places, axis)
    return x


@FIRST.add("MirrorPad")
def _mirror_pad(g: Site, x: Value, paddings: Value) -> Replacement:
    if x.type_name != "float32" or paddings.constant is None or paddings.constant[-1:].any():
        return None
    for axis, pair in enumerate(paddings.constant.tolist()):
        if any(pair):
            x = g.gather_v2(x, g.again(g.range(0, x.size(axis), 1), [pair]), axis)
    return x


@FIRST.add("StridedSlice")
def _picked(g: Site, x: Value, *bounds: Value) -> Replacement:
    """XNNPACK takes neither `x[0]` nor `x[::2]`."""
    begin, end, steps = (each.constant for each in bounds)
    if begin is None or end is None or steps is None or g["ellipsis_mask"] | g["new_axis_mask"]:
        return None
    is_slow = g["shrink_axis_mask"] or (steps != 1).any()
    if not (is_slow and steps.all() and x.type_name == "float32" and x.shape):
        return None
    for axis, size in reversed([*enumerate(x.shape[: len(steps)])]):
        first = None if g["begin_mask"] >> axis & 1 else begin[axis]
        cut = slice(first, None if g["end_mask"] >> axis & 1 else end[axis], steps[axis])
        if g["shrink_axis_mask"] >> axis & 1:
            cut = begin[axis]
        elif cut == slice(None, None, 1):
            continue
        if not size or axis == len(x.shape) - 1 or not -size <= begin[axis] < size:
            return None
        x = g.gather_v2(x, np.arange(size, dtype=np.int32)[cut], axis)
    return x


@FIRST.add("ExtractImagePatches")
def _patches(g: Site, x: Value) -> Replacement:
    if x.type_name != "float32" or not x.shape or not all(x.shape[1:]):
        return None
    strides, rates = g["strides"][1:3], g["rates"][1:3]
    reaches = [(span - 1) * rate for span, rate in zip(g["ksizes"][1:3], rates, strict=True)]
    x = padded(g, x, g["padding"], reaches, strides)
    for axis, *window in zip((1, 3), reaches, strides, rates, strict=True):
        x = windows(g, x, axis, *window)
    return reshaped(g, g.transpose(x, [0, 1, 3, 2, 4, 5]), x.size(0), *known(g.outputs[0])[1:])


@FIRST.add("Reshape")
def _known_sizes(g: Site, x: Value, sizes: Value) -> Replacement:
    """The converter finds the sizes in `tf.repeat`'s result too late, and keeps a Flex op after."""
    shape = g.outputs[0].shape
    if x.producer.op != "Tile" or not shape or g.outputs[0].is_fixed:
        return None
    pairs = zip(shape, g.unpack(sizes, num=len(shape)), strict=True)
    return g.reshape(x, g.pack([each if size is None else size for size, each in pairs]))
