"""The C API's conventions: statuses and buffers, and the checks of its arguments."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tfpkg import errors
from tfpkg._native import arrays, protos
from tfpkg._native.extension import ffi
from tfpkg._native.libraries import tensorflow


def call(function: Callable[..., Any], *args: object) -> Any:
    """Call a function whose last parameter is a status, and raise any error in the status."""
    status = new_status()
    result = function(*args, status)
    check(status)
    return result


def new_status() -> Any:
    """A status that frees itself."""
    api = tensorflow()
    return ffi.gc(api.TF_NewStatus(), api.TF_DeleteStatus)


def error_of(code: int, message: str) -> errors.StatusError:
    """The exception for a status."""
    ours = (cls for cls in errors.StatusError.__subclasses__() if cls.__module__ == errors.__name__)
    return {cls.code: cls for cls in ours}.get(code, errors.UnknownError)(message)


def check(status: Any) -> None:
    """Raise the exception that stands for a status, unless the status is OK."""
    api = tensorflow()
    if code := api.TF_GetCode(status):
        raise error_of(code, text(api.TF_Message(status)))


def new_buffer() -> Any:
    """An empty `TF_Buffer` for the library to fill, which frees itself."""
    api = tensorflow()
    return ffi.gc(api.TF_NewBuffer(), api.TF_DeleteBuffer)


def read(function: Callable[..., Any], *args: object) -> bytes:
    """Call a function whose last parameters are a buffer to fill and a status."""
    buffer = new_buffer()
    call(function, *args, buffer)
    return contents(buffer)


def contents(buffer: Any) -> bytes:
    """A copy of what a `TF_Buffer` holds."""
    return bytes(ffi.buffer(buffer.data, buffer.length))


class BufferView:
    """A `TF_Buffer` over Python's bytes. Its `pointer` is valid while this object lives."""

    def __init__(self, data: bytes | memoryview) -> None:
        # Not ffi.from_buffer: CPython before 3.12.7 crashes when it collects an exported
        # memoryview, as it may with a traceback that holds this object.
        self._data = np.frombuffer(data, np.uint8)
        start = ffi.cast("void *", arrays.address(self._data))
        self.pointer = ffi.new("TF_Buffer *", (start, self._data.size))


def address(pointer: Any) -> int:
    """A pointer as an integer, which is what the C helpers take."""
    return int(ffi.cast("uintptr_t", pointer))


def text(pointer: Any) -> str:
    """A C string of the library's. Messages may quote bytes that are not text."""
    return str(ffi.string(pointer).decode(errors="backslashreplace"))


def c_string(value: object, what: str) -> bytes:
    """A name as bytes for the library. A NUL is refused, since the library would stop there."""
    if not isinstance(value, str):
        raise wrong_type(what, "a str", value)
    if "\0" in value:
        raise errors.InvalidArgumentError(f"{what} cannot hold a NUL, but is {value!r}")
    return value.encode(errors="backslashreplace")


def integer(value: Any, what: str) -> int:
    """An argument that should be an integer, of Python's or numpy's."""
    try:
        return operator.index(value)
    except TypeError:
        raise wrong_type(what, "an int", value) from None


def items(value: Any, what: str, expected: str) -> list[Any]:
    """The items of an argument that should be a list. Text is no list here."""
    try:
        if not isinstance(value, str | bytes | Mapping):
            return list(value)
    except TypeError:
        pass
    raise wrong_type(what, expected, value)


def message(kind: str, value: Any, what: str) -> Any:
    """A message of our pool, from None, serialized bytes or a message of any pool."""
    from google.protobuf.message import DecodeError

    if hasattr(value, "DESCRIPTOR") and value.DESCRIPTOR.name == kind:
        value = value.SerializeToString()
    if not isinstance(value, bytes | bytearray | memoryview | None):
        raise wrong_type(what, f"a {kind}, serialized or not", value)
    try:
        return protos.message(f"tensorflow.{kind}").FromString(bytes(value or b""))
    except (DecodeError, UnicodeDecodeError):  # Pure-Python protobuf raises both.
        raise errors.InvalidArgumentError(f"{what} is not a serialized {kind}") from None


def wrong_type(what: str, expected: str, value: object) -> errors.InvalidTypeError:
    """The error for an argument of the wrong Python type."""
    return errors.InvalidTypeError(f"{what} must be {expected}, not {type(value).__name__}")
