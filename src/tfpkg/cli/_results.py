"""Making the calls: in turn, or for many pictures or sounds on all cores."""

from __future__ import annotations

from collections.abc import Generator, Mapping
from functools import partial
from typing import Any

from tfpkg._native.arrays import Array
from tfpkg._runtime.base import Endpoint
from tfpkg._runtime.workers import run_in_order
from tfpkg.cli._reading.inputs import Calls, ModelCall
from tfpkg.errors import Error, InvalidArgumentError
from tfpkg.model import Model

_LARGE_BYTES = 4 << 20
_Result = tuple[ModelCall, dict[str, Array]] | Error


def results(model: Model, calls: Calls) -> Generator[_Result, None, None]:
    """Each call with its outputs. One of several pictures or sounds may give an error instead."""
    signature = model.default_signature
    endpoint, are_files = signature._endpoint, calls.are_media and calls.are_many
    # Only where files differ in size can the model's failure be the fault of one of them.
    declared = [spec.shape for spec in endpoint.inputs.values() if spec.shape]
    sizes_vary = any(None in shape[len(shape) > 1 :] for shape in declared)
    row_shapes: dict[str, tuple[int, ...]] = {}

    def make(call: ModelCall, lane: int | None) -> dict[str, Array]:
        if call.starts_afresh and endpoint.carries_state:
            model.reset()
        if calls.is_table:
            outputs = model.predict(call.values)
            found = {name: array.shape[1:] for name, array in outputs.items()}
            if any(row_shapes.setdefault(name, shape) != shape for name, shape in found.items()):
                raise InvalidArgumentError(f"an output changes shape at row {call.place['row'][0]}")
            return outputs
        if are_files:
            return signature._call((call.values,), {}, lane)
        in_batches = _is_better_in_batches(endpoint, call.values)
        return model.predict(call.values) if in_batches else model(call.values)

    def answer(call: ModelCall | Error, lane: int | None) -> _Result:
        if isinstance(call, Error):
            return call
        try:
            return call, make(call, lane)
        except Error as error:
            if not calls.are_many:
                raise
            failure = InvalidArgumentError(f"{call.origin}: {error}")
            if are_files and sizes_vary:
                return failure
            raise failure from error

    tasks = (partial(answer, call) for call in (calls.with_failures() if are_files else calls))
    is_parallel = are_files and not endpoint.carries_state
    yield from run_in_order(tasks, endpoint.lanes(None) if is_parallel else 1)


def _is_better_in_batches(endpoint: Endpoint, values: Mapping[str, Any]) -> bool:
    """A large call takes many times its inputs' memory, and is cut up if that changes nothing."""
    arrays: list[Any] = [values.get(name) for name in endpoint.inputs]
    if len(values) != len(arrays) or not all(getattr(array, "ndim", 0) for array in arrays):
        return False
    return (
        sum(array.nbytes for array in arrays) > _LARGE_BYTES
        and all(spec.shape and spec.shape[0] is None for spec in endpoint.inputs.values())
        and len({len(array) for array in arrays}) == 1
        and endpoint.takes(arrays)
        and endpoint.follow(*endpoint.inputs).apart
    )
