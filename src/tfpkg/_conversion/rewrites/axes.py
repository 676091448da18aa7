"""What the rules for convolutions ask about a value's axes, and do to them."""

from __future__ import annotations

from typing import Any

import numpy as np

from tfpkg._conversion.rewrites.rules import Site, Value

SCALINGS = ("Add", "AddV2", "Sub", "Mul", "BiasAdd")


def is_plain(g: Site, kernel: Value) -> bool:
    """Whether a convolution is in float32, with its channels last and a kernel of known shape."""
    return (
        kernel.type_name == "float32"
        and g["data_format"].endswith(b"C")
        and g["padding"] != b"EXPLICIT"
        and bool(kernel.shape and all(kernel.shape))
    )


def is_by_channel(g: Site) -> bool:
    """Whether a node shifts or scales its first input alike at every pixel."""
    if g.op not in SCALINGS or (g.op == "BiasAdd" and g["data_format"] != b"NHWC"):
        return False
    x, by = g.inputs
    return by.is_fixed and set(known(by)[:-1]) <= {1} and x.shape == g.outputs[0].shape


def padded(g: Site, x: Value, padding: bytes, reaches: Any, strides: Any) -> Any:
    """A convolution's input with its zeros, on as many axes after the batch as have a reach."""
    if padding == b"VALID":
        return x
    pads, rank = [], len(known(x))
    for axis, (reach, stride) in enumerate(zip(reaches, strides, strict=True), 1):
        extra = reach - (x.size(axis) - 1) % stride if stride > 1 else reach
        extra = g.maximum(extra, 0) if isinstance(extra, Value) else max(extra, 0)
        pads.append((extra + np.arange(2)) // 2 * np.eye(rank, 1, -axis, int))
    return g.pad(x, sum(pads))


def windows(g: Site, x: Value, axis: int, reach: int, stride: int, rate: int) -> Any:
    """An axis as two: the windows that fit in it, and the items of each."""
    if isinstance(size := x.size(axis), Value):  # XNNPACK cannot go on from an empty tensor.
        size = g.require(size > reach, size, f"the input of {g.operation.name} is too short")
    firsts = g.expand_dims(g.range(0, size - reach, stride), 1)
    return g.gather_v2(x, firsts + np.arange(0, reach + 1, rate), axis)


def trimmed(g: Site, x: Value, *cuts: tuple[int, int]) -> Any:
    """A value without so many items at the start and at the end of each of its first axes."""
    starts, ends = zip(*((start, -end) for start, end in cuts), strict=True)
    whole = sum(1 << axis for axis, end in enumerate(ends) if not end)
    sliced = g.strided_slice(x, list(starts), list(ends), [1] * len(cuts), end_mask=whole)
    return sliced if any(starts + ends) else x


def known(value: Value) -> list[int]:
    """The sizes of a value's axes, with 0 for any that is open."""
    return [size or 0 for size in value.shape or ()]


def sizes_of(g: Site, x: Value, rank: int) -> list[Any]:
    """The size of each axis, as a number where it is known."""
    known = x.shape or [None] * rank
    computed = g.unpack(g.shape(x), num=rank)
    return [each if size is None else size for size, each in zip(known, computed, strict=True)]


def reshaped(g: Site, x: Value, *sizes: Any) -> Value:
    """XNNPACK takes a reshape only if its sizes are constants, of which one may be -1."""
    numbers = [size if isinstance(size, int) else -1 for size in sizes]
    result: Value = g.reshape(x, numbers if numbers.count(-1) < 2 else g.pack(list(sizes)))
    return result
