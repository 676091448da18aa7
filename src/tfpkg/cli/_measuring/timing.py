"""Timing a model's calls."""

from __future__ import annotations

import argparse
import itertools
from array import array
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from time import perf_counter

import numpy as np

from tfpkg._conversion.comparison import seeded_inputs
from tfpkg._native.arrays import convert
from tfpkg.cli._reading.inputs import Calls, default_signature
from tfpkg.errors import Error, InvalidArgumentError
from tfpkg.model import Model, start_backend

Request = Mapping[str, object]


def requests(args: argparse.Namespace, model: Model) -> list[Request]:
    """The given inputs, already in the model's types so that no cast is timed; or made-up ones."""
    signature = default_signature(model)
    if not args.values:
        return [seeded_inputs({n: s for n, s in signature.inputs.items() if not s.optional})]
    calls = Calls(args, model)

    def cast(name: str, value: object) -> object:
        spec = calls.plain(name)
        if not (spec and spec.dtype is not None and isinstance(value, np.ndarray)):
            return value
        # Under --quantize, an array of the stored type means something else than its cast.
        is_kept = spec.quantization and args.quantize
        return value if is_kept else convert(value, spec.dtype, f"input {name!r}")

    return [{name: cast(name, value) for name, value in call.values.items()} for call in calls]


def repeatable(model: Model) -> Model:
    """The model, or in its place a copy that carries its state, if its file leaves that open.

    Such a model takes only one call until the user decides, but either choice takes the same time.
    """
    if (backend := model._backend).state != "undecided":
        return model
    with model:
        options = backend.options._replace(state="carry")
        return Model(start_backend(backend.found.again("timing"), options))


def latencies(model: Model, requests: Sequence[Request], seconds: float) -> array[float]:
    """The time of each call, for as many as fit in the time given, and at least one."""
    times = array("d")
    for request in repeat(requests, seconds):
        start = perf_counter()
        model(request)
        times.append(perf_counter() - start)
    return times


def repeat(requests: Sequence[Request], seconds: float) -> Iterator[Request]:
    """The requests in turn until the time is up, and at least one."""
    deadline = perf_counter() + seconds
    for request in itertools.cycle(requests):
        yield request
        if perf_counter() >= deadline:
            return


@contextmanager
def advising(*, made_up: bool) -> Iterator[None]:
    """Say so when a model fails on inputs that the user never gave."""
    try:
        yield
    except Error as error:
        if not made_up:
            raise
        raise InvalidArgumentError(
            f"{error}\nThe inputs were made up; give real ones as [NAME=]INPUT"
        ) from error
