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
