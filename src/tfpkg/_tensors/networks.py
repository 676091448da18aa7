"""What a custom layer takes from `tf.nn`."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from tfpkg._tensors import arrays, direct, maths, slicing
from tfpkg._tensors.execution import named, run
from tfpkg._tensors.tensors import convert

embedding_lookup = named(lambda params, ids: slicing.gather(params, ids))


@named
def silu(features: Any, beta: Any = 1) -> Any:
    """Each value, times its sigmoid."""
    x = convert(features)
    return x * maths.sigmoid(x if isinstance(beta, int | float) and beta == 1 else x * beta)


@named
def gelu(features: Any, approximate: bool = False) -> Any:
    """Each value, times the share of a bell curve that lies below it."""
    x = convert(features)
    if approximate:
        return 0.5 * x * (1.0 + maths.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
    return 0.5 * x * run("erfc", -x * math.sqrt(0.5))


@named
def reduce_logsumexp(input_tensor: Any, axis: Any = None, keepdims: bool = False) -> Any:
    """The logarithm of a sum of exponentials, which does not overflow."""
    peak = maths.reduce_max(input_tensor, axis, True)
    peak = slicing.where(maths.is_finite(peak), peak, 0)
    result = maths.log(maths.reduce_sum(maths.exp(input_tensor - peak), axis, True)) + peak
    return result if keepdims else arrays.squeeze(result, axis)


@named
def moments(x: Any, axes: Any, *, keepdims: bool = False) -> Any:
    """The mean and the variance."""
    return maths.reduce_mean(x, axes, keepdims), maths.reduce_variance(x, axes, keepdims)


@named
def conv2d(input: Any, filters: Any, strides: Any, padding: str, *, dilations: Any = 1) -> Any:
    """A convolution of images whose channels come last."""
    steps = {"strides": _window(strides), "dilations": _window(dilations)}
    return run("conv2d", input, filters, padding=padding, **steps)


def _pooling(pool: Callable[..., Any]) -> Callable[..., Any]:
    return named(
        lambda input, ksize, strides, padding: pool(input, *map(_window, (ksize, strides)), padding)
    )


def _window(sizes: Any) -> list[int]:
    sizes = [sizes] if isinstance(sizes, int) else list(sizes)
    return sizes if len(sizes) > 2 else [1, sizes[0], sizes[-1], 1]


max_pool, avg_pool = map(_pooling, (direct.max_pool, direct.avg_pool))
