"""Products of tensors, and the regular arrays that index them."""

from __future__ import annotations

import string
from typing import Any

import numpy as np

from tfpkg._tensors import arrays, maths, slicing
from tfpkg._tensors.execution import named, one_op, run
from tfpkg._tensors.tensors import alike, convert

linspace = one_op("lin_space", "start stop num")


@named
def einsum(equation: str, *inputs: Any) -> Any:
    """The sum of products that Einstein's notation describes."""
    given, arrow, kept = equation.replace(" ", "").partition("->")
    if not arrow:
        kept = "..." * ("..." in given) + "".join(sorted(c for c in given if given.count(c) == 1))
    terms, kept = given.split(","), kept.replace(",", "")
    if len(terms) <= 2:
        return run("einsum", inputs, equation=f"{given}->{kept}")
    pair = "".join(terms[:2])  # The op takes two operands.
    needed = set(pair) & set(kept + "".join(terms[2:])) - {"."}
    both = "..." * ("..." in pair) + "".join(sorted(needed))
    first = einsum(f"{terms[0]},{terms[1]}->{both}", *inputs[:2])
    return einsum(f"{','.join([both, *terms[2:]])}->{kept}", first, *inputs[2:])


@named
def tensordot(a: Any, b: Any, axes: Any) -> Any:
    """The sum of products over pairs of axes, or over the last of `a` and the first of `b`."""
    a, b = alike(a, b)
    first, second = list(string.ascii_lowercase[: a.ndim]), list(string.ascii_uppercase[: b.ndim])
    pairs = (range(-axes, 0), range(axes)) if isinstance(axes, int) else map(np.ravel, axes)
    for left, right in zip(*pairs, strict=True):
        second[right] = first[left]
    kept = "".join(label for label in first + second if (label in first) != (label in second))
    return einsum(f"{''.join(first)},{''.join(second)}->{kept}", a, b)


@named
def repeat(input: Any, repeats: Any, axis: int | None = None) -> Any:
    """Each slice along an axis, or each element, as often as its count or the one count says."""
    x = convert(arrays.reshape(input, [-1]) if axis is None else input)
    sizes, axis = arrays.sizes_of(x), range(len(x.shape))[axis or 0]
    if convert(repeats).ndim:
        counts = arrays.broadcast_to(arrays.cast(repeats, "int32"), [sizes[axis]])
        places = maths.cumsum(counts)[None], arrays.range(maths.reduce_sum(counts))[None]
        return slicing.gather(x, run("upper_bound", *places)[0], axis=axis)
    sizes[axis] *= repeats
    counts = [repeats if each == axis + 1 else 1 for each in range(len(sizes) + 1)]
    return arrays.reshape(arrays.tile(arrays.expand_dims(x, axis + 1), counts), sizes)


@named
def meshgrid(*args: Any, indexing: str = "xy") -> Any:
    """The coordinates of each point of a grid. With `xy`, the first two axes change places."""
    axes = list(range(len(args)))
    axes[:2] = axes[:2][:: {"xy": -1, "ij": 1}[indexing]]
    sizes = [arrays.size(args[axis]) for axis in axes]
    shapes = ([-1] + [1] * (len(args) - 1 - axis) for axis in axes)
    return [arrays.broadcast_to(line, sizes) for line in map(arrays.reshape, args, shapes)]


@named
def eye(num_rows: Any, num_columns: Any = None, *, dtype: Any = "float32") -> Any:
    """Ones on the diagonal."""
    columns = num_rows if num_columns is None else num_columns
    return arrays.cast(arrays.one_hot(arrays.range(num_rows), columns), dtype)


@named
def sequence_mask(lengths: Any, maxlen: Any = None, dtype: Any = "bool") -> Any:
    """For each length, a row that holds for so many places."""
    limit = maths.maximum(maths.reduce_max(lengths), 0) if maxlen is None else maxlen
    ends = arrays.cast(lengths, convert(limit).dtype)
    return arrays.cast(arrays.range(limit) < ends[..., None], dtype)
