"""One combination of feeds, fetches and targets, resolved once and run by one call into C."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from tfpkg import errors
from tfpkg._native import arrays
from tfpkg._native.arrays import Array, DType
from tfpkg._native.extension import ffi, helpers
from tfpkg._native.handle import Handle
from tfpkg.tf import _capi, _config, _registry, _tensor, _types
from tfpkg.tf._operation import Operation, Output

if TYPE_CHECKING:

    class SessionCall:
        """See c/session_call.c."""

        def __call__(self, *values: object) -> list[Array]: ...
        def _bind(self, *args: object) -> None: ...
        def _run(self, values: tuple[object, ...], options: int, metadata: int) -> list[Array]: ...
else:
    SessionCall = helpers["SessionCall"]

_UNREGISTERED = re.compile(r"Op type not registered '([^']+)'")


class Plan(SessionCall):
    """Takes a value for each feed, by position, and returns a list with an array for each fetch."""

    def __init__(
        self,
        session: Handle,
        feeds: Sequence[Output],
        fetches: Sequence[Output],
        targets: Sequence[Operation],
        inline_below: float,
    ) -> None:
        for fetch in fetches:
            _array_type(fetch, "fetch")
        self._feeds = [(feed.name, _array_type(feed, "feed"), feed.shape) for feed in feeds]
        self._tables = (
            ffi.new("TF_Output[]", [feed._native for feed in feeds]),
            ffi.new("TF_Output[]", [fetch._native for fetch in fetches]),
            ffi.new("TF_Operation *[]", [target._pointer for target in targets]),
        )
        self._inline_options = _capi.BufferView(_inline_options())
        tables = ((_capi.address(table), len(table)) for table in self._tables)
        options = _capi.address(self._inline_options.pointer)
        with session as pointer:
            self._bind(
                session, _types.DTYPES, _capi.address(pointer), *tables, options, inline_below
            )

    def checked(self, values: Sequence[Any]) -> list[Array]:
        """The values as arrays, once each is seen to fit the shape of its feed."""
        checked: list[Array] = []
        for value, (name, dtype, shape) in zip(values, self._feeds, strict=True):
            array = value if type(value) is np.ndarray else self._convert(len(checked), value)
            if shape != array.shape and not _fits(array.shape, shape):
                raise errors.InvalidArgumentError(
                    f"feed {name!r} takes {arrays.describe(dtype, shape)} but got "
                    f"{arrays.describe(array.dtype, array.shape)}"
                )
            checked.append(array)
        return checked

    def run_with(self, values: Sequence[Any], options: bytes) -> tuple[list[Array], bytes]:
        """A call with serialized RunOptions, which also returns serialized RunMetadata."""
        view, metadata = _capi.BufferView(options), _capi.new_buffer()
        results = self._run(tuple(values), _capi.address(view.pointer), _capi.address(metadata))
        return results, _capi.contents(metadata)

    # The C side calls the rest.

    def _convert(self, index: int, value: object) -> Array:
        name, dtype, _ = self._feeds[index]
        return _tensor.convert(value, dtype, f"feed {name!r}")

    def _refuse(self, values: tuple[object, ...]) -> NoReturn:
        names = ", ".join(name for name, _, _ in self._feeds)
        raise errors.InvalidTypeError(
            f"the callable takes {len(self._feeds)} value(s) by position ({names}), but got "
            f"{len(values)} that way"
        )

    def _fail(self, code: int, message: bytes) -> NoReturn:
        error = errors._for_status(code, message.decode(errors="backslashreplace"))
        if ops := _UNREGISTERED.findall(str(error)):  # A function's body is read at its first run.
            raise _registry.unsupported("the graph", sorted(set(ops))) from error
        raise error

    def __reduce__(self) -> NoReturn:
        raise errors.InvalidTypeError("a session's callable cannot be pickled or copied")


@cache
def _inline_options() -> bytes:
    return _config.run_options(None, None, trace=False, inline=True)


def _array_type(output: Output, verb: str) -> DType:
    if (dtype := output.dtype) is None:
        raise errors.InvalidArgumentError(
            f"cannot {verb} {output.name!r}: a {output.type_name} tensor has no value outside its "
            "session; use an op that reads or writes it, such as ReadVariableOp"
        )
    return dtype


def _fits(actual: tuple[int, ...], declared: _types.Shape) -> bool:
    if declared is None:
        return True
    return len(actual) == len(declared) and all(
        size is None or size == found for found, size in zip(actual, declared, strict=True)
    )
