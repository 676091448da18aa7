"""numpy's functions that make arrays, and that move or pick their elements."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np
from keras.src.backend.common.backend_utils import canonicalize_axis, vectorize_impl

from tfpkg._keras.backend import arithmetic, core, loops
from tfpkg._keras.backend.core import cast, convert_to_tensor
from tfpkg._tensors import algebra, arrays, maths, slicing
from tfpkg._tensors.execution import run

array, copy = convert_to_tensor, partial(run, "identity")
broadcast_to, squeeze, meshgrid = arrays.broadcast_to, arrays.squeeze, algebra.meshgrid


def _listed(value: Any) -> list[Any]:
    return [value] if isinstance(value, int | np.integer) else list(value)


def _along(x: Any, axis: int | None) -> tuple[Any, int]:
    """A tensor and one of its axes, counted from the front. No axis stands for all elements."""
    x = convert_to_tensor(x)
    return (ravel(x), 0) if axis is None else (x, canonicalize_axis(axis, x.ndim))


def full(shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    value = cast(fill_value, dtype)
    return broadcast_to(value, shape) if value.ndim else arrays.fill(shape, value)


def full_like(x: Any, fill_value: Any, dtype: Any = None) -> Any:
    return full(core.shape(x), fill_value, dtype or convert_to_tensor(x).dtype)


def zeros(shape: Any, dtype: Any = None) -> Any:
    return full(shape, 0, dtype)


def ones(shape: Any, dtype: Any = None) -> Any:
    return full(shape, 1, dtype)


def zeros_like(x: Any, dtype: Any = None) -> Any:
    return full_like(x, 0, dtype)


def ones_like(x: Any, dtype: Any = None) -> Any:
    return full_like(x, 1, dtype)


def arange(start: Any, stop: Any = None, step: Any = None, dtype: Any = None) -> Any:
    start, stop = (0, start) if stop is None else (start, stop)
    bounds = arithmetic.promoted(start, stop, 1 if step is None else step)
    return convert_to_tensor(run("range", *bounds), dtype)


def linspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
) -> Any:
    start, stop = arithmetic.promoted(start, stop, least=float)
    step = (stop - start) / cast(arithmetic.maximum(num - endpoint, 1), start.dtype)
    counts = reshape(arange(num, dtype=start.dtype), [-1] + [1] * step.ndim)
    values = convert_to_tensor(moveaxis(start + counts * step, 0, axis), dtype)
    return (values, step) if retstep else values


def _diagonals(rows: Any, columns: Any) -> Any:
    """For each place in a matrix, the number of its diagonal."""
    return arange(rows if columns is None else columns) - arange(rows)[:, None]


def eye(N: Any, M: Any = None, k: int = 0, dtype: Any = None) -> Any:
    return cast(_diagonals(N, M) == k, dtype)


def tri(N: Any, M: Any = None, k: int = 0, dtype: Any = None) -> Any:
    return cast(_diagonals(N, M) <= k, dtype)


def tril(x: Any, k: int = 0) -> Any:
    return arithmetic.where(_diagonals(*core.shape(x)[-2:]) <= k, x, False)


def triu(x: Any, k: int = 0) -> Any:
    return arithmetic.where(_diagonals(*core.shape(x)[-2:]) >= k, x, False)


def diag(x: Any, k: int = 0) -> Any:
    x = convert_to_tensor(x)
    zero = cast(0, x.dtype)
    return diagonal(x, k) if x.ndim > 1 else run("matrix_diag_v3", x, k, -1, -1, zero)


def diagonal(x: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    x = moveaxis(x, (axis1, axis2), (-2, -1))
    return run("matrix_diag_part_v3", x, offset, cast(0, x.dtype))


def ndim(x: Any) -> Any:
    return convert_to_tensor(x).ndim


def size(x: Any) -> Any:
    return math.prod(core.shape(x))


def reshape(x: Any, newshape: Any) -> Any:
    return arrays.reshape(x, [newshape] if isinstance(newshape, int) else newshape)


def ravel(x: Any) -> Any:
    return reshape(x, -1)


def expand_dims(x: Any, axis: Any) -> Any:
    rank = ndim(x) + len(axes := _listed(axis))
    for each in sorted(canonicalize_axis(each, rank) for each in axes):
        x = arrays.expand_dims(x, each)
    return x


def transpose(x: Any, axes: Any = None) -> Any:
    order = range(ndim(x))
    return arrays.transpose(x, order[::-1] if axes is None else [order[axis] for axis in axes])


def moveaxis(x: Any, source: Any, destination: Any) -> Any:
    marked = np.broadcast_to(0, range(ndim(x)))  # Each axis has its own number as its size.
    return transpose(x, np.moveaxis(marked, source, destination).shape)


def swapaxes(x: Any, axis1: int, axis2: int) -> Any:
    return transpose(x, np.broadcast_to(0, range(ndim(x))).swapaxes(axis1, axis2).shape)


def flip(x: Any, axis: Any = None) -> Any:
    return arrays.reverse(x, range(ndim(x)) if axis is None else _listed(axis))


def roll(x: Any, shift: Any, axis: Any = None) -> Any:
    if axis is None:
        return reshape(roll(ravel(x), shift, 0), core.shape(x))
    for count, each in np.broadcast(shift, axis):  # Lite has no kernel for Roll.
        length = core.shape(x)[each]
        x = slicing.gather(x, (arange(length) - count) % length, axis=int(each))
    return x


def concatenate(xs: Any, axis: int = 0) -> Any:
    return arrays.concat(arithmetic.promoted(*xs), axis)


def stack(x: Any, axis: int = 0) -> Any:
    return arrays.stack(arithmetic.promoted(*x), axis)


def split(x: Any, indices_or_sections: Any, axis: int = 0) -> Any:
    if isinstance(indices_or_sections, int):
        return arrays.split(x, indices_or_sections, axis)
    x, axis = _along(x, axis)
    edges = zip([None, *indices_or_sections], [*indices_or_sections, None], strict=True)
    return [x[(*[slice(None)] * axis, slice(*pair))] for pair in edges]


def tile(x: Any, repeats: Any) -> Any:
    x = expand_dims(x, range(len(repeats := _listed(repeats)) - ndim(x)))
    return arrays.tile(x, [1] * (ndim(x) - len(repeats)) + repeats)


def repeat(x: Any, repeats: Any, axis: int | None = None) -> Any:
    return algebra.repeat(x, repeats, axis)


def pad(x: Any, pad_width: Any, mode: str = "constant", constant_values: Any = None) -> Any:
    x = convert_to_tensor(x)
    widths = cast(list(pad_width) * x.ndim if len(pad_width) == 1 else pad_width, "int32")
    if mode == "constant" and constant_values is None:
        return run("pad", x, widths)
    return arrays.pad(x, widths, mode, cast(0 if mode != "constant" else constant_values, x.dtype))


def _from_the_front(indices: Any, length: Any) -> Any:
    indices = convert_to_tensor(indices)
    indices = indices if indices.dtype == "int64" else cast(indices, "int32")
    return slicing.where(indices < 0, indices + cast(length, indices.dtype), indices)


def take(x: Any, indices: Any, axis: int | None = None) -> Any:
    x, axis = _along(x, axis)
    return slicing.gather(x, _from_the_front(indices, core.shape(x)[axis]), axis=axis)


def take_along_axis(x: Any, indices: Any, axis: int | None = None) -> Any:
    x, axis = _along(x, axis)
    x, indices = moveaxis(x, axis, -1), moveaxis(indices, axis, -1)
    *rows, length = core.shape(x)
    *other, count = core.shape(indices)
    rows = [b if known == 1 else a for known, a, b in zip(x.shape, rows, other, strict=False)]
    x, indices = broadcast_to(x, [*rows, length]), broadcast_to(indices, [*rows, count])
    places, last = _from_the_front(indices, length), len(rows)
    return moveaxis(slicing.gather(x, places, axis=last, batch_dims=last), -1, axis)


def sort(x: Any, axis: int | None = -1) -> Any:
    return maths.sort(*_along(x, axis))


def argsort(x: Any, axis: int | None = -1) -> Any:
    return maths.argsort(*_along(x, axis))


def vectorize(pyfunc: Any, *, excluded: Any = None, signature: Any = None) -> Any:
    def mapped(function: Any, in_axes: Any = 0) -> Any:
        return lambda x: loops.map(function, x)

    return vectorize_impl(pyfunc, mapped, excluded=excluded, signature=signature)
