"""Ragged and sparse values as people hold them, turned into the tensors that a graph takes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfpkg._native import arrays
from tfpkg._native.arrays import Array
from tfpkg._tensor_spec import fits, with_any_rows
from tfpkg.errors import InvalidArgumentError
from tfpkg.tf._capi import datatypes
from tfpkg.tf._messages.nests import Composite, Slot

_SPARSE_FORMS = "(indices, values, shape) or a SciPy sparse matrix"


@dataclass
class Ragged:
    """A checked ragged value: its values, and then its row splits, outermost first."""

    parts: list[Array]

    def __len__(self) -> int:
        return len(self.parts[1]) - 1

    def take(self, rows: Array) -> list[Array]:
        """The parts of the rows that have these numbers."""
        levels = []
        for splits in self.parts[1:]:
            level, rows = _spans(splits[rows], splits[rows + 1])
            levels.append(level.astype(splits.dtype))
        return [self.parts[0][rows], *levels]


class Sparse:
    """A checked sparse value, with its indices in row-major order."""

    def __init__(self, indices: Array, values: Array, shape: Array) -> None:
        self.parts, self._row_of_entry = [indices, values, shape], indices[:, 0].copy()

    def __len__(self) -> int:
        return int(self.parts[2][0])

    def take(self, rows: Array) -> list[Array]:
        """The parts of the rows that have these numbers."""
        indices, values, shape = self.parts
        splits, entries = _spans(*np.searchsorted(self._row_of_entry, [rows, rows + 1]))
        indices, shape = indices[entries], shape.copy()
        indices[:, 0], shape[0] = np.repeat(np.arange(len(rows)), np.diff(splits)), len(rows)
        return [indices, values[entries], shape]


def convert(value: object, spec: Composite, what: str) -> Ragged | Sparse:
    """A caller's value for a composite input. `what` names the input in errors."""
    if spec.kind == "ragged":
        return _ragged(value, spec, what)
    if spec.kind == "sparse":
        return _sparse(value, spec, what)
    raise InvalidArgumentError(f"{what} takes a {spec.kind}, which only TensorFlow's Python makes")


def _ragged(value: Any, spec: Composite, what: str) -> Ragged:
    slot, *split_slots = spec.parts
    depth = len(split_slots)
    misfit = InvalidArgumentError(
        f"{what} takes {spec}: a list of rows that may differ in length, nested {depth + 1} deep "
        f"around values of {datatypes.describe(slot.code, slot.shape and slot.shape[1:])}"
    )
    if hasattr(value, "nested_row_splits"):
        items, levels = value.flat_values, list(value.nested_row_splits)
    elif _is_list(value):
        items, levels = value, []
        for _ in range(depth):
            if not all(map(_is_list, items)):
                raise misfit
            levels.append(np.cumsum([0, *map(len, items)]))
            items = [item for row in items for item in row]
    else:
        raise misfit
    values = _part(items, slot, what)
    if values.shape == (0,) and slot.shape:
        values = values.reshape([size or 0 for size in slot.shape])
    if len(levels) != depth or not values.ndim or not fits(values.shape, slot.shape):
        raise misfit
    splits = [_part(*pair, what) for pair in zip(levels, split_slots, strict=True)]
    counts = [*(level.size - 1 for level in splits[1:]), len(values)]
    # The length that the rows must have at each level, where the graph relies on one.
    sizes = spec.shape[1 : depth + 1] if spec.shape else [None] * depth
    for level, count, size in zip(splits, counts, sizes, strict=True):
        if level.ndim != 1 or level[:1].tolist() != [0] or level[-1] != count:
            raise InvalidArgumentError(f"the row splits of {what} do not run from 0 to {count}")
        if (np.diff(level) < 0).any() or (size is not None and (np.diff(level) != size).any()):
            raise misfit
    return Ragged([values, *splits])


def _sparse(value: Any, spec: Composite, what: str) -> Sparse:
    given = _sparse_parts(value)
    if given is None:
        raise InvalidArgumentError(
            f"{what} takes {spec}, as {_SPARSE_FORMS}, but got a {type(value).__name__}"
        )
    indices, values, shape = (_part(*pair, what) for pair in zip(given, spec.parts, strict=True))
    if not indices.size:
        indices = indices.reshape(0, shape.size)
    if shape.ndim != 1 or values.ndim != 1 or indices.shape != (values.size, shape.size):
        raise InvalidArgumentError(
            f"{what} takes {_SPARSE_FORMS}, with a row of indices for each value and a column for "
            f"each axis, but got indices in the shape {list(indices.shape)}, values in "
            f"{list(values.shape)} and the shape {shape.tolist()}"
        )
    declared = with_any_rows(spec.shape)  # `predict` brings any number of rows.
    if not shape.size or (shape < 0).any() or not fits(tuple(shape), declared):
        raise InvalidArgumentError(f"{what} takes {spec} but got the shape {shape.tolist()}")
    if (outside := ((indices < 0) | (indices >= shape)).any(axis=1)).any():
        raise InvalidArgumentError(
            f"{what} has the index {indices[outside][0].tolist()}, outside {shape.tolist()}"
        )
    # Many sparse kernels assume row-major order, and give wrong answers without it.
    order = np.lexsort(indices.T[::-1])
    indices, values = indices[order], values[order]
    if (repeated := (indices[1:] == indices[:-1]).all(axis=1)).any():
        raise InvalidArgumentError(
            f"{what} has the index {indices[1:][repeated][0].tolist()} twice; give one value for it"
        )
    return Sparse(indices, values, shape)


def _sparse_parts(value: Any) -> Sequence[Any] | None:
    if hasattr(value, "tocoo"):
        matrix = value.tocoo(copy=True)
        matrix.sum_duplicates()  # In SciPy, repeated entries add up.
        coordinates = matrix.coords if hasattr(matrix, "coords") else (matrix.row, matrix.col)
        return np.stack(coordinates, axis=1), matrix.data, matrix.shape
    if hasattr(value, "dense_shape"):
        return value.indices, value.values, value.dense_shape
    if isinstance(value, Mapping):
        shape = "shape" if "shape" in value else "dense_shape"
        keys = ("indices", "values", shape)
        return [value[key] for key in keys] if set(value) == set(keys) else None
    return value if isinstance(value, list | tuple) and len(value) == 3 else None


def _spans(starts: Array, stops: Array) -> tuple[Array, Array]:
    """The row splits of some ranges laid end to end, and the positions that the ranges cover."""
    splits = np.concatenate([[0], np.cumsum(stops - starts)])
    return splits, np.repeat(starts - splits[:-1], stops - starts) + np.arange(splits[-1])


def _part(value: object, slot: Slot, what: str) -> Array:
    return arrays.convert(value, datatypes.DTYPES[slot.code], what)


def _is_list(value: object) -> bool:
    return isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0
