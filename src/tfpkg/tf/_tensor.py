"""A value with a TensorFlow type."""

from __future__ import annotations

from typing import Any

import numpy as np

from tfpkg._native import arrays
from tfpkg._native.arrays import Array, DType
from tfpkg._util.closing import Closing
from tfpkg.errors import ClosedError, InvalidArgumentError
from tfpkg.tf._capi import datatypes
from tfpkg.tf._capi.datatypes import DTypeLike

# What Python's own values become, by kind. The first type that holds every value is taken.
_PYTHON_TYPES = {"f": ("float32", "float64"), "i": ("int32", "int64", "uint64")}


class Tensor(Closing):
    """A value that is converted and aligned once, to be fed or set as an attribute many times.

    `dtype` is a numpy dtype or TensorFlow's name for a type, such as `"qint8"`. Without it an
    array keeps its type, Python's floats become float32 and its integers int32. An array that is
    already contiguous, aligned and of that type is shared, not copied.
    """

    def __init__(self, value: object, dtype: DTypeLike | None = None) -> None:
        self._code, array = typed_array(value, dtype, "the tensor")
        is_aligned = not arrays.address(array) % arrays.ALIGNMENT
        self._array: Array | None = array.view() if is_aligned else aligned_copy(array)

    @property
    def dtype(self) -> DType:
        """The numpy type of the elements: `object` for strings, plain integers if quantised."""
        return self.numpy().dtype

    @property
    def type_name(self) -> str:
        """TensorFlow's name for the type, such as `float32`, `string` or `qint8`."""
        return datatypes.name_of(self._code)

    @property
    def shape(self) -> tuple[int, ...]:
        """The size of each axis."""
        return tuple(self.numpy().shape)

    def numpy(self) -> Array:
        """The elements, without a copy. The array stays valid after `close()`."""
        if (array := self._array) is None:
            raise ClosedError("the tensor is closed")
        return array.view()

    def close(self) -> None:
        """Let go of the elements. Safe to repeat."""
        self._array = None

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return self.numpy().astype(self.dtype if dtype is None else dtype, copy=bool(copy))

    def __repr__(self) -> str:
        if self._array is None:
            return "<Tensor, closed>"
        return f"<Tensor {self.type_name}{list(self.shape)}>"


def typed_array(value: Any, dtype: DTypeLike | None, what: str) -> tuple[int, Array]:
    """A value's type code, and its elements as a contiguous array. `what` is for errors."""
    code = natural_type(value, what) if dtype is None else datatypes.code_of(dtype)
    if not datatypes.has_array(code):
        raise InvalidArgumentError(
            f"{what} takes a {datatypes.name_of(code)}, which only an op makes"
        )
    return code, convert(value, datatypes.DTYPES[code], what)


def convert(value: object, dtype: DType, what: str) -> Array:
    """`arrays.convert`, with a closed tensor reported as such."""
    return arrays.convert(value.numpy() if isinstance(value, Tensor) else value, dtype, what)


def aligned_copy(array: Array) -> Array:
    """A copy of what `convert` gave. Strings need none, as `convert` always copies them."""
    if array.dtype == arrays.STRING:
        return array
    copy = arrays.empty(array.shape, array.dtype)
    copy[...] = array
    return copy


def has_own_type(value: object) -> bool:
    """Whether a value carries a dtype, as arrays do and Python's numbers and lists do not."""
    return hasattr(value, "__array__")


def natural_type(value: Any, what: str) -> int:
    """The code of the type that a value has when nothing asks for another."""
    if isinstance(value, Tensor):
        return value._code
    if isinstance(value, str | bytes | bytearray):
        return datatypes.CODES["string"]
    if has_own_type(value):
        return datatypes.code_of(np.asarray(value).dtype)
    array = arrays.as_array(value, what)
    codes = (datatypes.CODES[name] for name in _PYTHON_TYPES.get(arrays.kind_of(array.dtype), ()))
    return next((code for code in codes if holds(code, array)), 0) or datatypes.code_of(array.dtype)


def holds(code: int, value: object) -> bool:
    """Whether a value can have this type, and stay what it is."""
    try:
        typed_array(value, datatypes.name_of(code), "")
    except InvalidArgumentError:
        return False
    return True
