"""Finds calls that the original accepts, and keeps its answers for the check."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from math import prod
from typing import Any, NamedTuple

import numpy as np

from tfpkg._conversion.comparison import seeded_inputs
from tfpkg._jobs import progress
from tfpkg._native.arrays import STRING, Array, describe, kind_of
from tfpkg.errors import ConversionError, Error
from tfpkg.model import Signature, TensorSpec

# For each of the two seeded calls, the size of an open first axis, and the lengths to try for the
# other open axes. A picture may have to be halved many times, and a sound must fill a window.
_SIZES = ((1, (32, 128, 512, 4096, 32768, 1)), (3, (48, 192, 768, 6144, 49152, 1)))
_MOST_VALUES = 1 << 23
_MOST_HINTS = 8
_INTEGER_LIMITS = (100, 2, 1)  # An index must be within its table, whose size is not known.
# For an input of unknown rank: a matrix, a vector, a scalar, or pictures in colour or in grey.
_GUESSED_SHAPES = [(None, None), (None,), (), (None, None, None, 3), (None, None, None, 1)]


class Trial(NamedTuple):
    """One call that the original accepted."""

    signature: str
    inputs: dict[str, Array]
    expected: dict[str, Array]
    calibrates: bool = False
    """Whether the call is an example that is not held out."""

    @property
    def is_comparable(self) -> bool:
        """NaN shows that the inputs were out of the model's range, where engines may differ."""
        floats = (array for array in self.expected.values() if kind_of(array.dtype) in "fc")
        return not any(np.isnan(array).any() for array in floats)

    @property
    def is_empty(self) -> bool:
        """Whether the outputs hold no value, as when a sound is shorter than a window."""
        return {array.size for array in self.expected.values()} == {0}

    def __str__(self) -> str:
        shown = (f"{name}: {describe(a.dtype, a.shape)}" for name, a in self.inputs.items())
        return f"{self.signature}({', '.join(shown)})"


def example_calls(signature: Signature, example: Any, *, by_row: bool) -> list[dict[str, Array]]:
    """An example's arrays by name, or with `by_row` each of its rows, if it is a batch."""
    endpoint, arrays = signature._endpoint.accept((example,), {})
    inputs = dict(zip(endpoint.inputs, arrays, strict=True))
    if by_row and _is_batch(signature, arrays):
        return [{name: a[[row]] for name, a in inputs.items()} for row in range(len(arrays[0]))]
    return [inputs]


def given(signature: Signature, calls: Sequence[dict[str, Array]]) -> list[Trial]:
    """Make each call on the original, and the last again with one more row."""
    unseen = held_out(len(calls))
    trials = [
        Trial(signature.name, inputs, signature(inputs), number not in unseen)
        for number, inputs in enumerate(progress.steps("Running the original", calls))
    ]
    if longer := with_more_rows(signature, trials[-1].inputs, 1):
        with suppress(Error):
            trials.append(Trial(signature.name, longer, signature(longer)))
    if not any(trial.is_comparable for trial in trials):
        raise ConversionError(
            "the original gives NaN for every example, so nothing is checked; give examples "
            "that are like the data it was trained on"
        )
    return trials


def held_out(count: int) -> set[int]:
    """Which of so many examples calibration does not see: a quarter, if there are 8 or more."""
    order = np.random.default_rng(0).permutation(count).tolist()
    return set(order[: count // 4] if count >= 8 else ())


def seeded(signature: Signature, table_keys: Iterable[Array]) -> list[Trial]:
    """Call the original at two sizes. Strings are drawn from the keys of the model's tables."""
    words = [word for keys in table_keys if keys.dtype == STRING for word in keys]
    trials: list[Trial] = []
    refusals: list[str] = []
    for seed in range(len(_SIZES)):
        for inputs in _candidates(signature.inputs, seed, words, refusals):
            try:
                trial = Trial(signature.name, inputs, signature(inputs))
            except Error as error:
                refusals.append(" ".join(str(error).split())[:300])
                continue
            if trial.is_comparable or signature._endpoint.stateful:
                trials.append(trial)
            if trial.is_comparable and not trial.is_empty:
                break
    if not any(trial.is_comparable for trial in trials):
        raise ConversionError(
            f"the signature {signature.name!r} cannot be checked, since the original fails on "
            f"random inputs ({refusals[0] if refusals else 'the outputs are NaN'}); convert it "
            f"with tfpkg.convert(..., signature={signature.name!r}, examples=...), or name "
            "another signature to convert alone"
        )
    return trials


def with_more_rows(
    signature: Signature, inputs: Mapping[str, Array], count: int | None = None
) -> dict[str, Array]:
    """The inputs with their first rows, or all, repeated; or nothing if no batch is open."""
    batched = (name for name, spec in signature.inputs.items() if spec.shape and not spec.shape[0])
    arrays = {name: inputs[name] for name in batched if name in inputs}
    longer = {name: np.concatenate([a, a[:count]]) for name, a in arrays.items() if a.ndim}
    return {**inputs, **longer} if longer else {}


def _is_batch(signature: Signature, arrays: Sequence[Array]) -> bool:
    """Whether rows go in and come out. A lone axis, such as a sound's, need not be one of rows."""
    specs = (*signature.inputs.values(), *signature.outputs.values())
    return (
        all(spec.shape and spec.shape[0] in (None, 1) for spec in specs)
        and [a.ndim for a in arrays] == [len(s.shape or ()) for s in signature.inputs.values()]
        and any(array.ndim > 1 for array in arrays)
        and len({array.shape[:1] for array in arrays}) == 1
        and len(arrays[0]) > 1
    )


def _candidates(
    specs: Mapping[str, TensorSpec], seed: int, words: Sequence[bytes], refusals: Sequence[str]
) -> Iterator[dict[str, Array]]:
    """Inputs for one seeded call, the most searching first."""
    random = np.random.default_rng(seed)
    for sized in _sized(specs, seed, refusals):
        for limit in _INTEGER_LIMITS:
            inputs = seeded_inputs(sized, seed=seed, integers_below=limit)
            for array in inputs.values():
                if array.dtype == STRING and words:
                    array.flat[:] = [words[i] for i in random.integers(len(words), size=array.size)]
                    array.flat[1:2] = b"no such word"
                elif array.dtype == bool:  # A lone flag is false in the first call, then true.
                    array.flat[:] = (np.arange(array.size) + seed) % 2
                elif seed and limit == _INTEGER_LIMITS[0] and kind_of(array.dtype) == "f":
                    array[...] = 2 * array - 1  # The other candidates have no negative values.
            yield inputs


def _sized(
    specs: Mapping[str, TensorSpec], seed: int, refusals: Sequence[str]
) -> Iterator[dict[str, TensorSpec]]:
    """The inputs' specs with each choice of sizes, once. `refusals` grows meanwhile."""
    batch, lengths = _SIZES[seed]

    def hints() -> Iterator[int]:
        """An op that wants another size, as `MatMul` and `Reshape` do, names it in its error."""
        numbers = re.findall(r"\b[1-9]\d*\b", " ".join(refusals[:1]))
        yield from itertools.islice(dict.fromkeys(map(int, numbers)), _MOST_HINTS)

    seen: list[object] = []
    for first_axis_is_a_length in (False, True):
        for length in itertools.chain(lengths, hints()):
            for guess in _GUESSED_SHAPES:
                opened = (length if first_axis_is_a_length else batch, *[length] * 31)
                declared = (guess if spec.shape is None else spec.shape for spec in specs.values())
                shapes = [
                    tuple(opened[axis] if n is None else n for axis, n in enumerate(shape))
                    for shape in declared
                ]
                if shapes not in seen and (not seen or sum(map(prod, shapes)) <= _MOST_VALUES):
                    seen.append(shapes)
                    pairs = zip(specs.items(), shapes, strict=True)
                    yield {key: TensorSpec(key, spec.dtype, shape) for (key, spec), shape in pairs}
