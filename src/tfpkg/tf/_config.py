"""A session's options, and where its ops run."""

from __future__ import annotations

import math
import operator
import warnings
from typing import Any

from tfpkg._native import protos
from tfpkg._native.bindings import tensorflow
from tfpkg._native.extension import ffi
from tfpkg.errors import InvalidArgumentError
from tfpkg.tf import _capi, _fork

_MOST_THREADS = 1024  # The library aborts if the system refuses it a thread.
_SHARED_POOL = "tfpkg"
# Handing a run to the pool and back costs tens of microseconds, and lets its branches overlap.
_INLINE_BELOW_SECONDS = 500e-6

_intra_op_threads: int | None = None  # What the process's first session asked for.


class Config:
    """The checked options of one session. See `Session` for their meaning."""

    def __init__(
        self,
        *,
        inter_op_threads: int | None = None,
        intra_op_threads: int | None = None,
        soft_placement: bool | None = None,
        gpu_memory_growth: bool | None = None,
        config: object = None,
        target: str = "",
    ) -> None:
        self._target = _capi.c_string(target, "target")
        if target and "://" not in target:
            raise InvalidArgumentError(
                f"target is an address like grpc://host:2222, not {target!r}"
            )
        self._proto = proto = parse("ConfigProto", config, "config")
        if soft_placement is not None or config is None:
            proto.allow_soft_placement = soft_placement is None or bool(soft_placement)
        if gpu_memory_growth is not None:
            proto.gpu_options.allow_growth = bool(gpu_memory_growth)
        if intra_op_threads is None:
            intra_op_threads = proto.intra_op_parallelism_threads
        if inter_op_threads is None:
            inter_op_threads = max(proto.inter_op_parallelism_threads, -1)
        proto.intra_op_parallelism_threads = _count(intra_op_threads, "intra_op_threads", 0)
        self.inline_below = self._choose_pool(_count(inter_op_threads, "inter_op_threads", -1))

    def native(self) -> Any:
        """The `TF_SessionOptions` for a session that is about to be opened."""
        _fork.claim_threads()
        if not self._target:
            _note_intra_op_threads(self._proto.intra_op_parallelism_threads)
        api = tensorflow()
        options = ffi.gc(api.TF_NewSessionOptions(), api.TF_DeleteSessionOptions)
        api.TF_SetTarget(options, self._target)
        data = self._proto.SerializeToString()
        _capi.call(api.TF_SetConfig, options, data, len(data))
        return options

    def _choose_pool(self, threads: int) -> float:
        """Give the session a pool, and return how quick a run must be to do without it.

        The library's default pool is sized for good by the process's first session, to one thread
        if that asks for -1. So pools are named here, and a run asks for the calling thread itself.
        """
        pools = self._proto.session_inter_op_thread_pool
        for pool in pools:
            _count(pool.num_threads, "the num_threads of a pool in config", 0)
        own_pool = threads > 0 or bool(pools) or self._proto.use_per_session_threads
        self._proto.inter_op_parallelism_threads = max(threads, 0)
        if not pools:
            pools.add(num_threads=max(threads, 0), global_name="" if own_pool else _SHARED_POOL)
        if threads < 0:
            return 0.0 if self._proto.operation_timeout_in_ms > 0 else math.inf
        return 0.0 if own_pool or self._proto.operation_timeout_in_ms > 0 else _INLINE_BELOW_SECONDS


def run_options(options: object, timeout: float | None, trace: bool, inline: bool) -> bytes:
    """Serialized RunOptions: the caller's own, with what the other arguments ask for."""
    proto = parse("RunOptions", options, "options")
    if timeout is not None:
        if not isinstance(timeout, int | float) or not timeout > 0:
            raise InvalidArgumentError(f"timeout is a number of seconds above 0, not {timeout!r}")
        proto.timeout_in_ms = math.ceil(min(timeout * 1000, 2**31 - 1))
    if trace and not proto.trace_level:
        proto.trace_level = proto.SOFTWARE_TRACE
    # A thread that runs the ops itself cannot also watch the clock.
    if inline and not proto.timeout_in_ms and not proto.inter_op_thread_pool:
        proto.inter_op_thread_pool = -1
    return bytes(proto.SerializeToString())


def parse(kind: str, value: Any, what: str) -> Any:
    """A message of our pool, from None, serialized bytes or a message of any pool."""
    from google.protobuf.message import DecodeError

    message = protos.message(f"tensorflow.{kind}")
    if hasattr(value, "DESCRIPTOR") and value.DESCRIPTOR.name == kind:
        value = value.SerializeToString()
    if not isinstance(value, bytes | bytearray | memoryview | None):
        raise _capi.wrong_type(what, f"a {kind}, serialized or not", value)
    try:
        return message.FromString(bytes(value or b""))
    except DecodeError:
        raise InvalidArgumentError(f"{what} is not a serialized {kind}") from None


def _count(value: Any, what: str, least: int) -> int:
    try:
        count = operator.index(value)
    except TypeError:
        raise _capi.wrong_type(what, "an int", value) from None
    if not least <= count <= _MOST_THREADS:
        raise InvalidArgumentError(f"{what} must be from {least} to {_MOST_THREADS}, not {count}")
    return count


def _note_intra_op_threads(threads: int) -> None:
    global _intra_op_threads
    if _intra_op_threads is None:
        _intra_op_threads = threads
    elif threads not in (0, _intra_op_threads):
        warnings.warn(
            f"asked for {threads} intra-op thread(s), but libtensorflow has one such pool a "
            f"process, which the first session sized at {_intra_op_threads or 'one a core'}",
            stacklevel=4,
        )
