"""Real numbers to a Lite model's integers, and back."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from tfpkg._model.spec import TensorSpec
from tfpkg._native.arrays import Array, describe
from tfpkg.errors import InvalidArgumentError

_REAL = np.dtype(np.float32)


def applies(spec: TensorSpec) -> bool:
    """Whether a tensor's integers stand for real numbers."""
    return spec.quantization is not None and spec.dtype is not None and spec.dtype.kind in "iu"


def as_real(specs: Mapping[str, TensorSpec]) -> dict[str, TensorSpec]:
    """The specs as the user meets them."""
    return {
        name: TensorSpec(spec.name, _REAL, spec.shape, spec.quantization) if applies(spec) else spec
        for name, spec in specs.items()
    }


def quantize(real: Array, spec: TensorSpec, what: str) -> Array:
    """Round halves away from zero and saturate, as Lite's QUANTIZE op does."""
    if np.isnan(real).any():
        raise InvalidArgumentError(f"{what} holds NaN, which has no quantised value")
    scales, zero_points = _parameters(spec)
    try:
        steps = real.astype(np.float64) / scales
    except ValueError:
        got = describe(real.dtype, real.shape)
        raise InvalidArgumentError(
            f"{what} takes {spec}, with a scale a slice, not {got}"
        ) from None
    limits = np.iinfo(str(spec.dtype))
    stored = np.trunc(steps + np.copysign(0.5, steps)) + zero_points
    return np.asarray(np.clip(stored, limits.min, limits.max), spec.dtype, order="C")


def dequantize(stored: Array, spec: TensorSpec) -> Array:
    """The real numbers that an output stands for; any other output as it is."""
    if not applies(spec):
        return stored
    scales, zero_points = _parameters(spec)
    return np.asarray((stored - zero_points) * scales, _REAL)


def _parameters(spec: TensorSpec) -> tuple[Array, Array]:
    """Scales and zero points, shaped from the last axis so that leading axes may be added."""
    assert spec.quantization is not None
    scales, zero_points, axis = spec.quantization
    shape = () if len(scales) == 1 else (-1,) + (1,) * (len(spec.shape or ()) - axis - 1)
    return np.reshape(scales, shape), np.reshape(np.array(zero_points, np.int64), shape)
