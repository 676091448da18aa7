"""Picking elements out of a tensor."""

from __future__ import annotations

import builtins
from contextlib import suppress
from typing import Any

from tfpkg._tensors.arrays import cast, reshape, shape, squeeze
from tfpkg._tensors.execution import named, one_op, run
from tfpkg._tensors.tensors import EagerTensor, Tensor, convert
from tfpkg.errors import InvalidTypeError

slice = one_op("slice", "input_ begin size")
gather_nd = one_op("gather_nd", "params indices")


def subscript(tensor: Tensor, key: Any) -> Any:
    """`tensor[key]`, for integers, slices, `None`, `...` or a mask."""
    if getattr(key, "dtype", None) == "bool":
        return boolean_mask(tensor, key)
    items = tuple(key) if isinstance(key, tuple | list) else (key,)
    if isinstance(tensor, EagerTensor) and all(map(_is_plain, items)):
        # Programs read a model's results one element at a time, and a view is far quicker.
        with suppress(IndexError, ValueError):  # The op then says what is wrong.
            rest = () if ... in items else (...,)
            return EagerTensor(tensor._array[items + rest], tensor.dtype)
    masks = dict.fromkeys(("begin", "end", "ellipsis", "new_axis", "shrink_axis"), 0)
    bounds: list[tuple[Any, Any, Any]] = []
    for position, item in enumerate(items):
        if isinstance(item, builtins.slice):
            bounds.append((_index(item.start), _index(item.stop), _index(item.step, 1)))
            kinds = ["begin"] * (item.start is None) + ["end"] * (item.stop is None)
        elif item is None or item is Ellipsis:
            bounds.append((0, 0, 1))
            kinds = ["new_axis" if item is None else "ellipsis"]
        else:
            bounds.append((start := _index(item), start + 1, 1))
            kinds = ["shrink_axis"]
        for kind in kinds:
            masks[kind] |= 1 << position
    columns = [convert([row[part] for row in bounds], "int64") for part in range(3)]
    return run("strided_slice", tensor, *columns, **{f"{k}_mask": v for k, v in masks.items()})


def _is_plain(item: Any) -> bool:
    parts = (item.start, item.stop, item.step) if isinstance(item, builtins.slice) else (item,)
    return all(part is None or part is ... or type(part) is int for part in parts)


def _index(value: Any, default: int = 0) -> Any:
    if value is None or type(value) is int:
        return default if value is None else value
    if (tensor := convert(value)).dtype.is_integer and not tensor.ndim:
        return cast(tensor, "int64")
    raise InvalidTypeError(
        f"a tensor's index is an integer, a slice, None, `...` or a mask, not {value!r}; "
        "tf.gather takes a list of positions"
    )


@named
def gather(params: Any, indices: Any, *, axis: Any = None, batch_dims: int = 0) -> Any:
    """The slices at some positions along an axis."""
    axis = batch_dims if axis is None else axis
    return run("gather_v2", params, indices, axis, batch_dims=batch_dims)


@named
def where(condition: Any, x: Any = None, y: Any = None) -> Any:
    """`x` where `condition` holds and `y` elsewhere. Without them, the places where it does."""
    if x is None and y is None:
        return run("where", condition)
    return run("select_v2", condition, x, y)


@named
def boolean_mask(tensor: Any, mask: Any, *, axis: int | None = None) -> Any:
    """The slices for which `mask`, which covers the axes from `axis` on, holds."""
    tensor, mask = convert(tensor), convert(mask)
    first = axis or 0
    if not (count := len(mask.shape)):
        raise InvalidTypeError("a mask needs at least one axis")
    tensor.shape[first : first + count].assert_is_compatible_with(mask.shape)
    sizes = shape(tensor)
    merged = run("prod", sizes[first : first + count], 0)
    rows = reshape(tensor, [*sizes[:first], merged, *sizes[first + count :]])
    return gather(rows, squeeze(where(reshape(mask, [-1])), 1), axis=first)
