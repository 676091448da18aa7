"""The arguments that several commands share, and what an output file may not replace."""

from __future__ import annotations

import argparse
import math
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from itertools import chain
from typing import Any

import tfpkg
from tfpkg._opening.options import Options
from tfpkg._util.files import STANDARD_INPUT, STANDARD_OUTPUT, expanded, is_same, refuse_to_replace
from tfpkg.cli._reading import arguments
from tfpkg.model import Model


def add_model(parser: argparse.ArgumentParser) -> None:
    """The arguments that say which model to read."""
    parser.add_argument("model", metavar="MODEL", help="a model's file, folder or archive")
    add_choice(parser)


def add_choice(parser: argparse.ArgumentParser) -> None:
    """The arguments that choose a model among those in one file or folder."""
    parser.add_argument("--tags", **_NAMES, help="the tag set of a SavedModel (default: serve)")
    parser.add_argument("--member", metavar="NAME", help="which model of an archive or a bundle")


def add_call(parser: argparse.ArgumentParser) -> None:
    """The arguments that say how to call the model, and on what."""
    add_inputs(parser)
    add_running(parser)
    parser.add_argument(
        "--quantize", action="store_true", help="give and get floats where a model is quantised"
    )
    parser.add_argument(
        "--engine",
        choices=("tensorflow", "lite", "auto"),
        help="lite converts a TensorFlow model, once, and auto does so where that is faster",
    )


def add_running(parser: argparse.ArgumentParser) -> None:
    """The arguments that say how the calls are run."""
    parser.add_argument("--threads", type=count, metavar="N", help="the threads for one call")
    parser.add_argument(
        "--state",
        choices=("carry", "reset"),
        help="whether a stateful model goes on from call to call, or starts each afresh",
    )


def add_device(parser: argparse.ArgumentParser, what: str = "the model") -> None:
    """The arguments that put a model on a GPU."""
    add = parser.add_argument
    add("--device", choices=("cpu", "gpu"), default="cpu", help=f"where {what} runs (default: cpu)")
    add(
        "--precision",
        choices=("float32", "float16"),
        default="float32",
        help="what a GPU computes in (default: float32)",
    )


def add_inputs(parser: argparse.ArgumentParser) -> None:
    """The arguments that say what goes into the model, and where."""
    add = parser.add_argument
    add(
        "values",
        nargs="*",
        default=[],
        type=arguments.parse,
        metavar="[NAME=]INPUT",
        help="a picture, a sound or a folder of them; a CSV or Parquet table; a .npy, .npz or "
        "JSON file; - for standard input; or JSON itself",
    )
    add("--signature", metavar="NAME", help="the signature to call (default: serving_default)")
    add("--inputs", **_NAMES, help="the tensors to feed in a graph")
    add("--outputs", **_NAMES, help="the tensors to fetch, such as inner ones")
    add(
        "--normalize",
        type=_normalize,
        metavar="LOW,HIGH",
        help="the range that the model's pixels have, such as 0,1 or -1,1; or imagenet; or "
        "MEAN/STD (default: what the model says)",
    )
    add("--sample-rate", type=count, metavar="HZ", help="the rate that the model's sound has")
    add("--decimal", choices=[".", ","], metavar="MARK", help="a CSV file's decimal mark, . or ,")
    # Before Python 3.14, argparse takes `-1,1` for an option.
    parser._negative_number_matcher = re.compile(r"-\.?\d")


def load(args: argparse.Namespace) -> Model:
    """The model that the arguments of `add_model` and `add_call` describe."""
    return tfpkg.load(args.model, **keywords(args))


def keywords(args: argparse.Namespace) -> dict[str, Any]:
    """The keywords of `tfpkg.load` that a command has arguments for."""
    return {name: value for name, value in vars(args).items() if name in Options._fields}


@contextmanager
def sparing_inputs(args: argparse.Namespace) -> Iterator[None]:
    """Refuse an output that is an input. If it is standard output, print to standard error."""
    folders = (arguments.files_in(each) for each in args.values if each.kind == "folder")
    texts = chain([getattr(args, "labels", None)], (e.text for e in chain(args.values, *folders)))
    files = (STANDARD_INPUT if text == "-" else expanded(text) for text in texts if text)
    refuse_to_replace(args.output, files, "one of the inputs")
    with redirect_stdout(sys.stderr if is_same(args.output, STANDARD_OUTPUT) else sys.stdout):
        yield


def spare_model(output: str | None, model: Model) -> None:
    """Refuse an output that is a file of the model."""
    if output:
        files = [*model._backend.found.paths(), *getattr(model._backend, "outside_files", ())]
        refuse_to_replace(output, files, "a file of the model")


def _number(kind: type[float], fits: Callable[[float], bool], what: str) -> Callable[[str], float]:
    """An argument type that takes the finite numbers which fit."""

    def parse(text: str) -> float:
        with suppress(ValueError):
            if fits(number := kind(text)) and number < math.inf:
                return number
        raise argparse.ArgumentTypeError(f"{text!r} is not {what}")

    return parse


count = _number(int, lambda number: number > 0, "a whole number above 0")
whole = _number(int, lambda number: number >= 0, "a whole number")
seconds = _number(float, lambda number: number > 0, "a number above 0")
magnitude = _number(float, lambda number: number >= 0, "a number of 0 or more")


def _normalize(text: str) -> object:
    from tfpkg.media import Normalization

    if text == "imagenet":
        return "imagenet"
    try:
        parts = [tuple(map(float, part.split(","))) for part in text.split("/")]
        if len(parts) == 2:
            return Normalization(*parts)
        ((low, high),) = parts
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a range such as 0,1 or -1,1, nor imagenet, nor MEAN/STD"
        ) from None
    return low, high


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


_NAMES: dict[str, Any] = {"type": _names, "action": "extend", "metavar": "A,B"}
