"""The input that a file is to fill: its range, and its type."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal, TypeAlias

import numpy as np

from tfpkg import _metadata
from tfpkg._metadata import Normalization
from tfpkg._native.arrays import Array, convert, kind_of
from tfpkg._runtime import quantized
from tfpkg.errors import InvalidArgumentError, InvalidTypeError
from tfpkg.model import Model, TensorSpec

Normalize: TypeAlias = 'Sequence[float] | Normalization | Literal["imagenet"]'

_IMAGENET = Normalization((123.675, 116.28, 103.53), (58.395, 57.12, 57.375))


class Target:
    """One input of a model's default signature, with what the metadata and the caller say of it."""

    def __init__(
        self, model: Model, key: str | None, normalize: Normalize | None, sample_rate: int | None
    ) -> None:
        if not isinstance(model, Model):
            raise InvalidTypeError(f"the model comes from tfpkg.load, and is not {model!r:.60}")
        specs = model.default_signature.inputs
        if key is None and len(specs) == 1:
            (key,) = specs
        if key is None or key not in specs:
            raise InvalidArgumentError(f"give input= one of the model's inputs, {list(specs)}")
        self.spec, self.normalize = specs[key], normalize
        self.name = f"input {key!r}"
        if self.spec.dtype is None or kind_of(self.spec.dtype) not in "if":
            raise InvalidArgumentError(f"{self.name} takes {self.spec}, not pixels or samples")
        self.dtype = self.spec.dtype
        self.stored_dtype = stored_inputs(model)[key].dtype
        self.takes_reals = kind_of(self.dtype) == "f" or self.spec.quantization is not None
        if normalize is not None and not self.takes_reals:
            raise InvalidArgumentError(
                f"{self.name} takes plain integers, {self.spec}, which cannot be normalised"
            )
        metadata = model.metadata
        self.about = _metadata.about(metadata.inputs if metadata else {}, key, self.spec)
        self.sample_rate = self.about.sample_rate if sample_rate is None else sample_rate

    def normalization(self, natural: tuple[float, float], channels: int) -> Normalization | None:
        """The caller's choice, or else the model's, for values that span the range `natural`."""
        chosen: object = self.normalize
        if chosen is None:
            chosen = self.about.normalization if self.takes_reals else None
        if chosen is None:
            return None
        if isinstance(chosen, str) and chosen == "imagenet":
            chosen = _IMAGENET
        try:
            found = chosen if isinstance(chosen, Normalization) else spanning(natural, chosen)
            mean, std = (np.broadcast_to(np.array(part, float), channels) for part in found)
            if np.isfinite([mean, std]).all() and std.all():
                return Normalization(tuple(mean.tolist()), tuple(std.tolist()))
        except (TypeError, ValueError, ZeroDivisionError):
            pass
        raise InvalidArgumentError(
            f"{self.name} has {channels} channel(s), and cannot be normalised by {chosen!r}; give "
            "a range (low, high), or a mean and a non-zero std for all channels or for each"
        )

    def encode(self, values: Array, normalization: Normalization) -> Array:
        """Values with their channels last, normalised and in the input's type."""
        mean, std = (np.array(part, np.float32) for part in normalization)
        real = values.astype(np.float32)
        real -= mean
        real /= std
        if kind_of(self.dtype) == "f":
            return convert(real, self.dtype, self.name)
        if self.spec.quantization is not None:
            return quantized.quantize(real, self.spec, self.name)
        return convert(np.rint(real).astype(np.int64), self.dtype, self.name)


def stored_inputs(model: Model) -> Mapping[str, TensorSpec]:
    """The default signature's inputs, in the types that they have without `quantize=True`."""
    signature = model.default_signature
    return getattr(signature._endpoint, "stored_inputs", signature.inputs)


def spanning(natural: tuple[float, float], wanted: object) -> Normalization:
    """The normalisation that takes the ends of one range to those of another."""
    low, high = np.array(wanted, float).tolist()
    std = (natural[1] - natural[0]) / (high - low)
    return Normalization((natural[0] - low * std,), (std,))
