"""Makes the file that `quantize` asks for: of one scheme, or the fastest within the tolerance."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from tfpkg._conversion import check, eight_bits
from tfpkg._conversion.stand_in import StandIn
from tfpkg._jobs import progress
from tfpkg.errors import ConversionError, Error
from tfpkg.model import Model, load

_GAIN = 1.05  # What a scheme must gain on the best so far, which keeps noise from choosing.
_SEARCHED_SHARE = 0.8  # Of the tolerance. A search ends at its limit, and new inputs go further.
_MOST_BLOCKS, _TRIALS_A_BLOCK = 12, 8
_TIMED_SECONDS, _LEAST_ROUNDS = 0.3, 5


class Candidate(NamedTuple):
    """A Lite model."""

    scheme: str
    data: bytes
    speedup: float = 1.0
    """How many times as fast as the float32 model it is, here, on one thread."""


class Schemes:
    """The quantised forms of one model. `floats` is what the converter made of the stand-in."""

    def __init__(self, stand_in: StandIn, floats: bytes, judge: check.Check) -> None:
        self._stand_in, self._floats, self._judge = stand_in, floats, judge
        trials = [trial for trial in judge.trials if trial.is_comparable]
        self._seen = [trial for trial in trials if trial.calibrates]
        self._timed = (self._seen or trials)[0]
        self._reference = _load(stand_in.finish(floats))

    def make(self, scheme: str) -> Candidate:
        """The model for one value of `quantize`."""
        if scheme == "auto":
            return self._fastest()
        progress.tell(f"Quantising to {scheme}")
        if scheme == "int8":
            return self._timed_as(scheme, self._calibrated.whole())
        return self._timed_as(scheme, eight_bits.with_fast_kernels(self._stand_in.convert(scheme)))

    @cached_property
    def _calibrated(self) -> eight_bits.Calibrated:
        return eight_bits.Calibrated(self._floats, self._seen)

    def _fastest(self) -> Candidate:
        best = Candidate("float32", self._stand_in.finish(self._floats))
        for scheme in ("dynamic", "int8"):
            with suppress(Error):  # A scheme that cannot be made, or does not run, is out.
                each = self.make(scheme)
                if each.speedup > _GAIN * best.speedup and self._passes(each.data):
                    best = each
        with suppress(Error):
            best = self._mixed(_GAIN * best.speedup) or best
        return best

    def _mixed(self, speedup_to_beat: float) -> Candidate | None:
        """Only layers with weights in int8, and of those as many as the tolerance allows."""
        layers = range(len(self._calibrated.layers))
        mix = self._timed_as("mixed", self._calibrated.partly(layers))
        if not layers or mix.speedup <= speedup_to_beat:
            return None
        if self._passes(mix.data):
            return mix
        # Neighbours go together, since each change of type between two layers costs time.
        blocks = [b.tolist() for b in np.array_split(layers, min(len(layers), _MOST_BLOCKS))]
        harms = [self._harm(block) for block in progress.steps("Finding sensitive layers", blocks)]
        ranked = [blocks[number] for number in np.argsort(harms, kind="stable")]
        low, high, found = 1, len(ranked) - 1, None
        while low <= high:
            count = (low + high) // 2
            chosen = {layer for block in ranked[:count] for layer in block}
            mix = self._timed_as("mixed", self._calibrated.partly(chosen))
            if self._passes(mix.data, _SEARCHED_SHARE):
                low, found = count + 1, mix
            else:
                high = count - 1
        return found if found and found.speedup > speedup_to_beat else None

    def _harm(self, layers: list[int]) -> float:
        """The error with only these layers in int8."""
        with _load(self._stand_in.finish(self._calibrated.partly(layers))) as model:
            gaps = check.measure(model, self._seen[:_TRIALS_A_BLOCK])
        return max(gap.scaled_error for gap, _ in gaps.values())

    def _passes(self, data: bytes, share: float = 1) -> bool:
        with suppress(ConversionError), _load(data) as model:
            gaps = self._judge.require(model, quantized=True).values()
            return max(gap.scaled_error for gap, _ in gaps) <= share * self._judge.tolerance
        return False

    def _timed_as(self, scheme: str, unfinished: bytes) -> Candidate:
        data, trial = self._stand_in.finish(unfinished), self._timed
        with _load(data) as model:
            signatures = (each.signatures[trial.signature] for each in (self._reference, model))
            try:
                before, after = _shortest_times([partial(s, trial.inputs) for s in signatures])
            except Error as error:
                raise check.failure(trial, error) from None
        return Candidate(scheme, data, before / after)


def _load(data: bytes) -> Model:
    return load(data, threads=1, state="carry")


def _shortest_times(calls: Sequence[Callable[[], object]]) -> list[float]:
    """The calls take turns, so that a busy machine slows them alike."""
    best, rounds = [math.inf] * len(calls), 0
    deadline = time.process_time() + _TIMED_SECONDS
    while (rounds := rounds + 1) <= _LEAST_ROUNDS or time.process_time() < deadline:
        for number, call in enumerate(calls):
            start = time.perf_counter()
            call()
            best[number] = min(best[number], time.perf_counter() - start)
    return best
