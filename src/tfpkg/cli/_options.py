"""The arguments that several commands share."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING, Any

import tfpkg
from tfpkg.errors import NotFoundError

if TYPE_CHECKING:
    from tfpkg.model import Model, Signature


def add_model(parser: argparse.ArgumentParser) -> None:
    """The arguments that say which model to read."""
    parser.add_argument("model", metavar="MODEL", help="a Lite model, a SavedModel or a GraphDef")
    parser.add_argument("--tags", **_NAMES, help="the tag set of a SavedModel (default: serve)")


def add_call(parser: argparse.ArgumentParser) -> None:
    """The arguments that say how to call the model, and on what."""
    add = parser.add_argument
    add(
        "values",
        nargs="*",
        default=[],
        metavar="[NAME=]INPUT",
        help="a .npy, .npz or JSON file, - for standard input, or JSON itself",
    )
    add("--signature", metavar="NAME", help="the signature to call (default: serving_default)")
    add("--inputs", **_NAMES, help="the tensors to feed in a GraphDef")
    add("--outputs", **_NAMES, help="the tensors to fetch from a GraphDef")
    add("--threads", type=count, metavar="N", help="the threads that one call may use")
    add("--quantize", action="store_true", help="give and get floats where a model is quantised")


def load(args: argparse.Namespace) -> Model:
    """The model that the arguments of `add_model` and `add_call` describe."""
    return tfpkg.load(
        args.model,
        threads=args.threads,
        tags=args.tags,
        inputs=args.inputs,
        outputs=args.outputs,
        signature=args.signature,
        quantize=args.quantize,
    )


def signature(model: Model) -> Signature:
    """The signature that the model calls."""
    try:
        return model.default_signature
    except NotFoundError:
        raise NotFoundError(
            f"the model has no default signature; give --signature one of {list(model.signatures)}"
        ) from None


def count(text: str) -> int:
    """An argument type: a whole number above zero."""
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


_NAMES: dict[str, Any] = {"type": _names, "action": "extend", "metavar": "A,B"}
