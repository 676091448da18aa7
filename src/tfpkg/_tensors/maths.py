"""Arithmetic, reductions and the last steps of a classifier."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tfpkg._tensors import arrays
from tfpkg._tensors.execution import named, one_op, run
from tfpkg._tensors.tensors import Tensor, alike, convert
from tfpkg.errors import InvalidArgumentError

Function = Callable[..., Any]


def _ops(names: str, required: str, **defaults: Any) -> list[Function]:
    return [one_op(op, required, **defaults) for op in names.split()]


def _reduction(op: str) -> Function:
    @named
    def reduce(input_tensor: Any, axis: Any = None, keepdims: bool | None = False) -> Any:
        tensor = convert(input_tensor)
        if axis is None:
            known = tensor.ndim is not None
            axis = list(range(len(tensor.shape))) if known else arrays.range(arrays.rank(tensor))
        return run(op, tensor, axis, keep_dims=bool(keepdims))

    return reduce


def _over_last_axis(op: str) -> Function:
    @named
    def function(logits: Any, axis: int | None = None) -> Any:
        return _along(lambda rows: run(op, rows), convert(logits), axis)

    return function


negative, sign, square, sqrt, rsqrt = _ops("neg sign square sqrt rsqrt", "x")
exp, log, log1p, sin, cos, sigmoid, tanh = _ops("exp log log1p sin cos sigmoid tanh", "x")
floor, ceil, round, is_nan, is_finite = _ops("floor ceil round is_nan is_finite", "x")
relu, softplus = _ops("relu softplus", "features")
logical_not = one_op("logical_not", "x")

subtract, multiply, floordiv, floormod, pow = _ops("sub mul floor_div floor_mod pow", "x y")
maximum, minimum, equal, not_equal = _ops("maximum minimum equal not_equal", "x y")
less, less_equal, greater, greater_equal = _ops("less less_equal greater greater_equal", "x y")
logical_and, logical_or = _ops("logical_and logical_or", "x y")
atan2 = one_op("atan2", "y x")
equal_or_false = one_op("equal", "x y", incompatible_shape_error=False)

reduce_sum, reduce_mean, reduce_prod = map(_reduction, ("sum", "mean", "prod"))
reduce_max, reduce_min, reduce_all, reduce_any = map(_reduction, ("max", "min", "all", "any"))
argmax, argmin = _ops("arg_max arg_min", "input", axis=0, output_type="int64")
cumsum, cumprod = _ops("cumsum cumprod", "x", axis=0, exclusive=False, reverse=False)
top_k = one_op("top_k_v2", "input", k=1, sorted=True)
softmax, log_softmax = map(_over_last_axis, ("softmax", "log_softmax"))


@named
def add(x: Any, y: Any) -> Any:
    """The sum of numbers, or strings joined."""
    x, y = alike(x, y)
    return run("add" if x.dtype == "string" else "add_v2", x, y)


@named
def divide(x: Any, y: Any) -> Any:
    """The true quotient, which for integers is of a float type that holds them."""
    x, y = alike(x, y)
    if x.dtype.is_integer and x.dtype == y.dtype:
        x, y = (arrays.cast(each, "float32" if x.dtype.size <= 2 else "float64") for each in (x, y))
    return run("real_div", x, y)


@named
def abs(x: Any) -> Any:
    """The magnitude."""
    x = convert(x)
    return run("complex_abs", x, Tout=x.dtype.real_dtype) if x.dtype.is_complex else run("abs", x)


@named
def clip_by_value(t: Any, clip_value_min: Any, clip_value_max: Any) -> Any:
    """`t`, held between two limits."""
    return maximum(minimum(convert(t), clip_value_max), clip_value_min)


@named
def matmul(a: Any, b: Any, transpose_a: bool = False, transpose_b: bool = False) -> Any:
    """The product of matrices, or of batches of them."""
    a, b = alike(a, b)
    if a.dtype.is_complex and (transpose_a or transpose_b):
        raise InvalidArgumentError("transpose complex matrices with tf.transpose")
    return run("batch_mat_mul_v2", a, b, adj_x=transpose_a, adj_y=transpose_b)


@named
def count_nonzero(input: Any, axis: Any = None, keepdims: Any = None, dtype: Any = "int64") -> Any:
    """The number of elements that are not zero."""
    is_set = not_equal(input, arrays.zeros_like(input))
    return arrays.cast(reduce_sum(arrays.cast(is_set, "int64"), axis, keepdims), dtype)


@named
def reduce_variance(input_tensor: Any, axis: Any = None, keepdims: bool = False) -> Any:
    """The mean squared distance from the mean."""
    tensor = convert(input_tensor)
    if not tensor.dtype.is_floating:
        raise InvalidArgumentError(f"a variance is of floats, not of {tensor.dtype.name}")
    return reduce_mean(square(tensor - reduce_mean(tensor, axis, True)), axis, keepdims)


@named
def reduce_std(input_tensor: Any, axis: Any = None, keepdims: bool = False) -> Any:
    """The standard deviation."""
    return sqrt(reduce_variance(input_tensor, axis, keepdims))


@named
def norm(tensor: Any, ord: Any = "euclidean", axis: Any = None, keepdims: Any = None) -> Any:
    """The Euclidean length."""
    if ord not in ("euclidean", 2) or (ord == 2 and isinstance(axis, tuple | list)):
        raise InvalidArgumentError(f"tfpkg's tf.norm is the Euclidean one, not ord={ord!r}")
    return sqrt(reduce_sum(square(abs(tensor)), axis, keepdims))


@named
def l2_normalize(x: Any, axis: Any = None, epsilon: float = 1e-12) -> Any:
    """`x`, scaled to a length of 1."""
    x = convert(x)
    return x * rsqrt(maximum(reduce_sum(square(abs(x)), axis, True), epsilon))


@named
def argsort(values: Any, axis: int = -1, direction: str = "ASCENDING", stable: bool = False) -> Any:
    """The positions that put `values` in order. Equal values keep theirs."""
    if direction not in ("ASCENDING", "DESCENDING"):
        raise InvalidArgumentError(f"direction is ASCENDING or DESCENDING, not {direction!r}")
    keys = convert(values)
    if direction == "ASCENDING":  # Negating would overflow the least integer.
        keys = run("invert" if keys.dtype.is_integer else "neg", keys)
    return _along(lambda rows: top_k(rows, arrays.shape(rows)[-1]).indices, keys, axis)


@named
def sort(values: Any, axis: int = -1, direction: str = "ASCENDING") -> Any:
    """`values` in order."""

    def sort_rows(rows: Tensor) -> Any:
        order = argsort(rows, -1, direction)
        return run("gather_v2", rows, order, -1, batch_dims=len(rows.shape) - 1)

    return _along(sort_rows, convert(values), axis)


def _along(function: Function, tensor: Tensor, axis: int | None) -> Any:
    """Apply to any axis a function that works on the last."""
    if axis is None or axis == -1:
        return function(tensor)
    order = list(range(len(tensor.shape)))
    if not -len(order) <= axis < len(order):
        raise InvalidArgumentError(f"a tensor of shape {tensor.shape} has no axis {axis}")
    order[axis], order[-1] = order[-1], order[axis]
    return arrays.transpose(function(arrays.transpose(tensor, order)), order)
