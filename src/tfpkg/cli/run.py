"""`tfpkg run`: call a model, and print or save what it gives."""

from __future__ import annotations

import argparse
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from typing import TYPE_CHECKING

import numpy as np

from tfpkg._native.arrays import Array, describe, kind_of
from tfpkg.cli import _json, _labels, _npz, _options
from tfpkg.cli._inputs import Call, Calls
from tfpkg.cli._terminal import plain, progress, table
from tfpkg.errors import Error, InvalidArgumentError

if TYPE_CHECKING:
    from tfpkg.model import Model

_DEFAULT_TOP = 5
_PRINTED_IN_FULL = 1000  # Elements.


def configure(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    _options.add_model(parser)
    _options.add_call(parser)
    add = parser.add_argument
    add("--top", type=_options.count, metavar="K", help="show only the K best classes")
    add("--labels", metavar="FILE", help=f"class names, one a line; implies --top {_DEFAULT_TOP}")
    add("--json", action="store_true", help="print one line of JSON for each call")
    add("-o", "--output", type=_npz_path, metavar="OUT.npz", help="save the outputs")


def run(args: argparse.Namespace) -> int:
    """Make each call in turn, and stop at the first that fails."""
    labels = None if args.labels is None else _labels.read(args.labels)
    top = args.top or (None if labels is None else _DEFAULT_TOP)
    with ExitStack() as stack:
        model = stack.enter_context(_options.load(args))
        calls = Calls(args.values, _options.signature(model).inputs)
        many = len(calls) > 1
        save = stack.enter_context(_npz.writing(args.output)) if args.output else None
        advance = stack.enter_context(progress(len(calls)))
        for index, call in enumerate(calls):
            outputs = _call(model, call, many)
            rankings = _labels.rank(outputs, top, labels) if top else {}
            if save:
                for name, array in outputs.items():
                    save(f"{index}/{name}" if many else name, array)
            if args.json:
                print(_json.dumps(outputs | {n: r.records() for n, r in rankings.items()}))
            elif top or not save:
                print("\n".join(_lines(outputs, rankings, f"{call.origin}: " if many else "")))
            advance()
    return 0


def _npz_path(text: str) -> str:
    if not text.lower().endswith(".npz"):
        raise argparse.ArgumentTypeError(f"{text!r} must end in .npz; for JSON, use --json > FILE")
    return text


def _call(model: Model, call: Call, many: bool) -> dict[str, Array]:
    try:
        outputs = model(call.values)
    except Error as error:
        if not many:
            raise
        raise InvalidArgumentError(f"{call.origin}: {error}") from error
    return {name: _in_numpy_types(array) for name, array in outputs.items()}


def _in_numpy_types(array: Array) -> Array:
    """bfloat16, float8 and int4 widened without loss, since no file format here has them."""
    if array.dtype.type.__module__ != "ml_dtypes":
        return array
    return array.astype(np.float32 if kind_of(array.dtype) == "f" else np.int8)


def _lines(
    outputs: Mapping[str, Array], rankings: Mapping[str, _labels.Ranking], prefix: str
) -> Iterator[str]:
    for name, array in outputs.items():
        heading = plain(f"{prefix}{name}")
        if name in rankings:
            yield from _ranking_lines(heading, rankings[name])
            continue
        hint = "" if array.size <= _PRINTED_IN_FULL else " (shortened; use --json or -o for all)"
        yield f"{heading}  {describe(array.dtype, array.shape)}{hint}"
        yield "  " + np.array2string(array, separator=", ", prefix="  ", threshold=_PRINTED_IN_FULL)


def _ranking_lines(heading: str, ranking: _labels.Ranking) -> Iterator[str]:
    rows = ranking.scores.shape[:-1]
    for row in np.ndindex(rows):
        yield f"{heading}{list(row)}" if np.prod(rows) > 1 else heading
        scores = [f"{s:.4f}" if isinstance(s, float) else s for s in ranking.scores[row].tolist()]
        columns = {"class": ranking.indices[row].tolist(), "score": scores}
        if ranking.labels:
            columns["label"] = [ranking.labels[index] for index in columns["class"]]
        yield table(zip(*columns.values(), strict=True), headings=list(columns), right=(0, 1))
