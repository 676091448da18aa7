"""`tfpkg run`: call a model, and print or save what it gives."""

from __future__ import annotations

import argparse
import itertools
import math
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from typing import Any

import numpy as np

from tfpkg._native.arrays import Array, describe, kind_of
from tfpkg._util.files import STANDARD_OUTPUT, is_same, is_stream, replacing
from tfpkg.cli import _json, _options
from tfpkg.cli._reading.inputs import Calls, ModelCall
from tfpkg.cli._results import results
from tfpkg.cli._showing import csv_rows
from tfpkg.cli._showing.terminal import plain, progress, report, table
from tfpkg.cli._showing.top_classes import Labels, rank
from tfpkg.errors import Error, InvalidArgumentError

_Outputs = dict[str, Array]
_DEFAULT_TOP = 5
_PRINTED_IN_FULL = 1000  # Elements.


def configure(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    _options.add_model(parser)
    _options.add_call(parser)
    _options.add_device(parser)
    add = parser.add_argument
    add("--top", type=_options.count, metavar="K", help="show only the K best classes")
    naming = parser.add_mutually_exclusive_group().add_argument
    naming(
        "--labels", metavar="FILE", help=f"class names, one a line; implies --top {_DEFAULT_TOP}"
    )
    naming("--locale", metavar="CODE", help="which of the model's own lists of labels to use")
    add("--json", action="store_true", help="print one line of JSON for each call")
    add("-o", "--output", type=_output_path, metavar="OUT", help="save the outputs: .npz or .csv")


def run(args: argparse.Namespace) -> int:
    """Make each call. Of several pictures or sounds, a bad one is reported and the rest go on."""
    failures = 0
    with ExitStack() as stack:
        model = stack.enter_context(_options.load(args))
        _options.spare_model(args.output, model)
        labels = Labels(model, args.labels, args.locale)
        calls = Calls(args, model)
        is_csv = bool(args.output) and _is_csv(args.output)
        save = args.output and stack.enter_context(_saving(args.output, calls, labels))
        show_rows = csv_rows.writer(_print_csv, labels)
        show_done = stack.enter_context(progress(len(calls)))
        for result in stack.enter_context(closing(results(model, calls))):
            if isinstance(result, Error):
                report("error", result)
                failures += 1
                continue
            call, outputs = result[0], {n: _in_numpy_types(a) for n, a in result[1].items()}
            rankings = _rankings(args, outputs, calls, labels, is_csv)
            shown = outputs | rankings
            if save:
                save(call, shown if is_csv else outputs)
            if args.json:
                dump = _json.dump_rows if calls.is_table else _json.dump
                sys.stdout.writelines(dump(_source(call, shown) | shown))
            elif not save or (rankings and not is_csv):
                if calls.is_table:
                    show_rows(call, shown)
                else:
                    print(*_lines(shown, call, calls.are_many), sep="\n")
            show_done(call.step + 1)
        if failures == len(calls):  # No output takes the place of an earlier file.
            raise InvalidArgumentError("no file could be run")
    if failures:
        report("error", f"{failures:,} of {len(calls):,} files failed; the others were run")
    return int(failures > 0)


def _output_path(text: str) -> str:
    if not text.lower().endswith((".npz", ".csv")) and not _is_csv(text):
        raise argparse.ArgumentTypeError(
            f"{text!r} must end in .npz or .csv; for JSON, use --json > FILE"
        )
    return text


def _is_csv(path: str) -> bool:
    """A pipe, such as /dev/stdout, cannot always be named for its format."""
    is_pipe = is_stream(path) or is_same(path, STANDARD_OUTPUT)
    return path.lower().endswith(".csv") or (is_pipe and not path.lower().endswith(".npz"))


def _rankings(
    args: argparse.Namespace, outputs: _Outputs, calls: Calls, labels: Labels, is_csv: bool
) -> _Outputs:
    """The best classes of those outputs for which the arguments ask."""
    # In a CSV file, labels head the columns of all the scores.
    if args.top or ((args.labels is not None or args.locale) and not is_csv):
        return rank(outputs, args.top or _DEFAULT_TOP, labels, has_rows=calls.is_table)
    if args.json or args.output or not calls.are_media:
        return {}
    # Unasked, only one row of labelled scores is ranked, which a mask or boxes are not.
    rows = {n: a for n, a in outputs.items() if a.shape[-1:] == (a.size,) and labels.of(n, a)}
    return rank(rows, _DEFAULT_TOP, labels) if rows else {}


@contextmanager
def _saving(path: str, calls: Calls, labels: Labels) -> Iterator[csv_rows.Add]:
    if _is_csv(path):
        with replacing(path) as file:
            yield csv_rows.writer(file.write, labels)
        return
    from tfpkg.cli._showing import npz_files

    numbers = itertools.count()

    def add(call: ModelCall, outputs: Mapping[str, Array]) -> None:
        prefix = f"{next(numbers)}/" if calls.are_many or "start" in call.place else ""
        source = _source(call, outputs) if prefix or calls.is_table else {}
        for name, value in {**source, **outputs}.items():
            write(prefix + name, np.asarray(value))

    with npz_files.writing(path, joined=calls.is_table) as write:
        yield add


def _source(call: ModelCall, outputs: Mapping[str, Array]) -> dict[str, Any]:
    """What tells a file's, window's or row's outputs from the others, under names that are free."""
    return {f"@{key}" if key in outputs else key: value for key, value in call.place.items()}


def _print_csv(lines: bytes) -> None:
    if sys.stdout.isatty():
        print("\n".join(map(plain, lines.decode().split("\n"))), end="")
    else:  # The same bytes as in a file, whatever the locale.
        sys.stdout.buffer.write(lines)


def _in_numpy_types(array: Array) -> Array:
    """bfloat16, float8 and int4 widened without loss, since no file format here has them."""
    if array.dtype.type.__module__ != "ml_dtypes":
        return array
    return array.astype(np.float32 if kind_of(array.dtype) == "f" else np.int8)


def _lines(outputs: _Outputs, call: ModelCall, are_many: bool) -> Iterator[str]:
    start = f" at {call.place['start']:.2f} s" if "start" in call.place else ""
    prefix = f"{call.origin}{start}: " if start or are_many else ""
    for name, array in outputs.items():
        heading = plain(f"{prefix}{name}")
        if array.dtype.names:
            yield from _ranking_lines(heading, array)
            continue
        hint = "" if array.size <= _PRINTED_IN_FULL else " (shortened; use --json or -o for all)"
        yield f"{heading}  {describe(array.dtype, array.shape)}{hint}"
        if math.prod(min(size, 6) for size in array.shape) > 10 * _PRINTED_IN_FULL:
            array = array.ravel()  # numpy shortens only the axes that are longer than 6.
        yield "  " + np.array2string(array, separator=", ", prefix="  ", threshold=_PRINTED_IN_FULL)


def _ranking_lines(heading: str, ranking: Array) -> Iterator[str]:
    for row in np.ndindex(rows := ranking.shape[:-1]):
        yield f"{heading}{list(row)}" if np.prod(rows) > 1 else heading
        records = ranking[row].tolist()
        cells = ([f"{v:.4f}" if isinstance(v, float) else v for v in each] for each in records)
        yield table(cells, headings=ranking.dtype.names or (), right=(0, 1))
