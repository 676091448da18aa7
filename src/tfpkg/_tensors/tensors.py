"""Tensors, and the rules by which Python's and numpy's values become tensors."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from importlib import import_module
from typing import Any

import numpy as np

from tfpkg._native import arrays
from tfpkg._native.arrays import Array
from tfpkg._tensors.dtypes import DType, as_dtype
from tfpkg._tensors.missing import Partial
from tfpkg._tensors.shapes import TensorShape
from tfpkg._util.lazy import lazy
from tfpkg.errors import InvalidArgumentError, InvalidTypeError

_SCALARS = {float, int, bool, str, bytes}


def _operator(function: str, *, reflected: bool = False) -> Callable[..., Any]:
    """A method that calls a function of a module which itself imports this one."""
    module, name = function.split(".")

    def method(*operands: Any) -> Any:
        found = getattr(import_module(f"{__package__}.{module}"), name)
        return found(*(operands[::-1] if reflected else operands))

    return method


def _operators(function: str) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return _operator(function), _operator(function, reflected=True)


class Tensor(Partial):
    """A value with a type and a shape, which is either at hand or the output of a graph's node."""

    dtype: DType
    shape: TensorShape  # The sizes, as far as they are known.
    _compares_elements = True
    __array_priority__ = 100  # `array + tensor` is a tensor.

    __add__, __radd__ = _operators("maths.add")
    __sub__, __rsub__ = _operators("maths.subtract")
    __mul__, __rmul__ = _operators("maths.multiply")
    __truediv__, __rtruediv__ = _operators("maths.divide")
    __floordiv__, __rfloordiv__ = _operators("maths.floordiv")
    __mod__, __rmod__ = _operators("maths.floormod")
    __pow__, __rpow__ = _operators("maths.pow")
    __matmul__, __rmatmul__ = _operators("maths.matmul")
    __and__, __rand__ = _operators("maths.logical_and")
    __or__, __ror__ = _operators("maths.logical_or")
    __lt__, __gt__ = _operators("maths.less")
    __le__, __ge__ = _operators("maths.less_equal")
    __neg__ = _operator("maths.negative")
    __abs__ = _operator("maths.abs")
    __invert__ = _operator("maths.logical_not")
    __getitem__ = _operator("slicing.subscript")

    @property
    def ndim(self) -> int | None:
        """The number of axes, if that is known."""
        return self.shape.rank

    def get_shape(self) -> TensorShape:
        """The same as `shape`."""
        return self.shape

    def set_shape(self, shape: Any) -> None:
        """State what the shape is. It must agree with what is already known."""
        self.shape.assert_is_compatible_with(shape)

    def __eq__(self, other: object) -> Any:
        if other is None or not self._compares_elements:
            return self is other
        return _operator("maths.equal_or_false")(self, other)

    def __ne__(self, other: object) -> Any:
        same = self == other
        return not same if isinstance(same, bool) else ~same

    def __iter__(self) -> Iterator[Tensor]:
        return (self[index] for index in range(len(self)))

    def __len__(self) -> int:
        if not self.shape.rank or (size := self.shape.as_list()[0]) is None:
            raise InvalidTypeError(f"a tensor of shape {self.shape} has no length")
        return int(size)


class EagerTensor(Tensor):
    """A tensor whose value is at hand. It takes over `array`, which must never change."""

    device = "/job:localhost/replica:0/task:0/device:CPU:0"

    def __init__(self, array: Array, dtype: Any = None) -> None:
        self._array = array
        self.dtype = as_dtype(array.dtype if dtype is None else dtype)

    @lazy
    def shape(self) -> TensorShape:
        """The sizes."""
        return TensorShape(self._array.shape)

    def numpy(self) -> Any:
        """A copy of the value: an array, or a scalar if there are no axes."""
        return self._array.copy() if self._array.ndim else self._array[()]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self._array, dtype)

    def __iter__(self) -> Iterator[Tensor]:
        return (EagerTensor(self._array[row, ...], self.dtype) for row in range(len(self)))

    def __bool__(self) -> bool:
        return bool(self._array)

    def __int__(self) -> int:
        return int(self._array.item())

    def __float__(self) -> float:
        return float(self._array.item())

    def __index__(self) -> int:
        return self._array.__index__()

    def __format__(self, format_spec: str) -> str:
        return format(self.numpy(), format_spec)

    def __str__(self) -> str:
        value = _on_its_own_lines(str(self.numpy()))
        return f"tf.Tensor({value}, shape={self.shape}, dtype={self.dtype.name})"

    def __repr__(self) -> str:
        value = _on_its_own_lines(repr(self._array if self.ndim else self._array.item()))
        return f"<tf.Tensor: shape={self.shape}, dtype={self.dtype.name}, numpy={value}>"


class Variable(EagerTensor):
    """A tensor that can be given another value of the same shape."""

    assignments = 0  # To any variable. A graph that was recorded before the last is out of date.

    def __init__(
        self,
        initial_value: Any,
        trainable: Any = True,
        *,
        name: Any = None,
        dtype: Any = None,
        constraint: Any = None,  # Only training applies one.
    ) -> None:
        value = convert(initial_value() if callable(initial_value) else initial_value, dtype)
        super().__init__(np.asarray(value), value.dtype)
        self.name, self.trainable = f"{name or 'Variable'}:0", trainable is not False

    def read_value(self) -> Tensor:
        """The value as it is now."""
        return convert(self)

    def assign(self, value: Any) -> Variable:
        """Give it a new value."""
        self.shape.assert_is_compatible_with((value := convert(value, self.dtype)).shape)
        self._array = np.asarray(value)
        Variable.assignments += 1
        return self


def _on_its_own_lines(text: str) -> str:
    return f"\n{text}" if "\n" in text else text


def is_tensor(x: object) -> bool:
    """Whether this is a tensor."""
    return isinstance(x, Tensor)


def convert(value: Any, dtype: Any = None) -> Tensor:
    """`value` as a tensor. Only an array changes its type to `dtype` whatever that loses."""
    dtype = None if dtype is None else as_dtype(dtype)
    if hasattr(type(value), "__tf_tensor__"):
        value = value.__tf_tensor__()
    if isinstance(value, Tensor):
        if dtype is not None and dtype != value.dtype:
            raise InvalidTypeError(
                f"a {dtype.name} tensor is needed, but this one is {value.dtype.name}; use tf.cast"
            )
        # A variable's later values must not show in the tensor.
        return EagerTensor(value._array, value.dtype) if isinstance(value, EagerTensor) else value
    if isinstance(value, TensorShape):
        value = value.as_list()
    if (first := _first_tensor(value)) is not None:
        items = [convert(item, dtype or first.dtype) for item in value]
        if all(isinstance(item, EagerTensor) for item in items):
            return EagerTensor(_array(items, items[0].dtype), items[0].dtype)
        return convert(_operator("arrays.stack")(items))
    if dtype is None:
        dtype = _natural_type(value)
    numeric = hasattr(value, "__array__") and np.asarray(value).dtype.kind not in "OSUT"
    if numeric and dtype != "string":
        return EagerTensor(np.asarray(value).astype(dtype.as_numpy_dtype, order="C"), dtype)
    return EagerTensor(_array(value, dtype), dtype)


def alike(*values: Any) -> list[Tensor]:
    """Operands as tensors of one type: that of the first tensor among them, or of the first."""
    first = convert(next(filter(is_tensor, values), values[0]))
    return [value if is_tensor(value) else convert(value, first.dtype) for value in values]


def _first_tensor(value: Any) -> Tensor | None:
    """The first tensor inside nested lists."""
    if isinstance(value, list | tuple) and not _SCALARS.issuperset(map(type, value)):
        return next(filter(is_tensor, map(_first_tensor, value)), None)
    return value if isinstance(value, Tensor) else None


def _natural_type(value: Any) -> DType:
    """An array's own type. Of a list, TensorFlow makes one type at once and another in a graph.

    At once, integers are int32 and the first float decides for all. In a graph the type is numpy's,
    but for 64 bits, which become 32.
    """
    try:
        array = arrays.as_array(value, "the value")
    except InvalidArgumentError as error:
        raise InvalidTypeError(str(error)) from None
    if hasattr(value, "__array__") or hasattr(value, "__array_interface__"):
        return as_dtype(np.asarray(value).dtype)
    if array.dtype.name not in ("int64", "float64") and not _operator("graphs.executing_eagerly")():
        return as_dtype(array.dtype)
    if array.dtype.kind in "iu":
        return as_dtype("int32" if (array.astype(np.int32) == array).all() else "int64")
    while isinstance(value, list | tuple) and value:
        value = value[0]
    if array.dtype.kind == "f":
        first = getattr(value, "dtype", None) if _operator("graphs.executing_eagerly")() else None
        return as_dtype(first if first is not None and first.kind == "f" else "float32")
    return as_dtype(array.dtype)


def _array(value: Any, dtype: DType) -> Array:
    if dtype == "string" and isinstance(value, list | tuple):
        value = [item.numpy() if isinstance(item, EagerTensor) else item for item in value]
    try:
        return np.array(arrays.convert(value, np.dtype(dtype.as_numpy_dtype), "the tensor"))
    except InvalidArgumentError as error:
        raise InvalidTypeError(str(error)) from None
