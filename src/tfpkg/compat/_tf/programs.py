"""What shapes a program: `tf.function`, `tf.map_fn`, random numbers and TensorProtos."""

from __future__ import annotations

import functools
import inspect
import random
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np

from tfpkg._tensors import arrays, execution, graphs, nest
from tfpkg._tensors.dtypes import as_dtype
from tfpkg._tensors.tensors import Tensor, convert
from tfpkg.tf._messages import attr_values, nests

_seeds: list[Any] = []  # The program's seed, and the source of a seed for each op.


def function(func: Any = None, input_signature: Any = None, **options: Any) -> Any:
    """`func` on tensors. It runs op by op at each call, so no option for its graph matters."""
    if func is None:
        return functools.partial(function, input_signature=input_signature)

    def fitted(spec: Any, value: Any) -> Any:
        if nest.is_nested(spec):
            keys = spec if isinstance(spec, dict) else range(len(spec))
            items = [fitted(spec[key], value[key]) for key in keys]
            return dict(zip(keys, items, strict=True)) if isinstance(spec, dict) else items
        spec.shape.assert_is_compatible_with((tensor := convert(value, spec.dtype)).shape)
        return tensor

    @functools.wraps(func, updated=())
    def call(*args: Any, **kwargs: Any) -> Any:
        if input_signature:
            signature = inspect.signature(func)
            given = signature.bind(*args, **kwargs)
            values = [*given.args][(first := int("self" in signature.parameters)) :]
            values[: len(input_signature)] = map(fitted, input_signature, values)
            args, kwargs = (*given.args[:first], *values), given.kwargs
        args, kwargs = nest.map_structure(_array_as_tensor, (args, kwargs))
        return nest.map_structure(lambda y: y if y is None else convert(y), func(*args, **kwargs))

    return call


def _array_as_tensor(value: Any) -> Any:
    return convert(value) if isinstance(value, np.ndarray | np.generic) else value


def init_scope() -> Any:
    """A block whose ops run at once, as those on values do anywhere outside a graph's block."""
    return nullcontext()


def do_not_convert(func: Any = None) -> Any:
    """A decorator that changes nothing, since there is no AutoGraph."""
    return func or do_not_convert


def map_fn(fn: Callable[..., Any], elems: Any, dtype: Any = None, **options: Any) -> Any:
    """`fn` of each row, stacked. The number of rows must be known."""
    rows = zip(*map(arrays.unstack, nest.flatten(elems)), strict=True)
    results = [fn(nest.pack_sequence_as(elems, row)) for row in rows]
    return nest.map_structure(lambda *parts: arrays.stack(parts), *results)


def set_seed(seed: int | None) -> None:
    """Start the random numbers again. Outside a graph they are then TensorFlow's own."""
    _seeds[:] = [] if seed is None else [seed, random.Random(seed)]
    execution.kernel.cache_clear()  # An op that has its own seed holds its place in the sequence.


def _draw(op: str, shape: Any, *bounds: Tensor, seed: Any, **attrs: Any) -> Any:
    if seed is None and _seeds:
        seed = _seeds[1].randint(0, 2**31 - 1)
    if seed is not None:  # TensorFlow's rule. To the op, two zeros mean no seed.
        first, second = (each % (2**31 - 1) for each in ((_seeds or [87654321])[0], seed))
        attrs |= {"seed": first, "seed2": second if first or second else 2**31 - 1}
    with graph.as_default() if (graph := graphs.being_traced()) else nullcontext():
        return execution.run(op, shape, *bounds, **attrs)


@execution.named
def normal(
    shape: Any, mean: Any = 0.0, stddev: Any = 1.0, dtype: Any = "float32", seed: Any = None
) -> Any:
    """Numbers from a bell curve."""
    return _draw("random_standard_normal", shape, seed=seed, dtype=as_dtype(dtype)) * stddev + mean


@execution.named
def uniform(
    shape: Any, minval: Any = 0, maxval: Any = None, dtype: Any = "float32", seed: Any = None
) -> Any:
    """Numbers from `minval` up to `maxval`, which for floats is 1 by default."""
    if (dtype := as_dtype(dtype)).is_integer:
        bounds = convert(minval, dtype), convert(maxval, dtype)
        return _draw("random_uniform_int", shape, *bounds, seed=seed)
    low, high = convert(minval, dtype), convert(1 if maxval is None else maxval, dtype)
    return _draw("random_uniform", shape, seed=seed, dtype=dtype) * (high - low) + low


def make_tensor_proto(values: Any, dtype: Any = None, shape: Any = None) -> Any:
    """A TensorProto message of a value."""
    array = np.asarray(arrays.constant(values, dtype, shape))
    return attr_values.encode("tensor", array, "the value").tensor


def make_ndarray(tensor: Any) -> Any:
    """The value of a TensorProto message."""
    return nests.array_of(tensor)
