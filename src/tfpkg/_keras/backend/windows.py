"""Convolutions and pooling. The ops see two or three spatial axes, with the channels last."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from keras.src.backend import common
from keras.src.backend.common.backend_utils import compute_conv_transpose_output_shape

from tfpkg._keras.backend import arithmetic, core, shaping
from tfpkg._keras.backend.core import convert_to_tensor
from tfpkg._tensors import arrays, direct
from tfpkg._tensors.execution import run

_Function = Callable[..., Any]


def channels_last(function: _Function, first: int = 1) -> _Function:
    """Give a `data_format` to a function that needs the channels last. Else they are at `first`."""

    def call(images: Any, *args: Any, data_format: Any = None, **kwargs: Any) -> Any:
        if common.standardize_data_format(data_format) == "channels_last":
            return function(convert_to_tensor(images), *args, **kwargs)
        y = function(shaping.moveaxis(images, first, -1), *args, **kwargs)
        return shaping.moveaxis(y, -1, first)

    return call


def _spatial(function: _Function, inputs: Any, data_format: Any, *per_axis: Any) -> Any:
    """Call `function(x, *per_axis)`, with a number for each spatial axis in each of `per_axis`."""

    def call(x: Any) -> Any:
        full = [(each,) * (x.ndim - 2) if isinstance(each, int) else each for each in per_axis]
        if x.ndim > 3:
            return function(x, *map(tuple, full))
        return arrays.squeeze(function(arrays.expand_dims(x, 1), *((1, *each) for each in full)), 1)

    return channels_last(call)(inputs, data_format=data_format)


def _kernel(kernel: Any) -> Any:
    kernel = convert_to_tensor(kernel)
    return kernel[None] if kernel.ndim == 3 else kernel


def _pool(op: str, inputs: Any, size: Any, strides: Any, padding: str, data_format: Any) -> Any:
    def apply(x: Any, size: Any, strides: Any) -> Any:
        window = {"ksize": (1, *size, 1), "strides": (1, *strides, 1)}
        return run(op + "3d" * (x.ndim == 5), x, padding=padding.upper(), **window)

    return _spatial(apply, inputs, data_format, size, strides or size)


def _adaptive(reduce: _Function, inputs: Any, output_size: Any, data_format: Any) -> Any:
    def apply(x: Any, counts: Any) -> Any:
        for axis, count in enumerate(counts, 1):
            size, before = core.shape(x)[axis], [slice(None)] * axis
            spans = (slice(i * size // count, -(-(i + 1) * size // count)) for i in range(count))
            x = shaping.stack([reduce(x[(*before, span)], axis) for span in spans], axis)
        return x

    return _spatial(apply, inputs, data_format, output_size)


def _convolve(
    apply: _Function,
    inputs: Any,
    kernel: Any,
    strides: Any = 1,
    padding: str = "valid",
    data_format: Any = None,
    dilation_rate: Any = 1,
) -> Any:
    def call(x: Any, strides: Any, rates: Any) -> Any:
        return apply(x, _kernel(kernel), strides, padding.upper(), rates)

    return _spatial(call, inputs, data_format, strides, dilation_rate)


def _full(x: Any, kernel: Any, strides: Any, padding: str, rates: Any) -> Any:
    groups = (x.shape[-1] or kernel.shape[-2]) // kernel.shape[-2]
    if groups > 1 and x.ndim == 4 and kernel.shape[-2] == 1:  # Both engines do this far faster.
        kernel = shaping.reshape(kernel, [*kernel.shape[:2], groups, -1])
        return _depthwise(x, kernel, strides, padding, rates)
    if groups > 1 and x.ndim == 5:
        parts = zip(arrays.split(x, groups, -1), arrays.split(kernel, groups, -1), strict=True)
        return arrays.concat([_full(*part, strides, padding, rates) for part in parts], -1)
    if max(rates) > 1 and (x.ndim == 5 or max(strides) > 1):
        return _in_plain_steps(_full, x, kernel, strides, padding, rates)
    steps = {"strides": (1, *strides, 1), "dilations": (1, *rates, 1)}
    y = run(f"conv{x.ndim - 2}d", x, kernel, padding=padding, **steps)
    # libtensorflow would fuse a bias into this op, and the fused kernel cannot do groups.
    return arrays.ensure_shape(y, y.shape) if groups > 1 else y


def _depthwise(x: Any, kernel: Any, strides: Any, padding: str, rates: Any) -> Any:
    if x.shape[1] == 1:
        strides = strides[1:] * 2
    if max(rates) > 1 or strides[0] != strides[1]:
        return _in_plain_steps(_depthwise, x, kernel, strides, padding, rates)
    return run("depthwise_conv2d_native", x, kernel, strides=(1, *strides, 1), padding=padding)


def _in_plain_steps(
    apply: _Function, x: Any, kernel: Any, strides: Any, padding: str, rates: Any
) -> Any:
    """A convolution whose kernel in libtensorflow cannot take these strides or this dilation."""
    pads, crops, ones = [], [], (1,) * len(rates)
    for size, width, stride, rate in zip(
        core.shape(x)[1:], kernel.shape, strides, rates, strict=False
    ):
        total = (width - 1) * rate - (size - 1) % stride if padding == "SAME" else 0
        total = (total + abs(total)) // 2
        crops.append([0, -(size + total) % rate])
        pads.append([total // 2, total - total // 2 + crops[-1][1]])
    y = apply(run("space_to_batch_nd", x, rates, pads), kernel, ones, "VALID", ones)
    y = run("batch_to_space_nd", y, rates, crops)
    return y[(slice(None), *(slice(None, None, s) for s in strides))] if strides != ones else y


max_pool, average_pool = partial(_pool, "max_pool"), partial(_pool, "avg_pool")
adaptive_max_pool = partial(_adaptive, arithmetic.max)
adaptive_average_pool = partial(_adaptive, arithmetic.mean)
conv, depthwise_conv = partial(_convolve, _full), partial(_convolve, _depthwise)
depth_to_space, space_to_depth = map(channels_last, (direct.depth_to_space, direct.space_to_depth))


def separable_conv(inputs: Any, depthwise: Any, pointwise: Any, *settings: Any) -> Any:
    _, _, data_format, _ = settings
    return conv(depthwise_conv(inputs, depthwise, *settings), pointwise, data_format=data_format)


def conv_transpose(
    inputs: Any,
    kernel: Any,
    strides: Any = 1,
    padding: str = "valid",
    output_padding: Any = None,
    data_format: Any = None,
    dilation_rate: Any = 1,
) -> Any:
    data_format = common.standardize_data_format(data_format)
    given, (*widths, filters, _) = core.shape(inputs), kernel.shape
    settings = strides, padding, output_padding, data_format, dilation_rate
    rows, *sizes = compute_conv_transpose_output_shape(given, widths, filters, *settings)

    def apply(x: Any, strides: Any, rates: Any, sizes: Any) -> Any:
        weights = _kernel(kernel)
        for axis, rate in enumerate(rates):  # The ops do not dilate, so zeros go in the kernel.
            if rate > 1:
                places = np.arange((weights.shape[axis] - 1) * rate + 1)
                kept = np.reshape(places % rate == 0, [-1] + [1] * (weights.ndim - 1 - axis))
                weights = arithmetic.where(kept, shaping.take(weights, places // rate, axis), 0)
        op = "conv2d_backprop_input" if x.ndim == 4 else "conv3d_backprop_input_v2"
        steps = {"strides": (1, *strides, 1), "padding": padding.upper()}
        return run(op, [rows, *sizes, filters], weights, x, **steps)

    sizes = sizes[:-1] if data_format == "channels_last" else sizes[1:]
    return _spatial(apply, inputs, data_format, strides, dilation_rate, sizes)
