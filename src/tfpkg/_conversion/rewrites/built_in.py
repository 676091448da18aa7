"""Forms in Lite's built-in ops for what the converter would leave as Flex ops."""

from __future__ import annotations

from functools import partial
from typing import Any

from tfpkg._conversion.rewrites.rules import FIRST, Replacement, Site, Value
from tfpkg.tf._rewriting import function_defs


@FIRST.add("Assert")
def _assert(g: Site, condition: Value, *data: Value) -> Replacement:
    """Only the constant words can be shown, and it may take Flex ops to compute the rest."""
    words = (item.constant for item in data if item.type_name == "string" and not item.rank)
    texts = [bytes(word.item()) for word in words if word is not None and not word.ndim]
    message = b" ".join(text for text in texts if not text.endswith(b"= "))  # Those label values.
    return [g.require(condition, condition, message.decode(errors="replace") or g.operation.name)]


@FIRST.add("MaxPool3D", "AvgPool3D")
def _pool3d(g: Site, x: Value) -> Replacement:
    """Pools each plane, and then across the planes. Windows are boxes, so that is the same."""
    sizes, strides = g["ksize"], g["strides"]
    if g["data_format"] != b"NDHWC" or {*sizes[::4], *strides[::4]} != {1}:
        return None
    pool = g.max_pool if g.op == "MaxPool3D" else g.avg_pool
    batch, depth, height, width, channels = sizes_of(g, x, 5)
    x = reshaped(g, x, batch * depth, height, width, channels)
    x = pool(x, ksize=[1, *sizes[2:]], strides=[1, *strides[2:]], padding=g["padding"])
    _, height, width, _ = sizes_of(g, x, 4)
    x = reshaped(g, x, batch, depth, height * width, channels)
    x = pool(x, ksize=[*sizes[:2], 1, 1], strides=[*strides[:2], 1, 1], padding=g["padding"])
    return reshaped(g, x, batch, sizes_of(g, x, 4)[1], height, width, channels)


@FIRST.add("StridedSlice")
def _new_axes(g: Site, x: Value, begin: Value, end: Value, strides: Value) -> Replacement:
    """The converter makes the new axes of `x[:, None]` by a reshape, so one size may be open."""
    ellipsis, (count,) = g["ellipsis_mask"], begin.shape or (None,)
    new, is_open = g["new_axis_mask"] & ~ellipsis, x.shape is None or x.shape.count(None) > 1
    if not (new and is_open and count and begin.type_name == "int32"):
        return None
    places = [place for place in range(count) if new >> place & 1]
    axes = [place - count if 0 < ellipsis < 1 << place else place for place in places]
    for axis in sorted(axes, key=abs):
        x = g.expand_dims(x, axis)
    masks = {"begin_mask": g["begin_mask"] | new, "end_mask": g["end_mask"] | new}
    masks |= {"new_axis_mask": 0, "shrink_axis_mask": g["shrink_axis_mask"] & ~new}
    return g.again(x, begin, end, strides, **masks)


@FIRST.add("Case", "StatelessCase")
def _case(g: Site, *inputs: Value) -> Replacement:
    """The converter would leave a `Case` without its branches, so `If` halves them in turn.

    An index that is out of range ends in the last branch, as it does in a `Case`. Each function
    also hands the index back, so that even branches with no results have one to wait for.
    """
    branches, types = g["branches"], [x.type_name for x in inputs]

    def choose(f: Site, index: Value, *given: Value, among: range) -> Any:
        half = len(among) // 2
        parts = (partial(run, among=part) for part in (among[:half] or among, among[half:]))
        names = (function_defs.trace(g.ops.graph, part, types) for part in parts)
        is_early = (index >= 0) & (index < among[half])
        return f.if_(is_early, [index, *given], ["int32", *g["Tout"]], *names)

    def run(f: Site, index: Value, *given: Value, among: range) -> Any:
        if len(among) > 1:
            return choose(f, index, *given, among=among)
        return [index, *f.stateful_partitioned_call(given, g["Tout"], branches[among[0]])]

    index, *results = choose(g, *inputs, among=range(len(branches)))
    return results or [index]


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
