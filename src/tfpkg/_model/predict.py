"""Run a signature over the rows of its inputs."""

from __future__ import annotations

import threading
import time
from collections.abc import Mapping
from typing import Any

import numpy as np

from tfpkg._model.backend import Endpoint, Status
from tfpkg._native.arrays import STRING, Array, as_array
from tfpkg.errors import CancelledError, InvalidArgumentError

_CHUNK_SECONDS = 0.01  # Between chunks a lane notices Ctrl-C, cancel() and another lane's failure.
_WORTH_THREADS_SECONDS = 0.0005
_LARGEST_BATCH = 1024


def predict(
    endpoint: Endpoint, status: Status, values: Mapping[str, Any], batch_size: int | None
) -> dict[str, Array]:
    """Outputs with a row for each row of the inputs."""
    columns = {name: _column(endpoint, name, value) for name, value in values.items()}
    lengths = {name: len(column) for name, column in columns.items()}
    if len(set(lengths.values())) != 1:
        raise InvalidArgumentError(f"predict() needs inputs of one length, but got {lengths}")
    return endpoint.decode(_Job(endpoint, status, columns, batch_size).run())


class _Job:
    """The rows are cut into steps, each one run of the model, and lanes take chunks of steps."""

    def __init__(
        self, endpoint: Endpoint, status: Status, columns: dict[str, Array], batch_size: int | None
    ) -> None:
        self._endpoint, self._status, self._columns = endpoint, status, columns
        self._cancellations = status.cancellations
        self._rows = len(next(iter(columns.values())))
        shapes = [endpoint.inputs[name].shape for name in columns]
        # Where a row has as many axes as the input, it is the whole input, not a slice of a batch.
        self._whole = all(
            shape is not None and column.ndim == len(shape) + 1
            for shape, column in zip(shapes, columns.values(), strict=True)
        )
        self._fixed = next((shape[0] for shape in shapes if shape and shape[0]), None)
        self._batch = 1 if self._whole else batch_size or self._fixed or self._best_batch()
        self._outputs: dict[str, Array] = {}
        self._step_shapes: dict[str, tuple[int, ...]] = {}
        self._claims = threading.Lock()
        self._next, self._steps = 1, self._rows // self._batch
        self._failures: list[BaseException] = []

    def run(self) -> dict[str, Array]:
        if not self._rows:
            return self._no_rows()
        self._run_step(0)
        self._spread()
        if self._steps and self._rows % self._batch:
            self._run_step(self._steps)
        return self._outputs

    def _best_batch(self) -> int:
        specs = self._endpoint.outputs.values()
        if not all(spec.shape is None or spec.shape[:1] == (None,) for spec in specs):
            return 1
        row_bytes = sum(column[:1].nbytes for column in self._columns.values())
        return max(1, min(self._endpoint.batch_bytes // max(row_bytes, 1), _LARGEST_BATCH))

    def _no_rows(self) -> dict[str, Array]:
        for name, column in self._columns.items():
            if column.ndim > 1 and not self._whole:
                self._endpoint.check_shape(name, column)
        skipped = 0 if self._whole else 1
        return {
            name: np.empty([0, *(size or 0 for size in (spec.shape or ())[skipped:])], spec.dtype)
            for name, spec in self._endpoint.outputs.items()
        }

    def _spread(self) -> None:
        """Work through the full steps, with helpers once the job proves long enough."""
        helpers: list[threading.Thread] = []
        try:
            self._work(0, until=time.perf_counter() + _WORTH_THREADS_SECONDS)
            if self._steps - self._next > 1:
                for lane in range(1, min(self._endpoint.lanes(None), self._steps - self._next)):
                    helper = threading.Thread(target=self._help, args=(lane,), daemon=True)
                    helper.start()
                    helpers.append(helper)
            self._work(0)
        finally:
            self._next = self._steps
            for helper in helpers:
                helper.join()
        if self._failures:
            raise self._failures[0]

    def _help(self, lane: int) -> None:
        try:
            self._work(lane)
        except BaseException as error:
            self._failures.append(error)

    def _work(self, lane: int, until: float = float("inf")) -> None:
        size = 1
        while not self._failures and (start := time.perf_counter()) < until:
            with self._claims:  # Chunks shrink near the end, so that the lanes finish together.
                first = self._next
                count = min(size, (self._steps - first + 3) // 4)
                if count <= 0:
                    return
                self._next += count
            self._run_chunk(first, count, lane)
            pace = (time.perf_counter() - start) / count
            size = max(1, min(8 * size, int(_CHUNK_SECONDS / max(pace, 1e-9))))

    def _run_chunk(self, first: int, count: int, lane: int) -> None:
        self._check_cancelled()
        rows = slice(first * self._batch, (first + count) * self._batch)
        inputs = self._inputs(rows)
        if not self._whole:
            inputs = [array.reshape(count, self._batch, *array.shape[1:]) for array in inputs]
        outputs = [
            array[rows].reshape(count, *self._step_shapes[name])
            for name, array in self._outputs.items()
        ]
        done = self._endpoint.loop(count, inputs + outputs, lane)
        if done is None:
            for step in range(count):
                arrays = [array[step, ...] for array in inputs]
                self._store(first + step, self._endpoint.run(arrays, lane), self._batch)
        elif done < count:
            raise _uneven("an output", (first + done) * self._batch)

    def _run_step(self, step: int) -> None:
        """Run the first step, which shows the outputs' shapes, or a last one that is not full."""
        self._check_cancelled()
        arrays = self._inputs(slice(step * self._batch, (step + 1) * self._batch))
        fed = len(arrays[0])
        if self._whole:
            arrays = [array[0, ...] for array in arrays]
        elif fed < self._batch == self._fixed:
            arrays, fed = [_pad(array, self._batch) for array in arrays], self._batch
        for name, array in zip(self._columns, arrays, strict=True):
            self._endpoint.check_shape(name, array)
        self._store(step, self._endpoint.run(arrays), fed)

    def _inputs(self, rows: slice) -> list[Array]:
        # Converted a chunk at a time, so that a memory-mapped dataset is never copied whole.
        return [self._endpoint.encode(name, column[rows]) for name, column in self._columns.items()]

    def _store(self, step: int, results: Mapping[str, Array], fed: int) -> None:
        start = step * self._batch
        for name, result in results.items():
            if step == 0:
                self._make_room(name, result, fed)
            target = self._outputs[name][start : start + self._batch]
            batched = target.ndim == len(self._step_shapes[name])
            rows = result if batched else result[None]
            if rows.shape != (fed, *target.shape[1:]):
                raise _uneven(f"output {name!r}", start)
            target[...] = rows[: len(target)]

    def _make_room(self, name: str, result: Array, fed: int) -> None:
        batched = not self._whole and result.shape[:1] == (fed,)
        if not batched and fed > 1:
            raise InvalidArgumentError(
                f"output {name!r} came out as {list(result.shape)} for {fed} rows, so it has no "
                "batch axis; pass batch_size=1, or use map()"
            )
        shape = result.shape[1:] if batched else result.shape
        self._outputs[name] = np.empty((self._rows, *shape), result.dtype)
        self._step_shapes[name] = result.shape

    def _check_cancelled(self) -> None:
        if self._status.cancellations != self._cancellations:
            raise CancelledError("predict() was cancelled")


def _column(endpoint: Endpoint, name: str, value: object) -> Array:
    if endpoint.inputs[name].dtype == STRING:
        column = endpoint.encode(name, value)
    else:
        column = as_array(value, f"input {name!r}")
    if not column.ndim:
        raise InvalidArgumentError(f"predict() runs over axis 0, but input {name!r} has no axes")
    return column


def _pad(array: Array, length: int) -> Array:
    return np.concatenate([array, np.repeat(array[-1:], length - len(array), axis=0)])


def _uneven(what: str, row: int) -> InvalidArgumentError:
    return InvalidArgumentError(
        f"{what} changes shape at row {row}, so the results fit no one array; use map()"
    )
