"""Keeps the converter from joining or dropping ops where the result would differ."""

from __future__ import annotations

import numpy as np

from tfpkg._conversion.rewrites.exact_types import COMPARISONS, PRODUCTS
from tfpkg._conversion.rewrites.rules import FIRST, Replacement, Site, Value, rule, spread

_LOWEST = {"float32": -np.inf, "int32": -(2**31), "int64": -(2**63)}
_HARMLESS_OFFSET = 256  # The means of pixels are below this.


def _apart(x: Value) -> Value:
    """The same numbers, behind an op that XNNPACK has and that the converter sees no use for."""
    return x.site.maximum(x, _LOWEST[x.type_name]) if x.type_name in _LOWEST else x


@FIRST.add(*PRODUCTS)
def _offset_before_weights(g: Site, x: Value, weights: Value) -> Replacement:
    """The converter makes xW - cW of (x - c)W, which loses the digits of an x near a large c."""
    step = x.producer
    while step.op in ("Mul", "RealDiv", "Reshape"):
        step = step.inputs[0].producer
    if step.op not in ("Add", "AddV2", "Sub"):
        return None
    offset = step.inputs[1].constant
    is_large = step.op == "Sub" if offset is None else (abs(offset) > _HARMLESS_OFFSET).any()
    return g.again(_apart(x), weights) if is_large else None


@FIRST.add("ArgMin")
def _least_of_softmax(g: Site, x: Value, axis: Value) -> Replacement:
    """The converter would drop the softmax, whose smallest results all tie at zero."""
    return g.again(_apart(x), axis) if x.producer.op == "Softmax" else None


@FIRST.add(*COMPARISONS)
def _comparison_of_truths(g: Site, *inputs: Value) -> Replacement:
    """The converter fails where it simplifies a comparison of numbers that were booleans."""
    casts = (x.producer for x in inputs if x.producer.op == "Cast")
    return g.again(*map(_apart, inputs)) if any(c["SrcT"] == np.bool_ for c in casts) else None


@rule("Tile", "OneHot")
def _unfused(g: Site, *inputs: Value) -> Replacement:
    """The converter takes any tile for a broadcast, and a one-hot row for an index in range."""
    return None if g.op == "Tile" and g.readers == {"Reshape"} else _apart(g.again(*inputs))


@rule("ZerosLike", "Sub")
def _zeros(g: Site, x: Value, *subtracted: Value) -> Replacement:
    """The converter drops a sum with these zeros, though they may make the result larger."""
    if x.is_fixed or x.type_name not in _LOWEST:
        return None
    return g.fill(g.shape(x), np.zeros((), x.dtype)) if subtracted in ((), (x,)) else None


@rule("Mul")
def _times_zero(g: Site, x: Value, y: Value) -> Replacement:
    """The converter makes an empty constant of a product with zeros that has an open axis."""
    if g.outputs[0].is_fixed or x.type_name not in _LOWEST:
        return None
    for other, factor in (x, y), (y, x):
        if factor.present is not None and not factor.present.any():
            return other * spread(factor, other)  # A call may change a variable.
    return None


@rule("RealDiv", "Div")
def _by_zero(g: Site, x: Value, y: Value) -> Replacement:
    """The converter would put 1 / 0 into the weights before it, whose sums are then NaN."""
    if x.type_name != "float32" or y.present is None or y.present.all():
        return None
    return g.again(x, spread(y, x))


@rule("Maximum", "Minimum", "Mul", "RealDiv", "Add", "AddV2", "Sub")
def _wider_constant(g: Site, *inputs: Value) -> Replacement:
    """The converter drops a constant of zeros or ones, though it may make the result larger."""
    is_at_risk = g.op in ("Maximum", "Minimum") or g.outputs[0].rank is None
    for place in (0, 1) if is_at_risk and inputs[0].type_name in _LOWEST else ():
        known = inputs[place].present
        if known is not None and known.size > 1 and known.min() == known.max():
            hidden = spread(inputs[place], inputs[1 - place])
            return g.again(*(hidden if i == place else x for i, x in enumerate(inputs)))
    return None


@rule("SelectV2")
def _known_choice(g: Site, condition: Value, x: Value, y: Value) -> Replacement:
    """The converter drops the side that is never chosen, though it may make the result larger."""
    known = condition.constant
    if known is None or g.outputs[0].is_fixed or known.any() != known.all():
        return None
    return g.again(condition & (g.size(x) + g.size(y) >= 0), x, y)
