"""Activations, normalisation and attention, and the functions that Keras files under `math`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tfpkg._keras.backend import arithmetic, core, shaping
from tfpkg._keras.backend.core import cast, convert_to_tensor
from tfpkg._tensors import arrays, maths, networks, signal
from tfpkg._tensors.execution import run
from tfpkg._tensors.slicing import where

_Function = Callable[..., Any]


def _of_floats(function: _Function) -> _Function:
    return lambda x, *args, **named: function(*arithmetic.promoted(x, least=float), *args, **named)


def _over(function: _Function, x: Any, axis: int | None = -1) -> Any:
    (x,) = arithmetic.promoted(x, least=float)
    if axis is None:
        return shaping.reshape(function(shaping.ravel(x)), core.shape(x))
    return function(x, -1 if axis == x.ndim - 1 else axis)


relu, relu6, selu, sigmoid, tanh = arithmetic.elementwise("relu relu6 selu sigmoid tanh", float)
softplus, softsign = arithmetic.elementwise("softplus softsign", float)
erf, erfc, rsqrt = arithmetic.elementwise("erf erfc rsqrt", float)
softmax, log_softmax = partial(_over, maths.softmax), partial(_over, maths.log_softmax)
silu, gelu, logsumexp = map(_of_floats, (networks.silu, networks.gelu, networks.reduce_logsumexp))
log_sigmoid = _of_floats(lambda x: -softplus(-x))
hard_sigmoid = _of_floats(lambda x: relu6(x + 3) * (1 / 6))
hard_silu = _of_floats(lambda x: x * relu6(x + 3) * (1 / 6))
hard_tanh = _of_floats(lambda x: arithmetic.clip(x, -1, 1))
tanh_shrink = _of_floats(lambda x: x - tanh(x))
hard_shrink = _of_floats(lambda x, threshold=0.5: where(abs(x) > threshold, x, 0))
soft_shrink = _of_floats(lambda x, threshold=0.5: x - arithmetic.clip(x, -threshold, threshold))
sparse_sigmoid = _of_floats(lambda x: (hard_tanh(x) + 1) / 2)
sparse_plus = _of_floats(lambda x: where(x < 1, maths.square(relu(x + 1)) / 4, x))
threshold = _of_floats(lambda x, threshold, default_value: where(x > threshold, x, default_value))
leaky_relu = _of_floats(lambda x, negative_slope=0.2: run("leaky_relu", x, alpha=negative_slope))
celu = _of_floats(lambda x, alpha=1.0: relu(x) + alpha * run("expm1", -relu(-x) / alpha))


@_of_floats
def elu(x: Any, alpha: float = 1.0) -> Any:
    return run("elu", x) if alpha == 1 else where(x > 0, x, alpha * run("elu", x))


@_of_floats
def glu(x: Any, axis: int = -1) -> Any:
    values, gates = arrays.split(x, 2, axis)
    return values * sigmoid(gates)


@_of_floats
def sparsemax(x: Any, axis: int = -1) -> Any:
    sums = maths.cumsum(maths.sort(x, axis, "DESCENDING"), axis)
    counts = maths.cumsum(shaping.ones_like(x), axis)
    return relu(x - maths.reduce_max((sums - 1) / counts, axis, True))


def top_k(x: Any, k: int, sorted: bool = True, is_stable: bool = True) -> Any:
    return tuple(maths.top_k(x, k, sorted))


def one_hot(
    x: Any, num_classes: int, axis: int = -1, dtype: Any = None, sparse: bool = False
) -> Any:
    x = cast(x, "int32")
    return cast(arrays.one_hot(x, num_classes, axis=axis % (x.ndim + 1)), dtype)


def multi_hot(
    x: Any, num_classes: int, axis: int = -1, dtype: Any = None, sparse: bool = False
) -> Any:
    return arithmetic.max(one_hot(x, num_classes, axis, dtype), int(shaping.ndim(x) > 1))


@_of_floats
def moments(x: Any, axes: Any, keepdims: bool = False, synchronized: bool = False) -> Any:
    if x.dtype.size < 4:  # The sums would overflow.
        wide = moments(cast(x, "float32"), axes, keepdims)
        return tuple(arrays.saturate_cast(each, x.dtype) for each in wide)
    mean = maths.reduce_mean(x, axes, True)
    variance = maths.reduce_mean(run("squared_difference", x, mean), axes, keepdims)
    return mean if keepdims else arrays.squeeze(mean, axes), variance


@_of_floats
def batch_normalization(
    x: Any, mean: Any, variance: Any, axis: int, offset: Any, scale: Any, epsilon: float
) -> Any:
    factor = rsqrt(cast(variance, x.dtype) + epsilon) * (1 if scale is None else scale)
    shift = -factor * mean + (0 if offset is None else offset)
    sizes = [-1] + [1] * (x.ndim - 1 - axis % x.ndim)
    return x * shaping.reshape(factor, sizes) + shaping.reshape(shift, sizes)


def dot_product_attention(
    query: Any, key: Any, value: Any, bias: Any, mask: Any, scale: Any, is_causal: bool, **_: Any
) -> Any:
    """The other settings are for a GPU or a TPU."""
    query, key, value = arithmetic.promoted(query, key, value)
    if (groups := query.shape[2] // key.shape[2]) > 1:
        key, value = (shaping.repeat(each, groups, 2) for each in (key, value))
    scores = arithmetic.einsum("btnh,bsnh->bnts", query, key)
    scores = scores if scores.dtype.size >= 4 else cast(scores, "float32")
    scores *= cast(key.shape[-1] ** -0.5 if scale is None else scale, scores.dtype)
    if bias is not None:
        scores += cast(bias, scores.dtype)
    if is_causal:
        earlier = shaping.tri(core.shape(query)[1], core.shape(key)[1], dtype="bool")
        mask = earlier if mask is None else arithmetic.logical_and(mask, earlier)
    if mask is not None:
        scores = arithmetic.where(mask, scores, -0.7 * float(np.finfo("float32").max))
    return arithmetic.einsum("bnts,bsnh->btnh", cast(softmax(scores), value.dtype), value)


def extract_sequences(x: Any, sequence_length: int, sequence_stride: int) -> Any:
    return signal.frame(x, sequence_length, sequence_stride)


def rfft(x: Any, fft_length: int | None = None) -> Any:
    x = cast(x, "float32")
    extra = max((length := fft_length or x.shape[-1]) - x.shape[-1], 0)
    spectrum = run("rfft", shaping.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, extra)]), [length])
    return run("real", spectrum), run("imag", spectrum)


def stft(
    x: Any, sequence_length: int, sequence_stride: int, fft_length: int, window: Any, center: bool
) -> Any:
    x = convert_to_tensor(x)
    if center:
        x = shaping.pad(x, [(0, 0)] * (x.ndim - 1) + [(fft_length // 2,) * 2], "reflect")
    if isinstance(window, str):
        level = {"hann": 0.5, "hamming": 0.54}[window]
        window = level + (1 - level) * (2 * signal.hann_window(sequence_length) - 1)
    before = (fft_length - sequence_length) // 2
    weights = shaping.full([sequence_length], 1 if window is None else window, x.dtype)
    weights = shaping.pad(weights, [(before, fft_length - sequence_length - before)])
    return rfft(signal.frame(x, fft_length, sequence_stride) * weights, fft_length)
