"""numpy's arithmetic, reductions and products, with Keras's rules for the type of a result."""

from __future__ import annotations

import builtins
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from keras.src.backend import common

from tfpkg._keras.backend.core import cast, convert_to_tensor
from tfpkg._tensors import algebra, arrays, maths
from tfpkg._tensors.execution import run

_Function = Callable[..., Any]


def promoted(*values: Any, least: type | None = None) -> list[Any]:
    """Values as tensors of the one type that holds them all, and `least` too."""
    given = [x if type(x) in (int, float) else convert_to_tensor(x) for x in values]
    types = [getattr(x, "dtype", type(x)) for x in given]
    dtype = common.result_type(*types, *[least] * bool(least))
    return [cast(x, dtype) for x in given]


def elementwise(ops: str, least: type | None = None) -> list[_Function]:
    """For each of these ops, a function that first promotes its operands."""
    return [lambda *xs, op=op: run(op, *promoted(*xs, least=least)) for op in ops.split()]


def _logical(op: str) -> _Function:
    return lambda *values: run(op, *(cast(x, "bool") for x in values))


def _reduce(op: str, x: Any, axis: Any = None, keepdims: bool = False, **more: Any) -> Any:
    least = {"sum": int, "prod": int, "mean": float, "variance": float, "std": float}.get(op)
    (x,) = promoted(convert_to_tensor(x, more.get("dtype")), least=least)
    if least is int and x.dtype.is_integer and x.dtype.size < 4:
        x = cast(x, "int32")
    elif least is float and x.dtype.size < 4:  # The sum would overflow.
        return cast(_reduce(op, cast(x, "float32"), axis, keepdims), x.dtype)
    name = {"max": "any", "min": "all"}[op] if x.dtype.is_bool else op
    y, initial = getattr(maths, f"reduce_{name}")(x, axis, keepdims), more.get("initial")
    return y if initial is None else run(f"{op}imum", *promoted(y, initial))


def _position(op: str, x: Any, axis: int | None = None, keepdims: bool = False) -> Any:
    x = convert_to_tensor(x)
    y = run(op, arrays.reshape(x, [-1]) if axis is None else x, axis or 0, output_type="int32")
    for kept in (range(x.ndim) if axis is None else [axis]) if keepdims else ():
        y = arrays.expand_dims(y, kept)
    return y


def _running(op: str, x: Any, axis: int | None = None, dtype: Any = None) -> Any:
    (x,) = promoted(convert_to_tensor(x, dtype), least=int)
    return run(op, arrays.reshape(x, [-1]) if axis is None else x, axis or 0)


exp, expm1, log, log1p, sqrt = elementwise("exp expm1 log log1p sqrt", float)
sin, cos, tan, sinh, cosh, tanh = elementwise("sin cos tan sinh cosh tanh", float)
arcsin, arccos, arctan, arctan2 = elementwise("asin acos atan atan2", float)
arcsinh, arccosh, arctanh, reciprocal = elementwise("asinh acosh atanh reciprocal", float)
isnan, isinf, isfinite, floor, ceil = elementwise("is_nan is_inf is_finite floor ceil", float)
divide, true_divide = elementwise("real_div real_div", float)
abs, absolute, negative, sign, square, power = elementwise("abs abs neg sign square pow")
subtract, multiply, floor_divide, mod = elementwise("sub mul floor_div floor_mod")
maximum, minimum, equal, not_equal = elementwise("maximum minimum equal not_equal")
less, less_equal, greater, greater_equal = elementwise("less less_equal greater greater_equal")
bitwise_and, bitwise_or, bitwise_xor = elementwise("bitwise_and bitwise_or bitwise_xor")
left_shift, right_shift = elementwise("left_shift right_shift")
bitwise_left_shift, bitwise_right_shift = left_shift, right_shift
logical_and, logical_or, logical_not = map(_logical, ("logical_and", "logical_or", "logical_not"))
logical_xor = _logical("not_equal")
sum, prod, max, min = (partial(_reduce, op) for op in ("sum", "prod", "max", "min"))
mean, var, std = (partial(_reduce, op) for op in ("mean", "variance", "std"))
any, all = partial(max, dtype="bool"), partial(min, dtype="bool")
argmax, argmin = partial(_position, "arg_max"), partial(_position, "arg_min")
cumsum, cumprod = partial(_running, "cumsum"), partial(_running, "cumprod")


def add(x1: Any, x2: Any) -> Any:
    x1, x2 = promoted(x1, x2)
    channels = x1.shape[-1] if 0 < x2.ndim <= x1.ndim > 1 and x1.dtype.is_floating else None
    if channels and x2.shape.num_elements() == x2.shape[-1] == channels:
        # Both engines fuse this op with the product or the convolution before it.
        return run("bias_add", x1, x2 if x2.ndim == 1 else arrays.reshape(x2, [-1]))
    return x1 + x2


def log2(x: Any) -> Any:
    return log(x) / np.log(2)


def log10(x: Any) -> Any:
    return log(x) / np.log(10)


def round(x: Any, decimals: int = 0) -> Any:
    x = convert_to_tensor(x)
    if not decimals:
        return run("round", x)
    return cast(divide(run("round", multiply(x, 10.0**decimals)), 10.0**decimals), x.dtype)


def clip(x: Any, x_min: Any, x_max: Any) -> Any:
    return maximum(minimum(x, x_max), x_min)


def where(condition: Any, x1: Any = None, x2: Any = None) -> Any:
    if x1 is None and x2 is None:
        return tuple(arrays.unstack(cast(run("where", condition), "int32"), axis=1))
    return run("select_v2", cast(condition, "bool"), *promoted(x1, x2))


def count_nonzero(x: Any, axis: Any = None) -> Any:
    return sum(not_equal(x, 0), axis)


def digitize(x: Any, bins: Any) -> Any:
    return run("bucketize", *promoted(x, least=float), boundaries=[float(edge) for edge in bins])


def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    (x,) = promoted(x, least=float)
    if ord in (None, "fro") or np.size(range(x.ndim) if axis is None else axis) > 1:
        return maths.norm(x, "euclidean" if ord in (None, "fro") else ord, axis, keepdims)
    if ord in (0, np.inf, -np.inf):
        values = abs(x) if ord else cast(x != 0, x.dtype)
        return (sum if not ord else max if ord > 0 else min)(values, axis, keepdims)
    return sum(abs(x) ** ord, axis, keepdims) ** (1 / ord)


def qr(x: Any, mode: str = "reduced") -> Any:
    return tuple(run("qr", x, full_matrices=mode == "complete"))


def _product(function: _Function, *operands: Any) -> Any:
    """As on Keras's other backends, integers are multiplied as floats, and int8 gives int32."""
    values = promoted(*operands)
    result = function(*promoted(*values, least=float))
    return cast(result, "int32" if values[0].dtype == "int8" else values[0].dtype)


def matmul(x1: Any, x2: Any) -> Any:
    ranks = convert_to_tensor(x1).ndim, convert_to_tensor(x2).ndim
    if 1 in ranks:
        return dot(x1, x2)
    op = "mat_mul" if ranks == (2, 2) else "batch_mat_mul_v2"
    return _product(partial(run, op), x1, x2)


def einsum(subscripts: str, *operands: Any, **kwargs: Any) -> Any:
    return _product(partial(algebra.einsum, subscripts), *operands)


def tensordot(x1: Any, x2: Any, axes: Any = 2) -> Any:
    return _product(lambda a, b: algebra.tensordot(a, b, axes), x1, x2)


def dot(x1: Any, x2: Any) -> Any:
    x1, x2 = promoted(x1, x2)
    return tensordot(x1, x2, (-1, -builtins.min(x2.ndim, 2))) if x1.ndim and x2.ndim else x1 * x2
