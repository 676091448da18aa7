"""Exact forms of the arithmetic that the converter or Lite's kernels get wrong for some values."""

from __future__ import annotations

from typing import Any

import numpy as np

from tfpkg._conversion.rewrites.rules import FIRST, Flex, Replacement, Site, Value, rule, spread

_LARGEST = np.finfo(np.float32).max
_LOG_ERROR = 2e-7  # The most by which log(1 + x) is too large, for a small x.


def _factors(g: Site, x: Value) -> tuple[Value, Value]:
    """Two factors of x, for XNNPACK's roots and logarithm, which are wrong from 2**126 up."""
    return g.minimum(x, 2.0**64), g.maximum(x * 2.0**-64, 1)


def _is_padded_variance(x: Value) -> bool:
    """Whether x is a variance plus a positive number, as in a layer that normalises."""
    if x.producer.op not in ("Add", "AddV2"):
        return False
    variance, epsilon = x.producer.inputs
    while variance.producer.op in ("Reshape", "Squeeze"):
        variance = variance.producer.inputs[0]
    last = variance.producer
    if last.op == "Mean":
        is_variance = last.inputs[0].producer.op in ("Square", "SquaredDifference")
    else:
        is_variance = last.op == "Maximum" and bool(np.all(last.inputs[1].constant == 0))
    return is_variance and epsilon.constant is not None and bool(np.all(epsilon.constant > 0))


@rule("Sqrt", "Rsqrt", "Pow")
def _root(g: Site, x: Value, power: Value | None = None) -> Replacement:
    """XNNPACK's rsqrt is NaN at zero, and the converter fuses a root of squares into a norm.

    That norm has an epsilon of its own. The converter finds neither op in a product of two roots.
    """
    exponent: Any = power.constant if power else {"Sqrt": 0.5, "Rsqrt": -0.5}[g.op]
    if np.ndim(exponent) or exponent not in (0.5, -0.5):
        return None
    if x.type_name != "float32" or _is_padded_variance(x):
        return None
    low, high = map(g.sqrt, _factors(g, x))
    return low * high if exponent > 0 else 1 / (low * high)


@rule("Log")
def _log(g: Site, x: Value) -> Replacement:
    return g.add_v2(*map(g.log, _factors(g, x))) if x.type_name == "float32" else None


@FIRST.add("Log1p", "Xlog1py")
def _log1p(g: Site, *inputs: Value) -> Replacement:
    """The converter's log(1 + x) loses a small x, for which a Padé approximant is exact."""
    *factor, x = inputs
    if x.type_name != "float32":
        return None
    log = g.select_v2(g.abs(x) < 0.03, x * ((x + 6) / (x * 4 + 6)), g.log(x + 1))
    return _unless_zero(g, factor[0], factor[0] * log) if factor else log


@FIRST.add("DivNoNan", "MulNoNan", "Xlogy")
def _guarded(g: Site, x: Value, y: Value) -> Replacement:
    """The converter's own forms fail where the open axes of x and y differ."""
    if g.op == "Xlogy":
        return _unless_zero(g, x, x * g.log(y))
    return _unless_zero(g, y, x / y if g.op == "DivNoNan" else x * y)


def _unless_zero(g: Site, guard: Value, result: Value) -> Replacement:
    return g.select_v2(g.equal(guard, 0), guard, result)


@rule("Expm1")
def _expm1(g: Site, x: Value) -> Replacement:
    """The converter's exp(x) - 1 loses a small x."""
    return g.tanh(x * 0.5) * (g.exp(x) + 1) if x.type_name == "float32" else None


@rule("Softplus")
def _softplus(g: Site, x: Value) -> Replacement:
    """The converter's log(exp(x) + 1) overflows from 89 up, and is zero from -17 down.

    Both terms of the maximum are just below log(1 + t), and XNNPACK has no op to select one.
    """
    if x.type_name != "float32":
        return Flex("Lite has no exponential of this type")
    t = g.exp(g.neg(g.abs(x)))
    return g.relu(x) + g.maximum(g.log(t + 1) - _LOG_ERROR, t / (t * 0.5 + 1))


@rule("Softsign")
def _softsign(g: Site, x: Value) -> Replacement:
    """The converter's own form adds a float32, whatever the type."""
    return x / (g.abs(x) + 1)


@rule("Sin", "Cos")
def _wave(g: Site, x: Value) -> Replacement:
    """XNNPACK's waves leave [-1, 1] far from zero. It leaves a tensor of seven axes to Lite."""
    return g.reshape(g.again(g.reshape(x, [1] * 6 + [-1])), g.shape(x))


@rule("FloorDiv", "TruncateDiv")
def _floor_div(g: Site, x: Value, y: Value) -> Replacement:
    """Lite divides in float64, so 1 // 0.1 is 9."""
    if x.type_name != "float32":
        return None
    quotient = x / spread(y, x)  # For a constant, the converter would multiply by 1 / y.
    return g.floor(quotient) if g.op == "FloorDiv" else g.floor(g.abs(quotient)) * g.sign(quotient)


@rule("AddN")
def _sum(g: Site, *terms: Value) -> Replacement:
    """The converter fails where it knows the ranks of only some terms."""
    return sum(terms[1:], terms[0]) if len({x.rank for x in terms}) > 1 else None


@rule("Atan2")
def _atan2(g: Site, y: Value, x: Value) -> Replacement:
    """Lite's kernel does not broadcast."""
    shape = g.shape(x + y)
    return g.again(g.broadcast_to(y, shape), g.broadcast_to(x, shape))


@rule("IsFinite", "IsInf")
def _is_finite(g: Site, x: Value) -> Replacement:
    """Without XNNPACK, a division by zero gives the largest number."""
    if x.type_name != "float32" or x.producer.op not in ("Div", "RealDiv", "Reciprocal"):
        return None
    return g.abs(x) < _LARGEST if g.op == "IsFinite" else g.abs(x) >= _LARGEST


@rule("CheckNumerics", "CheckNumericsV2")
def _check_numerics(g: Site, x: Value) -> Replacement:
    """The converter drops the check."""
    if x.type_name == "float64":
        return Flex("Lite cannot compare numbers of this type")
    message = f"{g['message'].decode(errors='replace')}: a value is NaN or infinite"
    return g.require(g.abs(g.cast(x, DstT="float32")) < _LARGEST, x, message)


@rule("Range")
def _range(g: Site, start: Value, limit: Value, delta: Value) -> Replacement:
    """Lite adds step to step, so that the rounding adds up too. It counts steps in their type."""
    if start.type_name == "int32" and not (start.constant == 0 and delta.constant == 1):
        wide = (g.cast(x, DstT="int64") for x in (start, limit, delta))
        return g.cast(g.range(*wide), DstT="int32")
    if start.type_name != "float32":
        return None
    steps = g.range(0, g.size(g.again(start, limit, delta)), 1)
    return start + g.cast(steps, DstT="float32") * delta


@rule("FakeQuantWithMinMaxArgs", "FakeQuantWithMinMaxVars", "FakeQuantWithMinMaxVarsPerChannel")
def _fake_quant(g: Site, x: Value, *limits: Value) -> Replacement:
    """Lite's integers round ties the other way, and know no narrow range."""
    low, high = limits or (g.constant(np.float32(g[end])) for end in ("min", "max"))
    first, last = int(g["narrow_range"]), 2 ** g["num_bits"] - 1
    scale = g.maximum((high - low) / (last - first), np.finfo(np.float32).tiny)
    zero_point = g.minimum(g.maximum(g.floor(first - low / scale + 0.5), first), last)
    per_unit = (last - first) / (high - low)
    low, high = (first - zero_point) * scale, (last - zero_point) * scale
    x = g.maximum(g.minimum(x, high), low) - low
    steps = x / spread(scale, x) if limits else x * per_unit  # As TensorFlow's kernels round.
    return g.floor(steps + 0.5) * scale + low


@rule("Equal", "NotEqual")
def _equal(g: Site, x: Value, y: Value) -> Replacement:
    """The converter fails on the `==` of Python, which lets open shapes be unequal."""
    if g["incompatible_shape_error"] or (x.is_fixed and y.is_fixed):
        return None
    return g.again(x, y, incompatible_shape_error=True)


@rule("RFFT", "RFFT2D")
def _spectrum(g: Site, x: Value, lengths: Value) -> Replacement:
    known = lengths.constant
    if known is None or known[-1] < 2 or np.any(known & (known - 1)):
        return Flex("Lite's transform is right only for a length that is a fixed power of two")
    return None


@rule("Lgamma", "Digamma", "QuantizeAndDequantizeV2", "QuantizeAndDequantizeV4")
def _wrong(g: Site, *inputs: Value) -> Replacement:
    return Flex("the converter's form of it gives other values")
