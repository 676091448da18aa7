"""Compares what a converted model gives with what the original gave, within a tolerance."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np

from tfpkg._conversion.comparison import Difference, difference
from tfpkg._conversion.trials import Trial, with_more_rows
from tfpkg._jobs import progress
from tfpkg._native.arrays import Array, kind_of
from tfpkg._runtime.session import SessionBackend
from tfpkg.errors import ConversionError, Error
from tfpkg.model import Model
from tfpkg.tf._analysis.dependencies import FunctionLibrary, needed
from tfpkg.tf._capi import datatypes

Gaps = dict[tuple[str, str], tuple[Difference, Trial]]
"""By signature and output, the difference over all calls, and the call where it is largest."""

_STEPS = {"float16": 2.0**-10, "bfloat16": 2.0**-7}  # From 1 to the next number of the type.
_FLOAT32_STEP = 2.0**-23
_MARGIN = 4  # Both models round, and one probe is a small sample of how far that can go.
_MOST_ROUNDING = 0.01  # A larger change is a jump in the model's function, and excuses nothing.


class Check:
    """The original's trials, and the error that a converted model may have on them.

    A tolerance that `is_default` is raised to cover the original's own rounding.
    """

    def __init__(
        self, original: Model, trials: Sequence[Trial], tolerance: float, *, is_default: bool
    ) -> None:
        self.trials, self.tolerance = trials, tolerance
        self._original, self._is_default = original, is_default

    def require(self, converted: Model, *, quantized: bool) -> Gaps:
        """The converted model's differences, or an error if one is over the tolerance."""
        gaps = measure(converted, self.trials)
        for (key, name), (gap, trial) in gaps.items():
            is_exact = not quantized and kind_of(trial.expected[name].dtype) in "biu"
            limit = 0 if is_exact else self.tolerance
            if gap.scaled_error > limit and self._is_default and not is_exact:
                limit = max(limit, _MARGIN * self._rounding[key, name])
            if gap.scaled_error > limit:
                cause = gap.mismatch or f"by {gap.scaled_error:.3g}, where {limit:.3g} is allowed"
                raise ConversionError(
                    f"the output {name!r} of {trial} differs from the original's: {cause}; "
                    + _advice(is_rounding=not (gap.mismatch or is_exact), quantized=quantized)
                )
        return gaps

    @cached_property
    def _rounding(self) -> Mapping[tuple[str, str], float]:
        """How far each output of the original moves under changes that only alter its rounding.

        Those are one step up or down of each input, and a batch that has each row twice.
        """
        original, random = self._original, np.random.default_rng(0)
        keys = {trial.signature for trial in self.trials}
        precisions = {key: _precision(original, key, self.trials) for key in keys}

        def nudged(trial: Trial) -> dict[str, Array]:
            step, _ = precisions[trial.signature]
            floats = {
                name: np.asarray(x * (1 + random.choice((-step, step), x.shape)), x.dtype)
                for name, x in trial.inputs.items()
                if kind_of(x.dtype) == "f"
            }
            return original.signatures[trial.signature](trial.inputs | floats)

        def doubled(trial: Trial) -> dict[str, Array]:
            signature = original.signatures[trial.signature]
            outputs = signature(with_more_rows(signature, trial.inputs) or trial.inputs)
            return {k: y[: len(trial.expected[k])] if y.ndim else y for k, y in outputs.items()}

        repeated = measure(original, self.trials)
        rounding = {(key, name): max(precisions[key]) for key, name in repeated}
        for call in (nudged, doubled):
            with suppress(Error):
                for output, (gap, _) in _gaps(original, self.trials, call).items():
                    is_random = repeated[output][0].scaled_error > self.tolerance / _MARGIN
                    most = max(_MOST_ROUNDING, _MARGIN * max(precisions[output[0]]))
                    if gap.scaled_error <= most and not is_random:
                        rounding[output] = max(rounding[output], gap.scaled_error)
        return rounding


def measure(model: Model, trials: Sequence[Trial]) -> Gaps:
    """How far a model is from the original. The calls keep their order, so state is checked too."""
    return _gaps(model, trials, lambda trial: model.signatures[trial.signature](trial.inputs))


def failure(trial: Trial, error: Error) -> ConversionError:
    """The refusal of a converted model that raises where the original did not."""
    return ConversionError(f"the converted model fails on {trial}: {error}; {_advice()}")


def _gaps(model: Model, trials: Sequence[Trial], call: Callable[[Trial], dict[str, Array]]) -> Gaps:
    if model.stateful:
        model.reset()
    gaps: Gaps = {}
    for trial in progress.steps("Checking", trials):
        try:
            outputs = call(trial)
        except Error as error:
            raise failure(trial, error) from None
        for name, expected in trial.expected.items() if trial.is_comparable else ():
            gap = _difference(expected, outputs.get(name))
            so_far, worst = gaps.get((trial.signature, name), (Difference(), trial))
            worst = trial if gap.largest_error > so_far.largest_error else worst
            gaps[trial.signature, name] = so_far.merged(gap), worst
    return gaps


def _difference(expected: Array, actual: Array | None) -> Difference:
    if actual is None or actual.dtype != expected.dtype:
        given = "nothing" if actual is None else actual.dtype
        return Difference(math.inf, mismatch=f"{expected.dtype} against {given}")
    return difference(expected, actual)


def _advice(*, is_rounding: bool = False, quantized: bool = False) -> str:
    if not is_rounding:
        return "keep the model on libtensorflow, or use outputs= to convert the part before that"
    if quantized:
        return "give a larger tolerance, or use quantize='auto', which stays within it"
    return (
        "that is more than the original's rounding explains. If your use allows it, convert with "
        "a larger tolerance; if not, keep the model on libtensorflow"
    )


def _precision(original: Model, key: str, trials: Sequence[Trial]) -> tuple[float, float]:
    """The step of the narrowest type that a signature rounds to, and the drift of its sums.

    Weights that are only stored in a narrow type do not count. A sum of n values drifts by about
    the root of n steps, in a way that no small change of the inputs shows.
    """
    backend, signature = original._backend, original.signatures[key]
    assert isinstance(backend, SessionBackend)
    with backend.life:
        graph_def = backend.graph._outline()
    specs = (*signature.inputs.values(), *signature.outputs.values())
    nodes, library = needed(graph_def, [spec.name for spec in specs]), FunctionLibrary(graph_def)
    nodes += [node for name in library.reached(nodes) for node in library.functions[name].node_def]
    types = {datatypes.name_of(node.attr["DstT"].type) for node in nodes if node.op == "Cast"}
    types |= {str(spec.dtype) for spec in specs}
    sizes = (x.size for trial in trials if trial.signature == key for x in trial.inputs.values())
    summed = max([0, *sizes]) if any(node.op in ("Mean", "Sum") for node in nodes) else 0
    return max(_STEPS.get(name, _FLOAT32_STEP) for name in types), _FLOAT32_STEP * math.sqrt(summed)
