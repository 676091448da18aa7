"""The interpreter's rules for the values that it takes and the outputs that it fills."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tfpkg._native.arrays import (
    STRING,
    Array,
    as_array,
    cast_advice,
    convert,
    describe,
    quantized_advice,
)
from tfpkg.errors import InvalidArgumentError
from tfpkg.lite._capi import tensor_io


def exact(value: object, tensor: Any) -> Array:
    """A value that already has the tensor's dtype, as Google's interpreter demands."""
    dtype, what = tensor_io.value_dtype(tensor), tensor_io.label(tensor)
    if dtype == STRING:
        return convert(value, dtype, what)
    array = as_array(value, what)
    if array.dtype.newbyteorder("=") != dtype:
        raise _misfit(tensor, array, _type_advice(array, tensor))
    return np.asarray(array, dtype, order="C")


def given(value: object, tensor: Any) -> Array:
    """An array of the tensor's dtype, or Python values that fit it, or all of its raw bytes."""
    dtype = tensor_io.value_dtype(tensor)
    if hasattr(value, "__array__") or dtype == STRING:
        return exact(value, tensor)
    try:
        raw = memoryview(value)  # type: ignore[arg-type]
    except TypeError:
        return convert(value, dtype, tensor_io.label(tensor))
    return over(raw.tobytes(), tensor) if raw.format == "B" else exact(raw, tensor)


def unwrap(array: Array) -> Any:
    """A result as Google's interpreter gives it: a number with no axes is a numpy scalar."""
    return array if array.ndim or array.dtype.hasobject else array[()]


def same_shape(array: Array, tensor: Any) -> Array:
    """The array, if it has the tensor's shape."""
    if array.shape != tensor_io.shape_of(tensor):
        raise _misfit(tensor, array, "reshape the array, or resize the input first")
    return array


def over(buffer: Any, tensor: Any) -> Array:
    """An array of the tensor's dtype and shape, over a buffer of exactly that size."""
    dtype, shape = tensor_io.plain_dtype(tensor), tensor_io.shape_of(tensor)
    if isinstance(buffer, np.ndarray):
        if buffer.dtype != dtype or not buffer.flags.c_contiguous:
            raise _misfit(tensor, buffer, "pass a C-contiguous array of that type")
        raw = buffer.reshape(-1).view(np.uint8)
    else:
        try:
            raw = np.frombuffer(memoryview(buffer).cast("B"), np.uint8)
        except (TypeError, ValueError) as error:
            raise InvalidArgumentError(
                f"{tensor_io.label(tensor)} needs an array or a contiguous buffer: {error}"
            ) from None
    needed = math.prod(shape) * dtype.itemsize
    if raw.size != needed:
        raise InvalidArgumentError(
            f"{tensor_io.label(tensor)} is {describe(dtype, shape)}, {needed} bytes, but the "
            f"buffer is too {'small' if raw.size < needed else 'large'}: {raw.size} bytes"
        )
    return raw.view(dtype).reshape(shape)


def fill(out: Any, value: Array, what: str) -> None:
    """Copy a result into the caller's array, nested list or buffer, which must fit exactly."""
    if isinstance(out, list):
        target = np.array(out, object) if out else np.empty(value.shape, object)
    elif isinstance(out, np.ndarray):
        target = out
    else:
        target, value = _writable_bytes(out, value, what)
    if target.shape != value.shape or not (isinstance(out, list) or target.dtype == value.dtype):
        raise InvalidArgumentError(
            f"{what} is {_sized(value)}, but the output given for it is {_sized(target)}"
        )
    if isinstance(out, list):
        _fill_list(out, value.tolist() if value.ndim else [value.item()])
    elif not target.flags.writeable:
        raise InvalidArgumentError(f"the output given for {what} is read-only")
    else:
        target[...] = value


def _fill_list(out: list[Any], items: list[Any]) -> None:
    if out and all(isinstance(row, list) for row in out):
        for row, values in zip(out, items, strict=True):
            _fill_list(row, values)
    else:
        out[:] = items


def _writable_bytes(out: Any, value: Array, what: str) -> tuple[Array, Array]:
    try:
        view = memoryview(out)
    except TypeError:
        raise InvalidArgumentError(
            f"the output for {what} is an array, a list or a buffer, not {type(out).__name__}"
        ) from None
    if view.format != "B" or value.dtype == STRING:
        return np.asarray(view), value
    return np.asarray(view), value.reshape(-1).view(np.uint8)


def _sized(array: Array) -> str:
    if array.dtype.hasobject:
        return f"{list(array.shape)} ({array.size} values)"
    return f"{describe(array.dtype, array.shape)} ({array.size} values, {array.nbytes} bytes)"


def _type_advice(array: Array, tensor: Any) -> str:
    dtype = tensor_io.value_dtype(tensor)
    scale, zero_point = tensor.params.scale, tensor.params.zero_point
    if not (scale and array.dtype.kind == "f" and dtype.kind in "iu"):
        return cast_advice(array, dtype)
    limits = np.iinfo(dtype)
    steps = f"np.round(x / {scale!r} + {zero_point}).clip({limits.min}, {limits.max})"
    return quantized_advice(dtype, scale, zero_point, f"pass {steps}.astype({dtype.name!r})")


def _misfit(tensor: Any, array: Array, advice: str) -> InvalidArgumentError:
    expected = np.broadcast_to(
        np.empty((), tensor_io.value_dtype(tensor)), tensor_io.shape_of(tensor)
    )
    return InvalidArgumentError(
        f"{tensor_io.label(tensor)} takes {_sized(expected)} but got {_sized(array)}; {advice}"
    )
