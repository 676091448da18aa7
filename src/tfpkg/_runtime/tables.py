"""The columns of a pandas, Polars or Arrow table as a signature's inputs. None is imported."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Collection, Sequence
from operator import length_hint
from typing import Any

import numpy as np

from tfpkg._native.arrays import STRING, Array, DType, as_array, convert
from tfpkg._runtime.base import Endpoint
from tfpkg.errors import InvalidArgumentError

_TABLES = {"pandas": ["DataFrame"], "polars": ["DataFrame"], "pyarrow": ["Table", "RecordBatch"]}


def spread(
    endpoint: Endpoint, positional: tuple[Any, ...], named: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """A call's arguments, with a table's columns in the place of the table."""
    if len(positional) != 1 or not _is_table(table := positional[0]):
        return positional, named

    def column(index: int) -> Any:
        return table.column(index) if is_arrow else getattr(table, "iloc", table)[:, index]

    def holds_lists(index: int) -> bool:
        return _holds_lists(np.asarray(column(index)))

    is_arrow = hasattr(type(table), "column_names")
    headings = [str(name) for name in (table.schema.names if is_arrow else table.columns)]
    columns = Columns(endpoint, named, "the table", headings, holds_lists)
    return (), named | columns.values(column, lambda row: row)


class Columns:
    """Which columns fill the inputs that are not `given`. `types` has each one's type, by place."""

    def __init__(
        self,
        endpoint: Endpoint,
        given: Collection[str],
        name: str,
        headings: Sequence[str],
        holds_lists: Callable[[int], bool],
    ) -> None:
        # What pandas calls an index with no name, in an Arrow table or a Parquet file.
        headings = [re.sub(r"^__index_level_\d+__$", "", heading) for heading in headings]
        self._name, self._headings, names = name, headings, endpoint._names
        taken = {names.get(key) for key in given}
        needed = [key for key in endpoint._unnamed if key not in taken]
        offered = dict.fromkeys([*needed, *(key for key in endpoint.inputs if key not in taken)])
        keys = [names.get(heading) for heading in headings]
        self._by_name = self._find(keys, offered)
        self._sole = sole = needed[0] if len(needed) == 1 and needed[0] in endpoint.inputs else ""
        self._features: dict[str, int] = {}
        self.in_order: list[int] = []
        self.types: dict[int, DType | None] = {}
        parsed = getattr(endpoint, "features", {})  # Those of a tf.Example.
        if sole and sole not in self._by_name and (features := parsed.get(sole)):
            self._features = self._find(headings, features, required=features)
            for key, index in self._features.items():
                self.types[index] = STRING if features[key] == "string" else np.dtype(features[key])
        elif sole and ((spec := endpoint.inputs[sole]).shape is None or len(spec.shape) == 2):
            own, count = self._by_name.get(sole), spec.shape[1] if spec.shape else None
            if own is None or not (count in (1, None) or holds_lists(own)):
                free = [i for i, key in enumerate(keys) if headings[i] and key in (None, sole)]
                self._take_in_order(free, count, spec.dtype)
        if not (self._features or self.in_order):
            self._find(keys, offered, required=needed)
        structured = getattr(endpoint, "structured", {})
        for key, index in self._by_name.items():
            is_array = key not in structured or structured[key] == (key,)
            self.types[index] = endpoint.inputs[key].dtype if is_array else None

    def values(self, column: Callable[[int], Any], number: Callable[[int], int]) -> dict[str, Any]:
        """Each input's rows. `number` gives what a message calls the row at some place."""
        read = {index: self._read(index, column(index), number) for index in self.types}
        values: dict[str, Any] = {key: read[index] for key, index in self._by_name.items()}
        if self._features:
            rows = zip(*(read[index] for index in self._features.values()), strict=True)
            values[self._sole] = [dict(zip(self._features, row, strict=True)) for row in rows]
        elif self.in_order:
            values[self._sole] = np.stack([read[index] for index in self.in_order], axis=1)
        return values

    def _find(
        self, keys: Sequence[str | None], wanted: Collection[str], required: Collection[str] = ()
    ) -> dict[str, int]:
        """The place of each wanted key's column."""
        places: dict[str, int] = {}
        for index, key in enumerate(keys):
            if key is not None and key in wanted and places.setdefault(key, index) != index:
                raise InvalidArgumentError(f"{self._name} has two columns for {key!r}")
        if missing := ", ".join(repr(key) for key in required if key not in places):
            raise InvalidArgumentError(f"{self._name} has no column {missing}; {self._listing()}")
        return places

    def _take_in_order(self, free: list[int], count: int | None, dtype: DType | None) -> None:
        if len(free) != (count or len(free) or 1):
            raise InvalidArgumentError(
                f"input {self._sole!r} takes {count or 'any number of'} column(s) in order, or one "
                f"of its own name with whole rows in it, but {self._name} has "
                f"{len(free)}; {self._listing()}"
            )
        self._by_name.pop(self._sole, None)
        self.in_order, self.types = free, dict.fromkeys(free, dtype)

    def _read(self, index: int, column: Any, number: Callable[[int], int]) -> Any:
        what = f"column {self._headings[index]!r} of {self._name}"

        def refuse_first(odd: Any, problem: str) -> None:
            if (odd := np.asarray(odd)).any():
                row = number(int(odd.argmax()) // (odd.size // len(odd)))
                raise InvalidArgumentError(f"{what} has {problem} in row {row}")

        refuse_first(column.isna() if hasattr(column, "isna") else column.is_null(), "no value")
        array, dtype = np.asarray(column), self.types[index]
        if dtype is None:  # The input is ragged or sparse, and makes its own sense of the lists.
            return array.tolist()
        if array.ndim == 1 and _holds_lists(array):
            refuse_first([length_hint(row, -1) != len(array[0]) for row in array], "another length")
            array = np.array(array.tolist(), object) if dtype == STRING else as_array(array, what)
            if array.dtype.hasobject:
                refuse_first(np.equal(array, np.array(None)), "no value")
        elif array.size and type(array.flat[0]).__name__ == "Decimal":
            array = array.astype(float)
        if array.dtype.kind == "f":  # pandas has no other way to say that a number is missing.
            refuse_first(np.isnan(array), "no value, but NaN,")
            if dtype.kind == "i" and dtype.itemsize >= 4:  # A narrower type may be quantised.
                is_exact = np.abs(array) <= 2 ** np.finfo(array.dtype).nmant * 2
                refuse_first(~is_exact | (array != np.rint(array)), "no whole number")
                array = array.astype(np.int64)
        return convert(array, dtype, what)

    def _listing(self) -> str:
        shown = ", ".join(f"{heading!r:.40}" for heading in self._headings[:12])
        return f"its columns are {shown or 'none'}{', ...' * (len(self._headings) > 12)}"


def _is_table(value: object) -> bool:
    return any(
        isinstance(value, getattr(sys.modules.get(module), name, ()))
        for module, names in _TABLES.items()
        for name in names
    )


def _holds_lists(column: Array) -> bool:
    return bool(len(column)) and isinstance(column[0], list | tuple | np.ndarray)
