"""Making tensors, and changing their types and shapes."""

from __future__ import annotations

from typing import Any

import numpy as np

from tfpkg._tensors import graphs
from tfpkg._tensors.dtypes import as_dtype
from tfpkg._tensors.execution import add, named, one_op, run
from tfpkg._tensors.shapes import TensorShape
from tfpkg._tensors.tensors import EagerTensor, Tensor, convert, is_tensor
from tfpkg.errors import FailedPreconditionError, InvalidArgumentError, InvalidTypeError

shape, size = (one_op(op, "input", out_type=None) for op in ("shape", "size"))
rank = one_op("rank", "input")
reshape = one_op("reshape", "tensor shape")
expand_dims = one_op("expand_dims", "input axis")
reverse = one_op("reverse_v2", "tensor axis")
tile = one_op("tile", "input multiples")
broadcast_to = one_op("broadcast_to", "input shape")


@named
def convert_to_tensor(value: Any, dtype: Any = None, *, dtype_hint: Any = None) -> Any:
    """`value` as a tensor, of `dtype_hint` if it has no `dtype` and can be one."""
    try:
        return convert(value, dtype_hint if dtype is None else dtype)
    except InvalidTypeError:
        return convert(value, dtype)


@named
def constant(value: Any, dtype: Any = None, shape: Any = None) -> Any:
    """`value` as a tensor, reshaped to `shape` or repeated to fill it."""
    tensor = convert(value, dtype)
    if shape is None:
        return tensor
    array, sizes = np.asarray(tensor), TensorShape(shape).as_list()
    if array.size not in (1, np.prod(sizes)):
        raise InvalidTypeError(f"{array.size} values cannot fill the shape {sizes}")
    return EagerTensor(np.resize(array, sizes), tensor.dtype)


def get_static_value(tensor: Any) -> Any:
    """The value of a tensor, or None for one in a graph."""
    if isinstance(tensor, EagerTensor):
        return tensor.numpy()
    return None if is_tensor(tensor) else tensor


def placeholder(dtype: Any, shape: Any = None, name: str | None = None) -> Any:
    """A tensor of the default graph that a run must feed."""
    if graphs.executing_eagerly():
        raise FailedPreconditionError(
            "a placeholder needs a graph; make it within `with graph.as_default()`, or call "
            "tf.compat.v1.disable_eager_execution() first"
        )
    graph = graphs.get_default_graph()
    return add(graph, "placeholder", dtype=as_dtype(dtype), shape=TensorShape(shape), name=name)


def placeholder_with_default(input: Any, shape: Any, name: str | None = None) -> Any:
    """A tensor of the default graph that a run may feed."""
    if graphs.executing_eagerly():
        return convert(input)
    graph, sizes = graphs.get_default_graph(), TensorShape(shape)
    return add(graph, "placeholder_with_default", convert(input), shape=sizes, name=name)


@named
def identity(input: Any) -> Any:
    """The same tensor."""
    return convert(input)


@named
def cast(x: Any, dtype: Any) -> Any:
    """`x` as another type, whatever that loses."""
    x, dtype = convert(x), as_dtype(dtype)
    return x if x.dtype == dtype else run("cast", x, DstT=dtype)


@named
def saturate_cast(value: Any, dtype: Any) -> Any:
    """`cast`, after clipping to what the new type can hold."""
    value, dtype = convert(value), as_dtype(dtype)
    limits = [max(value.dtype.min, dtype.min), min(value.dtype.max, dtype.max)]
    low, high = np.array(limits, object).astype(value.dtype.as_numpy_dtype)
    if dtype.is_integer and int(high) > dtype.max:  # A float has rounded the limit upwards.
        high = np.nextafter(high, high.dtype.type(0))
    return cast(run("maximum", run("minimum", value, high), low), dtype)


@named
def ensure_shape(x: Any, shape: Any) -> Any:
    """`x`, which must be of this shape."""
    return run("ensure_shape", x, shape=TensorShape(shape)) if TensorShape(shape) else x


@named
def squeeze(input: Any, axis: Any = None) -> Any:
    """`input` without some axes of size 1, or without all of them."""
    return run("squeeze", input, squeeze_dims=None if axis is None else np.ravel(axis).tolist())


@named
def transpose(a: Any, perm: Any = None) -> Any:
    """`a` with its axes in another order, by default the reverse."""
    return run("transpose", a, range(rank(a))[::-1] if perm is None else perm)


@named
def concat(values: Any, axis: Any) -> Any:
    """Tensors joined along an axis."""
    items = values if isinstance(values, list | tuple) else [values]
    return run("concat_v2", items, axis) if len(items) > 1 else convert(items[0])


@named
def stack(values: Any, axis: int = 0) -> Any:
    """Tensors joined along a new axis."""
    if axis == 0 and (is_tensor(values) or _makes_one_constant(values)):
        return convert(values)
    return run("pack", values, axis=axis)


def _makes_one_constant(values: Any) -> bool:
    """A graph makes no constant of a list of arrays, so there the arrays keep their type."""
    has_arrays = any(isinstance(value, np.ndarray) and value.ndim for value in values)
    return not any(map(is_tensor, values)) and (graphs.executing_eagerly() or not has_arrays)


@named
def unstack(value: Any, num: int | None = None, axis: int = 0) -> Any:
    """The inverse of `stack`."""
    if num is None and (num := convert(value).shape.as_list()[axis]) is None:
        raise InvalidArgumentError(f"the size of axis {axis} is not known, so pass num=")
    return run("unpack", value, num=num, axis=axis) if num else []


@named
def split(value: Any, num_or_size_splits: Any, axis: Any = 0, num: int | None = None) -> Any:
    """`value` in a number of equal parts, or in parts of these sizes."""
    if isinstance(num_or_size_splits, int | np.integer):
        return run("split", axis, value, num_split=int(num_or_size_splits))
    sizes = convert(num_or_size_splits)
    return run("split_v", value, sizes, axis, num_split=num or len(sizes))


@named
def pad(tensor: Any, paddings: Any, mode: str = "CONSTANT", constant_values: Any = 0) -> Any:
    """`tensor` with more elements before and after it along each axis."""
    if mode.upper() != "CONSTANT":
        return run("mirror_pad", tensor, paddings, mode=mode.upper())
    return run("pad_v2", convert(tensor), paddings, constant_values)


@named
def fill(dims: Any, value: Any) -> Any:
    """A tensor of one value."""
    return run("fill", reshape(dims, [1]) if convert(dims).ndim == 0 else dims, value)


@named
def zeros(shape: Any, dtype: Any = "float32") -> Any:
    """A tensor of zeros."""
    return fill(shape, convert(b"" if as_dtype(dtype) == "string" else np.zeros(()), dtype))


@named
def ones(shape: Any, dtype: Any = "float32") -> Any:
    """A tensor of ones."""
    return fill(shape, convert(np.ones(()), dtype))


@named
def zeros_like(input: Any, dtype: Any = None) -> Any:
    """Zeros in the shape of `input`."""
    return zeros(shape(input), dtype or convert(input).dtype)


@named
def ones_like(input: Any, dtype: Any = None) -> Any:
    """Ones in the shape of `input`."""
    return ones(shape(input), dtype or convert(input).dtype)


@named
def range(start: Any, limit: Any = None, delta: Any = 1, dtype: Any = None) -> Any:
    """Evenly spaced numbers, by default of the widest type among the arguments."""
    given = (0, start, delta) if limit is None else (start, limit, delta)
    bounds: list[Any] = [value if is_tensor(value) else convert(value, dtype) for value in given]
    if dtype is None:
        dtype = max((b.dtype for b in bounds), key=lambda each: (each.is_floating, each.size))
    return run("range", *(cast(bound, dtype) for bound in bounds))


@named
def one_hot(
    indices: Any,
    depth: Any,
    on_value: Any = None,
    off_value: Any = None,
    axis: int | None = None,
    dtype: Any = None,
) -> Any:
    """For each index, a row that is `on_value` there and `off_value` elsewhere."""
    given = [value for value in (on_value, off_value) if value is not None]
    dtype = dtype or convert([*given, 0.0][0]).dtype
    on = convert(1 if on_value is None else on_value, dtype)
    off = convert(0 if off_value is None else off_value, dtype)
    return run("one_hot", indices, depth, on, off, axis=axis)


def sizes_of(tensor: Tensor) -> list[Any]:
    """The size of each axis: a number where it is known, and else a tensor."""
    sizes = enumerate(tensor.shape.as_list())
    return [shape(tensor)[axis] if size is None else size for axis, size in sizes]
