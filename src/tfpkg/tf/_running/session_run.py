"""One combination of feeds, fetches and targets, resolved once and run by one call into C."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from functools import cache
from numbers import Real
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from tfpkg._native import arrays, protos
from tfpkg._native.arrays import Array, DType
from tfpkg._native.extension import ffi, helpers
from tfpkg._tensor_spec import fits
from tfpkg.errors import InvalidArgumentError, InvalidTypeError, StatusError
from tfpkg.tf import _tensor
from tfpkg.tf._analysis.side_effects import Effects
from tfpkg.tf._capi import calls, datatypes, registry
from tfpkg.tf._operation import Operation, Output
from tfpkg.tf._running import threads
from tfpkg.tf._running.native_session import NativeSession

if TYPE_CHECKING:

    class SessionCall:
        """See c/session_call.c."""

        def __call__(self, *values: object) -> list[Array]: ...
        def _bind(self, *args: object) -> None: ...
        def _run(self, values: tuple[object, ...], options: int, metadata: int) -> list[Array]: ...
else:
    SessionCall = helpers["SessionCall"]

_COMPUTED = -1  # The origin of a fetch's value, where that is not the position of a feed.
_UNREGISTERED = re.compile(r"Op type not registered '([^']+)'")


class SessionRun(SessionCall):
    """Takes a value for each feed, by position, and returns a list of the computed arrays.

    The list leaves out any fetch that is an operation or is itself fed; `spread` fills the gaps.
    """

    def __init__(
        self, session: NativeSession, inline_below: float, fetches: Any, feeds: Any, targets: Any
    ) -> None:
        self._session, graph = session, session.graph
        fetches = [
            graph._as_element(each, "the fetch", "an Output, an Operation") for each in fetches
        ]
        feeds = [graph._as_output(feed, "the feed") for feed in feeds]
        operations = [graph._as_operation(target, "the target") for target in targets]
        operations += (fetch for fetch in fetches if isinstance(fetch, Operation))
        self._feeds = [(feed.name, _array_type(feed, "feed"), feed.shape) for feed in feeds]
        fed: dict[Output | Operation, int] = {feed: index for index, feed in enumerate(feeds)}
        if len(fed) < len(feeds):
            twice = next(feed for index, feed in enumerate(feeds) if fed[feed] != index)
            raise InvalidArgumentError(f"{twice.name!r} is fed more than once")
        computed = [fetch for fetch in fetches if isinstance(fetch, Output) and fetch not in fed]
        for output in computed:
            _array_type(output, "fetch")
        self.has_gaps = len(computed) < len(fetches)
        self._origins = [
            fed.get(fetch, _COMPUTED) if isinstance(fetch, Output) else None for fetch in fetches
        ]
        self._inline_below = inline_below if threads.POOLED_OPS.isdisjoint(graph._op_types) else 0
        self._ends = [end.name for end in (*computed, *operations)]
        self._tables = (
            ffi.new("TF_Output[]", [feed._native for feed in feeds]),
            ffi.new("TF_Output[]", [output._native for output in computed]),
            ffi.new("TF_Operation *[]", [operation._pointer for operation in operations]),
        )
        tables = ((calls.address(table), len(table)) for table in self._tables)
        self._inline_options = calls.BufferView(_inline_options())
        inline = (calls.address(self._inline_options.pointer), self._inline_below)
        with session as pointer:
            self._bind(session, datatypes.DTYPES, calls.address(pointer), *tables, *inline)

    def checked(self, values: Sequence[Any]) -> list[Array]:
        """The values as arrays, once each array is seen to fit the shape of its feed."""
        checked = []
        for index, (name, dtype, shape) in enumerate(self._feeds):
            value = values[index]
            array = value if type(value) is np.ndarray else self._convert(index, value)
            if shape != array.shape and not fits(array.shape, shape):
                raise InvalidArgumentError(
                    f"feed {name!r} takes {arrays.describe(dtype, shape)} but got "
                    f"{arrays.describe(array.dtype, array.shape)}"
                )
            checked.append(array)
        return checked

    def run_with(
        self, values: Sequence[Any], options: object, timeout: float | None, *, trace: bool
    ) -> tuple[list[Array], Any]:
        """A call with the options of `Session.run`, which also returns a StepStats message."""
        proto = calls.message("RunOptions", options, "options")
        if timeout is not None:
            if not isinstance(timeout, Real) or not float(timeout) > 0:
                raise InvalidArgumentError(
                    f"timeout is a number of seconds above 0, not {timeout!r}"
                )
            proto.timeout_in_ms = math.ceil(min(float(timeout) * 1000, 2**31 - 1))
        if trace and not proto.trace_level:
            proto.trace_level = proto.SOFTWARE_TRACE
        # A thread that runs the ops itself cannot also watch the clock.
        if self._inline_below == math.inf and not proto.timeout_in_ms:
            proto.inter_op_thread_pool = proto.inter_op_thread_pool or -1
        view, buffer = calls.BufferView(proto.SerializeToString()), calls.new_buffer()
        results = self._run(tuple(values), calls.address(view.pointer), calls.address(buffer))
        metadata = protos.message("tensorflow.RunMetadata").FromString(calls.contents(buffer))
        return results, metadata.step_stats

    def spread(self, results: list[Array], values: Sequence[Any]) -> Iterator[Array | None]:
        """A result for every fetch, given a call's results and the values that were fed."""
        computed = iter(results)
        for origin in self._origins:
            if origin == _COMPUTED:
                yield next(computed)
            else:  # The library refuses to fetch a tensor that is fed.
                yield None if origin is None else self._convert(origin, values[origin]).copy()

    # The C code calls the methods below.

    def _convert(self, index: int, value: object) -> Array:
        name, dtype, _ = self._feeds[index]
        return _tensor.convert(value, dtype, f"feed {name!r}")

    def _may_lend(self) -> bool:
        """A variable or a queue would hold on to the very memory that it is fed."""
        feeds = [name for name, _, _ in self._feeds]
        try:
            return self._session.graph._effects(self._ends, feeds) == Effects()
        except StatusError:  # The graph is too large to serialize.
            return False

    def _refuse(self, values: tuple[object, ...]) -> NoReturn:
        names = ", ".join(name for name, _, _ in self._feeds)
        raise InvalidTypeError(
            f"the callable takes {len(self._feeds)} value(s) by position ({names}), but got "
            f"{len(values)} that way"
        )

    def _fail(self, code: int, message: bytes) -> NoReturn:
        self._session.note_failure()
        error = calls.error_of(code, message.decode(errors="backslashreplace"))
        if ops := _UNREGISTERED.findall(str(error)):  # A function's body is read at its first run.
            raise registry.unsupported("the graph", sorted(set(ops))) from error
        raise error

    def __reduce__(self) -> NoReturn:
        raise InvalidTypeError("a session's callable cannot be pickled or copied")


@cache
def _inline_options() -> bytes:
    options = protos.message("tensorflow.RunOptions")(inter_op_thread_pool=-1)
    return bytes(options.SerializeToString())


def _array_type(output: Output, verb: str) -> DType:
    if (dtype := output.dtype) is None:
        raise InvalidArgumentError(
            f"cannot {verb} {output.name!r}: a {output.type_name} tensor has no value outside its "
            "session; use an op that reads or writes it, such as ReadVariableOp"
        )
    return dtype
