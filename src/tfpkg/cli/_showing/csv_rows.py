"""Outputs as a table: a row for each call, and a column for each value."""

from __future__ import annotations

import csv
import io
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tfpkg._native.arrays import Array
from tfpkg.cli._reading.inputs import ModelCall
from tfpkg.cli._showing.top_classes import Labels, rank
from tfpkg.errors import InvalidArgumentError

MAX_COLUMNS = 16_384  # As many as a spreadsheet has.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")

Add = Callable[[ModelCall, Mapping[str, Array]], None]


def writer(write: Callable[[bytes], object], labels: Labels) -> Add:
    """A function that adds a call's row, or a table's rows. Text is quoted, and numbers are not."""
    shapes: dict[str, tuple[int, ...]] = {}

    def add(call: ModelCall, outputs: Mapping[str, Array]) -> None:
        if (rows := call.place.get("row")) is not None:
            if not shapes:
                shapes["row"] = ()
                first = {name: array[0, ...] for name, array in outputs.items()}
                write(_line(["row", *_headings(first, labels)], end="\n"))
            write(_arrow_lines([rows, *_columns(outputs, len(rows))]))
            return
        # A path is kept from being a formula in a way that leaves it the same path.
        path = f"./{call.origin}" if call.origin.startswith(_FORMULA_STARTS) else call.origin
        source = {**call.place, "file": path}
        found = {"start": (len(source),)} | {f"output {n!r}": a.shape for n, a in outputs.items()}
        if not shapes:
            shapes.update(found)
            write(_line([*source, *_headings(outputs, labels)]))
        if changed := next((name for name in found if found[name] != shapes.get(name)), None):
            raise InvalidArgumentError(
                f"{call.origin}: {changed} has another shape than in the first row, so the rows "
                "would not line up; use --json or -o OUT.npz"
            )
        write(_line([*source.values(), *(_cell(column[0]) for column in _columns(outputs, 1))]))

    return add


def _line(row: Sequence[object], end: str = "\r\n") -> bytes:
    line = io.StringIO()
    csv.writer(line, quoting=csv.QUOTE_NONNUMERIC, lineterminator=end).writerow(row)
    return line.getvalue().encode(errors="backslashreplace")


def _arrow_lines(columns: list[Array]) -> bytes:
    """A line for each row. Text is quoted, and a float has the fewest digits that read back."""
    import pyarrow as pa
    from pyarrow.csv import WriteOptions, write_csv

    def arrow(column: Array) -> Any:
        if column.dtype.kind in "Oc":
            return np.array([str(_cell(value)) for value in column], object)
        if column.dtype.kind not in "iuf":
            return column
        column = column.astype(np.float32) if column.dtype == np.float16 else column
        # `pa.array` would import pandas, which takes longer than writing a million rows.
        buffers = [None, pa.py_buffer(np.ascontiguousarray(column))]
        return pa.Array.from_buffers(pa.from_numpy_dtype(column.dtype), len(column), buffers)

    lines: Any = pa.BufferOutputStream()
    options = WriteOptions(include_header=False, batch_size=8192)
    write_csv(pa.table([*map(arrow, columns)], names=[""] * len(columns)), lines, options)
    return bytes(lines.getvalue())


def _headings(outputs: Mapping[str, Array], labels: Labels) -> Iterator[str]:
    sizes = {name: array.size * len(array.dtype.names or [name]) for name, array in outputs.items()}
    if sum(sizes.values()) > MAX_COLUMNS - 2:
        name = max(sizes, key=sizes.__getitem__)
        raise InvalidArgumentError(
            f"output {name!r} takes {sizes[name]:,} columns, and a row has at most "
            f"{MAX_COLUMNS:,} columns; use --top, or -o OUT.npz"
        )
    if labels.given is not None and not any(array.dtype.names for array in outputs.values()):
        rank(outputs, 1, labels)  # This call refuses labels that fit no output.
    return map(_text, _names(outputs, labels))


def _names(outputs: Mapping[str, Array], labels: Labels) -> Iterator[str]:
    for name, array in outputs.items():
        for row in np.ndindex(array.shape[:-1]):
            stem = f"{name}{list(row)}" if array.size > np.prod(array.shape[-1:]) else name
            prefix = "" if len(outputs) == 1 and stem == name else f"{stem} "
            if fields := array.dtype.names:  # A ranking.
                ranks = range(1, array.shape[-1] + 1)
                yield from (f"{prefix}{field}_{n}" for n in ranks for field in fields)
            elif names := labels.of(name, array):
                # ImageNet has two classes called "crane", and readers go by heading.
                counts = Counter([*names, "", "file", "start", "row"])
                for index, label in enumerate(names):
                    yield f"{prefix}{label}" + (f"[{index}]" if counts[label] > 1 else "")
            elif array.shape[-1:] in ((), (1,)):
                yield stem
            else:
                yield from (f"{stem}[{index}]" for index in range(array.shape[-1]))


def _columns(outputs: Mapping[str, Array], rows: int) -> Iterator[Array]:
    for array in outputs.values():
        for column in array.reshape(rows, -1).T:
            yield from [column[field] for field in array.dtype.names or ()] or [column]


def _cell(value: np.generic | bytes | str) -> object:
    if isinstance(value, bytes | str):
        return _text(value if isinstance(value, str) else value.decode(errors="backslashreplace"))
    # A float32's own text is the shortest that reads back the same.
    return float(str(value)) if isinstance(value, np.floating) else value.item()


def _text(text: str) -> str:
    """A spreadsheet would run a cell that starts as a formula does, quoted or not."""
    return f"'{text}" if text.startswith(_FORMULA_STARTS) else text
