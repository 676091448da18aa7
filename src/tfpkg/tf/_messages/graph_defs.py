"""Reading a GraphDef, binary or text, from any source."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from tfpkg._native import protos
from tfpkg._opening import finding
from tfpkg._opening.finding import FoundModel
from tfpkg.errors import Error, ModelError
from tfpkg.sources import Source
from tfpkg.tf._capi import datatypes, registry
from tfpkg.tf._messages import nests

MAX_BYTES = finding.MAX_GRAPH_BYTES
CONSTANT_OPS = ("Const", "HostConst")
_MESSAGE_BYTES = (1 << 31) - 1  # No protocol buffer is larger, whatever the caller allows.

# The binary form has a control character among the field tags of its first node.
_CONTROL_CHARACTER = re.compile(rb"[\x00-\x08\x0e-\x1f]")
_HEAD_BYTES = 4096
_SMALL_VALUES = 32


def find(source: Source, max_bytes: float | None, expected: finding.Format) -> FoundModel:
    """Open a source for the classes of this package, where `max_bytes=None` lifts the limit."""
    return finding.find(source, math.inf if max_bytes is None else max_bytes, expected)


def is_text(data: memoryview) -> bool:
    """Whether a graph's file is in text form."""
    return not _CONTROL_CHARACTER.search(data[:_HEAD_BYTES])


def read(found: FoundModel, graph_def: Any) -> memoryview | None:
    """Fill an empty GraphDef from a file, and return the file's bytes unless they are text."""
    data, name = found.data, found.name
    if data.nbytes > _MESSAGE_BYTES:
        raise ModelError(f"{name} is over 2 GiB, which no GraphDef can be; export a SavedModel")
    parse("GraphDef", data, name, text=(text := is_text(data)), into=graph_def)
    if not graph_def.node and not graph_def.HasField("versions"):  # Most other messages parse so.
        raise ModelError(
            f"{name} holds no operations, so it is not a GraphDef; tfpkg.load() tells a model's "
            "format by its content"
        )
    return None if text else data


def parse(
    kind: str, data: bytes | memoryview, name: str, *, text: bool = False, into: Any = None
) -> Any:
    """A model's message of this kind, such as `GraphDef`. `into` is an empty message to fill."""
    from google.protobuf.message import DecodeError

    message = protos.message(f"tensorflow.{kind}")() if into is None else into
    if text:
        return _parse_text(message, data, name)
    try:
        message.ParseFromString(data)
    except (DecodeError, UnicodeDecodeError):  # Pure-Python protobuf raises both.
        raise ModelError(
            f"{name} is not a whole {kind}: it is cut short, damaged or of another format; "
            "download or export it again"
        ) from None
    return message


def vet(graph_def: Any, name: str) -> set[str]:
    """Refuse what the library would accept and then abort on, and return the ops in use."""
    ops = set()
    for node in registry.nodes(graph_def):
        ops.add(op := node.op)
        if op in CONSTANT_OPS and (fault := constant_fault(node.attr)):
            raise ModelError(f"{name} is damaged: {node.name!r} has {fault}; export it again")
    for function in graph_def.library.function:
        if function.signature.name in ops and any(
            node.op == function.signature.name for node in function.node_def
        ):
            raise ModelError(
                f"{name} is damaged: {function.signature.name!r} calls itself for ever"
            )
    return ops


def constant_fault(attrs: Mapping[str, Any]) -> str | None:
    """How a constant's value belies its `dtype`, which shape inference and kernels trust."""
    if "dtype" in attrs and "value" in attrs and attrs["value"].HasField("tensor"):
        declared, actual = attrs["dtype"].type, attrs["value"].tensor.dtype
        if declared and declared != actual:  # A function may leave the dtype to its caller.
            declared, actual = datatypes.name_of(declared), datatypes.name_of(actual)
            return f"the dtype {declared} but a value of {actual}"
    return None


def outline(data: bytes) -> Any:
    """A serialized GraphDef as a small message, with the values of small constants only."""
    graph_def = parse("GraphDef", data, "the graph")
    for node in registry.nodes(graph_def):
        if node.op in CONSTANT_OPS and not _is_small(node.attr["value"].tensor):
            node.attr["value"].tensor.ClearField("tensor_content")
    # A message keeps the memory of a cleared field for as long as the message lives.
    return parse("GraphDef", graph_def.SerializeToString(), "the graph")


def small_constant(node: Any) -> list[Any] | None:
    """A constant's values, flat, if an outline keeps them: enough for axes, shapes and paddings."""
    if node.op not in CONSTANT_OPS or not _is_small(tensor := node.attr["value"].tensor):
        return None
    values: list[Any] = nests.array_of(tensor).ravel().tolist()
    return values


def _is_small(tensor: Any) -> bool:
    return bool(math.prod(dim.size for dim in tensor.tensor_shape.dim) <= _SMALL_VALUES)


@contextmanager
def expecting_damage(name: str) -> Iterator[None]:
    """Turn the errors of code that follows a model's references to its own parts into one error."""
    try:
        yield
    except Error:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise ModelError(
            f"{name} is damaged: its parts do not fit together ({error!r}); download or export it "
            "again"
        ) from error


def _parse_text(message: Any, data: bytes | memoryview, name: str) -> Any:
    from google.protobuf import text_format

    try:
        return text_format.Parse(str(data, "utf-8-sig"), message)
    except (text_format.ParseError, ValueError, RecursionError) as error:
        raise ModelError(
            f"{name} is not a {message.DESCRIPTOR.name} in binary form, nor in UTF-8 text form "
            f"({str(error)[:200]!r}); download or export it again"
        ) from None
